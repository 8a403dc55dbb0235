"""The elementwise ops: mathematics, activations, arithmetic, comparisons, logic and selection."""
