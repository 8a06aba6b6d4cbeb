"""Grids of fits, described by a TOML file, on this machine or on Slurm."""

from respona.exports import lazily

__getattr__, __all__ = lazily(__name__, {"studies.running": ["run", "status"], "studies.results": ["StudyResult"]})
