"""Networks that predict visual neurons from the images that they were shown."""

from respona.exports import public_names

__getattr__, __dir__, __all__ = public_names(
    __name__,
    classes={
        "estimator": ["ImageModel"],
        "result": ["ClusterResult", "ImageResult", "MeiResult", "TuningResult"],
        "settings": ["ClusterSettings", "ImageSettings", "MeiSettings", "MouseSettings", "TuneSettings"],
    },
    commands={
        "images": ["evaluate", "fit", "import_checkpoint", "predict", "simulate"],
        "experiments": ["cluster", "mei", "tune"],
        "scans": ["from_imaging"],
    },
)
