"""How a file stores its contents, by its name. What the contents mean is for each family's readers to say."""

from pathlib import Path

SUFFIXES = {
    "nwb": (".nwb",),
    "matlab": (".mat",),
    "npy": (".npy",),
    "npz": (".npz",),
    "zip": (".zip",),
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "excel": (".xlsx", ".xlsm"),
    "parquet": (".parquet", ".pq", ".pqt"),
    "gzip": (".gz",),
    "video": (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ogv"),
    "checkpoint": (".pth", ".pt", ".tar", ".safetensors", ".ckpt"),
}


def format_of(path: Path) -> str:
    """A key of `SUFFIXES`, or else folder or text."""
    if path.is_dir():
        return "folder"
    return next((name for name, suffixes in SUFFIXES.items() if path.suffix.lower() in suffixes), "text")
