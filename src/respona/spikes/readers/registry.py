"""The table of readers, which `fit` and `inspect` share."""

from pathlib import Path

from respona.errors import UserError
from respona.spikes.readers import (
    alf,
    kilosort,
    matlab_sorters,
    neo_rigs,
    nwb,
    open_ephys,
    spikeglx,
    suite2p,
    tabular,
    variables,
)
from respona.spikes.readers.reader import Reader

# The first that matches a path, and can play the role asked of it, reads it.
READERS = (
    kilosort.READER,
    alf.READER,
    open_ephys.READER,
    spikeglx.READER,
    suite2p.READER,
    neo_rigs.READER,
    nwb.READER,
    matlab_sorters.CELL_EXPLORER,
    matlab_sorters.WAVE_CLUS,
    variables.READER,
    tabular.READER,
)


def reader_of(path: Path) -> Reader | None:
    """Whatever its role."""
    return next((reader for reader in READERS if reader.matches(path)), None)


def reader_for(path: Path, role: str) -> Reader:
    first = reader_of(path)
    if first is not None and role in ("spikes", "traces") and getattr(first, role) is None:
        if first.traces:
            raise UserError(f"This is {first.kind}, which holds traces. Give --noise gaussian.")
        if first.spikes:
            raise UserError(f"This is {first.kind}, which holds spikes. Leave out --noise gaussian.")
    for reader in READERS:
        if getattr(reader, role) is not None and reader.matches(path):
            return reader
    what = "no folder of a known rig or sorter" if first is None else first.kind
    raise UserError(f"This is {what}, and no {role} can be read from it. See what it holds with: respona inspect")
