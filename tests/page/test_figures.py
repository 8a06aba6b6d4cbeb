"""The figures for a journal, and the numbers behind them."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import respona
from respona.page.panels import Mark, Panel, coarsened
from respona.page.sections import draw
from respona.spikes import SpikeModel
from tests.spikes import helpers


def test_figures_are_a_column_or_two_wide_with_editable_text_and_their_numbers(task, tmp_path):
    respona.report(task[0].parent, figures=tmp_path / "out", format="svg")
    figures = {path.stem: path.read_text("utf-8") for path in (tmp_path / "out").glob("*.svg")}
    assert {"task-1-which-units-respond-to-what", "task-3-by-area", "task-4-heat-maps-by-area"} <= figures.keys()
    for name, svg in figures.items():
        assert round(float(re.search(r'width="([\d.]+)pt"', svg)[1]) / 72 * 25.4) in (89, 183)
        assert re.search(r"<text[^>]*>task: ", svg) and name in (tmp_path / "out/captions.txt").read_text("utf-8")
        assert len(pd.read_csv(tmp_path / f"out/{name}.csv"))
    numbers = pd.read_csv(tmp_path / "out/task-1-which-units-respond-to-what.csv", dtype={"label": str})
    drawn = numbers.query("title == 'reward' and label == '007' and series == 'Change in log rate'")
    kernel = task[1].kernels.query("unit == '007' and kernel == 'reward'")
    np.testing.assert_allclose(drawn[["x", "value"]], kernel[["lag", "change"]], atol=1e-8)


def test_a_pdf_embeds_real_fonts(image_run, tmp_path):
    respona.report(image_run[0], figures=tmp_path / "out")
    files = [path.read_bytes() for path in (tmp_path / "out").glob("*.pdf")]
    assert len(files) == len(image_run[1].figures()) and all(
        b"FontFile2" in own and b"Type3" not in own for own in files
    )


def test_the_mean_psths_show_the_dip_after_small_rewards(task):
    late = task[1].plot_conditions().numbers.query("0.3 < x < 0.4").pivot(index="series", columns="title", values="y")
    truth = 12 * np.exp(1.2 * helpers.bump(0.05) + 0.5 * np.arange(-2, 3)[:, None] * helpers.bump(0.15, 0.2))
    np.testing.assert_allclose(late, truth[:, 300:400].mean(axis=1, keepdims=True).repeat(2, axis=1), rtol=0.15)


@pytest.mark.parametrize("spread", [0, 0.6])
def test_sorted_rows_show_a_sequence_only_if_there_is_one(spread):
    """Without one, every unit is raised throughout, and its peak is wherever its noise was."""
    rng, lags = np.random.default_rng(0), np.arange(1000) / 1000
    events = helpers.random_events(rng, 100, 400)
    shapes = [
        np.exp(-(((lags - peak) / 0.1) ** 2)) if spread else 0.6 + 0 * lags for peak in 0.2 + spread * rng.random(30)
    ]
    result = (
        SpikeModel(amplitudes="fixed")
        .fit([helpers.draw(rng, 400, 10, [(events, own)]) for own in shapes], events)
        .result_
    )
    rows = result.plot_timing().numbers.pivot(index="y", columns="x", values="value")
    slant = np.corrcoef(rows.index, rows.idxmax(axis=1))[0, 1]
    assert len(rows) == 30 and (slant > 0.9 if spread else slant < 0.4)


def test_a_pulse_train_keeps_the_posters_panels_and_a_map_is_the_right_way_round(spike_run):
    titles = [panel.title for panel in spike_run[1].plot_fit().panels]
    assert titles == ["Events and spikes", "One stretch", "PSTH", "Raster", "Its single events", "Goodness of fit"]
    rng, times = np.random.default_rng(0), np.arange(0, 300, 0.05)
    x, y = 50 + 50 * np.sin(times / 1.3), 5 + 5 * np.sin(times / 0.53)
    rate = 1 + 30 * np.exp(-(((x - 80) / 15) ** 2) - ((y - 2) / 1.5) ** 2)
    spikes = np.sort(times.repeat(counts := rng.poisson(rate * 0.05)) + 0.05 * rng.random(counts.sum()))
    result = SpikeModel(tuning="x:y").fit([spikes], signals=pd.DataFrame({"time": times, "x": x, "y": y})).result_
    peak = result.plot_units().numbers.nlargest(1, "value").iloc[0]
    assert abs(peak["x"] - 80) < 10 and abs(peak["y"] - 2) < 1 and peak["value"] == result.tuning["rate"].max()


def test_each_plot_method_draws_or_says_why_not(task, odors):
    for figure in (
        task[1].plot_units("Area"),
        task[1].population("area").plot(),
        odors[1].plot_clusters(),
        odors[1].plot_fit(5, 11),
    ):
        assert figure._repr_png_().startswith(b"\x89PNG")
    for call, message in [
        (odors[1].plot_conditions, "--modulators"),
        (odors[1].plot_timing, "no order"),
        (lambda: odors[1].plot_fit(5, "x"), "no kernel"),
    ]:
        with pytest.raises(respona.UserError, match=message):
            call()


def test_a_slight_dip_before_a_large_rise_counts_as_a_rise():
    rng, lags = np.random.default_rng(0), np.arange(1000) / 1000
    events = 2 + 3.0 * np.arange(300) + rng.random(300)
    change = np.select([lags < 0.2, lags < 0.4], [-1.5, 2.0])
    result = SpikeModel(amplitudes="fixed").fit([helpers.draw(rng, 905, 10, [(events, change)])], events).result_
    said = re.match(r"Falls from .* by (\S+) Hz, then rises from (\S+) s by (\S+) Hz", result.plot().panels[0].note)
    assert "in 1 unit (up)" in result.summary
    assert [*map(float, said.groups())] == pytest.approx([10 - 10 * np.exp(-1.5), 0.2, 10 * np.exp(2) - 10], rel=0.15)


def test_bins_and_cells_are_listed_by_their_middles():
    marks = [
        Mark("steps", [0, 1, 3], [5, 6]),
        Mark("shades", (0, 4), (0, 1), values=np.array([[7, np.nan]]), labels=["a"]),
    ]
    numbers = draw([Panel("both", marks=marks)]).numbers
    assert numbers[["x", "y"]].to_numpy().tolist() == [[0.5, 5], [2, 6], [1, 0.5]] and numbers["label"].iloc[-1] == "a"


@given(st.integers(1, 40), st.integers(1, 5))
def test_coarser_rows_are_the_means_of_their_neighbours(count, joined):
    values = np.random.default_rng(count).normal(size=(count * joined, 2))
    np.testing.assert_allclose(coarsened(values, count, axis=0), values.reshape(count, joined, 2).mean(axis=1))
