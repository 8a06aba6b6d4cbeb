"""The report of an image fit."""

from respona import page
from respona.images.plots import plot_fit
from respona.images.result import ImageResult
from respona.settings import Progress, no_progress


def report(result: ImageResult, progress: Progress = no_progress) -> str:
    progress("Drawing the report", 0, 1)
    picture = page.Picture.of(plot_fit(result), result.scan_name)
    progress("Drawing the report", 1, 1)
    return page.render(
        title="Responses to images",
        summary=[result.summary],
        caption=(
            "The model is chosen on validation trials, and test responses are used only for the scores. The oracle "
            "predicts each trial from a few noisy repeats, so a good model can beat it."
        ),
        pictures=[picture],
        table_title="Neurons",
        table=result.neurons.drop(columns="scan").dropna(axis=1, how="all"),
        settings=result.settings.model_dump() | {name: result.training[name] for name in ("device", "precision")},
        dropped=result.dropped,
    )
