"""The status of a unit or neuron, and the record of what a fit left out."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

OK = "ok"


def record_dropped(what: str, which_by_reason: dict[str, Any]) -> list[dict[str, Any]]:
    """Entries for `dropped` in run.json."""
    return [
        {"what": what, "reason": reason, "count": len(which), "which": np.asarray(which).tolist()}
        for reason, which in which_by_reason.items()
        if len(which)
    ]


def describe_dropped(dropped: Sequence[dict[str, Any]]) -> list[str]:
    subjects = [
        entry["what"] + (f" of {whole}" if (whole := entry.get("scan", entry.get("of"))) else "") for entry in dropped
    ]
    return [f"{what}: {entry['count']:,} ({entry['reason']})" for what, entry in zip(subjects, dropped, strict=True)]


def dropped_by_status(what: str, names: Iterable[object], statuses: Sequence[str]) -> list[dict[str, Any]]:
    named = np.array(list(names), dtype=object)
    return record_dropped(what, {reason: named[np.array(statuses) == reason] for reason in sorted({*statuses} - {OK})})
