"""Public names that are imported on first use, so that starting up costs nothing."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazily(package: str, names_by_module: dict[str, list[str]]) -> tuple[Callable[[str], Any], list[str]]:
    """A package's `__getattr__` and `__all__`."""
    module_of = {name: module for module, names in names_by_module.items() for name in names}

    def find(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"respona.{module_of[name]}"), name)

    return find, sorted(module_of)
