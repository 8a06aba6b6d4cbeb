"""The settings of an image fit."""

from typing import Literal

from pydantic import Field

from respona.settings import Settings


class ImageSettings(Settings):
    recipe: Literal["default", "lurz"] = Field(
        "default", description="Model and schedule: Respona's own, or those of Lurz and others (2021)."
    )
    epochs: int | None = Field(
        None, ge=1, le=10_000, description="Passes over the training images, at most. Default: the recipe decides."
    )
    shrink: int | None = Field(
        None, ge=1, description="Average squares of this many pixels a side. Default: to about 36 x 64 in all."
    )
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        "auto", description="Of the core in training. auto takes bfloat16 where the hardware has it."
    )
    device: str = Field("auto", description="cpu, cuda, cuda:N or mps. auto takes a GPU where there is one.")
