"""Grids of fits, described by a TOML file, on this machine or on Slurm."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
