import subprocess
import sys


def test_an_edit_to_a_called_loop_leaves_no_stale_code(tmp_path):
    (tmp_path / "outer.py").write_text(
        "from inner import inner\nfrom respona.compute.compiled import compiled\n"
        "@compiled\ndef outer():\n    return inner()\nprint(outer())"
    )
    for value in (1, 22):
        (tmp_path / "inner.py").write_text(
            f"from respona.compute.compiled import inlined\n@inlined\ndef inner():\n    return {value}"
        )
        printed = subprocess.check_output([sys.executable, "-c", "import outer"], cwd=tmp_path, text=True)
        assert int(printed) == value
    assert list(tmp_path.rglob("*.nbi"))
