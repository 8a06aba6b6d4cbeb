"""What the figures of an image fit show."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from respona.images.results.fit import FitRecord
from respona.images.results.scan import ScanRecord
from respona.page.panels import BLACK, BLUE, GREY, ORANGE, Mark, Panel, evenly, histogram

MOST_DOTS, MOST_IMAGES, MOST_FILTERS = 2000, 150, 64
TRUSTED_SNR = 0.1  # for r2_ER, at 100 images of 10 repeats (Pospisil and Bair, 2021)
NO_TEST = "No test responses to score"


def training(result: FitRecord) -> list[Panel]:
    """An imported network has none."""
    history, kinds = result.history, {scan.network.architecture.rectified for scan in result.scans}
    if not len(history):
        return []
    epochs, loss = (
        history["epoch"].to_numpy(),
        "Loss" if len(kinds) > 1 else "Poisson loss" if True in kinds else "Gaussian loss",
    )
    ticks = [(epoch, str(epoch)) for epoch in epochs.tolist()] if len(epochs) < 8 else None
    validation = [
        Mark("line", epochs, history["validation_correlation"].to_numpy(), name="after each epoch"),
        Mark("dots", epochs[-1:], np.array([result.training.validation_correlation]), ORANGE, 6, name="final model"),
    ]
    return [
        Panel(
            "Training",
            "Epoch",
            f"{loss} per response",
            [Mark("line", epochs, history["loss"].to_numpy())],
            x_ticks=ticks,
        ),
        Panel("Validation", "Epoch", "Mean correlation", validation, x_ticks=ticks),
    ]


def dots(neurons: pd.DataFrame, x: str, y: str, colour_by: str | None = None, name: str = "") -> Mark:
    """The table's index is each neuron's row in the report."""
    known = neurons.dropna(subset=[x, y, *filter(None, [colour_by])])
    known = known.iloc[evenly(len(known), MOST_DOTS)]
    values, size = colour_by and known[colour_by].to_numpy(), float(np.clip(70 / max(len(known), 1) ** 0.5, 2, 5))
    return Mark(
        "dots",
        known[x].to_numpy(),
        known[y].to_numpy(),
        size=size,
        opacity=0.75,
        name=name,
        values=values,
        rows=known.index.to_numpy(),
    )


def scores(neurons: pd.DataFrame) -> Panel:
    title, label = "Each neuron's score", "Test correlation"
    if neurons["correlation"].isna().all():
        return Panel(title, message=NO_TEST)
    if neurons[["oracle", "correlation"]].dropna().empty:
        ranked = neurons.assign(rank=neurons["correlation"].rank(ascending=False))
        return Panel(
            title,
            "Neurons, best first",
            label,
            [Mark("level", y=[0], colour=GREY), dots(ranked, "rank", "correlation")],
        )
    ends = np.array([neurons["oracle"].min(), neurons["oracle"].max()])
    marks = [Mark("line", ends, ends, GREY, 1), dots(neurons, "oracle", "correlation")]
    return Panel(title, "Oracle: correlation with the other repeats", label, marks)


def signal_to_noise(neurons: pd.DataFrame) -> Panel:
    if neurons["snr"].isna().all():
        return Panel("Signal to noise", message="Needs more repeated test images")
    edges, kinds = np.linspace(-2.5, 1.5, 33), (("snr", "plain", BLUE), ("snr_anscombe", "Anscombe", ORANGE))
    marks = [
        histogram(np.log10(neurons[column].to_numpy().clip(min=1e-9)), edges, colour=colour, name=name)
        for column, name, colour in kinds
    ]
    ticks, threshold = (
        [(at, f"{10.0**at:g}") for at in range(-2, 2)],
        Mark("upright", [np.log10(TRUSTED_SNR)], colour=BLACK),
    )
    return Panel("Signal to noise", f"SNR (the line is {TRUSTED_SNR:g})", "Neurons", [*marks, threshold], x_ticks=ticks)


def positions(scan: ScanRecord, neurons: pd.DataFrame) -> Panel:
    _, height, width = scan.network.architecture.image_shape
    placed = neurons.assign(x=(neurons["x"] + 1) / 2 * (width - 1), y=(neurons["y"] + 1) / 2 * (height - 1))
    scored = ("correlation", "Test correlation") if neurons["correlation"].notna().any() else ()
    marks = [dots(placed, "x", "y", *scored)]
    return Panel(
        "Receptive fields", "x (pixels)", "y (pixels)", marks, (-0.5, width - 0.5), (height - 0.5, -0.5), equal=True
    )


def retinotopy(scan: ScanRecord, neurons: pd.DataFrame) -> list[Panel]:
    """`neurons` are in the scan's own order."""
    if not len(scan.cortex):
        return []
    placed, labels = (
        neurons.assign(across=scan.cortex[:, 0], along=scan.cortex[:, 1]),
        ("Cortex x (scaled)", "Cortex y (scaled)"),
    )
    return [
        Panel(
            f"Retinotopic map: {axis}",
            *labels,
            [dots(placed, "across", "along", axis, f"Field's {axis} (-1 to 1)")],
            equal=True,
        )
        for axis in "xy"
    ]


def predictions(scan: ScanRecord, neurons: np.ndarray) -> Iterator[Panel]:
    """For each neuron, its mean response to each test image against the model's."""
    title, shown = "Predicted and observed", evenly(len(np.unique(scan.test_images)), MOST_IMAGES)
    predicted, observed = (
        pd.DataFrame(values).groupby(scan.test_images).mean().to_numpy()[shown].T
        for values in (scan.test_predictions, scan.test_responses)
    )
    fitted = scan.fitted
    for neuron in neurons:
        if not fitted[neuron] or not (known := np.isfinite(observed[neuron])).any():
            yield Panel(title, message=NO_TEST)
            continue
        x, y = predicted[neuron, known], observed[neuron, known]
        ends = np.array([x.min(), x.max()])
        yield Panel(
            title,
            "Predicted response",
            "Mean observed response",
            [Mark("line", ends, ends, GREY, 1), Mark("dots", x, y)],
        )


def first_filters(scan: ScanRecord) -> np.ndarray:
    """The first member's, side by side, as (height, width[, 3]) bytes. Each is scaled to its own largest weight."""
    filters = scan.network.members[0][0].first_filters[:MOST_FILTERS].detach().cpu().numpy()
    filters = filters if filters.shape[1] == 3 else filters.mean(axis=1, keepdims=True)
    scaled = 128 + 127 * filters / np.abs(filters).max(axis=(1, 2, 3), keepdims=True).clip(min=1e-30)
    tiles = np.pad(scaled, ((0, -len(scaled) % 16), (0, 0), (0, 1), (0, 1)), constant_values=255).transpose(0, 2, 3, 1)
    return (
        np.vstack([np.hstack(list(row)) for row in tiles.reshape(-1, 16, *tiles.shape[1:])]).squeeze().astype(np.uint8)
    )
