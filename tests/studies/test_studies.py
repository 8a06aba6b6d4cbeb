import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import respona
from respona import UserError
from respona.cli import main
from respona.images.readers import read_scan
from respona.studies import data, executors
from respona.studies.data import Subset
from respona.studies.results import half_interval

EXAMPLES = Path(__file__).parents[2] / "examples/studies"
TINY = EXAMPLES / "tiny.toml"
SPIKES = """
[recordings]
day = { spikes = "spikes.csv", events = "events.csv" }
[[stage]]
settings = { neurons = 2 }
grid = { bin = [0.1] }
seeds = { neurons = 2 }
"""


def scores(out):
    return pd.read_csv(out / "results.csv").drop(columns="seconds")


def stamps(out):
    return {path.parent.name: path.stat().st_mtime_ns for path in out.glob("fits/*/run.json")}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    out = tmp_path_factory.mktemp("studies") / "tiny"
    return out, respona.studies.run(TINY, out=out)


def test_the_best_initialisation_counts_and_intervals_are_students(tiny):
    out, fits = tiny[0], scores(tiny[0])
    assert list(fits["status"]) == ["ok"] * 10
    readouts = fits[(fits["stage"] == "readouts") & (fits["images"] == 160)]
    best = readouts.loc[readouts.groupby("seed_neurons")["validation_correlation"].idxmax(), "correlation"]
    row = pd.read_csv(out / "summary.csv").iloc[-1]
    assert list(row[["correlation_low", "correlation_high"]]) == pytest.approx(
        stats.t.interval(0.95, 1, best.mean(), best.sem()), abs=1e-6
    )
    core = fits.loc[fits["validation_correlation"][fits["stage"] == "core"].idxmax(), "run"]
    fitted = respona.load(out / readouts["run"].iloc[0])
    assert (fitted.settings.core, fitted.scans[0].trials["train"], len(fitted.neurons)) == (Path(core).name, 160, 12)
    assert (out / "figures/1-transfer.pdf").exists() and not (out / "notes/features").exists()


def test_a_killed_study_resumes_to_the_same_scores(tiny, tmp_path, capsys):
    out = tmp_path / "out"
    with subprocess.Popen(
        [sys.executable, "-m", "respona", "study", "run", TINY, "--out", out], start_new_session=True
    ) as process:
        while process.poll() is None and len(stamps(out)) < 4:
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    before = stamps(out)
    assert main(["study", "status", str(out)]) == 0 and "to do" in capsys.readouterr().out
    respona.studies.run(TINY, out=out, jobs=1)
    assert stamps(out).items() > before.items()
    pd.testing.assert_frame_equal(scores(out), scores(tiny[0]), check_exact=True)


@pytest.mark.skipif(not os.environ.get("RESPONA_TEST_SLURM"), reason="make test-slurm starts the cluster for this")
def test_slurm_gives_the_same_scores(tiny, tmp_path):
    respona.studies.run(TINY, out=tmp_path / "out", executor="slurm")
    pd.testing.assert_frame_equal(scores(tmp_path / "out"), scores(tiny[0]), check_exact=True)
    assert len(list(tmp_path.glob("out/slurm/*_*_log.out"))) == 10


def test_shared_features_give_the_fit_that_it_would_be_alone(tiny, tmp_path):
    row, mouse = scores(tiny[0]).iloc[2], respona.images.simulate(20, 160, (16, 20), 2)
    np.savez(tmp_path / "target.npz", **mouse.arrays)
    scan = data.cut_scan(read_scan(tmp_path / "target.npz"), Subset(12, 0), Subset(40, 0))
    core = tiny[0] / "fits" / respona.load(tiny[0] / row["run"]).settings.core
    model = respona.images.ImageModel(core=core, epochs=10).fit(
        scan.images, scan.responses, tiers=scan.tiers, cortex=scan.cortex
    )
    assert model.scores_["correlation"] == pytest.approx(row["correlation"], abs=2e-3)


@pytest.fixture
def spike_study(spike_files, tmp_path):
    for path in spike_files.values():
        shutil.copy(path, tmp_path)
    (study := tmp_path / "study.toml").write_text(SPIKES)
    return study, tmp_path / "out"


def test_only_what_is_missing_or_stale_is_fitted(spike_study):
    study, out = spike_study
    assert (
        list(respona.studies.run(study, out=out, dry_run=True).results["status"]) == ["to do"] * 2 and not out.exists()
    )
    first, before = respona.studies.run(study, out=out).results, stamps(out)
    study.write_text(SPIKES.replace("[0.1]", "[0.1, 0.2]"))
    respona.studies.run(study, out=out)
    assert len(stamps(out)) == 4 and stamps(out).items() > before.items()
    pd.read_csv(events := study.with_name("events.csv"))[::2].to_csv(events, index=False)
    assert set(respona.studies.status(out).results["status"]) == {"to do"}
    assert not set(respona.studies.run(study, out=out).results["run"]) & set(first["run"])
    with filelock.FileLock(out / "notes/study.lock"), pytest.raises(UserError, match="Another run"):
        respona.studies.run(study, out=out)


def test_a_failed_fit_is_recorded_and_the_rest_go_on(tmp_path):
    text = (
        TINY.read_text()
        .replace("seeds = { init = 2 }", "grid = { recipe = ['default', 'lurz'] }")
        .replace("[16, 20]", "[12, 14]")
    )
    (study := tmp_path / "study.toml").write_text(
        text.replace("init = 2, neurons = 2", "init = 1").replace("[40, 160]", "[40]")
    )
    assert main(["study", "run", str(study), "--out", str(tmp_path / "out")]) == 1
    fits = scores(tmp_path / "out")
    assert list(fits["status"]) == ["ok", "failed", "ok", "failed"]
    assert "more than 15 pixels" in fits["error"][1] and "its core" in fits["error"][3]


class Fatal:
    """A fit that takes its worker down, as the system does one that outgrows the memory."""

    settings, noted = respona.spikes.SpikeSettings.parse({}), None

    def __reduce__(self):
        return os._exit, (9,)

    def finished(self, out):
        return False

    def note(self, out):
        return self.noted

    def write_note(self, out, error):
        self.noted = error


def test_a_killed_worker_fails_only_its_fit(tmp_path):
    assert sum(executors.run_locally([fit := Fatal()], tmp_path, 1, 2)) == 1 and "killed" in fit.noted


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("epochs = 10", "epocs = 10", "epocs"),
        ("grid =", "gird =", "gird"),
        ("seed = 2", "sead = 2", "sead"),
        ('scans = "target"', 'scans = "taget"', "taget"),
        ("source = {", 'lost = "lost.npz"\nsource = {', "lost.npz"),
        (
            "source = { simulate = { neurons = 40, images = 300, size = [16, 20], seed = 1 } }",
            'source = "lost.npz"',
            "lost.npz",
        ),
        ("@core", "@cores", "@cores"),
        ("neurons = 12", "neurons = 21", "has 20 neurons"),
        ("neurons = 12, ", "", "seeds.neurons"),
        ('y = "correlation"', 'y = "corelation"', "corelation"),
        ("neurons = 12", "neurons = 20", "seeds.neurons"),
        ("epochs = 10", "layer = 'conv2_2'", "no use for layer"),
        ("epochs = 10", "device = 'cuda:9'", "no device"),
        ("[40, 160]", "[1]", "from 16"),
        ("seeds = { init = 2 }", "mei = { neurons = [40] }", "0 to 39"),
        ("[scans]", "[scans", "TOML"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, old, new, cause):
    (study := tmp_path / "study.toml").write_text(TINY.read_text().replace(old, new))
    with pytest.raises(UserError, match=cause):
        respona.studies.run(study, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["seeds", "sharing", "meis", "spikes"])
def test_the_examples_are_valid(name, tmp_path):
    assert len(respona.studies.run(EXAMPLES / f"{name}.toml", out=tmp_path / "out", dry_run=True).results) >= 10


def test_subsets_nest_and_keep_matched_cells():
    small, large = (Subset(count, 3).of(range(50)) for count in (5, 20))
    assert set(small) < set(large) != set(Subset(20, 4).of(range(50)))
    assert set(49 - Subset(5, 3).of(range(49, -1, -1))) == set(small)


def test_intervals_cover_when_both_subset_seeds_vary():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(400, 5, 1)) + rng.normal(size=(400, 1, 5)) + rng.normal(0, 0.5, (400, 5, 5))
    assert 0.93 < np.mean([abs(own.mean()) < half_interval(pd.DataFrame(own)) for own in scores]) < 0.99


def test_a_users_folder_is_not_taken_for_a_study(spike_study, tiny):
    study, out = spike_study
    out.mkdir()
    (out / "study.json").write_text("{}")
    with pytest.raises(UserError, match="already exists"):
        respona.studies.run(study, out=out)
    (shutil.copytree(tiny[0], out.with_name("copy")) / "figures/talk.txt").touch()
    with pytest.raises(UserError, match="files of yours"):
        respona.studies.run(study, out=out.with_name("copy"))


def test_meis_are_of_the_stages_fits_and_are_kept(tiny, tmp_path):
    text = TINY.read_text().split("[[stage]]")
    stage = 'settings = { scans = "source", epochs = 3 }\nmei = { top = 2, starts = 1 }\n'
    stage += 'grid = { core = ["@core", { core = "@core", fine_tune = true }] }'
    (study := tmp_path / "study.toml").write_text("[[stage]]".join([*text[:2], f"\n{stage}"]))
    out, times = shutil.copytree(tiny[0], tmp_path / "out"), []
    for _ in range(2):
        respona.studies.run(study, out=out)
        times.append((out / "meis-fits/meis.npy").stat().st_mtime_ns)
    assert times[0] == times[1] and pd.read_csv(out / "meis-fits/meis.csv")["activation"].notna().sum() == 2
    assert (out / "figures/3-meis-of-fits.png").exists()
