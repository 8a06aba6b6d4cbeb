"""Models that predict visual neurons from the movie that they were shown, and give their fields in space and time."""

from respona.exports import public_names

__getattr__, __dir__, __all__ = public_names(
    __name__,
    classes={
        "estimator": ["MovieModel"],
        "result": ["ClipResult", "MovieResult"],
        "settings": ["ClipSettings", "MovieReading", "MovieSettings", "RetinaSettings"],
    },
    commands={"movies": ["evaluate", "fit", "mei", "predict", "simulate"]},
)
