"""A study's TOML file."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from respona.errors import UserError, about, listed
from respona.images.settings import MeiSettings, MouseSettings
from respona.movies.settings import RetinaSettings
from respona.settings import Options
from respona.spikes.simulation_settings import SimulationSettings

Name = Annotated[str, Field(pattern=r"^\w[\w.+-]{0,59}$")]
MOST_SEEDS = 1000


class Source(Options):
    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        file, *_ = (name for name in type(self).model_fields if name != "simulate")
        if (given := self.model_fields_set) != {"simulate"} and (file not in given or "simulate" in given):
            raise ValueError(f"give either {file} or simulate")
        return self


class PathSource(Source):
    path: str | None = None
    responses: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class ScanSource(PathSource):
    axes: str | None = None
    simulate: MouseSettings | None = None


class MovieSource(PathSource):
    spikes: str | None = None
    calcium: str | None = None
    frame_times: str | None = None
    simulate: RetinaSettings | None = None


class RecordingSource(Source):
    spikes: str | None = None
    events: str | None = None
    trials: str | None = None
    phase: str | None = None
    signals: str | None = None
    simulate: SimulationSettings | None = None


class Seeds(Options):
    """Each is a list of seeds, or how many to take from 0."""

    init: tuple[Annotated[int, Field(ge=0, lt=2**32)], ...] = Field((0,), min_length=1, max_length=MOST_SEEDS)
    neurons: tuple[Annotated[int, Field(ge=0)], ...] = Field((0,), min_length=1, max_length=MOST_SEEDS)
    images: tuple[Annotated[int, Field(ge=0)], ...] = Field((0,), min_length=1, max_length=MOST_SEEDS)

    @field_validator("*", mode="before")
    @classmethod
    def _counted(cls, value: Any) -> Any:
        return tuple(range(min(value, MOST_SEEDS + 1))) if type(value) is int else value


class Stage(Options):
    name: Name = "fits"
    settings: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    seeds: Seeds = Seeds.parse({})
    mei: MeiSettings | None = None  # of the mean of all the stage's fits


class Figure(Options):
    title: str
    kind: Literal["means", "fits", "snr"] = "means"
    stages: tuple[str, ...] = ()  # by default the last
    x: str | None = None
    y: tuple[str, ...] = ()  # a panel for each
    lines: str | None = None
    panels: str | None = None

    @field_validator("stages", "y", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class Slurm(Options):
    partition: str | None = Field(None, pattern=r"^[\w.,-]+$")
    account: str | None = Field(None, pattern=r"^[\w.-]+$")
    qos: str | None = Field(None, pattern=r"^[\w.-]+$")
    minutes: int = Field(240, ge=1)
    gigabytes: int | None = Field(None, ge=1)
    gpus: int = Field(0, ge=0, le=1)
    at_once: int = Field(100, ge=1)


class Study(Options):
    title: str = "Study"
    threads: int = Field(1, ge=1, le=256)  # of each fit; the same everywhere, so that the scores are too
    scans: dict[Name, ScanSource] = Field(default_factory=dict)
    recordings: dict[Name, RecordingSource] = Field(default_factory=dict)
    movies: dict[Name, MovieSource] = Field(default_factory=dict)
    stage: list[Stage] = Field(min_length=1)
    figure: list[Figure] = Field(default_factory=list)
    slurm: Slurm = Slurm.parse({})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(map(bool, (self.scans, self.recordings, self.movies))) != 1:
            raise ValueError("A study needs either [scans] or [recordings] or [movies]")
        if len(set(names := [stage.name for stage in self.stage])) < len(names):
            raise ValueError(f"Each [[stage]] needs a name of its own, and they are {listed(names)}")
        if unknown := [name for figure in self.figure for name in figure.stages if name not in names]:
            raise ValueError(f"A figure names the stage {listed(unknown)}, and the stages are {listed(names)}")
        return self

    @property
    def sources(self) -> str:
        """The key by which a stage names its data."""
        return "scans" if self.scans else "movies" if self.movies else "recordings"


def read_study(path: Path) -> Study:
    with about(path):
        try:
            return Study.parse(tomllib.loads(path.read_text("utf-8-sig")))
        except (tomllib.TOMLDecodeError, UnicodeError, FileNotFoundError, IsADirectoryError) as error:
            raise UserError(f"Cannot be read as TOML ({error}). Correct it, and save it as UTF-8.") from None
