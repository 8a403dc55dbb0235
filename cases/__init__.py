"""The catalogue of ops, and the cases that each is tried on."""
