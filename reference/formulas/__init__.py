"""The mathematics of each op, by family. Nothing here allows for a kernel's shortcuts."""
