"""Numba operators for the steps where PyTorch's own are slow on a CPU. Elsewhere they call PyTorch's."""
