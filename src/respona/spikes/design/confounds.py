"""Terms, and lags, that the design cannot tell apart."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy import sparse

from respona.spikes.design.blocks import Blocks
from respona.spikes.design.inputs import Inputs
from respona.spikes.design.matrix import places_of
from respona.spikes.design.terms import Kernel, Term

ALWAYS, FEWEST_EVENTS, SAMPLE = 0.9, 5, 500
IMITATED = 0.97  # the share of a term's variance beyond which another term imitates it
_SAMPLED_ROWS = 20_000


@dataclass(frozen=True)
class Confound:
    terms: tuple[str, str]  # their names
    note: str


def find(terms: list[Term], inputs: Inputs, blocks: Blocks) -> list[Confound]:
    kernels = [term for term in terms if type(term) is Kernel]
    found = _fixed_delays(kernels, [inputs.events.onsets[kernel.seen(inputs, blocks)] for kernel in kernels])
    known = {frozenset(confound.terms) for confound in found}
    imitations = _imitations([term for term in terms if term.table], inputs, blocks)
    return found + [confound for confound in imitations if frozenset(confound.terms) not in known]


def _fixed_delays(kernels: list[Kernel], onsets: list[np.ndarray]) -> list[Confound]:
    """Where nearly all events of two types come one delay apart, and their windows overlap.

    A type pairs with itself if its events are evenly spaced.
    """
    found = []
    for place, (first, earlier) in enumerate(zip(kernels, onsets, strict=True)):
        sampled = earlier[:: -(-len(earlier) // SAMPLE)]  # a sample tells as much as all
        needed = max(ALWAYS * len(sampled), FEWEST_EVENTS)
        for index, (second, later) in enumerate(zip(kernels, onsets, strict=True)):
            if len(later) * ALWAYS > len(earlier):
                continue
            # Events that coincide count once, and none is paired with itself.
            soonest = max(first.start - second.edges[-1], 0) + (-1e-7 if index > place else 1e-7)
            starts = np.searchsorted(later, sampled + soonest)
            counts = (np.searchsorted(later, sampled + first.edges[-1] - second.start - 1e-7) - starts).clip(min=0)
            if counts.sum() < needed:
                continue
            paired = np.arange(counts.sum()) + (starts - np.cumsum(counts) + counts).repeat(counts)
            delays = np.sort(later[paired] - sampled.repeat(counts))
            within = np.searchsorted(delays, delays + first.bin / 2) - np.arange(len(delays))
            by_chance = len(delays) / first.size  # twice what dense events at random would give
            if len(crowded := np.flatnonzero(within >= max(needed, by_chance))):
                seconds = float(np.median(delays[crowded[0] :][: within[crowded[0]]]))
                found.append(Confound((first.name, second.name), _delay_note(first.name, second.name, seconds)))
    return found


def _delay_note(first: str, second: str, seconds: float) -> str:
    if first == second:
        return (
            f"Events of {first!r} come every {seconds:.3g} s, so a response cannot be told from its echo one "
            "interval later, and the earlier is preferred. Jitter them, or shorten the window."
        )
    return (
        f"{second!r} always comes {seconds:.3g} s after {first!r}, so where their windows overlap "
        "the two kernels cannot be told apart. Jitter them, or shorten the window."
    )


def _imitations(terms: list[Term], inputs: Inputs, blocks: Blocks) -> list[Confound]:
    """Where one term's columns can make nearly all of what a smooth version of another does."""
    if all(type(term) is Kernel and not term.duration for term in terms):
        return []
    moments, places = blocks.sample(_SAMPLED_ROWS), places_of(terms)
    columns = sparse.hstack([term.columns(inputs, moments) for term in terms], "csr", float)
    means = columns.mean(axis=0)
    covariance = (columns.T @ columns).toarray() / len(moments) - np.outer(means, means)
    found: dict[frozenset[str], Confound] = {}
    for term, other in permutations(terms, 2):
        ours, theirs = places[term.key], places[other.key]
        if term.group == other.group or (type(term) is Kernel and type(other) is Kernel):
            continue
        smooth, cross = term.shapes().broad, covariance[ours, theirs]
        imitated = cross @ np.linalg.lstsq(covariance[theirs, theirs], cross.T, rcond=1e-6)[0]
        if (smooth * imitated).sum() > IMITATED * (smooth * covariance[ours, ours]).sum():
            note = (
                f"{other.name!r} can do nearly all that {term.name!r} does, so the two cannot be told apart, and "
                "each may seem to add nothing. Test them together with --groups."
            )
            found.setdefault(frozenset((term.name, other.name)), Confound((term.name, other.name), note))
    return list(found.values())
