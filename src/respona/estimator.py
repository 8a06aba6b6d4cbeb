"""What makes the models scikit-learn estimators. The commands do without, since importing that takes a second."""

import inspect
import textwrap
from typing import Any, ClassVar, Generic, TypeVar, get_type_hints

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from respona.settings import Options, meanings

SettingsType = TypeVar("SettingsType", bound=Options)
ResultType = TypeVar("ResultType")


class Estimator(BaseEstimator, Generic[SettingsType, ResultType]):
    """Settings are attributes, kept as given and checked by `fit`."""

    _schema: ClassVar[type[Any]]
    _result: ResultType

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "_schema" in vars(cls):
            lines = (f"{name}: {meaning}" for name, meaning in meanings(cls._schema).items())
            described = (textwrap.fill(line, 100, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines)
            cls.__doc__ = "\n".join([inspect.cleandoc(cls.__doc__ or ""), "", "Args:", *described])
            cls.__signature__ = _plain_signature(cls)

    @property
    def settings(self) -> SettingsType:
        """As they now stand, checked."""
        return self._schema.parse(self.get_params())

    @property
    def result_(self) -> ResultType:
        """All that the fit found."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"{type(self).__name__} has no results yet. Call fit first.")
        return self._result

    def __sklearn_is_fitted__(self) -> bool:
        return "_result" in vars(self)


def _plain_signature(estimator: type[Any]) -> inspect.Signature:
    """For `help`: each setting's type and default, without its bounds."""
    types = get_type_hints(estimator.__init__)
    _, *settings = inspect.signature(estimator.__init__).parameters.values()
    return inspect.Signature([setting.replace(annotation=types[setting.name]) for setting in settings])
