"""The reports in headless Chromium."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import respona

NAMES = ["<script>alert(1)</script>", "=1+1", "007", "NA", "<a href='https://example.org'>x</a>"]
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Any console error, dialog or request fails the test."""
    page, trouble = browser.new_page(viewport={"width": 1200, "height": 6000}), []
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: trouble.append(dialog) or dialog.dismiss())
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or trouble.append(request.url)
    )

    def opened(path):
        page.goto(path.resolve().as_uri())
        expect(page.locator("#rows tr").first).to_be_visible()
        expect(page.locator(".panel:not(:has(.main-svg))")).to_have_count(0, timeout=30_000)
        return page

    yield opened
    page.close()
    assert not trouble


def column(page, number):
    return page.locator(f"#rows td:nth-child({number})").all_inner_texts()


def test_units_are_sorted_searched_and_opened_and_their_names_stay_text(visit, recording, tmp_path):
    recording.spikes.replace({"unit": dict(enumerate(NAMES))}).to_csv(tmp_path / "spikes.csv", index=False)
    recording.events.assign(type=np.resize(NAMES[::4], len(recording.events))).to_csv(
        tmp_path / "events.csv", index=False
    )
    result = respona.spikes.fit(tmp_path / "spikes.csv", events=tmp_path / "events.csv", out=tmp_path / "run", bin=0.1)
    page = visit(tmp_path / "run/report.html")
    assert column(page, 1) == [result.unit_names[unit] for unit in result.ranked]
    for reverse in (False, True):
        page.get_by_role("button", name="spikes").click()
        assert [*map(int, column(page, 3))] == sorted(result.spike_counts, reverse=reverse)
    page.fill("#search", "SCRIPT")
    assert column(page, 1) == NAMES[:1]
    page.locator("#rows tr").click()
    expect(page.locator("#detail h3")).to_contain_text(f"Unit {NAMES[0]}")
    expect(page.locator("#detail .gtitle")).to_have_count(8, timeout=30_000)
    assert any(title.startswith("<a href") for title in page.locator("#detail .gtitle").all_text_contents())
    assert page.locator("svg a").count() == 0
    drawn = page.evaluate("document.querySelectorAll('#detail .panel')[6].data.at(-1).y")
    np.testing.assert_allclose(drawn, result.changes[result.unit_names.index(NAMES[0]), 0, :, 0], atol=0.01)


def test_an_image_report_draws_every_figure_and_fits_a_narrow_window(visit, image_run):
    page = visit(respona.report(image_run[0]))
    expect(page.locator(".gtitle")).to_have_count(8, timeout=30_000)
    assert "Lurz and others, 2021" in page.inner_text("body")
    page.set_viewport_size({"width": 380, "height": 6000})
    page.wait_for_timeout(500)
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_gallery_shows_each_control(visit, image_run, tmp_path):
    respona.images.mei(image_run[0], top=2, controls=True, starts=1, out=tmp_path / "out")
    expect(visit(tmp_path / "out/report.html").locator("#detail img")).to_have_count(4)


@pytest.mark.parametrize(("suffix", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_every_figure_is_exported(spike_run, image_run, tmp_path, suffix, start):
    for at, (run, result) in enumerate((spike_run, image_run)):
        respona.report(run, figures=tmp_path / str(at), format=suffix)
        assert [path.read_bytes()[: len(start)] for path in (tmp_path / str(at)).iterdir()] == [start] * len(
            result.figures()
        )
