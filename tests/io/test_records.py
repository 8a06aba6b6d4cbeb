from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from safetensors.numpy import load, save

from respona.io.records import from_arrays, to_arrays


@dataclass
class Box:
    contents: object
    added_later: list = field(default_factory=list)


LEAVES = (
    st.none() | st.text() | st.integers(-(2**62), 2**62) | st.floats() | st.booleans()
    | arrays.arrays(st.sampled_from([np.float32, np.float64, np.int64, bool]), arrays.array_shapes(min_side=0))
    | st.just(np.arange(5000.0)) | st.just(np.array(["a", None], object))
)  # fmt: skip
NESTED = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner) | st.builds(Box, inner))


def plain(value):
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, repr(value.tolist())
    if isinstance(value, Box | dict):
        return type(value), {key: plain(own) for key, own in getattr(value, "__dict__", value).items()}
    return [plain(own) for own in value] if isinstance(value, list) else repr(value)


@given(NESTED)
def test_records_come_back_as_they_were(value):
    assert plain(from_arrays(load(save(to_arrays(value))), [Box])) == plain(value)


def test_only_the_listed_classes_are_rebuilt():
    with pytest.raises(KeyError, match="Box"):
        from_arrays(to_arrays(Box(1)), [])
