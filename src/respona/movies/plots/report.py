"""The report of a movie fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from respona.images.plots.table import MEANINGS, as_shown
from respona.movies.plots import panels
from respona.movies.plots.methods import methods
from respona.movies.results.findings import POLARITIES
from respona.movies.results.fit import FitRecord
from respona.page.html import Page
from respona.page.references import cited_in
from respona.page.sections import Section
from respona.settings import Progress, no_progress
from respona.status import OK

REPEAT_FREE = ["correlation_to_average", "ln_correlation_to_average"]  # without repeats these say nothing new
FIRST_COLUMNS = ["recording", "neuron", "neuron_id", "ln_correlation", "responsive", "polarity", "latency", "cluster"]
OWN_MEANINGS = {
    "responsive": "Whether the model clearly predicts it on held-out frames. Only then is its field measured.",
    "correlation": "Of the prediction with the responses in single test frames.",
    "correlation_low": "With correlation_high, its 95% interval.",
    "gain_over_ln": "The correlation, less that of the LN baseline.",
    "ln_correlation": "The correlation of the neuron's linear-nonlinear (LN) baseline.",
    "ln_correlation_to_average": "Of that baseline with the mean of the repeats.",
    "x": "The centre of its field, in pixels from the left.",
    "y": "The same, from the top.",
    "diameter": "Of its field at half its height, in pixels.",
    "elongation": "The field's long axis over its short one.",
    "angle": "Of the long axis, in degrees anticlockwise from horizontal.",
    "polarity": "Whether brightening (on), darkening (off) or both excite it, or colours oppose each other.",
    "latency": "The seconds to the first main peak of its time course.",
    "biphasic": "How large the opposite lobe of its time course is. Zero is none.",
    "nonlinearity": "The share of the model's variance that the LN baseline lacks.",
    "cluster": "Of neurons with one polarity, and like time courses and sizes.",
}


def page(result: FitRecord, progress: Progress = no_progress) -> Page:
    table = _ranked(result)
    hidden = ["recording"] * (len(result.recordings) == 1) + REPEAT_FREE * (result.scores["oracle"] is None)
    return Page(
        title="Responses to movies",
        summary=result.findings,
        notes=[*_how_to_read(result), *[" ".join(result.notes)] * bool(result.notes)],
        lead=(found := sections(result))[:1],
        sections=found[1:],
        table_title="Neurons",
        order="the best predicted first" if table["correlation"].notna().any() else "",
        table=as_shown(table[list(dict.fromkeys([*FIRST_COLUMNS, *table]))], hidden),
        meanings=MEANINGS | OWN_MEANINGS,
        details=_details(result, table, progress),
        no_detail="The page has no room to draw this neuron. In Python, respona.load(RUN).plot_neuron(neuron) does.",
        methods=(text := methods(result)),
        references=cited_in(text),
        settings=result.settings.model_dump()
        | {"device": result.training.device, "precision": result.training.precision},
        dropped=result.dropped,
    )


def _how_to_read(result: FitRecord) -> Iterator[str]:
    yield (
        "The LN baseline is one linear filter and a nonlinearity for each neuron, like a spike-triggered average. The "
        "subunit model also rectifies small parts of the field before it sums them, so its gain is what one filter "
        "misses."
    )
    if result.scores["correlation"] is None:
        return
    milliseconds, oracle = 1000 / result.recordings[0].network.view.frame_rate, result.scores["oracle"]
    yield (
        f"A score is the correlation of predicted and recorded responses in single frames of {milliseconds:.0f} ms, "
        "which the fit never saw. Zero is chance, and noise keeps even a perfect model below 1. "
    ) + (
        "The test has no repeats, so that ceiling is unknown."
        if oracle is None
        else f"The other repeats predict a showing at {oracle:.3f} (the oracle), which a good model can beat."
    )


def _ranked(result: FitRecord) -> pd.DataFrame:
    return result.neurons.sort_values("correlation", ascending=False, kind="stable", ignore_index=True)


def sections(result: FitRecord) -> list[Section]:
    table, scores = (
        _ranked(result),
        ["correlation", *["correlation_to_average"] * (result.scores["oracle"] is not None)],
    )
    caption = (
        "Each dot is a neuron; choose one to see it. Above the line, the subunit model beats the neuron's LN baseline. "
        "A time course weighs the frames before a response, and below zero darkness excites. Its key gives each "
        "cluster's polarity, median latency and number of neurons."
    )
    shown = [panels.against_baseline(table, score) for score in scores]
    if len(result.recordings) == 1 and result.recordings[0].fields[0].size > 1:
        shown.append(panels.mosaic(result.recordings[0], table, "Receptive fields, by cluster"))
    found = [Section("Scores and fields", caption, [*shown, panels.cluster_courses(result)])]
    for recording in result.recordings:
        if recording.fields[0].size > 1:
            title = "Mosaic" + f" of {recording.name}" * (len(result.recordings) > 1)
            caption = "Each outline is at half the height of the Gaussian that fits a responsive neuron's field."
            found.append(
                Section(title, caption, panels.mosaics(recording, table[table["recording"] == recording.name]))
            )
    caption = (
        "Clusters of one polarity, by time course and size. Bands hold the middle half of a cluster. Nonlinearity is "
        "the share of the model's variance that the LN model lacks."
    )
    found.append(Section("Types", caption, [panels.cluster_courses(result), *panels.measures(table)]))
    caption = "The filters that the core rectifies, each scaled to its own largest weight. Red is positive."
    found.append(Section("Subunits", caption, panels.subunits(result)))
    caption = "The final model is the network's best state on validation, mixed with each neuron's LN model."
    return [*found, Section("Training", caption, panels.training(result))]


def _details(result: FitRecord, table: pd.DataFrame, progress: Progress) -> Iterator[Section]:
    for done, row in enumerate(table.itertuples(), start=1):
        progress("Drawing neurons", done, len(table))
        title = f"Neuron {row.neuron}" + f" ({row.neuron_id})" * (row.neuron_id != str(row.neuron))
        title += f" of {row.recording}" * (len(result.recordings) > 1)
        if row.status != OK:
            yield Section(title, f"It was not fitted: {row.status}.")
            continue
        yield Section(title, _in_words(row), panels.neuron(result.recording(row.recording), row.neuron))


def _in_words(neuron: Any) -> str:
    """Of a row of the table."""
    if neuron.responsive:
        sentences = [f"It is {POLARITIES[neuron.polarity]}, with a latency of {1000 * neuron.latency:.0f} ms."]
    else:
        sentences = ["It does not clearly answer the movie, so its field may be noise."]
    if not np.isnan(neuron.correlation):
        sentences.append(
            f"Its test correlation is {neuron.correlation:.3f}, and its LN baseline's {neuron.ln_correlation:.3f}."
        )
    if not np.isnan(neuron.diameter):
        sentences.append("The field is positive at its centre for any cell, and the time course carries the sign.")
    return " ".join(sentences)
