import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import respona

SOURCE = Path(respona.__file__).parent
LEVELS = {
    "__main__": 6,
    "cli": 5,
    "studies": 4,
    "workflows": 3,
    "movies": 2,
    "spikes": 1,
    "images": 1,
}  # everything else is the ground


# Within a family, each folder imports only from those before it. Settings come before all.
ORDERS = {
    "spikes": "loops data readers design model fitting stats results methods validation plots result "
    "estimator simulation",
    "images": "simulation metrics data fused models results pretrained readers training experiments plots "
    "result estimator",
    "movies": "data simulation readers models linear results training meis plots result estimator",
}
MODULES = {
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
}


def imported(path):
    """Our modules that a file imports anywhere: at its top, late, or only for types."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [own if (own := f"{node.module}.{alias.name}") in MODULES else node.module for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name for name in names if name in MODULES)


IMPORTS = {name: set(imported(path)) for name, path in MODULES.items()}


def edges_within(package):
    """Between the files and folders that lie directly in it."""
    pairs = ((name, other) for name, others in IMPORTS.items() for other in others)
    inside = (pair for pair in pairs if all(name.startswith(f"{package}.") for name in pair))
    edges = {tuple(name.removeprefix(f"{package}.").split(".")[0] for name in pair) for pair in inside}
    return {(a, b) for a, b in edges if a != b}


def test_imports_point_down_and_the_families_stay_apart():
    edges = edges_within("respona")
    assert ("workflows", "spikes") in edges
    assert not [(a, b) for a, b in edges if b in LEVELS and LEVELS[b] >= LEVELS.get(a, 0)]


@pytest.mark.parametrize("family", ORDERS)
def test_a_familys_folders_import_in_one_order(family):
    places, edges = {name: at for at, name in enumerate(ORDERS[family].split())}, edges_within(f"respona.{family}")
    assert {path.parent.name for path in (SOURCE / family).glob("*/__init__.py")} <= set(places)
    assert ("plots", "results") in edges
    assert not [(a, b) for a, b in edges if b in places and places[b] > places.get(a, -1)]


def test_no_import_closes_a_cycle():
    TopologicalSorter(IMPORTS).prepare()


@pytest.mark.parametrize(
    ("package", "names"),
    [
        (respona, "UserError demo images inspect load movies report spikes studies"),
        (
            respona.movies,
            "ClipResult ClipSettings MovieModel MovieReading MovieResult MovieSettings RetinaSettings "
            "evaluate fit mei predict simulate",
        ),
        (respona.studies, "StudyResult run status"),
        (
            respona.spikes,
            "Population ReadSettings SimulationSettings SpikeModel SpikeResult SpikeSettings "
            "by_trial fit population predict simulate to_phy to_scan",
        ),
        (
            respona.images,
            "ClusterResult ClusterSettings ImageModel ImageResult ImageSettings MeiResult MeiSettings MouseSettings "
            "TuneSettings TuningResult cluster evaluate fit from_imaging import_checkpoint mei predict simulate tune",
        ),
    ],
)
def test_public_names(package, names):
    assert sorted(package.__all__) == names.split()
    assert all(getattr(package, name).__name__.endswith(name) for name in package.__all__)
    assert set(package.__all__) <= set(dir(package))
    stub = ast.parse(Path(package.__file__).with_suffix(".pyi").read_text(encoding="utf-8"))
    assert sorted(alias.asname for node in stub.body for alias in node.names) == names.split()


def modules_after(*arguments):
    program = "import sys; from respona.cli import main; assert main(sys.argv[1:]) == 0; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True)
    return set(done.stdout.split())


@pytest.mark.parametrize("command", [[], ["spikes", "fit"], ["images", "fit"], ["movies", "fit"], ["study", "run"]])
def test_help_loads_nothing_heavy(command):
    assert not modules_after(*command, "--help") & {"torch", "numba", "numpy", "pandas"}


def test_a_spike_fit_never_loads_pytorch(spike_files, tmp_path):
    loaded = modules_after(
        "spikes", "fit", spike_files["spikes"], "--events", spike_files["events"], "--out", tmp_path / "run"
    )
    assert {"numba", "jinja2"} <= loaded
    assert "torch" not in loaded
