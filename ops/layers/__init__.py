"""The layers of neural networks: affine, gating, normalizing and attention."""
