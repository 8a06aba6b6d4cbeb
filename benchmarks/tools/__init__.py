"""Simulators that owe nothing to Respona, and the published methods in plain PyTorch as yardsticks."""
