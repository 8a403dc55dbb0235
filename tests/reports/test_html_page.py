import re
import shutil

import pytest

from opconform.reports import plot
from opconform.reports.html_page import render_html
from opconform.reports.record import ErrorPoint
from opconform.reports.scoreboard import write_scoreboard
from opconform.reports.tally import tally_ops

PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def chromium():
    api = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    if not (executable := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def visit(chromium, tmp_path):
    """Opens a page, and fails the test if it logs an error, shows a dialog or loads anything else."""
    contexts, surprises = [], []

    def open_page(html, fragment="", **options):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        contexts.append(chromium.new_context(**options))
        page = contexts[-1].new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: surprises.append(what))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or surprises.append(request))
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert surprises == []


def shown(page, selector):
    return page.locator(f"{selector}:not([hidden])").evaluate_all("all => all.map(one => one.dataset.op)")


def test_every_link_within_the_page_has_a_target(samples):
    for report in (samples.mixed(), samples.hostile()):
        html = render_html(report)
        assert set(re.findall(r'href="#([^"]*)"', html)) <= set(re.findall(r' id="([^"]*)"', html))


def test_a_repro_path_cannot_become_another_kind_of_link(samples):
    report = samples.report([samples.op("sum")], [samples.finding("sum", repro="javascript:alert(1)")])
    assert "javascript" not in render_html(report)


@pytest.mark.parametrize(("error", "bound"), [(1e-300, 1e-310), (1e308, 1e-308), (1e300, 1e290), (3, 1)])
def test_an_error_over_its_bound_is_plotted_above_the_diagonal(samples, error, bound):
    points = [ErrorPoint("float64", error, bound), ErrorPoint("float64", 0, 1), ErrorPoint("float64", 1, 0)]
    report = samples.report([samples.op("sum", gradient_errors=points)])
    [outlier] = plot.scatter(tally_ops(report)).outliers
    across = (outlier.x - plot.LEFT) / (plot.RIGHT - plot.LEFT)
    assert 0 <= across < (plot.BOTTOM - outlier.y) / (plot.BOTTOM - plot.TOP) <= 1
    assert 'class="outlier"' in render_html(report)


@pytest.mark.browser
def test_the_page_is_whole_without_javascript(samples, visit):
    page = visit(render_html(samples.mixed()), java_script_enabled=False)
    assert "FAIL paddle 3.3.1" in page.inner_text("h1")
    assert page.is_visible(".scatter")
    assert not page.is_visible("#filter")
    page.click("#finding-mean-gradient-3fa1 .script summary")
    for words in ("keepdims=True, all axes reduced", "mean(float32[1, 1]", "import torch"):
        assert words in page.inner_text("#finding-mean-gradient-3fa1")
    page.click("#op-var summary")
    for words in ("no float16 kernel", "too many crashes", "correction", "88 of 96 pairs"):
        assert words in page.inner_text("#op-var")


@pytest.mark.browser
def test_states_differ_by_symbol_and_colour_in_both_schemes(samples, visit):
    page, backgrounds = visit(render_html(samples.mixed())), set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        looks = [
            page.locator(f".matrix .cell.{state}").first.evaluate(
                "one => [one.innerText, getComputedStyle(one).color]"
            )
            for state in ("pass", "fail", "known", "unjudged", "unchecked", "unsupported", "none")
        ]
        symbols, colours = zip(*looks, strict=True)
        assert len(set(symbols)) == len(symbols)
        assert colours[0] not in colours[1:]
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


@pytest.mark.browser
def test_filter_search_link_and_copy(samples, visit):
    report = samples.mixed()
    page = visit(render_html(report), "#op-var", permissions=["clipboard-read", "clipboard-write"])
    assert page.is_visible("#op-var table")
    page.select_option("[name=check]", "gradient")
    assert shown(page, ".finding") == shown(page, ".matrix tbody tr") == ["mean", "matmul"]
    page.select_option("[name=check]", "")
    page.select_option("[name=state]", "other")
    assert shown(page, ".matrix tbody tr") == ["median"]
    page.select_option("[name=state]", "")
    page.fill("[name=words]", "arity DDIM")
    assert shown(page, ".finding") == shown(page, ".matrix tbody tr") == ["mean"]
    assert page.inner_text("output") == "1 of 7 ops, 1 of 5 findings"
    page.click(".leads a:has-text('argmax')")
    page.click(".finding:target button")
    page.wait_for_selector("button:has-text('Copied')")
    assert page.evaluate("navigator.clipboard.readText()") == report.findings[4].script


@pytest.mark.browser
def test_hostile_text_stays_text_and_fits_a_phone(samples, visit, tmp_path):
    write_scoreboard([samples.hostile(), samples.typical()], tmp_path)
    for html in (render_html(samples.hostile()), (tmp_path / "scoreboard.html").read_text(encoding="utf-8")):
        assert not re.search(r"<img|<script>alert|[\x00\x1b\x9b\u202e]", html)
        page = visit(html, viewport=PHONE)
        assert "<script>alert(1)</script>" in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


@pytest.mark.browser
def test_a_large_run_stays_usable(samples, visit):
    html = render_html(samples.large())
    assert len(html) < 1_500_000
    page = visit(html, viewport=PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.locator("#findings").bounding_box()["y"] < 5 * PHONE["height"]
    page.fill("[name=words]", "op042")
    assert page.inner_text("output") == "1 of 200 ops, 2 of 150 findings"
