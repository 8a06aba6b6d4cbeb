import json
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import pytest

from respona import UserError
from respona.io import storage


@pytest.fixture
def run(spike_run, tmp_path):
    return shutil.copytree(spike_run[0], tmp_path / "run")


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_a_failed_fit_leaves_the_earlier_run_and_nothing_else(run, fault):
    before = contents(run.parent)
    with pytest.raises(fault), storage.new_run(run, overwrite=True) as folder:
        (folder / "units.csv").write_text("half")
        raise fault
    assert contents(run.parent) == before


def test_a_killed_fit_leaves_no_run_and_does_not_block_the_next(tmp_path):
    program = """if True:
        import os, pathlib, sys
        from respona.io import storage
        with storage.new_run(pathlib.Path(sys.argv[1]), False) as folder:
            (folder / "half").touch()
            os._exit(9)
    """
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "run"]).returncode == 9
    assert [path.name for path in tmp_path.iterdir()] == ["run.partial"]
    with storage.new_run(tmp_path / "run", overwrite=False) as folder:
        (folder / "whole").touch()
    assert sorted(map(str, contents(tmp_path))) == ["run", "run/whole"]


def test_a_run_that_a_killed_overwrite_moved_aside_comes_back(run):
    before = contents(run.parent)
    (partial := run.with_name("run.partial")).mkdir()
    (partial / storage.MARK).touch()
    run.rename(partial / "replaced")
    with pytest.raises(UserError, match="already exists"), storage.new_run(run, overwrite=False):
        pass
    assert contents(run.parent) == before


def test_two_fits_cannot_write_one_run(tmp_path):
    with storage.new_run(tmp_path / "run", overwrite=False) as folder:
        (folder / "first").touch()
        with pytest.raises(UserError, match="Another fit"), storage.new_run(tmp_path / "run", overwrite=False):
            pass
    assert (tmp_path / "run/first").exists()


@pytest.mark.parametrize(
    ("theirs", "out", "cause"),
    [
        ("data/run.json", "data", "not a Respona run"),
        ("run/notes.txt", "run", "added or edited 'notes.txt'"),
        ("run/units.csv", "run", "added or edited 'units.csv'"),
        ("new.partial/notes.txt", "new", "in the way"),
        ("file", "file", "not a Respona run"),
    ],
)
def test_overwrite_spares_what_is_not_ours(run, theirs, out, cause):
    (run.parent / theirs).parent.mkdir(exist_ok=True)
    (run.parent / theirs).write_text('{"format": 1}')
    before = contents(run.parent)
    with pytest.raises(UserError, match=cause), storage.new_run(run.parent / out, overwrite=True):
        pass
    assert contents(run.parent) == before


def test_the_working_folder_is_not_replaced(run, monkeypatch):
    monkeypatch.chdir(run)
    with pytest.raises(UserError, match="working folder"):
        storage.check_destination(Path(), overwrite=True)


def test_overwrite_replaces_a_run(run):
    with storage.new_run(run, overwrite=True) as folder:
        (folder / "new").touch()
    assert sorted(map(str, contents(run.parent))) == ["run", "run/new"]


def test_damaged_and_newer_runs_are_refused(run):
    (run / storage.MODEL).write_bytes((run / storage.MODEL).read_bytes()[:-8])
    with pytest.raises(UserError, match="cut short or altered"):
        storage.read_run(run)
    manifest = json.loads((run / storage.MANIFEST).read_text())
    (run / storage.MANIFEST).write_text(json.dumps(manifest | {"format": storage.FORMAT + 1}))
    with pytest.raises(UserError, match="Upgrade Respona"):
        storage.read_run(run)


@pytest.mark.parametrize("overwrite", [True, False])
def test_a_file_added_during_the_fit_costs_neither_result(run, overwrite):
    out = run if overwrite else run.with_name("new")
    with pytest.raises(UserError, match=f"saved as {out}-2"), storage.new_run(out, overwrite) as folder:
        (folder / "result").write_text("new")
        out.mkdir(exist_ok=True)
        (out / "notes.txt").write_text("mine")
    assert (out / "notes.txt").read_text() == "mine" and Path(f"{out}-2/result").read_text() == "new"
    assert storage.read_run(run).model and not list(run.parent.glob("*.partial"))


def test_a_fit_that_starts_as_another_ends_keeps_its_work(tmp_path, monkeypatch):
    out, release = tmp_path / "run", filelock.FileLock.release
    second = storage.new_run(out, overwrite=False)

    def release_and_start_another(lock, **options):
        monkeypatch.undo()
        release(lock, **options)
        (second.__enter__() / "second").touch()

    with pytest.raises(OSError, match="first"), storage.new_run(out, overwrite=False):
        monkeypatch.setattr(filelock.FileLock, "release", release_and_start_another)
        raise OSError("first")
    second.__exit__(None, None, None)
    assert sorted(map(str, contents(tmp_path))) == ["run", "run/second"]
