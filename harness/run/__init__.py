"""Whole runs: ops as units of work, here, in jobs or on a cluster."""
