"""How PyTorch's threads wait for each other."""

import os
from pathlib import Path

LOAD = Path("/proc/loadavg")  # Linux alone has it, and there PyTorch uses GNU's OpenMP
SHORT_SPIN = "100"  # turns. On an idle machine this costs up to a quarter of the speed, so it is not always set.


def spin_briefly_if_busy() -> None:
    """Call this before PyTorch is imported. It changes no result.

    A thread spins for milliseconds while it waits for another. That is fastest on an idle machine. On a busy one it
    holds the very core that the other needs, and a fit can take ten times as long.
    """
    if LOAD.exists() and "OMP_WAIT_POLICY" not in os.environ:
        running, _ = LOAD.read_text().split()[3].split("/")
        if int(running) > 1:  # this process is one
            os.environ.setdefault("GOMP_SPINCOUNT", SHORT_SPIN)
