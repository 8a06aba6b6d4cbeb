"""Every option has help, reaches its Python twin, and then either changes the result or is refused."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import respona
from respona import UserError
from respona.cli import app, main
from respona.spikes import ReadSettings, SimulationSettings, SpikeSettings
from respona.spikes.results.tables import TABLES
from tests.images.test_settings import CHANGES


def commands(parent=app, path=()):
    for name in (name for name in parent if not name.startswith("-")):
        yield from commands(parent[name], (*path, name)) if parent[name].default_command is None else [(*path, name)]


def options_of(command):
    found = app[command[0]] if len(command) == 1 else app[command[0]][command[1]]
    return [own for own in found.assemble_argument_collection(parse_docstring=True) if own.show and not own.children]


OTHER_VALUES = {
    SpikeSettings: {
        "seed": 1, "bin": 0.1, "window": (0, 0.5), "by": "kind", "kernels": 2, "shared": True, "smoothing": "off",
        "noise": "binomial", "sample_rate": 10, "slot": 0.002, "history": 0.1, "covariates": "dose", "since_last": True,
        "align": True, "phase_rate": 100, "inhalation": "rising", "method": "unrolled", "penalty": 1, "device": "cuda",
        "windows": "all=0:0.5", "duration": "dose", "modulators": "all:dose", "filters": "x=0:0.2", "tuning": "x",
        "circular": "x=2", "groups": "both=0+1", "compare": "0,1", "amplitudes": "signed", "factors": 1, "n_jobs": 1,
    },
    ReadSettings: {
        "event_times": "later", "event_unit": "ms", "line": 1, "edge": "falling", "stream": "A", "event_stream": "A",
        "first_sample": 5, "spike_times": "t", "unit_column": "cell", "time_unit": "ms", "keep": "mua",
        "where": "dose > 0", "signal_rate": 10, "trial_column": "kind", "trial_span": (0, 1), "merge_trials": True,
        "axes": "trial,time", "traces": "a", "sample_times": "t", "plane": 1, "neuropil": 0.5, "leds": 470,
        "control": "a", "photometry": "dff", "event_rate": 10,
    },
    SimulationSettings: {
        "seed": 1, "units": 3, "trials": 5, "duration": 4, "event_rate": 1, "burst": 2, "burst_gap": (0.3, 0.4),
        "baseline": (20, 30), "strength": 2, "missed": 0.5, "kernels": 2, "breathing": 1, "phase_tuning": 0.5,
        "noise": "gaussian", "signed": True, "task": True, "refractory": 0.01, "bursting": 0.3, "drift": 0.5,
        "wander": 0.5,
    },
}  # fmt: skip


@pytest.mark.parametrize("command", list(commands()), ids=" ".join)
def test_every_option_has_help_and_states_its_default(command):
    for option in options_of(command):
        assert option.parameter.help, option.name
        assert option.required or option.field_info.default not in (None, ()) or "Default" in option.parameter.help, (
            option.name
        )


def tokens_for(option):
    """A value that is not the default."""
    name, default = option.name.strip("-").replace("-", "_"), option.field_info.default
    if option.is_flag():
        return ["--no-report" if name == "report" else option.name]
    if choices := option.get_choices():
        return [option.name, next(own for own in choices if own != default)]
    tables = [*OTHER_VALUES.values(), *({key: pair[0] for key, pair in own.items()} for own in CHANGES.values())]
    known = [own[name] for own in tables if name in own and np.size(own[name]) == option.token_count()[0]]
    return [option.name, *map(str, np.ravel(known[-1] if known else np.arange(option.token_count()[0]) + 1))]


@pytest.mark.parametrize("command", list(commands()), ids=" ".join)
def test_every_option_reaches_the_python_twin(command, monkeypatch):
    class Called(Exception):
        pass

    def record(*arguments, progress=None, **options):
        raise Called(repr((arguments, options)))

    def outcome(*tokens):
        try:
            return main([*command, *required, *tokens])
        except Called as call:
            return str(call)

    package = {
        "spikes": respona.spikes,
        "images": respona.images,
        "movies": respona.movies,
        "study": respona.studies,
    }.get(command[0], respona)
    monkeypatch.setattr(
        package, {"import": "import_checkpoint"}.get(command[-1], command[-1].replace("-", "_")), record
    )
    options = options_of(command)
    required = [word for own in options if own.required for word in [own.name] * own.name.startswith("--") + ["a"]]
    required += ["--top", "9"] * (command[-1] == "mei")
    assert isinstance(usual := outcome(), str)
    for option in (own for own in options if not own.required and own.name != "--fit"):  # that one calls a second twin
        assert outcome(*tokens_for(option)) != usual, option.name


# What a setting needs beside it, if it is to act.
BESIDE = {
    "sample_rate": {"noise": "gaussian", "spikes": "traces.csv", "sample_rate": 20},
    "slot": {"noise": "binomial"},
    "align": {"phase": "breaths.csv"},
    "phase_rate": {"phase": "airflow.csv", "phase_rate": 50},
    "inhalation": {"phase": "airflow.csv", "phase_rate": 50},
    "penalty": {"method": "unrolled"},
    "filters": {"signals": "signals.csv", "filters": "x=0:0.1"},
    "tuning": {"signals": "signals.csv", "filters": "x=0:0.1"},
    "circular": {"signals": "signals.csv", "tuning": "x"},
    "groups": {"by": "kind"},
    "compare": {"by": "kind"},
    "burst_gap": {"burst": 3},
}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """Gives all the tables of a fit as text."""
    folder, recording = tmp_path_factory.mktemp("options"), respona.spikes.simulate(units=3, trials=12)
    events = recording.events.assign(later=recording.events["time"] + 0.1, dose=np.arange(len(recording.events)) % 5)
    times = np.arange(0, 250, 0.02)
    tables = {
        "spikes": recording.spikes,
        "events": events.assign(kind=events["dose"] % 2),
        "traces": pd.DataFrame({"cell": np.random.default_rng(0).normal(size=2500)}),
        "breaths": pd.DataFrame({"time": times[::17]}),
        "airflow": pd.DataFrame({"flow": np.sin(17 * times)}),
        "signals": pd.DataFrame({"time": times, "x": np.sin(times)}),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)

    def fit(**options):
        options = {"spikes": "spikes.csv", "events": "events.csv"} | options
        options = {name: folder / own if str(own).endswith(".csv") else own for name, own in options.items()}
        result = respona.spikes.fit(**options, out=folder / "run", overwrite=True, report=False)
        return "".join(getattr(result, name).to_csv() for name in TABLES)

    return fit


def simulated(**settings):
    return respona.spikes.simulate(**{"units": 2, "trials": 4} | settings).spikes.to_csv()


def test_every_setting_has_another_value():
    assert all(values.keys() == schema.model_fields.keys() for schema, values in OTHER_VALUES.items())


@pytest.mark.parametrize("name", sorted(OTHER_VALUES[SpikeSettings].keys() - {"device", "n_jobs"}))
def test_each_setting_changes_a_fit(fitted, name):
    beside = BESIDE.get(name, {})
    assert fitted(**beside | {name: OTHER_VALUES[SpikeSettings][name]}) != fitted(**beside)


def test_the_cores_change_nothing_and_an_absent_device_is_refused(fitted):
    assert fitted(n_jobs=1) == fitted(n_jobs=3)
    with pytest.raises(UserError, match="cuda:99"):
        fitted(method="unrolled", device="cuda:99")


@pytest.mark.parametrize("name", OTHER_VALUES[SimulationSettings])
def test_each_setting_changes_a_simulation(name):
    beside = BESIDE.get(name, {})
    assert simulated(**beside) == simulated(**beside)
    assert simulated(**beside | {name: OTHER_VALUES[SimulationSettings][name]}) != simulated(**beside)


def test_a_way_of_reading_that_plain_tables_have_no_use_for_is_refused(fitted):
    """The readers' own tests have files on which each of those acts."""
    usual, accepted = fitted(), []
    for name, value in OTHER_VALUES[ReadSettings].items():
        with suppress(UserError):
            assert fitted(**{name: value}) != usual, name
            accepted.append(name)
    assert accepted == ["event_times", "where"]
