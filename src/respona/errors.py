"""The error that a user can put right."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """A mistake in the input or the settings. The message names the cause and the remedy."""


@contextmanager
def about(*sources: object) -> Iterator[None]:
    """Name the files in a `UserError` from code that sees only their contents."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{', '.join(str(s) for s in sources if s is not None)}: {error}") from None


def listed(items: Iterable[object], most: int = 12) -> str:
    names = [repr(str(item)[:60]) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
