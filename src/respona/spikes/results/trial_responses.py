"""A fit's amplitudes as responses to train on: a row for each event, and a column for each unit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.tables import MISSING, column_key, label_text
from respona.spikes.results.records import Part

BLOCKS, WINDOWS_IN_BLOCK = 100, 40  # the most blocks of time, and their least length where the events are many
CYCLE = ("train",) * 4 + ("validation",) + ("train",) * 4 + ("test",)
UNUSED = "unused"


@dataclass(frozen=True)
class TrialResponses:
    times: np.ndarray
    labels: np.ndarray  # of the stimulus in each trial
    responses: np.ndarray  # (trials, units), NaN where a unit was not fitted or not observed
    unit_names: list[str]
    reversed_units: list[str]
    tiers: np.ndarray


def trial_responses(parts: Sequence[Part], column: str, seed: int) -> TrialResponses:
    """`parts` are of one recording. A unit that the events suppress is reversed, so that more is always more firing."""
    if not (columns := parts[0].recorded.inputs.events.columns):
        raise UserError("The run holds no column of the events. Fit again with --events that name the image shown.")
    if (key := column_key(column)) not in columns:
        raise UserError(f"The events have no column {column!r}. Choose --column from {listed(columns)}.")
    tables, flipped = [], []
    for part in parts:
        events = part.recorded.inputs.events
        labels = pd.Series(events.columns[key]).map(label_text, na_action="ignore")
        shown = (labels.notna() & ~labels.isin(MISSING)).to_numpy()
        if len(types := [name for name, seen in part.recorded.seen.items() if shown[seen].any()]) != 1:
            raise UserError(
                f"The events that name an image have {len(types)} kernels, and amplitudes compare only within one. "
                "Fit again with --by '', or fill in the column."
            )
        seen, window = part.recorded.seen[types[0]], part.kernels[types[0]].seconds
        index = pd.MultiIndex.from_arrays([events.rows, events.onsets, labels], names=["row", "time", "label"])[seen]
        kernels = dict.fromkeys(
            name for unit in part.units for name, single in unit.singles.items() if single.event_type == types[0]
        )
        if not kernels:
            raise UserError(
                "The run has no amplitudes for the events that name an image. Fit with --amplitudes positive."
            )
        for kernel in kernels:
            by_unit = {}
            for unit in part.units:
                name = unit.name + (kernel.removeprefix(types[0]) if len(kernels) > 1 else "")
                by_unit[name] = unit.singles[kernel].amplitudes[:, 0] if kernel in unit.singles else np.nan
                if (
                    unit.responsive
                    and (response := unit.responses.get(kernel))
                    and response.amplitudes == "positive"
                    and response.shape[:, 0].sum() < 0
                ):
                    by_unit[name] = np.nanmax(by_unit[name]) - by_unit[name]
                    flipped.append(name)
            tables.append(pd.DataFrame(by_unit, index)[shown[seen]])
    table = pd.concat(tables, axis=1).sort_index(level=["time", "row"])
    times, labels = (table.index.get_level_values(name).to_numpy() for name in ("time", "label"))
    tiers = tiers_in_time(times, labels, window, seed)
    return TrialResponses(times, labels, table.to_numpy(np.float32), list(table.columns), flipped, tiers)


def tiers_in_time(times: np.ndarray, labels: np.ndarray, window: float, seed: int) -> np.ndarray:
    """Blocks of the sorted times take the tiers in turn. No two tiers share a stimulus, or come within a window.

    A repeated stimulus keeps the tier of one of its trials, drawn at random. Its trials in other blocks are unused.
    """
    overlapping = np.median(np.searchsorted(times, times + window) - np.arange(len(times)))
    blocks = len(CYCLE) * int(np.clip(len(times) / (WINDOWS_IN_BLOCK * overlapping), len(CYCLE), BLOCKS) // len(CYCLE))
    tiers = np.array(CYCLE)[np.arange(len(times)) * blocks // len(times) % len(CYCLE)]
    clear = np.ones(len(times), bool)
    for last in np.flatnonzero(tiers[:-1] != tiers[1:]):
        if tiers[last] == "train":  # training has trials to spare
            clear[np.searchsorted(times, times[last + 1] - window + 1e-6) : last + 1] = False
        else:
            clear[last + 1 : np.searchsorted(times, times[last] + window - 1e-6)] = False
    drawn = np.random.default_rng(seed).permutation(np.flatnonzero(clear))
    tier_of_label = dict(zip(labels[drawn], tiers[drawn], strict=True))
    return np.where(clear & (tiers == [tier_of_label.get(label) for label in labels]), tiers, UNUSED)
