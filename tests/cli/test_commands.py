import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from respona.cli import main


@pytest.fixture
def respona(capsys, monkeypatch, tmp_path, spike_files, scan_file, spike_run, image_run):
    """Runs a command line in a folder that links to the session's inputs and runs."""
    monkeypatch.chdir(tmp_path)
    for path in (*spike_files.values(), scan_file, spike_run[0], image_run[0]):
        Path(path.name).symlink_to(path)

    def run(line):
        return main(shlex.split(line)), *capsys.readouterr()

    return run


def test_options_reach_the_spike_fit(respona):
    status, out, progress = respona(
        "spikes fit spikes.csv --events events.csv --bin 0.1 --window -0.2 0.6 --seed 2 --no-report --out new"
    )
    assert status == 0 and "Fitted 5 of 5 units" in out and "Fitting units 5/5" in progress
    settings = json.loads(Path("new/run.json").read_text())["settings"]
    assert (settings["seed"], settings["bin"], settings["window"]) == (2, 0.1, [-0.2, 0.6])
    assert not Path("new/report.html").exists()
    assert respona("report new")[0] == 0 and Path("new/report.html").exists()


def test_fit_predict_and_evaluate(respona, scan):
    assert respona("images fit mouse.npz --recipe lurz --epochs 2 --precision float32 --out new")[0] == 0
    assert len(Path("new/history.csv").read_text().splitlines()) == 3
    np.save("few.npy", scan.arrays["images"][:3])
    assert respona("images predict new few.npy --out rates.npy")[0] == 0
    assert np.load("rates.npy").shape == (3, 40)
    status, out, _ = respona("images evaluate new mouse.npz")
    assert (status, json.loads(out)) == (0, pytest.approx(json.loads(Path("new/run.json").read_text())["scores"]))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("spikes fit absent.csv --events events.csv --out a/new", "absent.csv does not exist"),
        ("spikes fit events.csv --events events.csv --out a/new", "events.csv: There is no column 'unit'"),
        ("spikes fit spikes.csv --events events.csv --by odor --out a/new", "no column 'odor'"),
        ("spikes fit spikes.csv --events nan.csv --out a/new", "nan.csv: Column 'time' holds 'nan' in row 2"),
        ("spikes fit spikes.csv --events late.csv --out a/new", "late.csv: No event falls within.*different clocks"),
        ("spikes fit spikes.csv --events events.csv --out spikes", "already exists.*--overwrite"),
        ("spikes fit spikes.csv --events events.csv --out . --overwrite", "not a Respona run"),
        ("spikes fit spikes.csv --events events.csv --out nan.csv/new", "nan.csv"),
        ("spikes fit spikes.csv --events events.csv --bin 0 --out a/new", "bin.*0.0001"),
        ("spikes fit spikes.csv --kernels 2 --out a/new", "--kernels needs.*--events"),
        ("spikes fit spikes.csv --events events.csv --noise gaussian --out a/new", "spikes.csv.*those of spikes"),
        ("spikes predict spikes --events events.csv --out events.csv --overwrite", "part of the input"),
        ("spikes predict images --events events.csv --out a/rates.csv", "is not a spike run"),
        ("spikes simulate --out spikes", "already exists"),
        ("spikes simulate --trials 1000000 --out a/new", "limits"),
        ("images fit unequal.npz --out a/new", "unequal.npz: There are 30 images but 29 rows"),
        ("images fit mouse.npz --recipe lurz --shrink 2 --out a/new", "mouse.npz: This core needs"),
        ("images fit mouse.npz --recipe other --out a/new", "recipe"),
        ("images predict spikes mouse.npz --out rates.npy", "is a spikes run"),
        ("images predict images unequal.npz --out rates.npy", "that shape"),
        ("images predict images mine.npy --out mine.npy --overwrite", "part of the input"),
        ("images predict images mouse.npz --out mine.npy", "already exists"),
        ("images evaluate absent mouse.npz", "absent does not exist"),
        ("demo --out spikes", "already exists"),
        ("fit", "fit"),
    ],
)
def test_a_mistake_ends_in_its_cause_and_changes_nothing(respona, line, cause):
    Path("nan.csv").write_text("time\n1\nnan\n")
    Path("late.csv").write_text("time\n5000\n")
    np.savez("unequal.npz", images=np.zeros((30, 4, 4)), responses=np.zeros((29, 2)))
    np.save("mine.npy", np.zeros((1, 18, 22)))
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    status, out, error = respona(line)
    assert (status, out) == (2, "")
    assert re.fullmatch(f"respona: error: .*{cause}.*\n", error)
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*")} == before


def test_a_design_is_simulated_fitted_and_predicted(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["spikes", "simulate", "--units", "2", "--trials", "40", "--breathing", "0.5", "--out", "sim"]) == 0
    assert "finds 2 of 2 responsive" in capsys.readouterr().out
    tables = "--events sim/events.csv --phase sim/inhalations.csv"
    assert main(f"spikes fit sim/spikes.csv {tables} --since-last --out run".split()) == 0
    assert main(f"spikes predict run {tables} --out rates.csv".split()) == 0
    rates, spikes = pd.read_csv("rates.csv"), pd.read_csv("sim/spikes.csv")
    for unit, own in rates.groupby("unit"):
        counts = np.histogram(spikes["time"][spikes["unit"] == unit], np.r_[own["time"] - 0.025, own["time"].max()])[0]
        assert np.polyfit(own["rate"] * 0.05, counts, 1) == pytest.approx([1, 0], abs=0.12)
    assert main(["spikes", "simulate", "--events", "sim/events.csv", "--units", "1", "--no-fit", "--out", "own"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("own/events.csv"), pd.read_csv("sim/events.csv"))


def test_a_submission_holds_the_tiers_trials_in_standard_deviations(respona, scan, image_run):
    assert respona("images predict images mouse.npz --tier validation --out entry.csv")[0] == 0
    entry, arrays = pd.read_csv("entry.csv"), scan.arrays
    trials = np.flatnonzero(arrays["tiers"] == "validation")
    assert list(entry) == ["trial_indices", "image_ids", "prediction", "neuron_ids"]
    assert (list(entry["trial_indices"]), list(entry["image_ids"])) == (list(trials), list(arrays["image_ids"][trials]))
    assert json.loads(entry["neuron_ids"][0]) == list(range(40))
    expected = image_run[1].predict(arrays["images"][trials]) / arrays["responses"][arrays["tiers"] == "train"].std(0)
    np.testing.assert_allclose([*map(json.loads, entry["prediction"])], expected, rtol=1e-3)


def test_a_mouse_is_simulated_and_fitted_on_a_core(respona):
    assert respona("images simulate --neurons 6 --images 40 --scans 2 --matched 0.5 --out sim")[0] == 0
    status, out, _ = respona("images fit sim/scan-1.npz sim/scan-2.npz --core images --epochs 1 --out new")
    assert status == 0 and "3 matched cells share" in out
    status, out, _ = respona("images evaluate new sim/scan-2.npz --scan scan-2 --intervals")
    low, high = (scores := json.loads(out))["intervals"]["correlation"]
    assert low < scores["correlation"] < high
