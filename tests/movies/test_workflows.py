import json

import numpy as np
import pandas as pd
import pytest

import respona
from respona import UserError
from respona.cli import main
from respona.movies.plots import report
from tests.movies.helpers import cosines

QUICK = {"epochs": 2, "lags": 10, "device": "cpu", "report": False}


def test_a_run_opens_as_it_was_fitted(movie_run, movie_file, retina, tmp_path, capsys):
    run, result = movie_run
    opened = respona.load(run)
    pd.testing.assert_frame_equal(opened.neurons, result.neurons)
    assert opened.summary == result.summary in repr(respona.inspect(run)) and (run / "report.html").exists()
    assert main(["movies", "predict", str(run), str(movie_file), "--out", str(tmp_path / "rates.npy")]) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "rates.npy"), result.predict(retina.arrays["stimulus"]))
    with np.load(run / "fields.npz") as arrays:
        filters = np.einsum("nrcl,nryx->nlcyx", arrays["ln_courses"], arrays["ln_fields"])
    assert cosines(filters, result.filters()) == pytest.approx(1, abs=1e-5)
    capsys.readouterr()
    assert main(["movies", "evaluate", str(run), str(movie_file), "--intervals"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["correlation"] == pytest.approx(result.scores["correlation"], abs=0.01)
    assert scores["intervals"]["correlation"][0] < scores["correlation"]


def test_what_the_fit_saw_is_never_scored(movie_run, retina):
    with pytest.raises(UserError, match="nothing to score"):
        movie_run[1].evaluate(retina.arrays["stimulus"][700:1500].astype(float), retina.arrays["responses"][700:1500])


def test_a_core_is_frozen_or_fine_tuned(movie_run, tiny, tmp_path):
    np.savez(path := tmp_path / "second.npz", **tiny)
    given = movie_run[1].module().cores[0].temporal
    options = QUICK | {"core": movie_run[0], "lags": None}
    frozen = respona.movies.fit(path, out=tmp_path / "frozen", **options)
    tuned = respona.movies.fit(path, out=tmp_path / "tuned", fine_tune=True, **options)
    assert frozen.module().cores[0].temporal.equal(given) and not tuned.module().cores[0].temporal.equal(given)
    assert frozen.history["validation_correlation"].max() > 0.6
    with pytest.raises(UserError, match="30 Hz"):
        respona.movies.fit(path, out=tmp_path / "faster", frame_rate=60, **options)


def test_an_interrupted_fit_goes_on_to_the_same_result(tiny, tmp_path):
    def interrupt(task, done, total):
        if (task, done) == ("Training epochs", 1):
            raise KeyboardInterrupt

    np.savez(path := tmp_path / "movie.npz", **tiny)
    with pytest.raises(KeyboardInterrupt):
        respona.movies.fit(path, out=tmp_path / "run", progress=interrupt, **QUICK)
    steps = []
    resumed = respona.movies.fit(path, out=tmp_path / "run", progress=lambda *step: steps.append(step), **QUICK)
    assert ("Training epochs", 0, 2) not in steps
    assert resumed.scores == respona.movies.fit(path, out=tmp_path / "whole", **QUICK).scores


def test_a_study_of_frames_and_transfer(tmp_path):
    (study := tmp_path / "study.toml").write_text("""
[movies]
first = { simulate = { neurons = 3, frames = 3000, size = [4, 4], rate = 30 } }
[[stage]]
name = "cores"
settings = { epochs = 1, lags = 8 }
[[stage]]
settings = { epochs = 1, core = "@cores", neurons = 2, frames = 600 }
[[figure]]
title = "Gain"
y = "gain_over_ln"
""")
    results = respona.studies.run(study, out=tmp_path / "out", jobs=1).results
    assert results["status"].tolist() == ["ok", "ok"] and results["ln_correlation"].min() > 0.5
    second = respona.load(tmp_path / "out" / results["run"][1])
    assert second.frames("train") == 600 and len(second.neurons) == 2


def test_images_fit_points_here(tiny, tmp_path):
    frames, responses = tiny["stimulus"], tiny["responses"][5:]
    stacked = np.stack([frames[5 - lag : 2000 - lag] for lag in range(6)], axis=1)
    shuffled = np.random.default_rng(0).permutation(len(stacked))
    as_scans = [
        tiny,
        {"images": stacked[shuffled], "responses": responses[shuffled]},
        {"images": stacked.repeat(4, axis=1), "responses": responses},
        {"images": frames[5:], "responses": responses, "frame_rate": 30},
    ]
    for arrays in as_scans:
        np.savez(path := tmp_path / "scan.npz", **arrays)
        with pytest.raises(UserError, match="respona movies fit"):
            respona.images.fit(path, out=tmp_path / "run")


def test_the_report_leads_with_the_answer_and_states_this_fits_methods(movie_run):
    shown = report.page(result := movie_run[1])
    assert shown.summary[0].startswith("The movie clearly drives 8 of 8 neurons. By polarity: 4 O")
    assert f"{result.scores['oracle']:.3f} (the oracle)" in " ".join(shown.notes)
    assert "14 x 16 pixels at 30 Hz" in shown.methods and f"{result.frames('test'):,} for the test" in shown.methods
    assert "Behaviour added" not in shown.methods and len(shown.references) == 1
    assert {"Scores and fields", "Mosaic", "Types"} < set(result.figures())
