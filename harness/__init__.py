"""Search, checks, workers, adapters, the gate and the command line."""
