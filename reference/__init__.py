"""What is right: references, numerical gradients, error bounds and conventions."""
