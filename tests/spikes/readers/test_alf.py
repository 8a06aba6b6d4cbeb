from pathlib import Path

import numpy as np
import pandas as pd

from respona.spikes.readers import read_signals
from tests.spikes.readers.helpers import assert_holds, inspected, run


def test_a_session_is_read_from_any_of_its_parts(session, here):
    (probe := here / "alf/probe00").mkdir(parents=True)
    spikes, onsets = session[0].sort_values("time"), session[1]
    for name, values in {"times": spikes["time"], "clusters": spikes["unit"], "amps": spikes["time"] % 1}.items():
        np.save(probe / f"spikes.{name}.npy", values)
    pd.DataFrame({"cluster_id": [1, 2, 3], "label": [1, 1 / 3, 1]}).to_parquet(probe / "clusters.metrics.pqt")
    trials = pd.DataFrame({"intervals_0": onsets - 0.1, "intervals_1": onsets + 0.3, "stimOn_times": onsets})
    trials.to_parquet("alf/_ibl_trials.table.pqt")
    np.save("alf/_ibl_trials.stimOff_times.npy", onsets + 0.2)
    np.save("alf/_ibl_wheel.timestamps.npy", np.arange(99.0))
    np.save("alf/_ibl_wheel.position.npy", np.ones(99))
    for path in ("alf", probe, probe / "spikes.clusters.npy"):
        assert_holds(recording := inspected(path), session)
    np.testing.assert_allclose(recording.events.columns["duration"], 0.2)
    assert_holds(inspected("alf/_ibl_trials.table.pqt", SPIKES=probe), session)
    for source in ("alf", "alf/_ibl_trials.table.pqt"):
        recording = run(f"alf --trials {source} --where 'label == 1'")
        np.testing.assert_allclose(recording.trials, trials.iloc[:, :2])
    assert (list(recording.spikes), list(read_signals(Path("alf")))) == (["1", "3"], ["wheel_position"])
