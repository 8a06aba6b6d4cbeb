"""What a fit found, in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from respona.errors import counted, listed
from respona.spikes.results.records import Part, Response, UnitResult
from respona.spikes.results.verdicts import common_kernels, discoveries
from respona.spikes.settings import SpikeSettings

WORTH_SAYING = 0.1  # the share of units from which advice about the model is given
MOST_TERMS = 12


def findings(parts: Sequence[Part], settings: SpikeSettings) -> Iterator[str]:
    units, recordings = [unit for part in parts for unit in part.fitted], {part.recording for part in parts}
    fitted = f"{len(units):,} of {sum(len(part.units) for part in parts):,} units"
    fitted += f" of {len(recordings)} recordings" if len(recordings) > 1 else ""
    if parts[0].events_were_found:
        chances = np.concatenate([[], *(own.p_response for unit in units for own in unit.singles.values())])
        yield f"Found {(~(chances < 0.5)).sum():,} events in {fitted}."
        if doubtful := (chances < 0.5).sum():
            yield f"Another {doubtful:,} candidates are listed, with p_response under 0.5."
        return
    events = {
        (part.recording, row)
        for part in parts
        for seen in part.recorded.seen.values()
        for row in part.recorded.inputs.events.rows[seen].tolist()
    }
    inputs = [f"{len(events):,} events"] * bool(events) + [listed(settings.signal_names)] * bool(settings.signal_names)
    yield f"Fitted {fitted} to {' and '.join(inputs)}."
    if any(np.isfinite(unit.p_value) for unit in units):
        yield f"Responsive: {sum(unit.responsive for unit in units):,}, with false discoveries held to 5%."
    if len(terms := {name for unit in units for name in unit.contributions}) > 1:
        counts = Counter(name for unit in units for name, own in unit.contributions.items() if own.encodes)
        shown = [f"{name[:40]} {count:,}" for name, count in counts.most_common(MOST_TERMS)]
        rest = (
            ["the other terms fewer"]
            if len(counts) > MOST_TERMS
            else ["the other terms none"] * (len(counts) < len(terms))
        )
        yield (
            f"Units that encode each term: {', '.join(shown + rest)}." if counts else "No single term passes its test."
        )
    for name in dict.fromkeys(name for unit in units for name in unit.contrasts):
        tested = [unit.contrasts[name] for unit in units if name in unit.contrasts]
        yield f"{name} differs from zero in {sum(own.differs for own in tested):,} of {len(tested):,} units."
    if phases := [unit.phase for unit in units if unit.phase is not None]:
        yield f"With a preferred phase: {sum(own.tuned for own in phases):,}."
    if len(gains := np.array([unit.gain for unit in units if np.isfinite(unit.gain)])):
        form = "{:z.3f} bits per spike" if settings.noise != "gaussian" else "{:z.1%} of the variance"
        typical, best = (form.format(own) for own in (np.median(gains), gains.max()))
        yield f"On held-out time the median unit gains {typical} over its baseline alone" + (
            f", and the best {best.split()[0]}." if len(gains) > 1 else "."
        )
    if len(
        shares := np.array(
            [unit.shared_variance for unit in units if unit.responsive and np.isfinite(unit.shared_variance)]
        )
    ):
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
    fixed = Counter(name for name, each in by_kernel.items() for own in each if own.amplitudes == "fixed")
    if settings.amplitudes != "fixed" and fixed:
        where = ", ".join(f"{name!r} in {count:,} units" for name, count in fixed.most_common(MOST_TERMS))
        yield f"Amplitudes are fixed, as in a plain GLM, where single events last or cannot be resolved: {where}."
    for name, each in by_kernel.items():
        tried = [own for own in each if own.differs_otherwise is not None]
        responsive = [own for own in tried if own.responsive]
        count = sum(bool(own.differs_otherwise) for own in responsive)
        if count > len(responsive) / 3 and count >= WORTH_SAYING * len(tried):
            yield (
                f"In {count:,} of {len(responsive):,} tested units that respond to {name!r}, its events differ in "
                "another way than in size. --amplitudes signed measures that."
            )
    for name, each in by_kernel.items():
        if each[0].amplitudes == "signed":
            yield f"Events differ along {name!r} in {sum(own.responsive for own in each):,} of {len(each):,} units."
    yield from _misfit_covariates(units, settings)
    alike = sum(any(not own.distinct for own in unit.responses.values()) for unit in units if unit.responsive)
    if settings.kernels > 1 and settings.amplitudes != "signed" and alike:
        yield f"In {counted(alike, 'responsive unit')}, components cannot be told apart: see responses.csv."
    if len({part.recording for part in parts}) > 1 and by_kernel and parts[0].kernels and not common_kernels(parts):
        yield "The recordings have no event type in common, so their units are not clustered."


def _outlasting(parts: Sequence[Part], settings: SpikeSettings) -> Iterator[str]:
    reaches: dict[str, list[float]] = {}
    for part in parts:
        for unit in part.fitted:
            by_type = {part.lagged[own.term].name: own.reach for own in unit.responses.values() if own.reach > -np.inf}
            for name, reach in by_type.items():
                reaches.setdefault(name, []).append(reach)
    units, types = sum(len(part.fitted) for part in parts), {name for part in parts for name in part.kernels}
    wanted = {
        name: (settings.window_of(name)[0], float(np.quantile(own, 0.75, method="lower")))
        for name, own in reaches.items()
        if len(own) >= WORTH_SAYING * units
    }
    if not wanted:
        return
    count = max(len(reaches[name]) for name in wanted)
    if len(types) == 1 or len(wanted) > MOST_TERMS / 2:
        starts, stops = zip(*wanted.values(), strict=True)
        option = f"--window {min(starts):g} {max(stops):.3g}"
    else:
        option = "--windows " + ",".join(f"{name}={start:g}:{stop:.3g}" for name, (start, stop) in wanted.items())
    yield (
        f"In {'up to ' * (len(wanted) > 1)}{counted(count, 'unit')} the response goes on beyond the window, "
        f"and was kept out of the baseline. {option} would cover it."
    )


def _misfit_covariates(units: list[UnitResult], settings: SpikeSettings) -> Iterator[str]:
    effects = [(unit.name, own) for unit in units for own in unit.effects]
    misfits: dict[tuple[str, str], set[str]] = {}
    for (name, effect), found in zip(effects, discoveries([own.misfit_p for _, own in effects]), strict=True):
        event_type = effect.kernel.rpartition("/")[0] if settings.kernels > 1 else effect.kernel
        if found:
            misfits.setdefault((event_type, effect.covariate.split(": ")[0]), set()).add(name)
    for (event_type, column), names in misfits.items():
        if len(names) >= WORTH_SAYING * len(units):
            yield (
                f"In {counted(len(names), 'unit')} {column!r} changes the shape of the response to "
                f"{event_type!r}, not just its size, so its effect misleads. Use --modulators {event_type}:{column}."
            )
