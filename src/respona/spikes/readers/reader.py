"""What a reader is: one row of the table in `registry`."""

import fnmatch
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from respona.spikes.data.request import Request
from respona.spikes.data.signals import Signal
from respona.spikes.data.sorting import Sorting
from respona.status import Inspection


@dataclass(frozen=True)
class Reader:
    """A format, with a function for each role that its files can play. All times come back as seconds.

    Each function adds the files that it opens, besides the one that it is given, to `request.files`.
    """

    kind: str  # as in "This is ..."
    matches: Callable[[Path], bool]
    describe: Callable[[Path, Request], Inspection]
    spikes: Callable[[Path, Request], Sorting] | None = None
    traces: Callable[[Path, Request], Sorting] | None = None
    events: Callable[[Path, Request, Sorting | None], pd.DataFrame] | None = None  # as `event_table` returns them
    trials: Callable[[Path, Request], pd.DataFrame] | None = None  # as `trial_table` does
    signals: Callable[[Path, Request, Sorting | None, Sequence[str] | None], dict[str, Signal]] | None = None
    phase: Callable[[Path, Request], object] | None = None  # the breaths' times, or a trace
    units: Callable[[Path, Request], pd.DataFrame] | None = None  # with a column that names them
    options: tuple[str, ...] = ()  # the `ReadSettings` that only this format takes


def found_in(path: Path, *patterns: str) -> bool:
    """Whether this is a folder with such a file at any depth."""
    return any(fnmatch.filter(names, pattern) for _, _, names in os.walk(path) for pattern in patterns)
