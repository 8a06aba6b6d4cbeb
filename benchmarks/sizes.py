"""Time and memory from small inputs to large, on data that nothing was tuned to."""

import os
import shutil
import time
from unittest import mock

import numpy as np
import pandas as pd

import respona
from benchmarks import images, spikes, task
from benchmarks.measure import ON_DEVICE, Figure, command, data, python, timed, tool
from respona.images.readers import read_scan
from respona.io.csv_output import write_table


def _session(scratch, units, trials, seed):
    tool(
        "odor_session",
        "write",
        folder := scratch / f"{units}-{trials}",
        "--units",
        units,
        "--trials",
        trials,
        "--seed",
        seed + 100,
    )
    return folder


def _report(run, name):
    from playwright.sync_api import sync_playwright

    yield timed(f"{name}: report", command("report", run), seconds=15)
    yield Figure(f"{name}: report, MB", (run / "report.html").stat().st_size / 1e6, at_most=15)
    if not (program := shutil.which("chromium")):
        print("  Its opening is not timed: there is no chromium on the PATH.")
        return
    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        page, start = playwright.chromium.launch(executable_path=program, args=offline).new_page(), time.perf_counter()
        page.goto((run / "report.html").as_uri())
        page.wait_for_selector(".main-svg")
        yield Figure(f"{name}: report, seconds until its first figure shows", time.perf_counter() - start, at_most=2)


def reports(scratch, seed):
    """At 400 units of a pulse train and of a whole task, and at 8,000 neurons."""
    spikes.fit(_session(scratch, 400, 150, seed), run := scratch / "run", "--no-report")
    yield from _report(run, "400 units, odor pulses")
    task.fitted(scratch, seed, units=400)
    yield from _report(run, "400 units, a task")
    _fit_noise(scratch, 8000, np.random.default_rng(seed))
    yield from _report(run, "8,000 neurons")


def start(scratch, seed):
    yield timed("respona --help", min(command("--help") for _ in range(5)), seconds=0.3)
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(scratch / "cache")):
        yield timed(
            "first spike fit, with compilation",
            spikes.fit(_session(scratch, 25, 150, seed), scratch / "run"),
            seconds=20,
        )
        yield timed(
            "respona demo, with the image loops' compilation", command("demo", "--out", scratch / "demo"), seconds=180
        )


def spike_fits(scratch, seed):
    run, costs = scratch / "run", {}
    for units, trials in ((2, 10), (40, 150), (40, 1500), (388, 150)):
        costs[units, trials] = cost = spikes.fit(session := _session(scratch, units, trials, seed), run, "--no-report")
        yield timed(f"{units} units, {trials} trials", cost, "unrolled", 0.7 if units == 388 else None)
    yield Figure("ten times the trials: times the time", costs[40, 1500][0] / costs[40, 150][0], at_most=12)
    yield Figure("9.7 times the units: times the time", costs[388, 150][0] / costs[40, 150][0], at_most=11.6)
    files = {name: str(session / f"{name}.csv") for name in ("spikes", "events", "trials")}
    program = f"import respona; respona.spikes.fit(**{files}, out={str(run)!r}, overwrite=True, report=False)"
    yield timed("388 units, from Python", python(program), "unrolled")
    yield timed(
        "388 units: predict",
        command("spikes", "predict", run, "--events", files["events"], "--out", scratch / "rates.csv"),
        seconds=3.5,
        megabytes=550,
    )
    yield timed("388 units: inspect", command("inspect", files["spikes"]))


def spike_options(scratch, seed):
    """What the options of real analyses cost, over a plain fit."""

    def seconds(session, *options):
        return min(spikes.fit(session, scratch / "run", "--no-report", *options)[0] for _ in range(2))

    plain = seconds(session := _session(scratch, 100, 150, seed))
    for options in (("--phase", session / "inhalations.csv"), ("--history", 0.05)):
        yield Figure(f"100 units, {options[0]}: times a plain fit", seconds(session, *options) / plain, at_most=2)

    events, costs = pd.read_csv((session := _session(scratch, 10, 150, seed)) / "events.csv"), {}
    for types in (30, 100):
        events.assign(type=np.random.default_rng(seed).integers(types, size=len(events))).to_csv(
            session / "events.csv", index=False
        )
        costs[types] = spikes.fit(session, scratch / "run", "--no-report")
        yield timed(f"10 units, {types} event types of 20 bins", costs[types], "unrolled")
    yield Figure("100 types: times the time of 30", costs[100][0] / costs[30][0], at_most=5)

    for name in ("two-step-task", "piriform-odors"):
        ratio = seconds(data(name), "--history", 0.05) / seconds(data(name))
        yield Figure(f"{name}, --history: times a plain fit", ratio, at_most=2)


def many_units(scratch, seed):
    session = _session(scratch, 388, 150, seed)
    usual, table = spikes.fit(session, scratch / "run", "--no-report"), pd.read_csv(session / "spikes.csv")
    write_table((table.assign(unit=table["unit"] + 388 * copy) for copy in range(10)), session / "spikes.csv")
    yield timed("3,880 units, 150 trials", cost := spikes.fit(session, scratch / "run", "--no-report"), "unrolled")
    yield Figure("ten times the poster's units: times the time", cost[0] / usual[0], at_most=12)


def hour(scratch, seed):
    respona.spikes.simulate(1000, 1, seed + 100, duration=3600, event_rate=2.78, out=scratch / "hour")
    cost = spikes.fit(scratch / "hour", scratch / "run", "--bin", 0.01, "--no-report")
    yield timed("1,000 units, one hour, 10,000 events, 10 ms bins", cost, "unrolled", 18, megabytes=1500)


def image_fits(scratch, seed):
    costs = {}
    for neurons, count in ((30, 200), (533, 447), (5335, 4472)):
        folder, name, large = scratch / str(neurons), f"{neurons} neurons, {count} images", neurons > 5000
        ceiling = images.write_twin(folder, neurons, count, seed + 100)
        score, *costs[neurons] = images.fit([folder], run := folder.with_suffix(".run"))
        yield Figure(f"{name}: share of the true rates' correlation", score / ceiling, at_least=0.88 if large else None)
        yield timed(f"{name}: fit", costs[neurons], "step", 400, megabytes=3000)
    yield Figure("ten times the neurons and the images: times the time", costs[5335][0] / costs[533][0], at_most=12)
    score, *cost = images.fit([folder], run, "--precision", "float32")
    yield Figure(f"{name}, float32: share of the true rates' correlation", score / ceiling, at_least=0.88)
    yield timed(f"{name}, float32: fit", cost, "step", 400, megabytes=3000)
    yield timed(f"{name}: evaluate", command("images", "evaluate", run, folder, *ON_DEVICE))
    start, trials = time.perf_counter(), len(read_scan(folder).images)
    yield Figure(f"reading the folder of {trials:,} trials, seconds", time.perf_counter() - start, at_most=5)


def _fit_noise(scratch, neurons, rng):
    """A quick run, in scratch/run, with 100 test images of 10 repeats."""
    scan = {
        "images": rng.integers(256, size=(1200, 36, 64), dtype=np.uint8),
        "tiers": np.repeat(["train", "test"], [200, 1000]),
    }
    scan["images"][200:] = scan["images"][200:300].repeat(10, axis=0)
    np.savez(scratch / "scan.npz", **scan, responses=rng.poisson(3, (1200, neurons)), cortex=rng.random((neurons, 2)))
    images.fit([scratch / "scan.npz"], scratch / "run", "--epochs", 2, "--ensemble", 1, "--no-report")


def prediction(scratch, seed):
    rng, costs = np.random.default_rng(seed), []
    _fit_noise(scratch, 16, rng)
    for count in (10_000, 100_000):
        np.save(scratch / "images.npy", 255 * rng.random((count, 36, 64), np.float32))
        costs.append(
            command(
                "images",
                "predict",
                scratch / "run",
                scratch / "images.npy",
                "--out",
                scratch / f"{count}.npy",
                *ON_DEVICE,
            )
        )
        yield timed(f"predict, {count:,} images", costs[-1], megabytes=round(costs[0][1] + 60))


def conversions(scratch, seed):
    """The commands that fit nothing, at about a paper's size and at ten times that."""
    rng = np.random.default_rng(seed)
    checkpoint = data(images.SENSORIUM)
    yield timed("images import", command("images", "import", checkpoint, "--out", scratch / "imported"))
    np.save(images_file := scratch / "images.npy", rng.integers(256, size=(5000, 36, 64), dtype=np.uint8))
    pd.DataFrame({"time": np.arange(5000) + 1.0, "image": rng.permutation(5000)}).to_csv(
        events := scratch / "events.csv", index=False
    )
    for cells, units in ((800, 20), (8000, 200)):
        (folder := scratch / str(cells)).mkdir()
        np.save(folder / "spks.npy", rng.random((cells, 40_100), np.float32))
        np.save(folder / "iscell.npy", np.ones((cells, 2)))
        shown = ["--images", images_file, "--column", "image", "--first", 0, "--overwrite", "--out", folder / "a.npz"]
        cost = command("images", "from-imaging", folder, "--frame-rate", 8, "--events", events, *shown)
        yield timed(f"images from-imaging, {cells:,} cells, 5,000 images", cost)
        cost = command("images", "simulate", "--neurons", cells, "--images", 5000, "--out", folder / "mouse")
        yield timed(f"images simulate, {cells:,} neurons, 5,000 images", cost)
        cost = command("spikes", "simulate", "--units", units, "--events", events, "--out", folder / "session")
        yield timed(f"spikes simulate and its fit, {units} units, 5,000 events", cost)
        spikes.fit(folder / "session", run := folder / "run", "--no-report")
        yield timed(f"spikes to-scan, {units} units", command("spikes", "to-scan", run, *shown))
        yield timed(f"spikes to-phy, {units} units", command("spikes", "to-phy", run, "--out", folder))


def reading(scratch, seed):
    rng, count = np.random.default_rng(seed), 20_000_000
    pd.DataFrame(
        {"unit": rng.integers(1000, size=count), "time": np.sort(rng.uniform(0, 14_400, count)).round(5)}
    ).to_csv(scratch / "spikes.csv", index=False)
    yield timed("inspect, a table of 20 million spikes", command("inspect", scratch / "spikes.csv"), seconds=10)


def readouts(scratch, seed):
    images.write_twin(scratch / "twin", 2000, 1000, seed + 100)
    (scratch / "study.toml").write_text(
        f"scans = {{ twin = 'twin' }}\n[[stage]]\nseeds = {{ init = 5, neurons = 5 }}\n"
        f"settings = {{ core = '{data(images.LURZ_CORE)}', neurons = 1000, device = '{ON_DEVICE[1]}' }}"
    )
    cost = command("study", "run", scratch / "study.toml", "--out", scratch / "out")
    yield timed("25 readouts on one frozen core; memory of the largest process", cost, "step", 130)
