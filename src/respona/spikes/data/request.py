"""What the user asked of one recording's reading, and the record of how that went."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from respona.errors import UserError, listed
from respona.io.cells import STATED_UNIT, column_key
from respona.spikes.data.selection import Selection
from respona.spikes.read_settings import ReadSettings
from respona.spikes.settings import SpikeSettings
from respona.status import record_dropped

PER_SECOND = {None: 1.0, "s": 1.0, "ms": 1e3, "us": 1e6}


class Unsettled(UserError):
    """These are plainly spikes, but only an option can say how they are laid out."""


@dataclass
class Request:
    """Each step takes the options that it heeds, so that one which none took can be refused."""

    settings: SpikeSettings
    reading: ReadSettings
    selection: Selection
    spike_rate: float | None = None  # once the spikes are read, the rate at which their times counted samples
    taken: set[str] = field(default_factory=lambda: {"where"})
    dropped: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # all that were read, in order
    signal_names: list[str] = field(default_factory=list)  # that the files offer, whether or not they were read

    @classmethod
    def of(cls, settings: SpikeSettings | None = None, reading: ReadSettings | None = None) -> "Request":
        reading = reading or ReadSettings.parse({})
        return cls(settings or SpikeSettings.parse({}), reading, Selection.parse(reading.where))

    def take(self, option: str) -> Any:
        self.taken.add(option)
        return getattr(self.reading, option)

    def take_keys(self, option: str, present: Collection[str] = ()) -> list[str]:
        self.taken.add(option)
        return split_keys(getattr(self.reading, option), present)

    def take_columns(self, option: str, present: Collection[str]) -> list[str]:
        """The keys that an option lists, which must all be `present`."""
        keys = self.take_keys(option, present)
        if missing := [key for key in keys if key not in present]:
            choose = f"Choose --{option.replace('_', '-')} from those"
            raise UserError(f"There is no column {listed(missing)}, only {listed(present, 30)}. {choose}.")
        return keys

    def per_second(self, option: str, name: str = "") -> float:
        """What to divide times by, under `time_unit` or `event_unit`. `name` is that of their column or variable."""
        if (unit := self.take(option) or self.take("time_unit")) == "samples":
            if self.spike_rate is None:
                raise UserError("--event-unit samples needs spikes that count samples too. Give --sample-rate.")
            return self.spike_rate
        if unit is None and (stated := re.search(f"{STATED_UNIT}$", name.lower())):
            stated_unit = "ms" if stated[1].startswith("m") else "us"
            raise UserError(
                f"By its name, {name!r} is in {stated_unit}. Give {proposal(option, stated_unit)}, "
                f"or {proposal(option, 's')} if it is not."
            )
        return PER_SECOND[unit]

    def models(self, key: str) -> bool:
        """Whether the fit's settings give this column of the events a part."""
        by = ["type"] if self.settings.by is None else split_keys(self.settings.by, [key])
        named = [*self.settings.covariates, *(column for _, column in self.settings.modulated)]
        return key in (*by, *map(column_key, named))

    def drop(self, what: str, which_by_reason: dict[str, Any]) -> None:
        self.dropped += record_dropped(what, which_by_reason)

    def check_all_heeded(self) -> None:
        self.selection.check_applied()
        if idle := self.reading.changed(*(name for name in ReadSettings.model_fields if name not in self.taken)):
            raise UserError(f"{idle[0]} has no use on these inputs. Leave it out.")


def split_keys(names: str | None, present: Collection[str] = ()) -> list[str]:
    """Names with commas between, as keys. A comma may also be part of one that is `present`."""
    if column_key(names or "") in present:
        return [column_key(names)]
    return list(dict.fromkeys(key for name in (names or "").split(",") if (key := column_key(name))))


def proposal(option: str, *values: str) -> str:
    """An option as it would be typed."""
    return f"--{option.replace('_', '-')} {shlex.quote(','.join(values))}"
