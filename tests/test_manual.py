"""The manual builds, and its examples run: every python block, and every command in a console block.

A picture that an example saves is kept in docs/pictures. To draw those again, run this file with RESPONA_REDRAW=1.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from PIL import Image

import respona
from respona.cli import main
from tests.spikes import rigs

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: found
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (found := re.findall(r"```(python|console)\n(.*?)```", page.read_text("utf-8"), re.S))
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the files that the pages take for granted."""
    with chdir(folder := tmp_path_factory.mktemp("manual")):
        assert main(["demo"]) == 0
    session = respona.spikes.simulate(units=3, trials=6)
    rigs.write_kilosort(folder / "sorted", session.spikes)
    rigs.write_open_ephys(folder / "acquired", session.events["time"].to_numpy(), 65)
    return folder


def test_the_demo_fits_both_families(folder):
    runs = [folder / "respona-demo" / name for name in ("spikes", "images")]
    spikes, images = (json.loads((run / "run.json").read_text())["scores"] for run in runs)
    assert spikes["bits_per_spike"] > 0.02 and images["fraction_oracle"] > 0.9
    assert all((run / "report.html").exists() for run in runs)


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run(folder, page):
    with chdir(folder):
        for kind, code in EXAMPLES[page]:
            if kind == "python":
                exec(code, {})
            else:
                assert [main(shlex.split(line)[1:]) for line in code.splitlines()] == [0] * code.count("\n")
    for picture in ROOT.glob("docs/pictures/*.png"):
        if os.environ.get("RESPONA_REDRAW") and any(f'"{picture.name}"' in code for _, code in EXAMPLES[page]):
            drawn = Image.open(folder / picture.name).convert("RGB")
            drawn.quantize(method=Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(picture, optimize=True)


def test_the_manual_builds_with_every_command_and_name(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "mkdocs", "build", "--strict", "--quiet", "-d", tmp_path], cwd=ROOT, check=True
    )
    assert "--feature-sharing" in (tmp_path / "commands.html").read_text("utf-8")
    assert all(name in (tmp_path / "api.html").read_text("utf-8") for name in respona.images.__all__)
