"""Respona tells what makes a neuron fire: in time (`respona.spikes`) and in space (`respona.images`)."""

from respona import images, spikes
from respona.errors import UserError
from respona.exports import lazily

__getattr__, _lazy = lazily(__name__, {"workflows.runs": ["load", "report"], "workflows.demo": ["demo"]})
__all__ = ["UserError", "images", "spikes"]
__all__ += _lazy
