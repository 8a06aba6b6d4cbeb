"""The report of an image fit."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version

import pandas as pd

from respona.images.metrics.population import FEVE_ABOVE
from respona.images.plots import panels
from respona.images.plots.table import MEANINGS, answer, as_shown, scores_in_words
from respona.images.results.fit import FitRecord
from respona.page.html import Page
from respona.page.panels import Picture
from respona.page.references import cited_in
from respona.page.sections import Section
from respona.settings import Progress, no_progress
from respona.status import OK

Meis = Mapping[tuple[str, int], Picture]  # by scan and neuron
MOST_MEIS = 100
_RECIPES = {
    "default": "AdamW on a one-cycle schedule, with the readouts' priors learned from the population",
    "lurz": "the schedule and penalties of Lurz and others, 2021",
    "sensorium": "the schedule and penalties of the Sensorium baseline (Willeke and others, 2022)",
}


def page(result: FitRecord, progress: Progress = no_progress, meis: Meis | None = None) -> Page:
    table = _ranked(result)
    found = _sections(result, table)
    if meis:
        caption = "The image that most excites each model neuron, at a fixed contrast."
        found.append(Section("Most exciting inputs", caption, pictures=list(meis.values())[:MOST_MEIS]))
    ran_on = {"device": result.training.device, "precision": result.training.precision}
    return Page(
        title="Responses to images",
        summary=[*filter(None, [answer(table)]), result.summary],
        lead=found[:1],
        sections=found[1:],
        table_title="Neurons",
        order="the best predicted first" if table["correlation"].notna().any() else "",
        table=as_shown(table, ["scan"] * (len(result.scans) == 1)),
        meanings=MEANINGS,
        details=_details(result, table, meis or {}, progress) if len(result.history) or meis else (),
        no_detail="The page has no room to draw this neuron. In Python, respona.load(RUN).plot_neuron(neuron) does.",
        methods=(text := methods(result)),
        references=cited_in(text),
        settings=result.settings.model_dump() | ran_on if result.settings else {},
        dropped=result.dropped,
    )


def _ranked(result: FitRecord) -> pd.DataFrame:
    return result.neurons.sort_values("correlation", ascending=False, kind="stable", ignore_index=True)


def sections(result: FitRecord) -> list[Section]:
    return _sections(result, _ranked(result))


def _sections(result: FitRecord, table: pd.DataFrame) -> list[Section]:
    found = []
    if curves := panels.training(result):
        caption = "Test responses are used only for these scores. Choose a dot to see its neuron."
        if table["oracle"].notna().any():
            caption += " The oracle predicts each trial from a few noisy repeats, so a good model can beat it."
        shown = [panels.scores(table)]
        shown += [panels.against_linear(table)] if table["linear_correlation"].notna().any() else []
        shown += [panels.signal_to_noise(table)] if table["snr"].notna().any() else []
        shown += [panels.positions(result.scans[0], table)] if len(result.scans) == 1 else []
        found.append(Section("Scores", caption, shown))
        caption = "The final model is the best state on validation, after any last refit of the readouts."
        found.append(Section("Training", caption, curves))
    for scan in result.scans:
        neurons = table[table["scan"] == scan.name].sort_values("neuron")
        title, mapped = f" of {scan.name}" * (len(result.scans) > 1), bool(len(scan.cortex))
        if curves and len(result.scans) == 1 and not mapped:
            continue  # the scores show it
        caption = "Where each neuron reads the image." + " A cortex map makes these vary smoothly." * mapped
        found.append(
            Section(f"Positions{title}", caption, [panels.positions(scan, neurons), *panels.retinotopy(scan, neurons)])
        )
    filters = Picture.of(panels.first_filters(result.scans[0]), "Each is scaled to its own largest weight.")
    return [*found, Section("First-layer filters", pictures=[filters])]


def _details(result: FitRecord, table: pd.DataFrame, meis: Meis, progress: Progress) -> Iterator[Section]:
    drawn = {
        scan.name: panels.predictions(scan, table["neuron"][table["scan"] == scan.name].to_numpy())
        for scan in result.scans
    }
    frames = {scan.name: panels.image_frame(scan) for scan in result.scans}
    for done, row in enumerate(table.itertuples(), start=1):
        progress("Drawing neurons", done, len(table))
        title = f"Neuron {row.neuron}" + f" ({row.neuron_id})" * (row.neuron_id != str(row.neuron))
        yield Section(
            title + f" of {row.scan}" * (len(drawn) > 1),
            scores_in_words(row) if row.status == OK else f"It was not fitted: {row.status}.",
            [panels.place_of(result.scan(row.scan), frames[row.scan], row.x, row.y), next(drawn[row.scan])],
            [meis[key]] if (key := (row.scan, row.neuron)) in meis else [],
        )


def methods(result: FitRecord) -> str:
    settings, network = result.settings, result.scans[0].network
    shape, members = network.architecture, len(network.members)
    if settings is None:
        papers = "Lurz and others, 2021; Willeke and others, 2022"
        return f"A published network ({papers}) was run with Respona {version('respona')}."
    core = shape.core.describe([core.shape for core, _ in network.members])
    losses = " or ".join(
        sorted({"Poisson" if scan.network.architecture.rectified else "Gaussian" for scan in result.scans})
    )
    train, validation, test = (
        sum(scan.trials[tier] for scan in result.scans) for tier in ("train", "validation", "test")
    )
    place = "under a learned spatial mask (Klindt and others, 2017)"
    if shape.readout == "gaussian":
        place = "at one learned position (Lurz and others, 2021)"
    sentences = {
        f"Responses were predicted from images of {shape.image_shape[1]} x {shape.image_shape[2]} pixels by {core}, "
        f"with Respona {version('respona')}.": True,
        f"Squares of {shape.shrink} pixels a side were averaged first.": shape.shrink > 1,
        f"The core, from {settings.core}, was {'fine-tuned' if settings.fine_tune else 'frozen'}.": settings.core,
        f"All {len(result.scans)} scans shared the core.": len(result.scans) > 1,
        f"Each neuron weighed its channels {place}.": True,
        "Positions followed a learned map from each neuron's place in the cortex (a cortex map).": (
            shape.readout == "gaussian"
            and settings.cortex_map != "off"
            and any(len(scan.cortex) for scan in result.scans)
        ),
        "Behaviour was an input.": shape.behavior,
        "Pupil position shifted all readouts.": shape.shifter,
        f"A {losses} loss was minimised over {train:,} trials for {len(result.history)} epochs, by "
        f"{_RECIPES[settings.recipe]}.": True,
        f"The best state on {validation:,} validation trials was kept.": True,
        "The readouts were then refitted by a Newton step, where that improved on it.": settings.recipe == "default",
        f"Predictions are the mean of {members} models.": members > 1,
        f"Scores are from {test:,} test trials of images that took no part in the fit, with 95% intervals from a "
        "bootstrap over neurons and images.": test,
        "No image was in two of training, validation and test. Trials in which many neurons at once lay far outside "
        "their range were left out, as were neurons with constant or too few responses.": len(result.tiers),
        "The linear baseline is ridge regression on the pixels, on the same split.": result.linear_correlation
        is not None,
        "The oracle predicts each trial from the image's other trials, and the fraction of the oracle is the slope of "
        "the neurons' correlations on their oracles. FEVE is given for neurons whose explainable variance is above "
        f"{FEVE_ABOVE} (Willeke and others, 2022).": result.scores["fraction_oracle"] is not None,
        "r2_ER and SNR are the unbiased estimators (Pospisil and Bair, 2021).": result.scores["snr"] is not None,
    }
    return " ".join(sentence for sentence, holds in sentences.items() if holds)
