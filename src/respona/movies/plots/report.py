"""The report of a movie fit."""

from collections.abc import Iterator
from importlib.metadata import version

import numpy as np
import pandas as pd

from respona.images.plots.table import MEANINGS, as_shown
from respona.movies.plots import panels
from respona.movies.results.fit import FitRecord
from respona.page.html import Page
from respona.page.references import cited_in
from respona.page.sections import Section
from respona.settings import Progress, no_progress
from respona.status import OK

REPEAT_FREE = ["correlation_to_average", "ln_correlation_to_average"]  # without repeats these say nothing new
OWN_MEANINGS = {
    "responsive": "Whether the model clearly predicts it on held-out frames. Only then is its field measured.",
    "correlation": "Of the prediction with the responses in single test frames.",
    "correlation_low": "With correlation_high, its 95% interval.",
    "gain_over_ln": "The correlation, less that of the LN baseline.",
    "ln_correlation": "The same for the neuron's linear-nonlinear (LN) baseline.",
    "x": "The centre of its field, in pixels from the left.",
    "y": "The same, from the top.",
    "diameter": "Of its field at half its height, in pixels.",
    "elongation": "The field's long axis over its short one.",
    "angle": "Of the long axis, in degrees anticlockwise from horizontal.",
    "polarity": "Whether brightening (on), darkening (off) or both excite it.",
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
        summary=[result.summary, *_kinds(table)],
        lead=(found := sections(result))[:1],
        sections=found[1:],
        table_title="Neurons",
        order="the best predicted first" if table["correlation"].notna().any() else "",
        table=as_shown(table, hidden),
        meanings=MEANINGS | OWN_MEANINGS,
        details=_details(result, table, progress),
        no_detail="The page has no room to draw this neuron. In Python, respona.load(RUN).plot_neuron(neuron) does.",
        methods=(text := methods(result)),
        references=cited_in(text),
        settings=result.settings.model_dump()
        | {"device": result.training.device, "precision": result.training.precision},
        dropped=result.dropped,
    )


def _kinds(table: pd.DataFrame) -> Iterator[str]:
    """What the responsive neurons are like."""
    if len(known := table.dropna(subset="latency")):
        polarities = ", ".join(f"{count:,} {polarity}" for polarity, count in known["polarity"].value_counts().items())
        size = f", and the median field {known['diameter'].median():.3g} pixels wide" if known["diameter"].any() else ""
        yield f"By polarity: {polarities}. The median latency is {known['latency'].median():.3g} s{size}."


def _ranked(result: FitRecord) -> pd.DataFrame:
    return result.neurons.sort_values("correlation", ascending=False, kind="stable", ignore_index=True)


def sections(result: FitRecord) -> list[Section]:
    table, scores = (
        _ranked(result),
        ["correlation", *["correlation_to_average"] * (result.scores["oracle"] is not None)],
    )
    caption = "Above the line, the model beats the neuron's linear-nonlinear baseline. Choose a dot to see its neuron."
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
    caption = "The filters that the core rectifies, each scaled to its own largest weight."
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
        caption = "" if row.responsive else "It does not clearly answer the movie, so its field may be noise. "
        if not np.isnan(row.correlation):
            caption += f"Its test correlation is {row.correlation:.3f}, and its LN model's {row.ln_correlation:.3f}."
        yield Section(title, caption, panels.neuron(result.recording(row.recording), row.neuron))


def methods(result: FitRecord) -> str:
    settings, first = result.settings, result.recordings[0]
    view, shape, members = first.network.view, first.network.architecture, len(first.network.members)
    losses = sorted({"Poisson" if own.network.architecture.rectified else "Gaussian" for own in result.recordings})
    repeated = result.scores["oracle"] is not None
    sentences = {
        f"Responses were predicted from a movie of {view.frame_shape[1]} x {view.frame_shape[2]} pixels at "
        f"{view.frame_rate:.4g} Hz, with Respona {version('respona')}.": True,
        f"Squares of {view.shrink} pixels a side were averaged first.": view.shrink > 1,
        "Each neuron's linear-nonlinear (LN) model had a filter of up to two space-time separable components, under "
        "smooth and local priors that maximised the evidence, and a smooth nonlinearity.": True,
        f"All neurons also shared a core of {shape.core.describe([shape.core])}.": True,
        f"The core, from {settings.core}, was {'fine-tuned' if settings.fine_tune else 'frozen'}.": settings.core,
        "Each neuron pooled the subunits under its own mask, and had its own weights on the core's units.": True,
        "Behaviour added to each neuron's drive.": shape.behavior,
        "Pupil position shifted all masks.": shape.shifter,
        f"A {' or '.join(losses)} loss was minimised over {result.frames('train'):,} frames for {len(result.history)} "
        "epochs, by Adam on a one-cycle schedule, with the readouts' priors learned from the population.": True,
        f"The network was the mean of {members}.": members > 1,
        f"Its best state on {result.frames('validation'):,} validation frames was kept, and mixed with each neuron's "
        "LN model in the share that predicted those best.": True,
        f"Scores are from {result.frames('test'):,} test frames, at least {first.gap / view.frame_rate:.2g} s from any "
        "training frame of the same clip, with 95% intervals from a jackknife over blocks of time and a bootstrap over "
        "neurons.": result.frames("test"),
        "r2_ER and SNR are the unbiased estimators (Pospisil and Bair, 2021).": repeated,
    }
    return " ".join(sentence for sentence, holds in sentences.items() if holds)
