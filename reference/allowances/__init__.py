"""What sound kernels do beyond rounding the textbook formula, by family. Each op's record names its own."""
