"""Each unit's impulse response, and its answer to every single event, when events overlap."""

from respona.exports import public_names

__getattr__, __dir__, __all__ = public_names(
    __name__,
    classes={
        "estimator": ["SpikeModel"],
        "result": ["Population", "SpikeResult"],
        "read_settings": ["ReadSettings"],
        "settings": ["SpikeSettings"],
        "validation": ["by_trial"],
        "simulation_settings": ["SimulationSettings"],
    },
    commands={"spikes": ["fit", "population", "predict", "simulate", "to_phy"], "scans": ["to_scan"]},
)
