from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from respona.spikes.data import checks


@given(st.lists(st.sampled_from(["a", "b", "10", "2"]), min_size=1, max_size=40), st.integers(1, 9))
def test_times_go_to_their_units_in_order_however_the_rows_are_cut(labels, at_once):
    times = np.random.default_rng(0).random(len(labels))
    with patch.object(checks, "SORTED_AT_ONCE", at_once):
        grouped = checks.by_label(times, labels)
    assert list(grouped) == [name for name in ("2", "10", "a", "b") if name in labels]
    for name, own in grouped.items():
        assert own.tolist() == [time for time, label in zip(times, labels, strict=True) if label == name]
