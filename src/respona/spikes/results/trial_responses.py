"""A fit's amplitudes as responses to train on: a row for each event, and a column for each unit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.tables import MISSING, column_key
from respona.spikes.results.result import SpikeResult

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


def trial_responses(parts: Sequence[SpikeResult], column: str, seed: int) -> TrialResponses:
    """`parts` are of one recording. A unit that the events suppress is reversed, so that more is always more firing."""
    if parts[0].events_were_found or not parts[0].event_columns:
        raise UserError("The run holds no events table. Fit again with --events that name the image shown.")
    if (key := column_key(column)) not in (columns := parts[0].event_columns):
        raise UserError(f"The events have no column {column!r}. Choose --column from {listed(columns)}.")
    tables, flipped, components = [], [], parts[0].settings.kernels
    for part in parts:
        events = pd.DataFrame({"row": part.event_rows, "time": part.event_times, "label": part.event_columns[key]})
        shown = (events["label"].notna() & ~events["label"].isin(MISSING)).to_numpy()
        if len(kinds := np.unique(part.event_kernels[shown] // components)) != 1:
            raise UserError(
                f"The events that name an image have {len(kinds)} kernels, and amplitudes compare only within one. "
                "Fit again with --by '', or fill in the column."
            )
        for kernel in range(kinds[0] * components, (kinds[0] + 1) * components):
            chosen = shown & (part.event_kernels == kernel)
            names = np.array(
                [f"{unit}/{kernel % components + 1}" if components > 1 else unit for unit in part.unit_names]
            )
            amplitudes = part.amplitude_values[:, chosen, 0].T
            suppressed = part.responsive & (part.kernel_values[:, kernel, :, 0].sum(axis=1) < 0)
            responses = np.where(suppressed, amplitudes.max(axis=0) - amplitudes, amplitudes)
            tables.append(pd.DataFrame(responses, pd.MultiIndex.from_frame(events[chosen]), names))
            flipped += names[suppressed].tolist()
    table = pd.concat(tables, axis=1).sort_index(level=["time", "row"])
    times, labels = (table.index.get_level_values(name).to_numpy() for name in ("time", "label"))
    tiers = tiers_in_time(times, labels, float(np.ptp(parts[0].settings.lag_edges)), seed)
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
