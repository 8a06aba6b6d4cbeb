"""Whether comparisons between groups of units hold their level when animals and sessions differ."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from benchmarks.measure import Figure
from respona.spikes.stats import nested

EXPERIMENTS, LAGS = 1000, np.linspace(0, 1, 20)
MEASURES = "fraction", "mean over lags", "time course"
RESPONSE = LAGS / 0.2 * np.exp(1 - LAGS / 0.2)
SHAPES = np.array([RESPONSE, np.exp(-(((LAGS - 0.6) / 0.2) ** 2)), np.sin(9 * LAGS) / 2])


@dataclass(frozen=True)
class Experiment:
    levels: list  # each unit's animal, session and own number
    treated: np.ndarray  # (units,) whether it is in the second group
    flags: np.ndarray  # (units,) whether it encodes
    kernels: np.ndarray  # (units, lags)


def experiment(rng, animals, within, spread=0.5, effect=0.0):
    """`animals` are those of the two groups. `within`, every session has units of both groups, as with two areas.

    Animals have 1 to 5 sessions, and sessions about 2 to 40 units. `spread` is the standard deviation of animals and
    `effect` the groups' difference, where that of units is 1. Within sessions, animals differ in the effect too.
    """
    count = animals[0] if within else sum(animals)
    animal_of = np.arange(count).repeat(rng.integers(1, 6, count))
    session = np.arange(len(animal_of)).repeat(2 + rng.lognormal(2.2, 0.7, len(animal_of)).astype(int))
    animal, unit = animal_of[session], np.arange(len(session))
    treated = rng.random(len(unit)) < rng.uniform(0.2, 0.8, len(animal_of))[session] if within else animal >= animals[0]

    def drawn(cluster, deviation):
        return rng.normal(0, deviation, (cluster.max() + 1, len(SHAPES)))[cluster]

    sizes = drawn(animal, spread) + drawn(session, spread / 2) + drawn(unit, 1)
    sizes += drawn(2 * animal + treated, spread / 2) * within
    sizes[:, 0] += effect * treated
    kernels = RESPONSE + sizes @ SHAPES + rng.normal(0, 0.1, (len(unit), len(LAGS)))
    return Experiment([animal, session, unit], treated, (sizes[:, 0] > 0.5).astype(float), kernels)


def p_values(data):
    """Of each of MEASURES."""
    groups = data.levels, data.treated, ~data.treated
    means = (nested.mean(values, *groups) for values in (data.kernels.mean(axis=1, keepdims=True), data.kernels))
    return [own.p_value for own in (nested.fraction_difference(data.flags, *groups), *means)]


def plain_bootstrap_p(data, rng, draws=400):
    """Animals, their sessions and their units, each drawn with replacement, with no correction."""
    animal, session, unit = data.levels
    is_between = all(len(set(data.treated[animal == own])) == 1 for own in np.unique(animal))
    parent, weights = data.treated * is_between, np.ones((draws, len(unit)))
    for child in (animal, session, unit):
        for own in np.unique(parent):
            members = np.flatnonzero(parent == own)
            children, child_of = np.unique(child[members], return_inverse=True)
            times = weights[:, members[0]].astype(int) * len(children)
            weights[:, members] = rng.multinomial(times, np.full(len(children), 1 / len(children)))[:, child_of]
        parent = child
    first, second = (
        weights[:, own] @ data.flags[own] / weights[:, own].sum(1).clip(1) for own in (data.treated, ~data.treated)
    )
    return 2 * min((first <= second).mean(), (first >= second).mean())


def population(scratch, seed):
    rng = np.random.default_rng(seed)
    designs = [((3, 3), False), ((3, 6), False), ((6, 6), False), ((3, 3), True), ((6, 6), True)]
    for animals, within in designs:
        name = f"{animals[0]} animals, areas" if within else f"{animals[0]} and {animals[1]} animals"
        for spread in (0.0, 0.5, 1.5):
            nulls = [experiment(rng, animals, within, spread) for _ in range(EXPERIMENTS)]
            rejected = (np.array([p_values(data) for data in nulls]) < 0.05).mean(axis=0)
            for what, share in zip(MEASURES, rejected, strict=True):
                yield Figure(f"{name}, spread {spread}: {what}, false rejections", share, at_most=0.08)
            plain = [plain_bootstrap_p(data, rng) for data in nulls[:400]]
            pooled = [stats.ttest_ind(data.flags[data.treated], data.flags[~data.treated]).pvalue for data in nulls]
            yield Figure("    fraction, by the plain hierarchical bootstrap", np.mean(np.array(plain) < 0.05))
            yield Figure("    fraction, with all units as independent", np.mean(np.array(pooled) < 0.05))
        effects = [experiment(rng, animals, within, effect=1.5) for _ in range(EXPERIMENTS // 4)]
        power = (np.array([p_values(data) for data in effects]) < 0.05).mean(axis=0)
        for what, share in zip(MEASURES, power, strict=True):
            yield Figure(f"{name}, spread 0.5: {what}, power", share, at_least=0.6 if animals[0] == 6 else None)
    for animals in (3, 6):
        yield from _coverage(rng, animals)


def _coverage(rng, animals):
    fractions, bands, truth = [], [], special.ndtr(-0.5 / np.sqrt(1 + 0.5**2 + 0.25**2))
    for _ in range(EXPERIMENTS):
        data = experiment(rng, (animals, 0), within=False)
        _, low, high = nested.fraction(data.flags, data.levels, ~data.treated)
        fractions.append(low <= truth <= high)
        _, low, high = nested.mean(data.kernels, data.levels, ~data.treated).values.T
        bands.append(((low <= RESPONSE) & (high >= RESPONSE)).all())
    yield Figure(f"{animals} animals: intervals that hold the true fraction", np.mean(fractions), at_least=0.92)
    yield Figure(f"{animals} animals: bands that hold the whole true kernel", np.mean(bands), at_least=0.92)
