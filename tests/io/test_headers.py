from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from respona import UserError
from respona.io.sample_tables import read_samples
from respona.io.tables import Table

TITLES = ["", "Mouse 3", "Exported at some time", "rate{0}20", "Time{0}12:30:05", "{0}{0}", "# a comment, with a comma"]


@settings(max_examples=200)
@given(
    st.sampled_from(",;\t|"),
    st.lists(st.sampled_from(TITLES), max_size=3),
    st.sampled_from([["Time", "a", "b"], ["a", "timestamp", "b"], ["x", "y", "z"], ["Time (s)", "0", "1"]]),
    st.sampled_from([[], [["s", "mV", "[a.u.]"]], [["--", "--", "--"]]]),
    st.integers(1, 6),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_whatever_lies_above_the_rows_none_is_lost(tmp_path, separator, titles, names, units, count, newline):
    values = np.arange(3 * count).reshape(-1, 3) * 1.25 + 0.1
    lines = [title.format(separator) for title in titles]
    lines += [separator.join(map(str, row)) for row in [names, *units, *values]]
    (path := tmp_path / "table.csv").write_bytes(newline.join(lines).encode())
    try:
        table = read_samples(Table.open(path))
    except UserError:
        assert names[0] == "x" and titles  # no name marks the header, and a title may look like a row
    else:
        assert list(table) == names and np.allclose(table, values)


CELLS = ["time", "1", "2.5", "", "a", "accepted", "ms", '"', "1:02:03", "[1]", "NA"]


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=6), st.sampled_from(",; "))
def test_any_lines_give_a_table_or_a_user_error(tmp_path, rows, separator):
    (path := tmp_path / "table.csv").write_text("\n".join(map(separator.join, rows)))
    for reading in (read_samples, Table.read):
        with suppress(UserError):
            assert reading(table := Table.open(path)).shape[1] == len(set(table.keys))
