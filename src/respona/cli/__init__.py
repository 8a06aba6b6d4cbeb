"""The `respona` command: parse, call the Python twin, print. Each command imports what it needs when it runs."""

import gc
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from respona.compute.memory import keep_freed_memory
from respona.compute.waiting import spin_briefly_if_busy
from respona.errors import UserError

app = App(
    name="respona",
    help="What makes a neuron fire? Times are seconds.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
app.command("respona.cli.spikes:app", name="spikes", help="Impulse responses and single-event amplitudes from spikes.")
app.command("respona.cli.images:app", name="images", help="Networks that predict neurons from images.")
app.command("respona.cli.movies:app", name="movies", help="Fields in space and time, and networks, from movies.")
app.command("respona.cli.study:app", name="study", help="Grids of fits from a TOML file, here or on Slurm.")
app.command("respona.cli.general:demo", name="demo", help="Simulate, fit and report spikes and images.")
app.command("respona.cli.general:inspect", name="inspect", help="Say what a file, folder, checkpoint or run holds.")
app.command("respona.cli.general:report", name="report", help="Write a run's report.html again.")


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        return _refuse(_usage_problem(error))
    except UserError as error:
        return _refuse(str(error))
    except OSError as error:
        return _refuse(f"{error}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        return 130


def run() -> int:
    """As a process of its own, which need not search the libraries' many objects for garbage, now or at its end."""
    gc.set_threshold(100_000)
    keep_freed_memory()
    spin_briefly_if_busy()
    status = main()
    gc.freeze()
    return status


def _usage_problem(error: CycloptsError) -> str:
    from pydantic import ValidationError

    from respona.settings import explain

    cause = error.__cause__
    return f"{explain(cause) if isinstance(cause, ValidationError) else error} See --help."


def _refuse(message: str) -> int:
    print(f"respona: error: {message}", file=sys.stderr)
    return 2
