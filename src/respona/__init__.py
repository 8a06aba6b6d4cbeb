"""Respona tells what makes a neuron fire: in time (`spikes`), in space (`images`), and in both (`movies`)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
