from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import respona

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--device", default="auto", help="of the tests that compare a GPU with the CPU")


@pytest.fixture(scope="session")
def gpu(request):
    from respona.compute.devices import choose_device

    if (device := choose_device(request.config.getoption("--device"))).type == "cpu":
        pytest.skip("there is no GPU")
    return str(device)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the real recordings in ../shared are absent")
    return folder


@pytest.fixture(scope="session")
def recording():
    return respona.spikes.simulate(units=5, trials=80, seed=3)


@pytest.fixture(scope="session")
def spike_files(recording, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for name in ("spikes", "events", "trials"):
        getattr(recording, name).to_csv(folder / f"{name}.csv", index=False)
    return {name: folder / f"{name}.csv" for name in ("spikes", "events", "trials")}


@pytest.fixture(scope="session")
def spike_run(spike_files, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "spikes"
    return out, respona.spikes.fit(**spike_files, out=out)


@pytest.fixture(scope="session")
def scan():
    return respona.images.simulate(neurons=40, images=500, size=(18, 22), seed=3)


@pytest.fixture(scope="session")
def small():
    return respona.images.simulate(neurons=6, images=64, size=(17, 19), seed=1).arrays


@pytest.fixture(scope="session")
def scan_file(scan, tmp_path_factory):
    np.savez(path := tmp_path_factory.mktemp("scans") / "mouse.npz", **scan.arrays)
    return path


@pytest.fixture(scope="session")
def image_run(scan_file, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "images"
    return out, respona.images.fit(scan_file, out=out, epochs=12, ensemble=1, device="cpu")
