"""What all settings have in common."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import docstring_parser
from annotated_types import Interval
from pydantic import BaseModel, ConfigDict, ValidationError

from respona.errors import UserError, listed

Progress = Callable[[str, int, int], None]  # what is being done, how much of it is done, and of how much


def no_progress(task: str, done: int, total: int) -> None:
    """The default `Progress`: estimators print nothing."""


class Options(BaseModel):
    """One schema serves Python, the command line and run.json."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            message = explain(error)
            if values.keys() - cls.model_fields:
                message += f" The settings are {listed(cls.model_fields, 40)}."
            raise UserError(message) from None

    @classmethod
    def take(cls, values: dict[str, Any]) -> Self:
        """Its own settings, which are removed from `values`."""
        return cls.parse({name: values.pop(name) for name in cls.model_fields if name in values})

    def changed(self, *names: str) -> list[str]:
        """The options among these that are not at their defaults."""
        fields = type(self).model_fields
        return [f"--{name.replace('_', '-')}" for name in names if getattr(self, name) != fields[name].default]


Seed = Annotated[int, Interval(ge=0, lt=2**32)]


class Settings(Options):
    seed: Seed = 0
    """Seed of every random choice."""


def split_at_commas(names: object) -> object:
    """For an option that may be repeated, or list its values."""
    names = [names] if isinstance(names, str | int) else names
    if not isinstance(names, list | tuple):
        return names
    return tuple(dict.fromkeys(part.strip() for name in names for part in str(name).split(",") if part.strip()))


def explain(error: ValidationError) -> str:
    """pydantic's findings, in a sentence each."""
    sentences = []
    for problem in error.errors():
        finding = problem["msg"].removeprefix("Value error, ").rstrip(".")
        given = "" if problem["type"] == "missing" else f" = {problem['input']!r}"
        place = ".".join(str(part) for part in problem["loc"] if isinstance(part, str))
        finding = "there is no such setting" if problem["type"] == "extra_forbidden" else finding
        sentences.append(f"{place}{given[:80]}: {finding}." if problem["loc"] else f"{finding}.")
    return " ".join(sentences)


def meanings(schema: type) -> dict[str, str]:
    """What each setting means, from the docstring under it."""
    documented = [base for base in reversed(schema.__mro__) if base.__module__.startswith("respona.")]
    found = (setting for base in documented for setting in docstring_parser.parse_from_object(base).params)
    return {setting.arg_name: " ".join((setting.description or "").split()) for setting in found}
