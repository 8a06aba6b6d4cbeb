"""Networks that predict visual neurons from the images that they were shown."""

from respona.exports import lazily

__getattr__, __all__ = lazily(
    __name__,
    {
        "images.estimator": ["ImageModel"],
        "images.result": ["ImageResult"],
        "images.settings": ["ImageSettings", "MeiSettings", "MouseSettings"],
        "images.meis.result": ["MeiResult"],
        "workflows.mei": ["mei"],
        "workflows.scans": ["from_imaging"],
        "workflows.images": ["evaluate", "fit", "import_checkpoint", "predict", "simulate"],
    },
)
