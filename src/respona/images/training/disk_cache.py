"""Where a fit keeps its trials: in the device's memory while they are few, and in a nameless file beyond that."""

import math
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO

import filelock
import torch
from torch import Tensor

from respona.io.storage import new_file

MEMORY_BYTES = 2**30


class FileRows:
    """Rows are read as they are asked for. A memory map would come to count as the process's own memory."""

    def __init__(self, file: IO[bytes], like: Tensor, device: torch.device) -> None:
        self.file, self.shape, self.dtype, self.device = file, like.shape[1:], like.dtype, device

    def __getitem__(self, rows: Tensor) -> Tensor:
        out = torch.empty(len(rows), *self.shape, dtype=self.dtype)
        for row, space in zip(rows.tolist(), out.view(torch.uint8).numpy(), strict=True):
            self.file.seek(row * space.nbytes)
            self.file.readinto(space.data)  # type: ignore[attr-defined]
        return out.to(self.device)


Rows = Tensor | FileRows


class TrialStore(ExitStack):
    """Its files last until it is closed, and the system removes them even if the process is killed."""

    def __init__(self, device: torch.device, folder: Path | None = None, shared: Path | None = None) -> None:
        super().__init__()
        self.device, self.folder = device, folder
        self.shared = None if device.type == "cuda" else shared  # whose steps must not wait for a file
        self.room = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else MEMORY_BYTES

    def keep(self, parts: Iterable[Tensor], count: int) -> Rows:
        """`count` rows, which come a few at a time."""
        parts = iter(parts)
        first = next(parts)
        if (size := count * math.prod(first.shape[1:]) * first.itemsize) > self.room:
            file = self.enter_context(tempfile.TemporaryFile(dir=self.folder))  # noqa: SIM115
            _write(chain([first], parts), file)
            return FileRows(file, first, self.device)
        self.room -= size
        rows, done = torch.empty(count, *first.shape[1:], dtype=first.dtype, device=self.device), 0
        for part in chain([first], parts):
            rows[done : done + len(part)] = part
            done += len(part)
        return rows

    def share(self, parts: Iterable[Tensor], name: str) -> Rows:
        """In the shared folder, where only the first fit to ask computes more than the first part."""
        assert self.shared is not None
        self.shared.mkdir(exist_ok=True)
        parts, path = iter(parts), self.shared / name
        first = next(parts)
        with filelock.FileLock(self.shared / f"{name}.lock"):
            if not path.exists():
                with new_file(path) as draft, draft.open("wb") as file:
                    _write(chain([first], parts), file)
        return FileRows(self.enter_context(path.open("rb")), first, self.device)


def _write(parts: Iterable[Tensor], file: IO[bytes]) -> None:
    for part in parts:
        file.write(part.cpu().contiguous().view(torch.uint8).numpy().data)
