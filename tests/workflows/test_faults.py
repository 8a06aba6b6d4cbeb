"""Kills, full disks, read-only places, altered runs and unusual data."""

import json
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
from itertools import product

import joblib
import numpy as np
import pandas as pd
import pytest
import torch

import respona
from respona import UserError
from respona.cli import main
from respona.images.training import variational
from respona.io import storage
from respona.spikes import SpikeModel
from respona.spikes.methods import scheduling
from tests.images.helpers import quick_fit


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def earlier(spike_run, tmp_path):
    return shutil.copytree(spike_run[0], tmp_path / "run")


@pytest.fixture
def interruptible():
    """A background job starts with SIGINT ignored, and its children would inherit that. A handler is not inherited."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def refit(spike_files, out):
    return [
        "spikes",
        "fit",
        str(spike_files["spikes"]),
        "--events",
        str(spike_files["events"]),
        "--out",
        str(out),
        "--overwrite",
    ]


KILLED_AT_STEP = """
import os, sys
from pathlib import Path
from respona.io import storage

out = Path(sys.argv[1])
stored = storage.read_run(out)

def die_at_the_step(event, arguments):
    global steps
    if event.startswith(("open", "os.", "shutil.")) and out.name in str(arguments) and (steps := steps - 1) < 0:
        os._exit(9)

for steps in range(10**6):
    if not (child := os.fork()):
        sys.addaudithook(die_at_the_step)
        with storage.new_run(out, overwrite=True) as folder:
            storage.write_run(folder, stored, {}, [])
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    whole = out if out.exists() else out.with_suffix(".partial") / "replaced"
    assert storage.read_run(whole).model.keys() == stored.model.keys()
    if not status:
        print(steps)
        break
"""


def test_a_kill_at_any_step_of_writing_leaves_a_whole_run(earlier):
    done = subprocess.run([sys.executable, "-c", KILLED_AT_STEP, earlier], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and int(done.stdout) > 10
    assert [path.name for path in earlier.parent.iterdir()] == ["run"]


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_ends_quietly_and_keeps_the_earlier_run(spike_files, earlier):
    before, command = (
        contents(earlier),
        [sys.executable, "-m", "respona", *refit(spike_files, earlier), "--bin", "0.005"],
    )
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert "Fitting units" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, contents(earlier)) == (130, before)
    assert [path.name for path in earlier.parent.iterdir()] == ["run"]


SHARING_UNITS = """
import multiprocessing, sys, threading, time, respona.cli
from respona.spikes.methods import scheduling

def name_the_worker():
    while not (workers := multiprocessing.active_children()):
        time.sleep(0.001)
    print(workers[0].pid, flush=True)

scheduling.CELLS_FOR_PROCESSES = 0
threading.Thread(target=name_the_worker, daemon=True).start()
sys.exit(respona.cli.main([*sys.argv[1:], "--jobs", "2"]))
"""


@pytest.mark.parametrize(
    ("disturb", "status"),
    [
        (lambda parent, worker: os.killpg(parent, signal.SIGINT), 130),
        (lambda parent, worker: os.kill(parent, signal.SIGKILL), -9),
        (lambda parent, worker: os.kill(worker, signal.SIGKILL), 0),
    ],
    ids=["ctrl-c", "parent killed", "worker killed"],
)
@pytest.mark.usefixtures("interruptible")
def test_a_fit_in_several_processes_ends_whole_whichever_is_stopped(spike_files, earlier, disturb, status):
    before, options = contents(earlier), [*refit(spike_files, earlier), "--bin", "0.01", "--no-report"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", SHARING_UNITS, *options], **pipes) as process:
        disturb(process.pid, int(process.stdout.readline()))
        assert "Traceback" not in process.communicate(timeout=60)[1]  # a worker that stayed would hold the pipe open
    assert process.returncode == status
    assert contents(earlier) == before if status else list(respona.load(earlier).units["status"]) == ["ok"] * 5


def test_a_worker_of_a_pool_fits_alone(recording, monkeypatch):
    monkeypatch.setattr(scheduling, "CELLS_FOR_PROCESSES", 0)
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert list(recording.fit(n_jobs=2).units["status"]) == ["ok"] * 5


def test_a_full_disk_is_named_and_keeps_the_earlier_run(spike_files, earlier, capsys):
    before, limits = contents(earlier), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        status = main(refit(spike_files, earlier))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, contents(earlier)) == (2, before) and "free space" in capsys.readouterr().err
    assert [path.name for path in earlier.parent.iterdir()] == ["run"]


@pytest.mark.parametrize(("fault", "raised"), [(OSError("No space left"), UserError), (KeyError("a bug"), KeyError)])
def test_a_failed_report_says_that_the_fit_is_saved(spike_files, tmp_path, monkeypatch, fault, raised):
    def fail(*_):
        raise fault

    monkeypatch.setattr("respona.workflows.runs.write_page", fail)
    with pytest.raises(raised, match=r"The fit is saved in .*respona report"):
        respona.spikes.fit(**spike_files, out=tmp_path / "run")
    assert list(respona.load(tmp_path / "run").units["status"]) == ["ok"] * 5


def test_a_read_only_folder_is_named_before_the_fit(spike_files, earlier, capsys, monkeypatch):
    def refuse(path, *_, **__):
        raise PermissionError(13, "Permission denied", str(path))

    before = contents(earlier)
    monkeypatch.setattr(os, "mkdir", refuse)  # permissions would not stop root
    assert main(refit(spike_files, earlier)) == 2
    error = capsys.readouterr().err
    assert "Permission denied" in error and "Fitting" not in error and contents(earlier) == before


def test_loops_run_where_numba_has_nowhere_to_cache():
    program = (
        "import numpy; from respona.images.fused.norm import _moments as loop; "
        "print(loop(numpy.ones((1, 1, 2, 16), 'f'), numpy.zeros(16, 'f')).sum(), loop.stats.cache_path)"
    )
    nowhere = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    assert subprocess.check_output([sys.executable, "-c", program], env=nowhere, text=True).split() == ["64.0", "None"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: manifest["settings"].update(bin=0.1), "run.json has been altered"),
        (lambda manifest: manifest.pop("recordings"), "run.json has been altered"),
        (lambda manifest: manifest.update(format=2), "run.json has been altered"),
        (lambda manifest: manifest.update(format=storage.FORMAT + 1), "Upgrade Respona"),
    ],
)
def test_an_altered_manifest_is_refused(earlier, change, cause):
    change(manifest := json.loads((earlier / "run.json").read_text()))
    (earlier / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match=cause):
        respona.load(earlier)


def test_a_diverging_fit_is_named(small, monkeypatch):
    monkeypatch.setattr(variational, "LEARNING_RATE", 1e30)
    with pytest.raises(UserError, match="In epoch 1 the loss is"):
        quick_fit(small)


def test_one_trial_of_images_is_refused(small):
    with pytest.raises(UserError, match="needs 16"):
        quick_fit({"images": small["images"][:1], "responses": small["responses"][:1]})


def test_one_event_claims_no_response():
    spikes = dict(enumerate(np.sort(np.random.default_rng(0).uniform(0, 60, (20, 600)))))
    model = SpikeModel().fit(spikes, [30.0], [[0, 60]])
    assert not model.units_["responsive"].any() and model.units_["baseline_hz"].between(8, 12).all()


def test_spike_fits_do_not_depend_on_threads_or_processes(recording, monkeypatch):
    fits = []
    for threads, cells in ((1, 0), (3, np.inf), (2, 0)):
        monkeypatch.setattr(scheduling, "CELLS_FOR_PROCESSES", cells)
        fits.append(SpikeModel(n_jobs=threads).fit(recording.spikes, recording.events, recording.trials))
    for table, fit in product(("units_", "kernels_", "amplitudes_"), fits[1:]):
        pd.testing.assert_frame_equal(getattr(fit, table), getattr(fits[0], table), check_exact=True)


def test_an_image_fit_keeps_to_the_cores_that_it_is_given(small, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    usual, used = torch.get_num_threads(), set()
    torch.set_num_threads(5)
    try:
        fits = [
            respona.images.ImageModel(epochs=1).fit(**small, progress=lambda *_: used.add(torch.get_num_threads()))
            for _ in range(2)
        ]
        assert (used, torch.get_num_threads()) == ({2}, 5) and fits[0].scores_ == fits[1].scores_
    finally:
        torch.set_num_threads(usual)
