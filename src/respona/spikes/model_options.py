"""The options that describe a model's terms: as text on the command line, and as lists and mappings in Python."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

from cyclopts import Parameter

from respona.settings import split_at_commas


def _typed(metavar: str) -> Parameter:
    """The option's words go to its validator as they were typed."""
    return Parameter(
        converter=lambda _, tokens: [token.value for token in tokens],
        accepts_keys=False, n_tokens=1, allow_repeating=True, metavar=metavar, show_default=False,
    )  # fmt: skip


Window = tuple[float, float]
Windows = Annotated[Mapping[str, Window] | Sequence[str], _typed("NAME=START:STOP,...")]
Modulators = Annotated[Sequence[str | tuple[str, str]] | Mapping[str, Sequence[str]], _typed("TYPE:COLUMN,...")]
Curves = Annotated[Sequence[str | tuple[str, str]], _typed("NAME,X:Y,...")]
Periods = Annotated[Mapping[str, float | None] | Sequence[str], _typed("NAME[=PERIOD],...")]
Pairs = Annotated[Sequence[tuple[str, str] | str], _typed("TYPE,TYPE")]
Groups = Annotated[Mapping[str, Sequence[str]] | Sequence[str], _typed("NAME=TERM+TERM,...")]


def parse_windows(given: Any) -> dict[str, Any] | tuple[()]:
    windows = {}
    for name, window in _named(given).items():
        ends = window.split(":") if isinstance(window, str) else window
        try:
            start, stop = map(float, ends)
        except (TypeError, ValueError):
            raise ValueError(f"{name!r} needs a start and a stop in seconds, as in {name}=0:0.5") from None
        windows[name] = start, stop
    return windows or ()


def parse_modulators(given: Any) -> tuple[tuple[str, str], ...]:
    if isinstance(given, Mapping):
        given = [(name, column) for name, columns in given.items() for column in _items(columns)]
    pairs = [item.rpartition(":")[::2] if isinstance(item, str) else _listed(item) for item in _items(given)]
    if strange := [pair for pair in pairs if len(pair) != 2 or "" in pair]:
        raise ValueError(f"{':'.join(map(str, strange[0])).strip(':')!r} needs a type and a column, as in cue:contrast")
    return tuple(dict.fromkeys((str(name).strip(), str(column).strip()) for name, column in pairs))


def parse_curves(given: Any) -> tuple[str, ...]:
    curves = [(item if isinstance(item, str) else ":".join(map(str, _listed(item)))).lower() for item in _items(given)]
    if strange := [
        curve for curve in curves if curve.count(":") > 1 or len({*curve.split(":"), ""}) < curve.count(":") + 2
    ]:
        raise ValueError(f"{strange[0]!r} must be one signal, or two as in x:y")
    return tuple(dict.fromkeys(curves))


def parse_periods(given: Any) -> dict[str, float | None] | tuple[()]:
    named, wrong = _named(given), ValueError("A period must be a number above zero, as in heading=180")
    try:
        periods = {name: None if period in ("", None) else float(period) for name, period in named.items()}
    except (TypeError, ValueError):
        raise wrong from None
    if any(period is not None and not 0 < period < float("inf") for period in periods.values()):
        raise wrong
    return periods or ()


def parse_pairs(given: Any) -> tuple[tuple[str, str], ...]:
    given = _listed(given)
    if len(given) == 2 and all(isinstance(item, str | int) and "," not in str(item) for item in given):
        given = [given]
    pairs = [
        [str(name).strip() for name in (item.split(",") if isinstance(item, str) else _listed(item))] for item in given
    ]
    if any(len(pair) != 2 or len({*pair, ""}) < 3 for pair in pairs):
        raise ValueError("Give two different event types, as in left,right. Repeat the option for more pairs")
    return tuple(dict.fromkeys((first, second) for first, second in pairs))


def parse_groups(given: Any) -> dict[str, tuple[str, ...]] | tuple[()]:
    groups = {
        name: tuple(str(term).strip() for term in (terms.split("+") if isinstance(terms, str) else _listed(terms)))
        for name, terms in _named(given).items()
    }
    if any(len(set(terms) - {""}) < 2 for terms in groups.values()):
        raise ValueError("A group needs a name and two terms or more, as in clicks=left+right")
    return groups or ()


def _listed(given: Any) -> list[Any]:
    """A lone name, which may be a number, is a list of one."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _items(given: Any) -> list[Any]:
    """Text is split at its commas."""
    if not isinstance(given, str | list | tuple):
        raise ValueError("Give text, or a list")
    listed = [given] if isinstance(given, str) else given
    return [item for entry in listed for item in (split_at_commas(entry) if isinstance(entry, str) else [entry])]  # type: ignore[attr-defined]


def _named(given: Any) -> dict[str, Any]:
    """From a mapping, or from NAME=VALUE items."""
    if isinstance(given, Mapping):
        return {str(name): value for name, value in given.items()}
    pairs = [str(item).partition("=")[::2] for item in _items(given)]
    if len(named := {name.strip(): value.strip() for name, value in pairs}) < len(pairs):
        raise ValueError("A name is given twice. Give each once")
    return named
