"""Timing whole commands, and holding figures against targets."""

import json
import platform
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import joblib
import pandas as pd
import torch

ON_DEVICE = ["--device", "cpu"]  # for every command that takes one; the command line may change it
SHARED = Path(__file__).resolve().parents[2] / "shared"

# A child's peak memory counts its parent's, so a small process of its own starts the command.
_TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(time.perf_counter() - start, peak / 1e6)
"""


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self):
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    def __str__(self):
        bounds = [
            f"{sign} {bound:g}" for sign, bound in ((">=", self.at_least), ("<=", self.at_most)) if bound is not None
        ]
        verdict = f"{' and '.join(bounds):<20}{'met' if self.met else 'MISSED'}" if bounds else ""
        return f"  {self.name:<68}{self.value:>10.4g}   {verdict}".rstrip()


@dataclass(frozen=True)
class Timing:
    name: str
    costs: list  # each a value, its limit or None, and its unit

    @property
    def met(self):
        return all(limit is None or value <= limit for value, limit, _ in self.costs)

    def __str__(self):
        cells = [f"{value:8.4g} {unit}" + f" (<= {limit})" * (limit is not None) for value, limit, unit in self.costs]
        verdict = ("met" if self.met else "MISSED") * any(limit is not None for _, limit, _ in self.costs)
        return f"  {self.name:<68}{'  '.join(cells)}   {verdict}".rstrip()


def _python(*arguments):
    done = subprocess.run([sys.executable, "-B", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


class Absent(Exception):
    """A benchmark needs a recording that is not here."""


def data(name):
    """The path of real data, which is no part of Respona. docs/benchmarks.md lists the sources."""
    if not (path := SHARED / "data" / name).exists():
        raise Absent(f"{path} is absent")
    return path


def tables(folder):
    """Those of a recording, by the names under which a fit takes them."""
    names = ("spikes", "events", "trials", "signals")
    return {name: pd.read_csv(path) for name in names for path in folder.glob(f"{name}.csv*")}


def tool(name, *arguments):
    own = Path(__file__).parent / "tools" / f"{name}.py"
    return _python(own if own.exists() else SHARED / "tools" / own.name, *arguments)


@cache
def yardstick(name):
    return json.loads(tool("yardstick", name))[name]


def python(program):
    """Seconds and peak megabytes of a whole Python program."""
    seconds, megabytes = _python("-c", _TIMER, sys.executable, "-c", program).split()
    return float(seconds), float(megabytes)


def timed(name, cost, stick=None, yardsticks=None, seconds=None, megabytes=None):
    """One line of the table: the time, its ratio to the yardstick `stick`, and the peak memory."""
    ratio = cost[0] / yardstick(stick) if stick else None
    limits = [(cost[0], seconds, "s"), (ratio, yardsticks, f"`{stick}`"), (cost[1], megabytes, "MB")]
    return Timing(name, [(value, limit, unit) for value, limit, unit in limits if value is not None])


def command(*arguments):
    """Seconds and peak megabytes of a whole `respona` command."""
    seconds, megabytes = _python("-c", _TIMER, sys.executable, "-m", "respona", *arguments).split()
    return float(seconds), float(megabytes)


def hardware():
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name}, {joblib.cpu_count()} cores, {torch.backends.cpu.get_cpu_capability()}, PyTorch {torch.__version__}"
