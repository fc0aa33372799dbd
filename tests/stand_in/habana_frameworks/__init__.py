"""A stand-in for Habana's PyTorch bridge 1.19, with its signatures and its side effects on import."""
