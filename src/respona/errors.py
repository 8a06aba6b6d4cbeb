"""The error that a user can put right."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


class UserError(ValueError):
    """A mistake in the input or the settings. The message names the cause and the remedy."""


@contextmanager
def about(*sources: object) -> Iterator[None]:
    """Name the files in a `UserError` from code that sees only their contents."""
    try:
        yield
    except UserError as error:
        names = ", ".join(str(source) for source in sources if source is not None)
        error.args = (f"{names}: {error}" if names and not str(error).startswith(f"{names}: ") else str(error),)
        raise


def listed(items: Iterable[object], most: int = 12) -> str:
    names = [repr(str(item)[:60]) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def need(module: str, extra: str) -> Any:
    """A module that only an extra installs."""
    try:
        return import_module(module)
    except ImportError:
        raise UserError(f"This needs {module}. Install it with: pip install 'respona[{extra}]'") from None
