"""Respona tells what makes a neuron fire: in time (`respona.spikes`) and in space (`respona.images`)."""

from respona import images, spikes, studies
from respona.errors import UserError
from respona.exports import lazily

__getattr__, _lazy = lazily(
    __name__, {"workflows.runs": ["load", "report"], "workflows.demo": ["demo"], "workflows.inspection": ["inspect"]}
)
__all__ = ["UserError", "images", "spikes", "studies"]
__all__ += _lazy
