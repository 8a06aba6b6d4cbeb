"""A family's public names, imported on first use so that starting up costs nothing."""

from collections.abc import Callable
from typing import Any

import lazy_loader


def public_names(
    family: str, classes: dict[str, list[str]], commands: dict[str, list[str]]
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Its `__getattr__`, `__dir__` and `__all__`, from names by their module in the family and in `workflows`.

    lazy-loader reads no stub that points out of its package, so the family's stub repeats these names for editors.
    """
    find_class, _, class_names = lazy_loader.attach(family, submod_attrs=classes)
    find_command, _, command_names = lazy_loader.attach("respona.workflows", submod_attrs=commands)

    def find(name: str) -> Any:
        return find_command(name) if name in command_names else find_class(name)

    names = sorted(class_names + command_names)
    return find, names.copy, names
