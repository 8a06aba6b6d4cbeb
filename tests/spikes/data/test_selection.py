import operator
import shlex
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from respona import UserError
from respona.spikes.data.selection import Selection, where_option

TABLE = pd.DataFrame({"Odor Name": ["a", "B", "b c", None, "or", "a"], "dose": ["1", "2.0", "0,5", "10", None, "2"]})
ODORS, DOSES = ["a", "b", "b c", "", "or", "a"], [1, 2, 0.5, 10, np.nan, 2]
SIGNS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def rows(*texts, table=TABLE):
    kept = (selection := Selection.parse(texts)).rows(table, "events")
    selection.check_applied()
    return kept.tolist()


@st.composite
def comparisons(draw):
    """The text, and what Python makes of it."""
    space = draw(st.sampled_from(["", " ", "  "]))
    if draw(st.booleans()):
        sign, value = draw(st.sampled_from(list(SIGNS))), draw(st.sampled_from([0.5, 2, -1, 1e1]))
        return f"DOSE{space}{sign}{space}{value}", np.array([SIGNS[sign](dose, value) for dose in DOSES])
    name = draw(st.sampled_from(["odor name", "`Odor Name`", "events.odor name"]))
    values = draw(st.lists(st.sampled_from(ODORS), min_size=1))
    return f"{name} in {f',{space}'.join(map(repr, values))}", np.isin(ODORS, values)


@settings(max_examples=100)
@given(st.lists(st.lists(comparisons(), min_size=1, max_size=2), min_size=1, max_size=3))
def test_conditions_mean_what_they_do_in_python(alternatives):
    text = " or ".join(" and ".join(text for text, _ in parts) for parts in alternatives)
    expected = np.any([np.all([holds for _, holds in parts], axis=0) for parts in alternatives], axis=0)
    if expected.any():
        assert rows(text) == expected.tolist()
    else:
        with pytest.raises(UserError, match="leaves none"):
            rows(text)


WORDS = [
    "dose",
    "odor name",
    "==",
    "<",
    "=",
    "!",
    "in",
    "and",
    "or",
    ",",
    "'",
    '"',
    "(",
    ")",
    "1",
    "a",
    " ",
    "&",
    "nan",
    "@x",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*WORDS, "open('ran', 'w')"]), max_size=7), st.sampled_from(["", " "]))
def test_any_text_chooses_rows_or_is_a_user_error(tmp_path, monkeypatch, words, space):
    monkeypatch.chdir(tmp_path)
    with suppress(UserError):
        assert any(rows(space.join(words)))
    assert not list(tmp_path.iterdir())


@given(st.text("ab '$;=,", min_size=1).filter(str.strip), st.text('ab "$;<,', min_size=1).filter(str.strip))
def test_a_proposed_condition_survives_the_shell(column, value):
    _, text = shlex.split(where_option(column, value))
    assert rows(text, table=pd.DataFrame({column: [value, "other"]})) == [True, False]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("dose", "cannot be understood"),
        ("dose > a", "needs a number"),
        ("odor name > 1", "holds 'a'"),
        ("x == 1", "'x'"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(UserError, match=cause):
        rows(text)
