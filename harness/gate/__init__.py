"""Baselines: what a team has accepted, and what is new since."""
