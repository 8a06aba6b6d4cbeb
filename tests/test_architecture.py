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


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("respona."))


def test_imports_point_down_and_the_families_stay_apart():
    edges = {
        (path.relative_to(SOURCE).parts[0].removesuffix(".py"), imported)
        for path in SOURCE.rglob("*.py")
        if path != SOURCE / "__init__.py"
        for imported in imported_parts(path)
    }
    assert ("workflows", "spikes") in edges
    assert not [(a, b) for a, b in edges if a != b and b in LEVELS and LEVELS[b] >= LEVELS.get(a, 0)]


@pytest.mark.parametrize("folder", ["page", "spikes/plots"])
def test_no_import_closes_a_cycle_even_late_or_for_types(folder):
    package, imports = f"respona.{folder.replace('/', '.')}.", {}
    for path in (SOURCE / folder).glob("*.py"):
        nodes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        names = (f"{node.module}.{alias.name}" for node in nodes for alias in node.names)
        imports[path.stem] = {name.removeprefix(package).split(".")[0] for name in names if name.startswith(package)}
    assert any(imports.values())
    TopologicalSorter(imports).prepare()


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
