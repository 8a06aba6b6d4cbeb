"""What the figures of an image fit show."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from respona.images.results.fit import FitRecord
from respona.images.results.scan import ScanRecord
from respona.page.panels import BLACK, BLUE, GREY, ORANGE, Mark, Panel, Picture, evenly, histogram

MOST_DOTS, MOST_IMAGES, MOST_FILTERS = 2000, 150, 64
BACKDROP_SIDE = 64  # pixels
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


def against_linear(neurons: pd.DataFrame) -> Panel:
    ends = np.array([min(0, neurons["linear_correlation"].min()), neurons["correlation"].max()])
    marks = [Mark("line", ends, ends, GREY, 1), dots(neurons, "linear_correlation", "correlation")]
    better = (neurons["correlation"] > neurons["linear_correlation"]).sum()
    note = f"The network is better in {better:,} of {len(neurons):,} neurons."
    return Panel("Against a linear model", "Linear model's correlation", "Network's correlation", marks, note=note)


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


def image_frame(scan: ScanRecord) -> Panel:
    """Axes in the units of the table's x and y, over a pale training image if the run has one."""
    _, height, width = scan.network.architecture.image_shape
    backdrop = None
    if len(scan.example_images):
        step = -(-max(scan.example_images.shape[2:]) // BACKDROP_SIDE)
        grey = scan.example_images[0].mean(axis=0)[::step, ::step]
        backdrop = Picture.of((120 + 135 * (grey - grey.min()) / (np.ptp(grey) or 1)).astype(np.uint8), "")
    x, y = (side / max(side - 1, 1) for side in (width, height))  # -1 and 1 are the middles of the outer pixels
    labels = "x (-1 is left, 1 is right)", "y (-1 is the top)"
    return Panel("", *labels, [], (-x, x), (y, -y), equal=height / width * x / y, backdrop=backdrop)


def positions(scan: ScanRecord, neurons: pd.DataFrame) -> Panel:
    scored = ("correlation", "Test correlation") if neurons["correlation"].notna().any() else ()
    note = f"{MOST_DOTS:,} of {len(neurons):,} neurons." * (len(neurons) > MOST_DOTS)
    return replace(
        image_frame(scan), title="Where the neurons look", marks=[dots(neurons, "x", "y", *scored)], note=note
    )


def place_of(scan: ScanRecord, frame: Panel, x: float, y: float) -> Panel:
    """One neuron's position, in the scan's `image_frame`."""
    if np.isnan(x):
        return Panel("Where it looks", message="It was not fitted")
    _, height, width = scan.network.architecture.image_shape
    column, row = (x + 1) / 2 * (width - 1), (y + 1) / 2 * (height - 1)
    note = f"At x = {x:z.2f}, y = {y:z.2f}: pixel {column:.0f} of {width} across, and {row:.0f} of {height} down."
    marks = [Mark("dots", [round(x, 3)], [round(y, 3)], ORANGE, 10, name="the centre of its readout")]
    return replace(frame, title="Where it looks", marks=marks, note=note)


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
    images = len(np.unique(scan.test_images))
    title, shown = "Predicted and observed", evenly(images, MOST_IMAGES)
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
            [Mark("line", ends, ends, GREY, 1, name="equal"), Mark("dots", x, y, name="test image")],
            note=f"{known.sum():,} of {images:,} test images.",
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
