"""Every option has help, reaches its Python twin, and then either changes the result or is refused."""

from contextlib import suppress

import numpy as np
import pytest

import respona
from respona import UserError
from respona.cli import app, main
from respona.spikes import ReadSettings, SimulationSettings, SpikeSettings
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
        "noise": "gaussian",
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

    package = {"spikes": respona.spikes, "images": respona.images, "study": respona.studies}.get(command[0], respona)
    monkeypatch.setattr(
        package, {"import": "import_checkpoint"}.get(command[-1], command[-1].replace("-", "_")), record
    )
    options = options_of(command)
    required = [word for own in options if own.required for word in [own.name] * own.name.startswith("--") + ["a"]]
    required += ["--top", "9"] * (command[-1] == "mei")
    assert isinstance(usual := outcome(), str)
    for option in (own for own in options if not own.required and own.name != "--fit"):  # that one calls a second twin
        assert outcome(*tokens_for(option)) != usual, option.name


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """For each kind of settings, what gives a result that they can change."""
    folder, recording = tmp_path_factory.mktemp("options"), respona.spikes.simulate(units=2, trials=12)
    events = recording.events.assign(later=recording.events["time"] + 0.1, dose=np.arange(len(recording.events)) % 5)
    events.assign(kind=events["dose"] % 2).to_csv(folder / "events.csv", index=False)
    recording.spikes.to_csv(folder / "spikes.csv", index=False)

    def spike_fit(**settings):
        files = {"events": folder / "events.csv", "out": folder / "run", "overwrite": True, "report": False}
        result = respona.spikes.fit(folder / "spikes.csv", **files, **settings)
        return result.units.to_csv() + result.amplitudes.to_csv()

    return {
        SpikeSettings: spike_fit,
        ReadSettings: spike_fit,
        SimulationSettings: lambda **own: respona.spikes.simulate(**{"units": 2, "trials": 4} | own).spikes.to_csv(),
    }


@pytest.mark.parametrize("schema", OTHER_VALUES, ids=lambda schema: schema.__name__)
def test_no_setting_is_silently_ignored(outcomes, schema):
    assert OTHER_VALUES[schema].keys() == schema.model_fields.keys()
    usual, ignored = outcomes[schema](), []
    assert outcomes[schema]() == usual
    for name, value in OTHER_VALUES[schema].items():
        with suppress(UserError):
            ignored += [name] * (outcomes[schema](**{name: value}) == usual)
    assert not ignored
