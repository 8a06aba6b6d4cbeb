"""The status of a unit or neuron, the record of what a fit left out, and what `inspect` finds."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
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
    """A phrase for each kind and reason, however many recordings or scans share it."""
    alike: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for entry in dropped:
        alike.setdefault((entry["what"], entry["reason"]), []).append(entry)
    phrases = []
    for (what, reason), entries in alike.items():
        wholes = list(dict.fromkeys(filter(None, (entry.get("scan", entry.get("of")) for entry in entries))))
        if len(wholes) > 1:
            wholes = [f"{len(wholes)} {'scans' if 'scan' in entries[0] else 'recordings'}"]
        phrases.append(f"{' of '.join([what, *wholes])}: {sum(entry['count'] for entry in entries):,} ({reason})")
    return phrases


def dropped_by_status(what: str, names: Iterable[object], statuses: Sequence[str]) -> list[dict[str, Any]]:
    named = np.array(list(names), dtype=object)
    return record_dropped(what, {reason: named[np.array(statuses) == reason] for reason in sorted({*statuses} - {OK})})


@dataclass(frozen=True, repr=False)
class Inspection:
    kind: str
    facts: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    command: list[str] = field(default_factory=list)  # capitals stand for what the user adds
    other_commands: list[list[str]] = field(default_factory=list)  # where the file may serve another end

    def __repr__(self) -> str:
        lines = [self.kind, *(f"  {name}: {_shown(value)}" for name, value in self.facts.items())]
        lines += [f"Looks wrong: {problem}" for problem in self.problems]
        lines += [f"Next: {shlex.join(['respona', *self.command])}"] * bool(self.command)
        lines += [f"Or: {shlex.join(['respona', *command])}" for command in self.other_commands]
        return "\n".join("".join(mark if mark.isprintable() else "?" for mark in line) for line in lines)


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{_shown(count)} {name}" for name, count in value.items())
    return f"{value:,}" if isinstance(value, int) else f"{value:.6g}" if isinstance(value, float) else str(value)
