import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

import respona
from respona import UserError
from respona.spikes import SpikeSettings
from respona.spikes.results.tables import TABLES

CHOICES = {
    "bin": [0.1, 0.07],
    "windows": ["move=-0.5:0.3"],
    "duration": ["duration"],
    "modulators": ["cue:contrast,move:side"],
    "filters": ["speed=-0.2:0.2"],
    "tuning": ["position", "position:speed"],
    "compare": ["cue,reward"],
    "groups": ["both=cue+move"],
    "amplitudes": ["positive", "signed", "fixed"],
    "kernels": [2],
    "shared": [True],
    "factors": [1],
    "noise": ["binomial", "gaussian"],
    "history": [0.02],
    "covariates": ["size"],
    "smoothing": ["off"],
}
MODELS = st.lists(st.sampled_from([(name, value) for name, own in CHOICES.items() for value in own]), max_size=7).map(
    dict
)


@settings(max_examples=12, phases=[Phase.generate])  # shrinking whole fits would take minutes
@given(MODELS, st.integers(2, 4), st.integers(6, 25), st.booleans(), st.integers(0, 99))
def test_what_was_written_loads_and_predicts_as_it_did(model, units, trials, breathes, seed):
    try:
        with_signals = bool(SpikeSettings.parse(model).signal_names)
    except UserError:
        assume(False)
    with tempfile.TemporaryDirectory() as scratch:
        noise = {"noise": "gaussian"} if model.get("noise") == "gaussian" else {}
        data = respona.spikes.simulate(units, trials, seed, task=True, out=(folder := Path(scratch, "data")), **noise)
        np.savetxt(folder / "phase.csv", breaths := np.arange(-1, 10 * trials, 0.37))
        names = ["spikes", "events", "trials", *["signals"] * with_signals, *["phase"] * breathes]
        files = {name: folder / f"{name}.csv" for name in names}
        written = respona.spikes.fit(**files, out=Path(scratch, "run"), report=False, **model)
        loaded = respona.load(Path(scratch, "run"))
        assert "<html" in respona.report(Path(scratch, "run")).read_text(encoding="utf-8")
    assert (loaded.summary, loaded.settings, loaded.dropped) == (written.summary, written.settings, written.dropped)
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(written, name), check_exact=True)
    new = {"signals": data.signals if with_signals else None, "phase": breaths if breathes else None}
    rates = loaded.predict(data.events, **new)
    pd.testing.assert_frame_equal(rates, written.predict(data.events, **new), check_exact=True)
    assert np.isfinite(rates["rate"]).all()
