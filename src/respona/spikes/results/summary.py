"""What a fit found, in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from respona.errors import counted, listed
from respona.spikes.results.measures import verdicts_of
from respona.spikes.results.records import Part, Response, UnitResult
from respona.spikes.results.verdicts import common_kernels, discoveries
from respona.spikes.results.wording import gain_text, label_of, sign_of_term
from respona.spikes.settings import SpikeSettings

WORTH_SAYING = 0.1  # the share of units from which advice about the model is given
MOST_TERMS, MOST_NAMED = 12, 5


def paragraphs(parts: Sequence[Part], settings: SpikeSettings) -> list[str]:
    """How many units respond, to what, and how well they are predicted."""
    units, recordings = [unit for part in parts for unit in part.fitted], {part.recording for part in parts}
    fitted = f"{len(units):,} of {counted(sum(len(part.units) for part in parts), 'unit')}"
    fitted += f" of {len(recordings)} recordings" if len(recordings) > 1 else ""
    if parts[0].events_were_found:
        return [" ".join(_found_events(units, fitted))]
    sentences = (
        _responsive(parts, settings, fitted),
        _encoded(units, settings),
        _signed(units),
        _predicted(units, settings),
    )
    return [paragraph for group in sentences if (paragraph := " ".join(group))]


def _found_events(units: list[UnitResult], fitted: str) -> Iterator[str]:
    chances = np.concatenate([[], *(single.p_response for unit in units for single in unit.singles.values())])
    yield f"Found {(~(chances < 0.5)).sum():,} events in {fitted}."
    if doubtful := (chances < 0.5).sum():
        yield f"Another {doubtful:,} candidates are listed, with p_response under 0.5."


def _responsive(parts: Sequence[Part], settings: SpikeSettings, fitted: str) -> Iterator[str]:
    units = [unit for part in parts for unit in part.fitted]
    events = {
        (part.recording, row)
        for part in parts
        for seen in part.recorded.seen.values()
        for row in part.recorded.inputs.events.rows[seen].tolist()
    }
    inputs = [f"{len(events):,} events"] * bool(events) + [listed(settings.signal_names)] * bool(settings.signal_names)
    yield f"Fitted {fitted} to {' and '.join(inputs)}."
    if any(np.isfinite(unit.p_value) for unit in units):
        names = [unit.name for unit in units if unit.responsive]
        verb, noun = ("responds", "unit") if len(names) == 1 else ("respond", "units")
        which = f" ({noun} {', '.join(names)})" if 0 < len(names) <= min(MOST_NAMED, len(units) / 2) else ""
        yield f"{len(names):,} of them {verb}{which}, with false discoveries held to 5%."


def _encoded(units: list[UnitResult], settings: SpikeSettings) -> Iterator[str]:
    signs: dict[str, list[int]] = {}  # of each term, in the units that encode it
    for unit in units:
        for term, passes in verdicts_of(unit).items():
            signs.setdefault(term, []).extend([sign_of_term(unit, term)] * passes)
    encoded = sorted((term for term in signs if signs[term]), key=lambda term: -len(signs[term]))
    if encoded:
        shown = [f"{label_of(term, settings)[:40]} in {_with_signs(signs[term])}" for term in encoded[:MOST_TERMS]]
        if rest := len(signs) - len(shown):
            shown.append(f"{counted(rest, 'other term')} in {'fewer' if len(encoded) > MOST_TERMS else 'none'}")
        yield f"What they encode: {'; '.join(shown)}."
        if settings.modulated or settings.filter_windows:
            yield "For a column or a signal, up means more firing at higher values."
    if pooled := sum(unit.responsive and not any(verdicts_of(unit).values()) for unit in units if len(signs) > 1):
        yield f"In {counted(pooled, 'responsive unit')} no single term passes, only all of them tested together."
    if alone := sum(any(verdicts_of(unit).values()) and not unit.responsive for unit in units):
        yield f"In {counted(alone, 'other unit')} a term passes alone, but not all of them tested together."
    for name in dict.fromkeys(name for unit in units for name in unit.contrasts):
        tested = [unit.contrasts[name] for unit in units if name in unit.contrasts]
        yield f"{name} differs from zero in {sum(contrast.differs for contrast in tested):,} of {len(tested):,} units."
    if phases := [unit.phase for unit in units if unit.phase is not None]:
        yield f"With a preferred phase: {sum(phase.tuned for phase in phases):,}."


def _signed(units: list[UnitResult]) -> Iterator[str]:
    ways: dict[str, list[bool]] = {}
    for name, response in (pair for unit in units for pair in unit.responses.items() if pair[1].amplitudes == "signed"):
        ways.setdefault(name, []).append(response.responsive)
    if shown := [f"{name!r} in {sum(found):,} of {len(found):,} units" for name, found in ways.items()][:MOST_TERMS]:
        yield f"Events differ along {'; '.join(shown)}."


def _with_signs(signs: list[int]) -> str:
    """How many units, and whether their responses are mainly more firing or less."""
    counts = {word: count for word, sign in (("up", 1), ("down", -1)) if (count := signs.count(sign))}
    if len(counts) == 1:
        return f"{counted(len(signs), 'unit')} ({next(iter(counts))})"
    each = ", ".join(f"{count:,} {word}" for word, count in counts.items())
    return counted(len(signs), "unit") + (f" ({each})" if each else "")


def _predicted(units: list[UnitResult], settings: SpikeSettings) -> Iterator[str]:
    """Medians, since a mean may be one unit's."""
    if gains := [unit.gain for unit in units if np.isfinite(unit.gain)]:
        said = f"On held-out time the median unit gains {gain_text(np.median(gains), settings)} over its baseline alone"
        responsive = [unit.gain for unit in units if np.isfinite(unit.gain) and unit.responsive]
        if 1 < len(responsive) < 0.9 * len(gains):
            said += f", the median responsive unit {gain_text(np.median(responsive), settings).split()[0]}"
        yield said + f", and the best {gain_text(max(gains), settings).split()[0]}" * (len(gains) > 1) + "."
    if shares := [unit.shared_variance for unit in units if unit.responsive and np.isfinite(unit.shared_variance)]:
        yield f"Other units predict {max(np.median(shares), 0):.0%} of the typical unit's variance in amplitude."


def cautions(parts: Sequence[Part], settings: SpikeSettings) -> Iterator[str]:
    """What the design or the model leaves in doubt, and the option that would help."""
    units = [unit for part in parts for unit in part.fitted]
    by_kernel: dict[str, list[Response]] = {}
    for unit in units:
        for name, response in unit.responses.items():
            by_kernel.setdefault(name, []).append(response)
    yield from dict.fromkeys(note for part in parts for note in part.notes)
    yield from _outlasting(parts, settings)
    if absent := [unit.name for unit in units if unit.present is not None]:
        yield f"The time before a unit appears, or after it is lost, counts as unobserved in {listed(absent, 5)}."
    fixed = Counter(name for name, each in by_kernel.items() for response in each if response.amplitudes == "fixed")
    if settings.amplitudes != "fixed" and fixed:
        where = ", ".join(f"{name!r} in {counted(count, 'unit')}" for name, count in fixed.most_common(MOST_TERMS))
        yield f"Amplitudes are fixed, as in a plain GLM, where single events last or cannot be resolved: {where}."
    for name, each in by_kernel.items():
        tried = [response for response in each if response.differs_otherwise is not None]
        responsive = [response for response in tried if response.responsive]
        count = sum(bool(response.differs_otherwise) for response in responsive)
        if count > len(responsive) / 3 and count >= WORTH_SAYING * len(tried):
            yield (
                f"In {count:,} of {len(responsive):,} tested units that respond to {name!r}, its events differ in "
                "another way than in size. --amplitudes signed measures that."
            )
    yield from _misfit_covariates(units, settings)
    alike = sum(any(not response.distinct for response in unit.responses.values()) for unit in units if unit.responsive)
    if settings.kernels > 1 and settings.amplitudes != "signed" and alike:
        yield f"In {counted(alike, 'responsive unit')}, components cannot be told apart: see responses.csv."
    if len({part.recording for part in parts}) > 1 and by_kernel and parts[0].kernels and not common_kernels(parts):
        yield "The recordings have no event type in common, so their units are not clustered."


def _outlasting(parts: Sequence[Part], settings: SpikeSettings) -> Iterator[str]:
    reaches: dict[str, list[float]] = {}
    for part in parts:
        for unit in part.fitted:
            by_type = {
                part.lagged[response.term].name: response.reach
                for response in unit.responses.values()
                if response.reach > -np.inf
            }
            for name, reach in by_type.items():
                reaches.setdefault(name, []).append(reach)
    units, types = sum(len(part.fitted) for part in parts), {name for part in parts for name in part.kernels}
    responsive = sum(unit.responsive for part in parts for unit in part.fitted)
    fewest = min(WORTH_SAYING * units, responsive / 2 or np.inf)  # where few units respond, they are what matters
    wanted = {
        name: (settings.window_of(name)[0], float(np.quantile(lags, 0.75, method="higher")))
        for name, lags in reaches.items()
        if len(lags) >= fewest
    }
    if not wanted:
        return
    count = max(len(reaches[name]) for name in wanted)
    if len(types) == 1 or len(types) > MOST_TERMS or len(wanted) > MOST_TERMS / 2:
        starts, stops = zip(*wanted.values(), strict=True)
        option = f"--window {min(starts):g} {max(stops):.3g}"
    else:
        option = "--windows " + ",".join(f"{name}={start:g}:{stop:.3g}" for name, (start, stop) in wanted.items())
    in_most = " in most" * any(max(reaches[name]) > stop for name, (_, stop) in wanted.items())
    up_to = "up to " if len(wanted) > 1 and count > 1 else ""
    yield (
        f"In {up_to}{counted(count, 'unit')} the response goes on beyond the window, "
        f"and was kept out of the baseline. {option} would cover it{in_most}."
    )


def _misfit_covariates(units: list[UnitResult], settings: SpikeSettings) -> Iterator[str]:
    effects = [(unit.name, effect) for unit in units for effect in unit.effects]
    misfits: dict[tuple[str, str], set[str]] = {}
    for (name, effect), found in zip(effects, discoveries([effect.misfit_p for _, effect in effects]), strict=True):
        event_type = effect.kernel.rpartition("/")[0] if settings.kernels > 1 else effect.kernel
        if found:
            misfits.setdefault((event_type, effect.covariate.split(": ")[0]), set()).add(name)
    for (event_type, column), names in misfits.items():
        if len(names) >= WORTH_SAYING * len(units):
            yield (
                f"In {counted(len(names), 'unit')} {column!r} changes the shape of the response to "
                f"{event_type!r}, not just its size, so its effect misleads. Use --modulators {event_type}:{column}."
            )
