"""What turns a recipe into a case: three builders that read a signature, and some for a single op."""
