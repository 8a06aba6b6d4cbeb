"""Each unit's impulse response, and its answer to every single event, when events overlap."""

from respona.exports import lazily

__getattr__, __all__ = lazily(
    __name__,
    {
        "spikes.estimator": ["SpikeModel"],
        "spikes.result": ["SpikeResult"],
        "spikes.settings": ["ReadSettings", "SpikeSettings"],
        "spikes.pooled": ["PooledResult"],
        "spikes.simulation_settings": ["SimulationSettings"],
        "workflows.spikes": ["fit", "predict", "simulate", "to_phy"],
        "workflows.scans": ["to_scan"],
    },
)
