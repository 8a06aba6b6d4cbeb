"""The reports as a user meets them, in Chromium and in Firefox, on a screen of 1440 x 900."""

import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import respona
from respona.spikes.plots import report
from tests.page import browsers

UNITS = "#rows td:first-child"
TERMS = "#detail > section:not(.tab):nth-of-type(2) .panel"
PANEL = "{title: e.querySelector('b').textContent, note: e.querySelector('.note').textContent, data: e.lastChild.data.map(({name, x, y, z, line}) => ({name, x, y, z, line})), y: e.lastChild.layout.yaxis.title.text}"  # noqa: E501


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    if not (program := shutil.which(request.param)):
        is_required = request.param in os.environ.get("RESPONA_TEST_BROWSERS", "")
        (pytest.fail if is_required else pytest.skip)(f"{request.param} is not on the PATH")
    with getattr(browsers, request.param)(program, tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def page(browser):
    """Any console error, dialog or request fails the test."""
    yield browser
    trouble, browser.trouble[:] = list(browser.trouble), []
    assert not trouble


def panels(page, selector):
    page.wait_until_drawn(selector)
    return {panel["title"]: panel for panel in page.each(selector, PANEL)}


def trace(panel, name):
    return next(own for own in panel["data"] if own.get("name") == name)


def is_in_view(page, selector):
    box = page.box(selector)
    return box["top"] >= -1 and box["bottom"] <= 901 and box["right"] <= 1440


def click_point(page, title, x, y):
    """In the units of the axes of the first panel with this title."""
    plot = (
        f"[...document.querySelectorAll('.panel')].find((e) => e.querySelector('b').textContent == {title!r}).lastChild"
    )
    page.value(f"{plot}.scrollIntoView({{block: 'center'}})")
    page.wait_for(f"{plot}.data")
    place = f"(({{_fullLayout: {{xaxis, yaxis}}}}, box) => [box.x + xaxis._offset + xaxis.l2p({x}), box.y + yaxis._offset + yaxis.l2p({y})])"  # noqa: E501
    page.click_at(*page.value(f"{place}({plot}, {plot}.getBoundingClientRect())"))


def test_the_headline_gives_the_typical_unit_and_what_each_term_drives(page, odors):
    page.open(odors[0])
    answer, gains = " ".join(page.texts(".answer p")), odors[1].units["bits_per_spike"]
    assert f"the median unit gains {gains.median():z.3f}" in answer and gains.mean() > gains.median() + 0.002
    assert "odor 2 in 2 units (up); odor 11 in 1 unit (down)" in answer
    assert "3 of them respond (units 1, 5, 12)" in answer
    assert "In 1 responsive unit no single term passes" in answer


def test_the_first_figure_names_units_and_terms_and_gives_each_kernel_room(page, odors):
    page.open(odors[0])
    page.value("scrollTo(0, 0)")
    first = ".overview:first-of-type .panel"
    assert is_in_view(page, first) and min(page.each(".row .plot", "e.offsetWidth")) > 150
    matrix = panels(page, first)["Units by terms"]
    names, terms = (page.texts(f"{first}:first-child .{axis}tick text") for axis in "yx")
    assert sorted(names, key=int) == odors[1].unit_names and terms == [f"odor {odor}" for odor in range(1, 16)]
    more, less, _ = (np.array(own["z"], float) for own in matrix["data"] if own.get("z"))
    found = [{(names[row], terms[column]) for row, column in np.argwhere(np.isfinite(own))} for own in (more, less)]
    assert found == [{("5", "odor 2"), ("1", "odor 2")}, {("5", "odor 11")}]
    drawn = panels(page, first)["odor 2"]["data"][0]["z"][names.index("5")]
    np.testing.assert_allclose(drawn, odors[1].kernels.query("unit == '5' and kernel == '2'")["change"], atol=0.01)
    assert "Kernel clusters" not in page.texts("h2")


def test_each_kernel_carries_the_verdict_of_responses_csv(page, odors):
    page.open(odors[0], "unit=5")
    shown = panels(page, TERMS)
    for row in odors[1].responses.query("unit == '5'").itertuples():
        note, colour = shown[f"odor {row.kernel}"]["note"], shown[f"odor {row.kernel}"]["data"][-1]["line"]["color"]
        assert (note.startswith("Fails"), colour == "#8a8a8a") == (not row.responsive,) * 2
        assert float(re.search(r"p [=<] ([\d.e-]+\d|1)", note)[1]) == pytest.approx(max(row.p_value, 1e-10), rel=0.5)
        if row.responsive:
            assert note.startswith(f"{'Rises' if row.kernel == '2' else 'Falls'} from {row.latency:.2g} s")
    page.open(odors[0], "unit=12")
    assert "though no single one passes" in page.texts("#detail > .caption")[0]


def test_a_raster_of_ten_events_has_all_their_spikes(page, odors):
    page.open(odors[0], "unit=5&show=odor+2")
    raster, part = panels(page, ".tab .panel")["Raster"], odors[1].records[0]
    lags = part.recorded.spikes[5] - part.recorded.inputs.events.onsets[part.recorded.seen["2"], None]
    assert raster["note"] == "All 10 events." and raster["y"] == "Event"
    assert np.bincount(raster["data"][0]["y"])[1:].tolist() == ((lags >= -0.3) & (lags < 1)).sum(axis=1).tolist()


def test_search_finds_a_unit_by_its_name_and_by_what_it_answers(page, odors):
    page.open(odors[0])
    for text, expected in {"1": {"1"}, "ODOR 2": {"1", "5"}, "odor 11": {"5"}, "nothing": set()}.items():
        page.search(text)
        assert set(page.texts(UNITS)) == expected
    page.search("")
    assert len(page.texts(UNITS)) == 22


def test_a_chosen_dot_or_row_brings_its_unit_into_view_beside_the_table(page, odors):
    page.open(odors[0], "unit=5")
    ranked = odors[1].units.iloc[odors[1].ranked]
    page.wait_until_drawn(".overview:first-of-type")
    names = page.texts(".overview:first-of-type .panel:first-child .ytick text")
    for title, x, y, unit in [
        ("Each unit's gain", 20, ranked["bits_per_spike"].iloc[20], ranked["unit"].iloc[20]),
        ("odor 2", 0.5, names.index("1"), "1"),
    ]:
        click_point(page, title, x, y)
        page.wait_for(f"location.hash.split('&')[0] == '#unit={unit}'")
        assert page.texts("#detail h2") == [f"Unit {unit}"] and page.texts("[aria-selected=true] td")[0] == unit
        assert all(is_in_view(page, own) for own in ("#detail h2", "#rows [aria-selected=true]", ".tab .panel", TERMS))
        assert page.box("#list")["right"] <= page.box("#detail")["left"]


def test_a_saved_figure_names_its_run_unit_and_event_and_has_a_key(page, odors):
    page.open(odors[0], "unit=5&show=odor+11")
    page.value("URL.createObjectURL = ((make) => (blob) => make(window.blob = blob))(URL.createObjectURL), 0")
    page.value("HTMLAnchorElement.prototype.click = function () { window.saved = this.download }, 0")
    for selector, name, key in [(".tab", "odor-11-psth", "predicted"), (TERMS, "every-term-odor-1", "95% interval")]:
        page.wait_until_drawn(f"{selector}:first-child" if selector == TERMS else selector)
        page.value(f"window.saved = null, document.querySelector('{selector} [data-title=\"Save as SVG\"]').click()")
        page.wait_for("window.saved")
        assert page.value("window.saved") == f"piriform-unit-5-{name}.svg"
        assert "piriform · Unit 5" in (svg := page.value("window.blob.text()")) and key in svg


def test_printing_draws_every_plot_at_once(page, odors):
    page.open(odors[0], "unit=5")
    blank = "document.querySelectorAll('.plot:not(:has(.main-svg))').length"
    page.wait_until_drawn(".tab")
    tab, printing = "document.querySelector('.tabs :last-child').click()", "dispatchEvent(new Event('beforeprint'))"
    before, after = page.value(f"[{tab}, {blank}, {printing}, {blank}]")[1::2]
    assert before >= 2 and after == 0


def test_sorting_changes_the_heading_and_a_reload_keeps_the_unit(page, odors):
    page.open(odors[0])
    assert page.texts("#list h2") == ["Units, the best predicted first"]
    for order in ("ascending", "descending"):
        page.click("#head button", "bits_per_spike")
        assert page.texts("#list h2") == [f"Units, by bits_per_spike, {order}"]
        assert (
            page.texts(UNITS)
            == odors[1].units.sort_values("bits_per_spike", ascending=order[0] == "a")["unit"].tolist()
        )
    page.click(UNITS, "17")
    page.wait_for("document.querySelector('#detail h2').textContent == 'Unit 17'")
    page.click(".tabs button", "odor 9")
    page.open(odors[0], page.value("location.hash")[1:], anew=True)
    assert page.texts("#detail h2, .tabs [aria-selected=true]") == ["Unit 17", "odor 9"] and is_in_view(
        page, "#detail h2"
    )


def test_trial_data_get_psths_in_hertz_every_event_and_a_choice_of_type(page, task):
    page.open(task[0], "unit=007")
    page.click(".tabs button", "reward")
    shown, part = panels(page, ".tab .panel"), task[1].records[0]
    lags = (
        part.recorded.spikes[task[1].unit_names.index("007")]
        - part.recorded.inputs.events.onsets[part.recorded.seen["reward"], None]
    )
    hertz = np.histogram(lags, np.arange(-3, 11) / 10)[0] / 30
    np.testing.assert_allclose(trace(shown["PSTH"], "observed")["y"][:-1], hertz, atol=0.1)
    np.testing.assert_allclose(trace(shown["PSTH"], "predicted")["y"], hertz, rtol=0.15)
    assert shown["PSTH"]["y"] == "Rate (Hz)" and len(trace(shown["Single events"], "event")["x"]) == 300
    assert shown["Raster"]["note"] == "All 300 events, about 4 to a row."
    small, large = (trace(shown["PSTH by size: predicted"], size)["y"] for size in "15")
    assert small[6] < 7 < 25 < large[6]
    terms = panels(page, TERMS)
    assert ["Confounded" in terms[name]["note"] for name in ("choice", "<b>outcome", "reward")] == [True, True, False]
    assert (
        not re.search(r"p = 0\b[^.]", page.value("document.body.innerText"))
        and "KS distance" in page.texts("#detail")[0]
    )


def test_users_text_stays_text(page, task):
    page.open(task[0])
    assert page.texts(UNITS) == [task[1].unit_names[unit] for unit in task[1].ranked]
    page.search("SCRIPT")
    page.click(UNITS)
    page.wait_for("document.querySelector('#detail h2').textContent == 'Unit <script>alert(1)</script>'")
    page.wait_until_drawn("body")
    assert "<i>A" in page.texts(".ytick") and "<b>outcome" in page.texts(".xtick") and not page.texts("a, i")


def test_the_methods_cover_what_lies_behind_the_numbers_with_whole_references(page, task):
    page.open(task[0])
    text, references = " ".join(page.texts("#methods p")), page.texts("#methods li")
    for topic in (
        "5-fold cross-validation",
        "score tests",
        "Intervals are 95%",
        "needed 10 spikes",
        "confounded",
        "bootstrap",
    ):
        assert topic in text
    cited = set(re.findall(r"(\w+)(?: and \w+)?, (\d{4})\)", text))
    assert (
        cited == {re.match(r"(\w+) .*?\((\d{4})\)\. .+\. .+\d", own).groups() for own in references} and len(cited) > 5
    )


def test_thirty_sessions_have_one_line_of_what_was_left_out(page, spike_run, tmp_path):
    left_out = [{"what": "spikes", "reason": "outside", "count": 10, "of": f"day {day}"} for day in range(30)]
    whole = replace(report.page(spike_run[1]), dropped=left_out, lead=[], sections=[], details=(), detail_panels=False)
    (tmp_path / "page.html").write_text(whole.render(), "utf-8")
    page.open(tmp_path / "page.html")
    assert page.texts("#dropped") == ["Left out spikes of 30 recordings: 300 (outside)."]
    assert page.box("#dropped")["height"] < 25


def test_a_neuron_is_marked_on_the_image_and_its_scores_are_explained(page, image_run):
    page.open(image_run[0] / "report.html", "neuron=7")
    neuron, place = image_run[1].neurons.iloc[7], panels(page, "#detail .panel")["Where it looks"]
    np.testing.assert_allclose(
        [place["data"][0][axis][0] for axis in "xy"], neuron[["x", "y"]].astype(float), atol=1e-3
    )
    assert page.box("#detail .panel image")["width"] > 100 and f"x = {neuron['x']:z.2f}" in place["note"]
    assert f"correlation of {image_run[1].neurons['correlation'].median():.2f}" in page.texts(".answer p")[0]
    assert {"x", "y", "feve", "r2_er"} <= set(page.texts("#meanings b"))
    assert f"the model explains {neuron['feve']:.0%} (feve)" in page.texts("#detail .caption")[0]
    assert all(topic in page.texts("#methods")[0] for topic in ("cortex map", "bootstrap", "left out", "Lurz KK"))
    page.resize(380, 900)
    page.wait_for("document.documentElement.scrollWidth <= 380")
    page.resize(**browsers.SCREEN)


@pytest.fixture(scope="module")
def gallery(image_run, tmp_path_factory):
    respona.images.mei(
        image_run[0], top=2, controls=True, starts=1, out=(out := tmp_path_factory.mktemp("meis") / "out")
    )
    return out / "report.html"


def test_a_gallery_shows_each_control(page, gallery):
    page.open(gallery)
    shown = {caption.partition(":")[0] for caption in page.texts("#detail figcaption")}
    assert {"Most exciting", "Least exciting", "Best Gabor"} <= shown
    page.wait_for("[...document.images].every((image) => image.naturalWidth > 0)")
