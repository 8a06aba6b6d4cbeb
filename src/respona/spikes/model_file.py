"""A model kept in a TOML file, whose keys are the settings' names."""

import tomllib
from pathlib import Path
from typing import Any

from respona.errors import UserError


def with_model_file(path: str | Path | None, settings: dict[str, Any]) -> dict[str, Any]:
    """The file's settings, under those given."""
    if path is None:
        return settings
    try:
        kept = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read as a TOML file of settings ({error}).") from None
    return {"n_jobs" if name == "jobs" else name.replace("-", "_"): value for name, value in kept.items()} | settings
