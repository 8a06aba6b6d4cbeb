"""What all fitted units have in common, as arrays with a row for each. NaN marks a unit that lacks it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from respona.spikes.results.records import Part, UnitResult
from respona.spikes.results.tables import contrast_name
from respona.spikes.settings import SpikeSettings
from respona.spikes.stats.variance import Z_95

ALL_TERMS = "all terms together"


@dataclass(frozen=True)
class Curves:
    lags: np.ndarray
    values: np.ndarray  # (units, lags)
    errors: np.ndarray  # (units, lags) their standard errors

    @property
    def known(self) -> np.ndarray:
        return np.isfinite(self.values).any(axis=1)

    def averaged(self) -> "Curves":
        """Over the lags that were observed. The errors are those of a smooth curve, and so on the safe side."""
        means = (np.ma.masked_invalid(array).mean(axis=1, keepdims=True) for array in (self.values, self.errors))
        return Curves(np.array([np.nan]), *(mean.filled(np.nan) for mean in means))


def verdicts_of(unit: UnitResult) -> dict[str, bool]:
    """Whether it encodes each term that was tested. Runs before format 4 tested only kernels."""
    if unit.contributions:
        return {name: contribution.encodes for name, contribution in unit.contributions.items()}
    return {name: response.responsive for name, response in unit.responses.items() if np.isfinite(response.p_value)}


def flags_of(parts: Sequence[Part]) -> dict[str, np.ndarray]:
    """(units,) of 1 or 0: whether each responds at all, encodes each term, and shows each contrast."""
    units, flags = [unit for part in parts for unit in part.fitted], dict[str, np.ndarray]()
    for row, unit in enumerate(units):
        verdicts = {ALL_TERMS: unit.responsive} if np.isfinite(unit.p_value) else {}
        verdicts |= verdicts_of(unit) | {name: contrast.differs for name, contrast in unit.contrasts.items()}
        for name, verdict in verdicts.items():
            flags.setdefault(name, np.full(len(units), np.nan))[row] = verdict
    # With one term, to respond is to encode it.
    return {ALL_TERMS: flags[ALL_TERMS]} if len(flags) == 2 and ALL_TERMS in flags else flags


def kernel_curves(parts: Sequence[Part]) -> dict[str, Curves]:
    """Each kernel's change. A signed way is left out: it is how events differ, and no part of the mean response."""
    return _stacked(
        {
            name: (part.lagged[response.term].lags, response.change)
            for name, response in unit.responses.items()
            if response.amplitudes != "signed"
        }
        for part in parts
        for unit in part.fitted
    )


def contrast_curves(parts: Sequence[Part], settings: SpikeSettings) -> dict[str, Curves]:
    firsts = {contrast_name(*pair): pair[0] for pair in settings.compared}
    return _stacked(
        {name: (part.kernels[firsts[name]].lags, contrast.difference) for name, contrast in unit.contrasts.items()}
        for part in parts
        for unit in part.fitted
    )


def _stacked(by_unit: Iterable[dict[str, tuple[np.ndarray, np.ndarray]]]) -> dict[str, Curves]:
    """From each unit's lags and (lags, 3) values, by name. A name has the same lags in every recording."""
    units, curves = list(by_unit), dict[str, Curves]()
    for row, of_unit in enumerate(units):
        for name, (lags, values) in of_unit.items():
            if name not in curves:
                curves[name] = Curves(lags, *np.full((2, len(units), len(lags)), np.nan))
            curves[name].values[row], curves[name].errors[row] = values[:, 0], (values[:, 2] - values[:, 0]) / Z_95
    return curves
