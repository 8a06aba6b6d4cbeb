"""Predictions as the Sensorium competition takes them."""

import json

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.images.data.scan import labels
from respona.images.results.scan import ScanRecord

LABELS = ("tiers", "trial_ids", "image_ids", "neuron_ids")


def trials_of(stored: dict[str, np.ndarray], tier: str, count: int) -> np.ndarray:
    if missing := [name for name in ("tiers", "image_ids") if name not in stored]:
        raise UserError(f"A submission needs the scan's {' and '.join(missing)}. Give the competition's scan folder.")
    tiers = np.char.lower(labels(stored["tiers"], "tiers", count, "trials"))
    if not len(trials := np.flatnonzero(tiers == tier.lower())):
        raise UserError(f"No trial has the tier {tier!r}. Choose --tier from {listed(np.unique(tiers))}.")
    return trials


def table(
    result: ScanRecord, predictions: np.ndarray, stored: dict[str, np.ndarray], trials: np.ndarray
) -> pd.DataFrame:
    """A row for each trial. The competition scores responses in their standard deviations."""
    count = stored["tiers"].size
    trial_ids, image_ids = (labels(stored.get(name, range(count)), name, count, "trials") for name in LABELS[1:3])
    names = result.names
    if (given := stored.get("neuron_ids")) is not None:
        names = labels(given, "neuron_ids", given.size, "neurons").tolist()
        result.check_neurons(len(names), names)
    scale = result.network.scales.response_scale.cpu().numpy()
    predictions = np.nan_to_num(predictions / np.where(scale > 0, scale, 1))
    numbered = all(name.isascii() and name.isdecimal() for name in names)
    return pd.DataFrame({
        "trial_indices": trial_ids[trials].astype(object),
        "image_ids": image_ids[trials].astype(object),
        "prediction": [f"[{', '.join(map('{:.6g}'.format, row.tolist()))}]" for row in predictions],
        "neuron_ids": json.dumps([*map(int, names)] if numbered else names),
    })  # fmt: skip
