"""Respona tells what makes a neuron fire: in time (`respona.spikes`) and in space (`respona.images`)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
