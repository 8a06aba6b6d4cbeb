import re

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import respona
from respona.cli import main
from tests.spikes.readers.helpers import advised, followed, inspected, run


@pytest.fixture
def plane(here):
    rng = np.random.default_rng(0)
    arrays = {name: rng.random((90, 60), np.float32) for name in ("F", "Fneu", "spks")}
    arrays["iscell"] = np.c_[np.arange(90) < 2, rng.random(90)]
    (here / "suite2p/plane0").mkdir(parents=True)
    for name, values in arrays.items():
        np.save(f"suite2p/plane0/{name}.npy", values)
    savemat("Fall.mat", arrays | {"ops": {"fs": 2.0}})
    return arrays


def test_the_cells_fluorescence_less_the_neuropil(plane):
    np.save("frames.npy", np.arange(60) / 2)
    for recording in (
        inspected("Fall.mat", EVENTS="events.csv"),
        followed(*respona.inspect("suite2p").other_commands, FRAMES="frames.npy", EVENTS="events.csv"),
        run(advised("suite2p --sample-rate 2", "--noise")),
        run("suite2p/plane0/F.npy --noise gaussian --sample-rate 2"),
    ):
        np.testing.assert_allclose(list(recording.traces.values()), (plane["F"] - 0.7 * plane["Fneu"])[:2], atol=1e-6)
        assert recording.span == (0, 29.5)
    for options, name in (("--neuropil 0", "F"), ("--traces spks", "spks")):
        np.testing.assert_allclose(
            list(run(f"Fall.mat --noise gaussian --keep all {options}").traces.values()), plane[name]
        )


def test_frame_times_of_two_planes_and_blank_images(plane, capsys):
    np.savetxt("frames.txt", np.arange(119) / 4)
    assert run("suite2p --noise gaussian --sample-times frames.txt --plane 1").span == (0.25, 29.75)
    assert run(advised("suite2p --noise gaussian --sample-times frames.txt", "--plane")).span == (0, 29.5)
    np.save("images.npy", np.arange(4.0)[:, None, None] * np.ones((1, 2, 2)))
    pd.DataFrame({"time": 2.0 * np.arange(10), "image": np.arange(10.0) % 5 - 1}).to_csv("shown.csv", index=False)
    filled = {"FRAMES": "frames.txt", "EVENTS": "shown.csv", "IMAGES": "images.npy"}
    command = [filled.get(word, word) for word in respona.inspect("suite2p").command]
    assert main(command) == 2 and re.search(r"two times for each.*--plane 0", capsys.readouterr().err)
    assert main([*command, "--plane", "0"]) == 0 and "blanks, which show no image: 2" in capsys.readouterr().out
    with np.load("scan.npz") as scan:
        assert scan["images"][:, 0, 0, 0].tolist() == [0, 1, 2, 3] * 2
        np.testing.assert_allclose(scan["responses"][0], plane["spks"][:2, 5])
