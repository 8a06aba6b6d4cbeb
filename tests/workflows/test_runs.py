import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import respona
from benchmarks.arrays import Arrays

STORED = Path(__file__).parent / "format-1"


def test_a_spike_run_holds_its_result(spike_run, spike_files):
    (folder, result), loaded = spike_run, respona.load(spike_run[0])
    for name in ("units", "kernels", "responses", "amplitudes", "contributions"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(result, name))
        written = pd.read_csv(folder / f"{name}.csv", dtype={"unit": str, "cluster": "Int64"})
        pd.testing.assert_frame_equal(written, getattr(result, name), check_dtype=False, atol=1e-6)
    manifest = json.loads((folder / "run.json").read_text())
    assert manifest["scores"]["bits_per_spike"] == pytest.approx(result.units["bits_per_spike"].mean())
    assert manifest["inputs"]["events"]["sha256"] == hashlib.sha256(spike_files["events"].read_bytes()).hexdigest()


def test_an_image_run_predicts_and_scores_alone(image_run, scan, scan_file):
    (folder, result), loaded = image_run, respona.load(image_run[0])
    pd.testing.assert_frame_equal(loaded.neurons, result.neurons)
    pd.testing.assert_frame_equal(loaded.history, result.history)
    predictions = respona.images.predict(folder, scan_file, device="cpu")
    np.testing.assert_allclose(predictions, result.predict(scan.arrays["images"]), atol=1e-5)
    test = scan.arrays["tiers"] == "test"
    by_hand = [
        np.corrcoef(pair)[0, 1] for pair in zip(predictions[test].T, scan.arrays["responses"][test].T, strict=True)
    ]
    np.testing.assert_allclose(pd.read_csv(folder / "neurons.csv")["correlation"], by_hand, atol=1e-5)
    assert (
        respona.images.evaluate(folder, scan_file, device="cpu")
        == json.loads((folder / "run.json").read_text())["scores"]
    )


def test_names_stay_text_everywhere(recording, tmp_path):
    names = ["<script>alert(1)</script>", "=1+1", "007", "NA", r"$\bad{$ µ"]
    recording.spikes.replace({"unit": dict(enumerate(names))}).to_csv(tmp_path / "spikes.csv", index=False)
    recording.events.assign(type=np.resize(names, len(recording.events))).to_csv(tmp_path / "events.csv", index=False)
    result = respona.spikes.fit(tmp_path / "spikes.csv", events=tmp_path / "events.csv", out=tmp_path / "run", bin=0.2)
    assert set(respona.load(tmp_path / "run").unit_names) == set(result.kernel_names) == set(names)
    written = pd.read_csv(tmp_path / "run/kernels.csv", dtype=str, keep_default_na=False)
    assert set(written["unit"]) == set(written["kernel"]) == set(names) - {"=1+1"} | {"'=1+1"}
    assert "<script>alert" not in (tmp_path / "run/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("family", "tables"), [("spikes", ["units", "kernels", "amplitudes"]), ("images", ["neurons", "history"])]
)
def test_runs_of_format_1_open_whole(tmp_path, family, tables):
    run = shutil.copytree(STORED / family, tmp_path / "run")
    for name in tables:
        written = pd.read_csv(run / f"{name}.csv", dtype={"unit": str, "neuron_id": str})
        pd.testing.assert_frame_equal(
            getattr(respona.load(run), name)[written.columns], written, check_dtype=False, atol=1e-5
        )
    assert 'class="pack"' in respona.report(run).read_text(encoding="utf-8")


def test_a_network_of_format_1_predicts_as_it_did():
    with np.load(STORED / "predictions.npz") as then:
        np.testing.assert_allclose(
            respona.load(STORED / "images").predict(then["images"]), then["predictions"], atol=1e-4
        )


def test_a_spike_run_of_format_1_predicts_and_claims_no_test():
    result = Arrays(respona.load(STORED / "spikes"))
    fitted = (result.units["status"] == "ok").to_numpy()
    assert result.units["responsive"][fitted].isna().all() and result.amplitudes["p_response"].isna().all()
    events = pd.DataFrame({"time": [5.0], result.settings.by or "type": result.kernel_names[:1]})
    rates = result.predict(events, times=np.r_[0, 5 + result.lags])["rate"].to_numpy().reshape(fitted.sum(), -1)
    np.testing.assert_allclose(rates[:, 0], result.baselines[fitted])
    best = np.nanargmax(result.bits_per_spike[fitted])
    assert np.corrcoef(np.log(rates[best, 1:]), result.kernel_values[fitted][best, 0, :, 0])[0, 1] > 0.95


def test_a_spike_run_of_format_2_opens_whole(tmp_path):
    run = shutil.copytree(STORED.with_name("format-2") / "spikes", tmp_path / "run")
    result = respona.load(run)
    for name in ("units", "kernels", "responses", "amplitudes", "effects", "history", "phases"):
        written = pd.read_csv(run / f"{name}.csv", dtype={"unit": str, "cluster": "Int64", "phase_cluster": "Int64"})
        pd.testing.assert_frame_equal(getattr(result, name)[written.columns], written, check_dtype=False, atol=1e-5)
    assert 'class="pack"' in respona.report(run).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("family", "tables"), [("spikes", ["units", "kernels", "amplitudes"]), ("images", ["neurons", "history"])]
)
def test_runs_of_format_3_open_whole(tmp_path, family, tables):
    run = shutil.copytree(STORED.with_name("format-3") / family, tmp_path / "run")
    for name in tables:
        written = pd.read_csv(run / f"{name}.csv", dtype={"neuron_id": str, "cluster": "Int64"})
        loaded = getattr(respona.load(run), name)[written.columns]
        pd.testing.assert_frame_equal(loaded, written, check_dtype=False, atol=1e-5)
    assert 'class="pack"' in respona.report(run).read_text(encoding="utf-8")


def test_a_network_of_format_3_predicts_as_it_did():
    then = STORED.with_name("format-3") / "predictions.npz"
    with np.load(then) as stored:
        now = respona.images.predict(then.with_name("images"), then, scan="scan-2")
        np.testing.assert_allclose(now, stored["predictions"], atol=1e-4)


@pytest.mark.parametrize(
    ("family", "tables"),
    [
        ("spikes", ["units", "kernels", "responses", "amplitudes", "contributions", "tuning", "contrasts", "history"]),
        ("images", ["neurons"]),
        ("movies", ["neurons"]),
    ],
)
def test_runs_of_format_4_open_whole_and_predict_as_they_did(tmp_path, family, tables):
    folder = STORED.with_name("format-4")
    result, then = (
        respona.load(run := shutil.copytree(folder / family, tmp_path / "run")),
        np.load(folder / "predictions.npz"),
    )
    for name in tables:
        written = pd.read_csv(run / f"{name}.csv", dtype={"neuron_id": str, "cluster": "Int64"})
        pd.testing.assert_frame_equal(getattr(result, name)[written.columns], written, check_dtype=False, atol=1e-5)
    if family == "spikes":
        now = respona.spikes.predict(run, events=folder / "events.csv", signals=folder / "signals.csv")["rate"]
    else:
        now = result.predict(then["pictures" if family == "images" else "frames"])
    np.testing.assert_allclose(now, then[family], rtol=1e-3, atol=1e-4)
    assert 'class="pack"' in respona.report(run).read_text(encoding="utf-8")
