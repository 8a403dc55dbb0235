"""The result record, and pure renderers of it."""
