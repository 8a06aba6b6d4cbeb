"""The report of a spike fit."""

from collections.abc import Iterator
from importlib.metadata import version

import numpy as np

from respona.page.html import Page, Section
from respona.page.panels import BLUE, GREY, Mark, Panel
from respona.page.references import cited_in
from respona.settings import Progress, no_progress
from respona.spikes.plots import cluster_panels
from respona.spikes.plots.unit_panels import UnitPanels
from respona.spikes.results.findings import Findings
from respona.status import OK

MOST_KERNELS = 40
CAPTION = (
    "Black: the data. Orange: events, and the fit. Blue: the change after an event of mean amplitude. Bands "
    "and bars are 95% intervals. In d the earliest event is on top. In f, a curve beyond the band is a misfit."
)


def report(result: Findings, progress: Progress = no_progress) -> str:
    return Page(
        title="Impulse responses",
        summary=[result.summary],
        sections=sections(result),
        table_title="Units" + ", the best predicted first" * (None not in result.scores.values()),
        table=result.units.iloc[result.ranked],
        details=_details(result, progress),
        no_detail="The page has no room to draw this unit. In Python, respona.load(RUN).plot_fit(unit) does.",
        methods=(text := methods(result)),
        references=cited_in(text),
        settings=result.settings.model_dump(exclude={"n_jobs"}),
        dropped=result.dropped,
    ).render()


def sections(result: Findings) -> list[Section]:
    found = []
    if None not in result.scores.values():
        found.append(Section("Population", "Each dot is a unit. Choose one to see it in full.", [_population(result)]))
    if any(unit.cluster for _, unit in result.all_units):
        caption = "The responsive units, by the shape of their kernels. Thick lines are the clusters' means."
        found.append(Section("Kernel clusters", caption, cluster_panels.kernel_clusters(result)))
    if any(unit.phase and unit.phase.cluster for _, unit in result.all_units):
        caption = "The units with a preferred phase, by their mean amplitude in each twelfth of the breath."
        found.append(Section("Breathing-phase clusters", caption, cluster_panels.phase_clusters(result)))
    return found


def _population(result: Findings) -> Panel:
    title, ranked = "Gain on held-out time", result.ranked
    gains, responsive = (
        np.array([getattr(unit, name) for _, unit in result.all_units])[ranked] for name in ("gain", "responsive")
    )
    groups = (
        ("responsive", BLUE, responsive),
        ("other units" * bool(responsive.any()), GREY, ~responsive & np.isfinite(gains)),
    )
    marks = [
        Mark("dots", np.flatnonzero(own) + 1, gains[own], colour, name=name, rows=np.flatnonzero(own))
        for name, colour, own in groups
        if own.any()
    ]
    label = "Bits per spike" if result.settings.noise != "gaussian" else "Share of the variance"
    return Panel(title, "Units, best first", label, [Mark("level", y=[0], colour=GREY), *marks])


def _details(result: Findings, progress: Progress) -> Iterator[Section]:
    units = result.all_units
    for done, index in enumerate(result.ranked, start=1):
        progress("Drawing units", done, len(units))
        part, unit = units[index]
        if unit.status != OK:
            yield Section(f"Unit {unit.name}", f"It has no kernel: {unit.status}.")
            continue
        own, count = UnitPanels(result.settings, part, unit), len(unit.responses)
        others = (
            own.kernels(ink=1 / max(count, 1))[:MOST_KERNELS]
            if count > 1 or unit.curves or not own.event_kernels
            else []
        )
        silent = np.isfinite(unit.p_value) and not unit.responsive
        yield Section(f"Unit {unit.name}" + ": not responsive" * bool(silent), CAPTION, own.poster() + others)


def methods(result: Findings) -> str:
    settings, first = result.settings, result.records[0]
    if not (units := [unit for part in result.records for unit in part.fitted]):
        return ""
    subject = {
        "poisson": "Each unit's spikes were modelled as a Poisson process whose log rate",
        "binomial": f"Spikes in slots of {settings.slot:g} s were modelled as binomial, with a log odds that",
        "gaussian": "Each trace was modelled with Gaussian noise about a mean that",
    }[settings.noise]
    kinds = max(len(part.kernels) for part in result.records)
    terms = [
        *settings.covariates,
        *["the time since the last event"] * settings.since_last,
        *["the breathing phase"] * (first.recorded.inputs.cycles is not None),
    ]
    sentences = {
        f"{subject} is a slowly varying baseline plus, for every event, a kernel of unit norm times a non-negative "
        f"amplitude (Tolooshams and others, 2025), with Respona {version('respona')}.": True,
        f"Kernels ran from {settings.window[0]:g} to {settings.window[1]:g} s after the event, in bins of "
        f"{settings.bin:g} s{', and were smoothed' * (settings.smoothing == 'auto')}.": True,
        "Event times were inferred, for each unit that departed from plain noise.": first.events_were_found,
        f"Each of {kinds} event types had its own kernel.": kinds > 1,
        f"Each event had {settings.kernels} components, each with its own amplitude.": settings.kernels > 1,
        "All units shared the kernels' shapes.": settings.shared,
        "Events were moved to the next inhalation.": settings.align,
        f"Amplitudes could depend on {' and '.join(terms)}.": terms,
        "The baseline included a breathing term.": first.recorded.inputs.cycles is not None,
        f"A spike-history term lasted {settings.history:g} s.": settings.history,
        "Amplitudes were integrated out by variational inference, under a prior learned from the unit's own data.": (
            settings.method == "bayesian" and not first.events_were_found
        ),
        "Kernels were learned by backpropagation through an unrolled FISTA encoder, with an L1 penalty "
        f"{'chosen on held-out trials' if settings.penalty is None else f'of {settings.penalty:g}'}.": (
            settings.method == "unrolled"
        ),
        "Each unit was tested against all its kernels being zero, with the false discovery rate held to 5% (Benjamini "
        "and Hochberg, 1995).": not first.events_were_found and np.isfinite(units[0].p_value),
        "Goodness of fit was tested by time rescaling (Brown and others, 2002).": units[0].goodness is not None,
        "Responsive units were clustered by average linkage on the angles between their kernels, and the number of "
        "clusters was chosen by silhouette.": any(unit.cluster for _, unit in result.all_units),
    }
    return " ".join(sentence for sentence, holds in sentences.items() if holds)
