"""Ops that reshape, copy, join or cut tensors, and do no arithmetic on their values."""
