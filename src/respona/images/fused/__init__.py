"""Numba operators for the steps where PyTorch's own are slow on a CPU. `bridge` says when they are used."""
