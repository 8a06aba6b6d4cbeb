"""`--where`: conditions that choose rows. They are parsed here, and never evaluated as code."""

import operator
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from respona.errors import UserError, listed
from respona.io.cells import MISSING, column_key, tidy
from respona.io.tables import in_natural_order, label_text

TABLES = ("spikes", "traces", "events", "trials", "signals", "units", "sessions")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS = ("==", "=", "!=", *_ORDERS, "in")
_WORDS = ("and", "or", "in")
# Quoted text, an operator, a comma, or a bare word.
_TOKEN = re.compile(r"""\s*("[^"]*"|'[^']*'|`[^`]*`|[=!<>]=|[=<>,]|[^\s"'`=!<>,&|][^\s=!<>,&|]*)""")
_FORM = "Write COLUMN == VALUE, or with !=, <, <=, >, >= or `in A,B`. Join several with `and` or `or`."


class NothingChosen(UserError):
    """Of this recording. Another may still have such rows."""


@dataclass(frozen=True)
class Comparison:
    column: str  # a key, perhaps after the name of a table and a dot
    operator: str
    values: tuple[str, ...]

    def holds(self, column: pd.Series) -> np.ndarray:
        """Numbers compare by value, and labels without letter case. A blank meets only != and == ''."""
        codes, held = pd.factorize(column)
        numbers, texts = _numbers(held), _texts(held if held.dtype.kind not in "iuf" else [])
        wanted = _numbers(pd.Index(self.values))
        if self.operator in _ORDERS:
            if np.isnan(numbers).all():
                raise UserError(f"--where compares {self.column!r} with a number, but it holds {listed(held, 4)}.")
            return np.r_[_ORDERS[self.operator](numbers, wanted[0]), False][codes]
        same = np.isin(numbers, wanted) | (np.isin(texts, _texts(self.values)) if texts else False)
        same = np.r_[same, "" in _texts(self.values)][codes]
        return ~same if self.operator == "!=" else same


def _texts(values: Iterable[object]) -> list[str]:
    labels = (tidy(label_text(value)) or "" for value in values)
    return ["" if label in MISSING else label.casefold() for label in labels]


def _numbers(values: pd.Index) -> np.ndarray:
    if values.dtype.kind in "iufb":
        return values.to_numpy(float)
    texts = pd.Series(_texts(values), dtype=object).replace({"true": "1", "false": "0"})
    return pd.to_numeric(texts.map(lambda text: text.replace(",", ".")), errors="coerce").to_numpy(float)


@dataclass(frozen=True)
class Condition:
    """It holds if all the comparisons of any one alternative do."""

    text: str
    alternatives: tuple[tuple[Comparison, ...], ...]

    @property
    def columns(self) -> set[str]:
        return {comparison.column for alternative in self.alternatives for comparison in alternative}


def parse_conditions(text: str) -> list[Condition]:
    """Without an `or`, each comparison stands alone, so that each may concern another table."""
    tokens = _TOKEN.findall(text)
    if _TOKEN.sub("", text).strip() or not tokens:
        raise UserError(f"--where {text!r} cannot be understood. {_FORM}")
    alternatives = tuple(
        tuple(_comparison(part, text) for part in _split(alternative, "and")) for alternative in _split(tokens, "or")
    )
    if len(alternatives) > 1:
        return [Condition(text, alternatives)]
    return [Condition(text, ((comparison,),)) for comparison in alternatives[0]]


def _split(tokens: list[str], word: str) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    for token in tokens:
        parts.append([]) if token == word else parts[-1].append(token)
    return parts


def _comparison(tokens: list[str], text: str) -> Comparison:
    places = [place for place, token in enumerate(tokens) if token in _OPERATORS]
    sides = [tokens[: places[0]], *_split(tokens[places[0] + 1 :], ",")] if len(places) == 1 else [[]]
    if not all(sides) or "," in sides[0] or (len(sides) > 2 and tokens[places[0]] != "in"):
        raise UserError(f"--where {text!r} cannot be understood. {_FORM}")
    column, *values = (" ".join(word[1:-1] if word[0] in "\"'`" else word for word in side) for side in sides)
    if (sign := tokens[places[0]]) in _ORDERS and np.isnan(_numbers(pd.Index(values))).any():
        raise UserError(f"--where {text!r} needs a number after {sign}.")
    return Comparison(column_key(column), sign, tuple(values))


def where_option(column: str, value: object) -> str:
    """The option that keeps the rows with this value, quoted for a shell."""

    def quoted(text: str) -> str:
        plain = re.fullmatch(r"[\w.+-]+", text) and text not in _WORDS
        mark = next((mark for mark in "\"'`" if mark not in text), "")
        return text if plain else f"{mark}{text}{mark}"

    return "--where " + shlex.quote(f"{quoted(column)} == {quoted(label_text(value))}")


@dataclass
class Selection:
    """Each condition is applied to every table that has its columns, and must find one."""

    conditions: list[Condition]
    applied: set[Condition] = field(default_factory=set)
    seen: dict[str, None] = field(default_factory=dict)  # the columns on offer, in order

    @classmethod
    def parse(cls, texts: Sequence[str]) -> "Selection":
        return cls([condition for text in texts for condition in parse_conditions(text)])

    @property
    def pending(self) -> list[Condition]:
        return [condition for condition in self.conditions if condition not in self.applied]

    def mentions(self, key: str, role: str) -> bool:
        return any({key, f"{role}.{key}"} & condition.columns for condition in self.conditions)

    def rows(self, table: pd.DataFrame, role: str, only_pending: bool = False) -> np.ndarray:
        """Which rows to keep. `role` is one of `TABLES`."""
        self.seen |= dict.fromkeys(map(column_key, table))
        names = {prefix + column_key(name): name for name in table for prefix in (f"{role}.", "")}
        kept = np.ones(len(table), bool)
        for condition in self.pending if only_pending else self.conditions:
            if not condition.columns <= names.keys():
                continue
            self.applied.add(condition)
            kept &= np.logical_or.reduce([
                np.logical_and.reduce([part.holds(table[names[part.column]]) for part in alternative])
                for alternative in condition.alternatives
            ])  # fmt: skip
            if not kept.any():
                column = names[min(condition.columns)]
                held = in_natural_order(map(label_text, table[column].dropna().unique()[:200]))
                raise (NothingChosen if role == "units" else UserError)(
                    f"--where {condition.text!r} leaves none of the {role}, whose {column!r} holds {listed(held)}. "
                    "Choose among those. To mean another table's column, put its name first, as in events.type."
                )
        return kept

    def check_applied(self) -> None:
        for condition in self.pending:
            raise UserError(
                f"--where {condition.text!r} names {listed(sorted(condition.columns))}, which no one table has. "
                f"The columns are {listed(self.seen, 30)}."
            )
