import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from respona import UserError
from respona.io.csv_output import write_table
from respona.io.sample_tables import read_samples
from respona.io.tables import Table, read_table

CLEAN = "unit,time\n007,0.5\nNA,1.25\n7,1234.125\n"


def read(tmp_path, text, numbers=("time",), labels=("unit",)):
    (path := tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(path, numbers, labels)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("unit,time", "Unit,TIME (s)"),
        CLEAN.replace("\n", ",,\n"),
        "# " + CLEAN,
        "# " + CLEAN.replace(",", " "),
        'Mouse 3, unit and time of each spike\n"5 inch\n\n' + CLEAN,
        "unit,time\n\n007,0.5\n,\nNA,1.25\n , \n7,1234.125\n\n",
        ',time,unit\n0,"0.5","007"\n1,1.25,NA\n2,1234.125,7',
        'unit,time\n007,"0,5"\nNA,"1,25"\n7,"1234,125"\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    table = read(tmp_path, text)
    assert list(table["unit"]) == ["007", "NA", "7"]
    assert list(table["time"]) == [0.5, 1.25, 1234.125]


@pytest.mark.parametrize("text", ["time\n0,5\n1,25\n", "Event time\n\ntime\n0.5\n1.25\n", "Odor time\ntime\n0.5\n1.25"])
def test_one_column(tmp_path, text):
    assert list(read(tmp_path, text, labels=())["time"]) == [0.5, 1.25]


def test_labels_that_look_alike_are_one(tmp_path):
    assert set(read(tmp_path, "unit,time\nzo\u00e9 1,1\nzoe\u0301\u00a01 ,2\n")["unit"]) == {"zo\u00e9 1"}


def test_names_that_are_all_digits_stay_text_in_a_gzipped_table(tmp_path):
    (path := tmp_path / "spikes.csv.gz").write_bytes(gzip.compress(b"unit,time\n007,1\n7,2\n1.0,3\n"))
    assert list(read_table(path, ["time"], ["unit"])["unit"]) == ["007", "7", "1.0"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("unit,time\n", "no rows"),
        ("unit,time_ms\n1,2\n", "no column 'time'.*'time_ms'"),
        ("unit,time,Time\n1,2,3\n", "twice"),
        ("unit,time\n1,2\n1,NaN\n", "'NaN' in row 2"),
        ("unit,time\n1,2\n1,\n", "nothing in row 2"),
        ("unit,time\n1,2\n1,3\nTotal,5\n", "last row is marked 'Total'"),
        ("unit;time\n1;999\n1;1,250\n", "'1,250'"),
        ("unit,time\n1,inf\n", "'inf' in row 1"),
        ("unit,time\n1,0,5\n1,1,25\n", "do not match the header"),
        ("unit,time\n1,2\n1,1,25\n", "do not match the header"),
        ('unit,time\n1,"1,234"\n', "'1,234'"),
        ("unit;time\n1;1.234,5\n", "'1.234,5'"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    with pytest.raises(UserError, match=f"table.csv.*{cause}"):
        read(tmp_path, text)


@given(st.lists(st.text('01.,;\t "e-a\n\0', max_size=8), max_size=5), st.sampled_from(",;\t "))
def test_any_text_gives_finite_numbers_or_a_user_error(tmp_path, rows, separator):
    try:
        table = read(tmp_path, "\n".join([f"unit{separator}time", *rows]))
    except UserError as error:
        assert "table.csv" in str(error)
    else:
        assert np.isfinite(table["time"]).all()


@given(st.lists(st.tuples(st.none() | st.text('a,"\n é', min_size=1), st.floats(width=32)), min_size=1))
def test_a_table_in_pieces_reads_back_whole(tmp_path_factory, rows):
    table = pd.DataFrame(rows, columns=["a, b", "value"]).astype({"value": np.float32}).assign(flag=True)
    write_table([table[:0], table[:2], table[2:]], path := tmp_path_factory.mktemp("out") / "out.csv")
    with path.open(encoding="utf-8", newline="") as file:
        header, *read = csv.reader(file)
    assert header == list(table) and [(row[0] or None, row[2]) for row in read] == [(row[0], "True") for row in rows]
    np.testing.assert_array_equal(np.array([row[1] or "nan" for row in read], np.float32), table["value"])


def test_a_table_read_in_pieces_is_the_same(tmp_path, monkeypatch):
    (path := tmp_path / "table.csv").write_text("unit;time\n007;1\n7;2\n;\n;\nb ;3,5\nb;4\n007;5\n")
    monkeypatch.setattr("respona.io.tables.ROWS_AT_ONCE", 2)
    table = read_table(path, ["time"], ["unit"])
    assert list(table["unit"]) == ["007", "7", "b", "b", "007"] and list(table["time"]) == [1, 2, 3.5, 4, 5]
    path.write_text("unit,time\na,1\na,2.5\na,True\n")
    with pytest.raises(UserError, match="'True' in row 3"):
        read_table(path, ["time"], ["unit"])


def test_whole_floats_read_back_as_floats(tmp_path):
    table = pd.DataFrame({"low": np.zeros(3, np.float32), "time": [-1.0, 2, 3 + 1e-12], "event": [0, 1, 2]})
    write_table(table, path := tmp_path / "out.csv")
    assert path.read_text() == "low,time,event\n0.0,-1.0,0\n0.0,2.0,1\n0.0,3.0,2\n"


def test_text_never_becomes_a_formula(tmp_path):
    names = ["=1+1", "+A1", "-A1", "@SUM(1)", "\t=1", "-3", "plain, quoted"]
    write_table(pd.DataFrame({"unit": names, "value": -1.5}), path := tmp_path / "out.csv")
    _, *rows = csv.reader(path.read_text().splitlines())
    assert rows == [[name, "-1.5"] for name in ["'=1+1", "'+A1", "'-A1", "'@SUM(1)", "'\t=1", "-3", "plain, quoted"]]


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n0.5,-1.5\n,2.25\n1.5,\n",
        "0.5,-1.5\nNaN,2.25\n1.5,NA\n",
        "\ufeffMouse 3, day 2\n\n0;1\r\n0,5;-1,5\r\n\r\n;2,25\r\n1,5;\r\n;\r\n",
        "0.0,1.0\n0.5,-1.5\n,2.25\n1.5,\n",
        "0,1,Remarks\n0.5,-1.5,moved\n,2.25,\n1.5,,\n",
        "0\t1\n0.5\t-1.5\n\t2.25\n1.5\t\n",
        "0 1\n 5e-1 -1.5\nnan  2.25\n1.5 nan\n",
    ],
)
def test_traces_as_people_save_them(tmp_path, text):
    (path := tmp_path / "traces.csv").write_bytes(text.encode())
    expected = pd.DataFrame({"0": [0.5, None, 1.5], "1": [-1.5, 2.25, None]})
    pd.testing.assert_frame_equal(read_samples(Table.open(path)).select_dtypes("number"), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n0.5,1.5\n,\n0.5,1.5\n", "Row 2.*missing sample"),
        ("a,a\n0.5,1.5\n", "appears twice"),
        ("a,b\n0.5,1.5\n0.5,oops\n1.5,2.5\n", "'oops' in row 2"),
        ("a,b\n", "no rows"),
    ],
)
def test_doubtful_traces_are_refused(tmp_path, text, cause):
    (path := tmp_path / "traces.csv").write_text(text)
    with pytest.raises(UserError, match=cause):
        read_samples(Table.open(path))
