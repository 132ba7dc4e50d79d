import base64
import re
import shutil
from contextlib import contextmanager
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import pandas as pd
import pytest
from result.samples import SPECIAL_NAMES, SampleFactory, create_large_report

import daskeval as de


def parse_svgs(html):
    sources = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', html)
    return [ElementTree.fromstring(base64.b64decode(source)) for source in sources]


@pytest.fixture(scope="module")
def large_page(tmp_path_factory):
    return create_large_report().to_html(tmp_path_factory.mktemp("page") / "report.html")


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@contextmanager
def open_page(browser, path, **options):
    """Open the page offline, and assert that it makes no request and logs no error."""
    with browser.new_context(offline=True, **options) as context:
        page, errors = context.new_page(), []
        page.set_default_timeout(120_000)  # a busy machine is not an error
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or errors.append(r.url))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda m: m.type == "error" and errors.append(m.text))
        page.goto(path.as_uri())
        yield page
        assert errors == []


def test_large_page_is_under_5_mb(large_page):
    assert large_page.stat().st_size < 5_000_000


def test_names_in_svgs_are_text(large_page):
    texts = {text for svg in parse_svgs(large_page.read_text("utf-8")) for text in svg.itertext()}
    assert texts >= set(SPECIAL_NAMES[1:4])


def test_large_page_opens_offline(browser, large_page):
    with open_page(browser, large_page, viewport={"width": 1100, "height": 900}) as page:
        page.locator(".de-hover canvas").first.wait_for()
        headings = page.locator("h1, h2, h3").all_inner_texts()
        assert headings[:2] == ["Failed: 3 problems found", "Is it accurate by score?"]
        assert headings[-1] == "To repeat this run"
        verdicts = page.get_by_label("Verdicts").inner_text()
        assert all(name in verdicts for name in SPECIAL_NAMES)
        assert page.evaluate("window.ran") is None
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        for width in (1100, 400):
            page.set_viewport_size({"width": width, "height": 900})
            page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("name", [SPECIAL_NAMES[0], "$$x^2$$ @fpr $name"])
def test_hovering_over_roc_shows_the_threshold_and_the_name_as_text(name, browser, tmp_path):
    result = SampleFactory([name]).create_results()["score"]
    points = {"fpr": [0, 0.5, 1], "tpr": [0, 0.5, 1], "threshold": [1, 0.4321, 0]}
    result.tables = {"roc": pd.DataFrame({"model": name, "class": "yes", **points})}
    path = de.Report({"score": result}, pd.DataFrame()).to_html(tmp_path / "report.html")
    with open_page(browser, path) as page:
        frame = page.locator(".de-hover .bk-CartesianFrame")
        frame.scroll_into_view_if_needed()
        box = frame.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=5)
        values = page.locator(".bk-tooltip-row-value")
        values.first.wait_for()
        assert [text.strip() for text in values.all_inner_texts()[:2]] == [name, "0.4321"]
        assert page.evaluate("window.ran") is None
        static_image = page.get_by_alt_text("ROC", exact=True)
        assert not static_image.is_visible()
        page.emulate_media(media="print")
        assert static_image.is_visible()
    with open_page(browser, path, java_script_enabled=False) as page:
        assert page.get_by_alt_text("ROC", exact=True).is_visible()


def test_notebook_output_has_plots_and_no_script():
    result = SampleFactory(SPECIAL_NAMES[::4]).create_results()["score"]
    for output in (result, de.Report({"score": result}, pd.DataFrame())):
        html = output._repr_html_()
        assert len(parse_svgs(html)) == 2
        assert "<script" not in html
        assert "&lt;img src=x" in html


def test_the_page_ignores_the_callers_matplotlib_settings():
    result = SampleFactory().create_results()["y_randomization"]
    expected = result._repr_html_()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert result._repr_html_() == expected


def test_partial_report_is_labeled():
    report = SampleFactory().create_report()
    empty = {name: de.Result(name, pd.DataFrame(), pd.DataFrame(), partial=True) for name in report}
    html = replace(report, results=empty, partial=True).to_html()
    assert "<h1>Partial" in html
    assert html.count("There are no scores to show") == len(report)
    assert "<script" not in html
