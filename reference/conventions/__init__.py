"""Where reputable libraries differ: the accepted outcomes, by family. Each op's record names its own."""
