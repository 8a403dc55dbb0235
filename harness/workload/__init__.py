"""Checks the ATen calls that a user's script makes."""
