"""What the figures of a movie fit show. A table's index is each neuron's row in the report."""

import numpy as np
import pandas as pd

from respona.movies.models.linear import KNOTS
from respona.movies.results.fit import FitRecord
from respona.movies.results.recording import RecordingRecord
from respona.page.panels import BLACK, BLUE, GREEN, GREY, ORANGE, PALETTE, Mark, Panel, evenly

MOST_DOTS, MOST_OUTLINES, OUTLINE_POINTS = 2000, 400, 25
MOST_MOSAICS = 6  # of single clusters
FIELD_REACH, MOST_FIELD_SIDE = 1.6, 48  # diameters to each side, and pixels
SHOWN_SECONDS, MOST_SHOWN = 10, 300  # of the test responses; the latter are frames
NO_TEST, NO_FIELDS = "No test responses to score", "No neuron clearly answers the movie"


def training(result: FitRecord) -> list[Panel]:
    epochs = result.history["epoch"].to_numpy()
    ticks = [(epoch, str(epoch)) for epoch in epochs.tolist()] if len(epochs) < 8 else None
    validation = [
        Mark("line", epochs, result.history["validation_correlation"].to_numpy(), name="the network alone"),
        Mark(
            "dots",
            epochs[-1:],
            np.array([result.training.validation_correlation], float),
            ORANGE,
            6,
            name="final model",
        ),
    ]
    loss = [Mark("line", epochs, result.history["loss"].to_numpy())]
    return [
        Panel("Training", "Epoch", "Loss per response", loss, x_ticks=ticks),
        Panel("Validation", "Epoch", "Mean correlation", validation, x_ticks=ticks),
    ]


def against_baseline(neurons: pd.DataFrame, score: str = "correlation") -> Panel:
    title = "Scores in single frames" if score == "correlation" else "Scores on the mean of the repeats"
    if neurons[score].isna().all():
        return Panel(title, message=NO_TEST)
    ends = np.array([min(0, neurons[f"ln_{score}"].min(), neurons[score].min()), neurons[score].max()])
    marks = [Mark("line", ends, ends, GREY, 0.8), _dots(neurons, f"ln_{score}", score)]
    return Panel(title, "Test correlation of the LN baseline", "Test correlation of the model", marks, equal=True)


def _dots(neurons: pd.DataFrame, x: str, y: str, colour: str = BLUE, name: str = "") -> Mark:
    known = neurons.dropna(subset=[x, y])
    known = known.iloc[evenly(len(known), MOST_DOTS)]
    size = float(np.clip(70 / max(len(known), 1) ** 0.5, 2, 5))
    return Mark("dots", known[x].to_numpy(), known[y].to_numpy(), colour, size, 0.75, name, rows=known.index.to_numpy())


def _clusters(neurons: pd.DataFrame) -> list[tuple[str, str, pd.DataFrame]]:
    """Each one's name, colour and neurons."""
    groups = [(int(str(label)), members) for label, members in neurons.groupby("cluster")]
    return [
        (
            f"{label}: {members['polarity'].iloc[0]}, {1000 * members['latency'].median():.0f} ms",
            PALETTE[label - 1] if label <= len(PALETTE) else GREY,
            members,
        )
        for label, members in groups
    ]


def mosaic(recording: RecordingRecord, neurons: pd.DataFrame, title: str = "Mosaic") -> Panel:
    """Each field's outline at half its height. Along bars, that is a line for each neuron."""
    _, height, width = recording.network.view.frame_shape
    if height * width == 1 or not neurons["responsive"].any():
        return Panel(title, message="The stimulus has no space" if height * width == 1 else NO_FIELDS)
    marks, turn = [], np.r_[np.linspace(0, 2 * np.pi, OUTLINE_POINTS), np.nan]
    if min(height, width) == 1:
        along = "x" if width > 1 else "y"
        neurons = neurons.assign(rank=neurons[along].rank(method="first"))
        for _, colour, members in _clusters(neurons):
            centre, diameter, rank = members[[along, "diameter", "rank"]].to_numpy().T[..., None]
            ends = centre + diameter * np.array([-0.5, 0.5, np.nan])
            marks += [
                Mark("line", ends.ravel(), rank.repeat(3), colour),
                _dots(members, along, "rank", colour),
            ]
        return Panel(title, f"{along} (pixels)", "Neurons", marks, (-0.5, height * width - 0.5))
    for _, colour, members in _clusters(neurons):
        drawn = members.iloc[evenly(len(members), MOST_OUTLINES * len(members) // len(neurons) + 1)]
        x, y, diameter, elongation, angle = drawn[["x", "y", "diameter", "elongation", "angle"]].to_numpy().T[..., None]
        outline = np.exp(1j * np.radians(angle)) * (np.cos(turn) * elongation + 1j * np.sin(turn))
        outline *= diameter / (2 * np.sqrt(elongation))
        marks += [Mark("line", (x + outline.real).ravel(), (y - outline.imag).ravel(), colour, 0.9)]
        marks += [_dots(drawn, "x", "y", colour)]
    return Panel(title, "x (pixels)", "y (pixels)", marks, (-0.5, width - 0.5), (height - 0.5, -0.5), equal=True)


def mosaics(recording: RecordingRecord, neurons: pd.DataFrame) -> list[Panel]:
    """Of all the neurons, and of the largest clusters, since the cells of one type tile."""
    groups = _clusters(neurons)[: MOST_MOSAICS - 1]
    apart = [mosaic(recording, members, f"Cluster {name}") for name, _, members in groups if len(members) > 1]
    return [mosaic(recording, neurons, "All fields"), *apart * (len(groups) > 1)]


def cluster_courses(result: FitRecord) -> Panel:
    marks = [Mark("level", y=[0], colour=GREY)]
    lags = np.arange(result.main_courses.shape[1]) / result.recordings[0].network.view.frame_rate
    for name, colour, members in _clusters(result.neurons):
        courses = result.main_courses[members.index]
        low, high = np.quantile(courses, [0.25, 0.75], axis=0)
        marks += [Mark("band", lags, colour=colour, low=low, high=high)]
        marks += [Mark("line", lags, courses.mean(0), colour, name=f"{name} ({len(members):,})")]
    return Panel("Time courses, by cluster", "Lag (s)", "Weight", marks, message=NO_FIELDS * (len(marks) == 1))


def measures(neurons: pd.DataFrame) -> list[Panel]:
    labels = {"biphasic": "Biphasic index", "diameter": "Diameter (pixels)", "nonlinearity": "Nonlinearity"}
    return [
        Panel(
            label.split(" (")[0],
            "Latency (s)",
            label,
            [_dots(members, "latency", y, colour) for _, colour, members in _clusters(neurons)],
        )
        for y, label in labels.items()
        if neurons[y].notna().any()
    ]


def subunits(result: FitRecord) -> list[Panel]:
    """The first member's filters in time, and in space side by side."""
    core, _ = result.recordings[0].network.members[0]
    spatial, temporal = core.spatial.detach().cpu().numpy().sum(1), core.temporal.detach().cpu().numpy()
    peaks = np.take_along_axis(flat := spatial.reshape(len(spatial), -1), np.abs(flat).argmax(1)[:, None], 1)
    temporal = temporal * np.sign(peaks) / np.abs(temporal).max(1, keepdims=True)
    count, (height, width), step = len(spatial), spatial.shape[1:], 1 / core.shape.frame_rate
    ticks = [(subunit, str(subunit + 1)) for subunit in range(count)]
    in_time = Mark(
        "shades", (-step / 2, (core.shape.lags - 0.5) * step), (-0.5, count - 0.5), values=temporal, scale="signed"
    )
    found = [Panel("In time", "Lag (s)", "Subunit", [in_time], y_ticks=ticks)]
    if height * width > 1:
        apart = np.pad(spatial / peaks[..., None], ((0, 0), (0, 0), (1, 1)))
        row = Mark(
            "shades", (-0.5, count - 0.5), (0, height / (width + 2)), values=np.hstack(list(apart)), scale="signed"
        )
        found.append(Panel("In space", "Subunit", "", [row], x_ticks=ticks, y_ticks=[], equal=True, width=2))
    return found


def neuron(recording: RecordingRecord, index: int) -> list[Panel]:
    spatial = [field(recording, index)] if recording.fields[index].size > 1 else []
    return [*spatial, time_course(recording, index), output(recording, index), test_responses(recording, index)]


def field(recording: RecordingRecord, index: int) -> Panel:
    """Around its centre, where it has one."""
    values, shrink = recording.fields[index], recording.network.view.shrink
    values = values / max(np.abs(values).max(), 1e-30)
    title = "Field" if recording.is_linear[index] else "Field, under which the subunits are pooled"
    if min(values.shape) == 1:
        profile = Mark("line", (np.arange(values.size) + 0.5) * shrink - 0.5, values.ravel())
        return Panel(title, "Pixel", "Weight", [Mark("level", y=[0], colour=GREY), profile])
    diameter = recording.neurons["diameter"].iloc[index] / shrink
    reach = int(np.fmin(np.fmax(FIELD_REACH * diameter, 6), MOST_FIELD_SIDE // 2))
    peak = np.unravel_index(np.abs(values).argmax(), values.shape)
    rows, columns = (
        np.clip([at - reach, at + reach + 1], 0, side) for at, side in zip(peak, values.shape, strict=True)
    )
    (left, right), (top, bottom) = (columns * shrink - 0.5).tolist(), (rows * shrink - 0.5).tolist()
    shades = Mark("shades", (left, right), (top, bottom), values=values[slice(*rows), slice(*columns)], scale="signed")
    return Panel(title, "x (pixels)", "y (pixels)", [shades], (left, right), (bottom, top), equal=True)


def time_course(recording: RecordingRecord, index: int) -> Panel:
    courses = recording.time_courses[index]
    lags, colours = np.arange(courses.shape[1]) / recording.network.view.frame_rate, (ORANGE, GREEN, BLUE, BLACK)
    lines = [Mark("line", lags, course, colours[at], name=f"channel {at}") for at, course in enumerate(courses)]
    marks = [Mark("level", y=[0], colour=GREY), *(lines if len(lines) > 1 else [Mark("line", lags, courses[0])])]
    return Panel("Time course" if recording.is_linear[index] else "Time course of contrast", "Lag (s)", "Weight", marks)


def output(recording: RecordingRecord, index: int) -> Panel:
    linear, scales = recording.network.linear, recording.network.scales
    responses = (linear.table[index] * scales.response_scale[index] + scales.response_offset[index]).cpu().numpy()
    line = Mark("line", np.linspace(0, 1, KNOTS), responses)
    ticks = [(0.0, "least"), (1.0, "most")]
    return Panel("The LN model's nonlinearity", "The filter's output in training", "Response", [line], x_ticks=ticks)


def test_responses(recording: RecordingRecord, index: int) -> Panel:
    """The first seconds of the test, as the mean of any repeats."""
    rate, moments = recording.network.view.frame_rate, recording.test_moments
    if not len(moments):
        return Panel("Test responses", message=NO_TEST)
    distinct, showings = recording.test.distinct, recording.test.showings
    shown = distinct[showings >= np.median(showings)][: min(round(SHOWN_SECONDS * rate), MOST_SHOWN)]
    rows = np.flatnonzero(np.isin(moments, shown))
    columns = (recording.test_responses, recording.test_baseline, recording.test_predictions)
    recorded, baseline, model = (
        pd.DataFrame([column[rows, index] for column in columns]).T.groupby(moments[rows]).mean().T.to_numpy()
    )
    edges = np.arange(len(shown) + 1) / rate
    marks = [
        Mark("steps", edges, recorded, GREY, 0.8, name="mean of the repeats" if len(rows) > len(shown) else "recorded"),
        Mark("line", edges[1:] - 0.5 / rate, baseline, ORANGE, 0.9, name="LN"),
        Mark("line", edges[1:] - 0.5 / rate, model, BLUE, 1.2, name="model"),
    ]
    return Panel("Test responses", "Time in the test (s)", "Response", marks, width=3)
