"""Ops that a target file declares, and the process in which their references run."""
