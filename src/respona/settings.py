"""What every fit's settings and estimator have in common."""

from collections.abc import Callable
from typing import Any, ClassVar, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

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


class Settings(Options):
    seed: int = Field(0, ge=0, lt=2**32, description="Seed of every random choice.")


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


SettingsType = TypeVar("SettingsType", bound=Settings)


class Estimator(Generic[SettingsType]):
    """Holds settings in scikit-learn's manner, without the second that importing it takes."""

    schema: ClassVar[type[Any]]

    def __init__(self, **settings: Any) -> None:
        self._given: dict[str, Any] = {}
        self.set_params(**settings)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.settings.model_dump() | self._given

    def set_params(self, **settings: Any) -> Self:
        self.settings: SettingsType = self.schema.parse(self._given | settings)
        self._given |= settings
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self._given.items())})"

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_") and "result_" not in vars(self):
            raise AttributeError(f"{type(self).__name__} has no results yet. Call fit first.")
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")
