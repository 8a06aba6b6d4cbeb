"""The methods paragraphs of a spike fit: all that lies behind its numbers."""

from collections.abc import Mapping
from importlib.metadata import version

import numpy as np

from respona.errors import counted
from respona.spikes.data.recording import FEWEST
from respona.spikes.design.blocks import FOLDS
from respona.spikes.design.terms import TrialTime
from respona.spikes.results.findings import Findings
from respona.spikes.results.population import PopulationRecord
from respona.spikes.results.records import UnitResult

Sentences = Mapping[str, object]  # each with whether it holds for this run


def methods(result: Findings) -> str:
    if not (units := [unit for part in result.records for unit in part.fitted]):
        return ""
    if result.records[0].events_were_found:
        paragraphs = [_found_events(result), _exclusions(result, units)]
    elif not any(unit.contributions for unit in units):
        paragraphs = [_earlier_release(result, units), _exclusions(result, units)]
    else:
        paragraphs = [_model(result), _tests(result), _single_events(result, units), _exclusions(result, units)]
    texts = [" ".join(sentence for sentence, holds in sentences.items() if holds) for sentences in paragraphs]
    if (population := result.usual_population[0]) is not None:
        texts.append(of_population(population))
    return "\n\n".join(filter(None, texts))


def _subject(result: Findings) -> str:
    return {
        "poisson": "Each unit's spikes were modelled as a Poisson process whose log rate",
        "binomial": f"Spikes in slots of {result.settings.slot:g} s were modelled as binomial, with a log odds that",
        "gaussian": "Each trace was modelled with Gaussian noise about a mean that",
    }[result.settings.noise]


def _windows(result: Findings) -> str:
    settings, kernels = result.settings, {name for part in result.records for name in part.kernels}
    spans = [f"{start:g} to {stop:g} s for {name}" for name, (start, stop) in settings.type_windows.items()]
    if kernels - set(settings.type_windows):
        spans.append(f"{settings.window[0]:g} to {settings.window[1]:g} s" + " for the others" * bool(spans))
    joined = " and ".join(filter(None, [", ".join(spans[:-1]), *spans[-1:]]))
    return f"Each event type had a kernel in bins of {settings.bin:g} s, from {joined}."


def _model(result: Findings) -> Sentences:
    settings, parts = result.settings, result.records
    modulators = ", ".join(f"{column} for {event_type}" for event_type, column in settings.modulated)
    filters = ", ".join(f"{name} ({start:g} to {stop:g} s)" for name, (start, stop) in settings.filter_windows.items())
    has_events = any(part.kernels for part in parts)
    return {
        f"{_subject(result)} is a baseline plus a sum of terms (a generalised linear model; Park and others, 2014), "
        f"with Respona {version('respona')}.": True,
        _windows(result): has_events,
        "Events that have a duration acted for as long as they lasted.": settings.duration,
        "Events were moved to the next inhalation.": settings.align,
        f"These columns, centred, each had a signed time course of their own: {modulators}.": modulators,
        f"These signals, standardised, had linear filters: {filters}.": filters,
        f"Tuning to {', '.join(map(str, settings.tuning))} was linear between the knots of a grid.": settings.tuning,
        "Each term had a Gaussian-process prior, whose smoothness and size were averaged by their evidence in the "
        "unit's own data.": settings.smoothing == "auto",
        "Kernels were not smoothed.": settings.smoothing == "off",
        "Time was cut into blocks, each a trial or a part of one or of the recording. Each block had its own baseline, "
        "under a prior that allows slow drift.": True,
        "The baseline also followed the time within a trial.": any(
            isinstance(term, TrialTime) for part in parts for term in part.terms
        ),
        "The baseline included a breathing term.": parts[0].recorded.inputs.cycles is not None,
        "A response that outlasted its window was taken up by a coarse tail.": has_events,
        "The posterior's mode was found by Newton's method.": True,
    }


def _tests(result: Findings) -> Sentences:
    settings = result.settings
    gain = "a share of the variance" if settings.noise == "gaussian" else "bits per spike"
    return {
        "Each term was tested against zero with the other terms free: score tests on runs of its neighbouring "
        "coefficients, of every width, were joined by Simes's rule (Simes, 1986). A unit is responsive if its terms "
        "pass when tested together, which includes the mean kernel of event types that share one window.": True,
        "Since real neurons burst and drift, variances were not the likelihood's: they came from the scatter between "
        "blocks (a sandwich estimate; Liang and Zeger, 1986) and the spectrum of the unit's residuals, with Student's "
        "t for their own uncertainty.": True,
        "The variance for a column that changes slowly was widened by how it correlates with the responses when "
        "shifted in time (Harris, 2020).": settings.modulated or settings.compared,
        "False discoveries were held to 5% (Benjamini and Hochberg, 1995) among the run's units, and separately among "
        "all its pairs of unit and term.": True,
        "Intervals are 95% at each point, from the posterior, widened in the same way.": True,
        "Differences between two kernels were tested likewise, with a 95% band that holds at all lags at once.": (
            settings.compared
        ),
        f"Gains are from {FOLDS}-fold cross-validation over blocks, as {gain} over the model of the baseline alone. A "
        "term's contribution is the gain lost without it. Each fold was one Newton step from the whole fit, with the "
        "terms' priors learned again without the held-out blocks. A model without a strong term was refitted.": True,
        "Event types that come a fixed delay apart within one window, and terms that can imitate each other, were "
        "marked as confounded.": len(result.records[0].lagged) > 1,
    }


def _single_events(result: Findings, units: list[UnitResult]) -> Sentences:
    settings, kinds = result.settings, {response.amplitudes for unit in units for response in unit.responses.values()}
    told = [
        *settings.covariates,
        *["the time since the last event"] * settings.since_last,
        *["the breathing phase"] * (result.records[0].recorded.inputs.cycles is not None),
    ]
    is_unrolled = settings.method == "unrolled"
    return {
        "Beside that mean rate, each event scaled its kernel by a non-negative amplitude (Tolooshams and others, "
        "2025).": "positive" in kinds,
        f"Beside that mean rate, events differed from it in {counted(settings.kernels, 'way')}, each with its own "
        "shape and a signed amplitude for every event.": "signed" in kinds,
        f"Each event had {settings.kernels} components.": "positive" in kinds and settings.kernels > 1,
        "All units shared the shapes.": settings.shared,
        "Amplitudes were inferred by variational Bayes, under a prior learned from the unit's own data, and take no "
        "part in the tests or gains above.": kinds & {"positive", "signed"} and not is_unrolled,
        "They were learned by backpropagation through an unrolled FISTA encoder, with an L1 penalty "
        f"{'chosen on held-out trials' if settings.penalty is None else f'of {settings.penalty:g}'}.": is_unrolled,
        f"A second estimate, informed_amplitude, could depend on {' and '.join(told)}.": told and "positive" in kinds,
        f"In informed_amplitude, a recording's units shared {counted(settings.factors, 'factor')}.": settings.factors,
        "Events that last, or are too dense to tell apart, had one amplitude for all.": (
            "fixed" in kinds and settings.amplitudes != "fixed"
        ),
        f"A spike-history term lasted {settings.history:g} s.": settings.history,
    } | _checks(units)


def _checks(units: list[UnitResult]) -> dict[str, object]:
    return {
        "Goodness of fit is the Kolmogorov-Smirnov distance after time rescaling (Brown and others, 2002).": any(
            unit.goodness for unit in units
        ),
        "Responsive units were clustered by average linkage on the angles between their kernels, and the number of "
        "clusters was chosen by silhouette.": any(unit.cluster for unit in units),
    }


def _found_events(result: Findings) -> Sentences:
    settings = result.settings
    return {
        f"{_subject(result)} is a slowly varying baseline plus, for every event, a kernel of unit norm times a "
        f"non-negative amplitude (Tolooshams and others, 2025), with Respona {version('respona')}.": True,
        _windows(result): True,
        "Event times were not given, and were inferred for each unit.": True,
        "This was done by stochastic expectation-maximisation, in units that departed from plain noise.": (
            settings.method == "bayesian"
        ),
        "This was done by an unrolled FISTA encoder with an L1 penalty.": settings.method == "unrolled",
        "An event counts as found if its probability is at least 0.5. No held-out gain applies.": True,
    }


def _earlier_release(result: Findings, units: list[UnitResult]) -> Sentences:
    return {
        f"This run was fitted by an earlier release of Respona. {_subject(result)} is a slowly varying baseline plus, "
        "for every event, a kernel of unit norm times a non-negative amplitude (Tolooshams and others, 2025).": True,
        _windows(result): True,
        "Gains are from held-out blocks of time, over the model without kernels.": np.isfinite(units[0].gain),
        "Each unit was tested against all its kernels being zero, with false discoveries held to 5% (Benjamini and "
        "Hochberg, 1995).": np.isfinite(units[0].p_value),
    } | _checks(units)


def _exclusions(result: Findings, units: list[UnitResult]) -> Sentences:
    what = "samples" if result.settings.noise == "gaussian" else "spikes"
    left_out = len(result.all_units) - len(units)
    return {
        f"Only observed time was used, and a unit needed {FEWEST} {what} in it.": True,
        f"{left_out:,} of {counted(len(result.all_units), 'unit')} could not be fitted.": left_out,
        "Time before a unit appeared, or after it was lost, counted as unobserved.": any(
            unit.present is not None for unit in units
        ),
    }


def of_population(population: PopulationRecord) -> str:
    return (
        "Population fractions and means weigh all fitted units alike. Their intervals and tests are from a "
        "hierarchical bootstrap (Saravanan and others, 2020) in its wild form, corrected for few clusters by enlarged "
        "residuals (Bell and McCaffrey, 2002) and Student's t. Bands hold at all lags at once, and false discoveries "
        f"were held to 5% for each grouping (Benjamini and Hochberg, 1995). {population.nesting.description}"
    )
