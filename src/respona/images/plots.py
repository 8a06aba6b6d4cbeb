"""The training curve and each neuron's score."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from pandas import DataFrame

from respona.images.result import ImageResult
from respona.page import BLUE, GREY, ORANGE, NotebookFigure


def plot_fit(result: ImageResult) -> NotebookFigure:
    figure = NotebookFigure(figsize=(10, 6.6), layout="constrained")
    (loss, validation), (scores, places) = figure.subplots(2, 2)
    history, neurons = result.history, result.neurons
    loss.plot(history["epoch"], history["loss"], ".-", color=BLUE)
    loss.set(title="Training", ylabel="Poisson loss per response")
    validation.plot(history["epoch"], history["validation_correlation"], ".-", color=BLUE, label="after each epoch")
    validation.axhline(result.training["validation_correlation"], color=ORANGE, linestyle="--", label="final model")
    validation.set(title="Validation", ylabel="Mean correlation")
    validation.legend(loc="lower right", frameon=False)
    for axes in (loss, validation):
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    size = min(25, max(3, 5000 / len(neurons)))
    _draw_scores(scores, neurons, size)
    _, height, width = result.network.architecture.image_shape
    x, y = (neurons["x"] + 1) / 2 * (width - 1), (neurons["y"] + 1) / 2 * (height - 1)
    dots = places.scatter(x, y, size, neurons["correlation"], plotnonfinite=True)
    dots.set_cmap(dots.get_cmap().with_extremes(bad=GREY))
    places.set(title="Readout positions", xlabel="x (pixels)", ylabel="y (pixels)", aspect="equal")
    places.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    if neurons["correlation"].notna().any():
        figure.colorbar(dots, label="Test correlation", shrink=0.8)
    return figure


def _draw_scores(axes: Axes, neurons: DataFrame, size: float) -> None:
    axes.set(title="Each neuron's score", ylabel="Test correlation")
    if neurons["oracle"].notna().any():
        axes.scatter(neurons["oracle"], neurons["correlation"], size, BLUE, alpha=0.6, linewidths=0)
        axes.axline((0, 0), slope=1, color=GREY, linewidth=1)
        axes.set_xlabel("Oracle: correlation with the image's other trials")
    elif len(ranked := neurons["correlation"].dropna().sort_values(ascending=False)):
        axes.scatter(range(1, len(ranked) + 1), ranked, size, BLUE, linewidths=0)
        axes.axhline(0, color=GREY, linewidth=1)
        axes.set_xlabel("Neurons, best first")
    else:
        axes.text(0.5, 0.5, "No test responses to score", ha="center", transform=axes.transAxes)
        axes.set(xticks=[], yticks=[])
