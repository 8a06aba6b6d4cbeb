import os
import subprocess
import sys

import pytest

from respona.compute import waiting


@pytest.mark.parametrize(
    ("running", "given", "spin"),
    [(1, {}, None), (2, {}, "100"), (2, {"GOMP_SPINCOUNT": "7"}, "7"), (2, {"OMP_WAIT_POLICY": "active"}, None)],
)
def test_threads_spin_briefly_beside_others_unless_the_user_has_chosen(monkeypatch, tmp_path, running, given, spin):
    (load := tmp_path / "loadavg").write_text(f"0.15 0.22 2.15 {running}/167 4242\n")
    monkeypatch.setattr(waiting, "LOAD", load)
    monkeypatch.setattr(os, "environ", dict(given))
    waiting.spin_briefly_if_busy()
    assert os.environ.get("GOMP_SPINCOUNT") == spin


def test_the_command_chooses_before_pytorch_reads_the_choice():
    program = (
        "import sys, respona.cli as cli\n"
        "cli.spin_briefly_if_busy = lambda: sys.exit(7 + ('torch' in sys.modules))\n"
        "cli.run()"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 7
