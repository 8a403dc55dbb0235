import re

import pytest

from opconform.reports.html_page import render_html
from opconform.reports.scoreboard import write_scoreboard

PHONE = {"width": 360, "height": 740}


def shown(page, selector):
    return page.locator(f"{selector}:not([hidden])").evaluate_all("all => all.map(one => one.dataset.op)")


def test_every_link_within_the_page_has_a_target(samples):
    for report in (samples.mixed(), samples.hostile()):
        html = render_html(report)
        assert set(re.findall(r'href="#([^"]*)"', html)) <= set(re.findall(r' id="([^"]*)"', html))


def test_a_repro_path_cannot_become_another_kind_of_link(samples):
    report = samples.report([samples.op("sum")], [samples.finding("sum", repro="javascript:alert(1)")])
    assert "javascript" not in render_html(report)


@pytest.mark.browser
def test_the_page_is_whole_without_javascript(samples, visit):
    page = visit(render_html(samples.mixed()), java_script_enabled=False)
    assert "FAIL paddle 3.3.1" in page.inner_text("h1")
    assert page.is_visible(".point")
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
    assert shown(page, ".matrix tbody tr") == ["median", "var"]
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
    assert page.locator("#findings").bounding_box()["y"] < 4 * PHONE["height"]
    assert page.evaluate("document.documentElement.scrollHeight") < 12 * PHONE["height"]
    page.fill("[name=words]", "op042")
    assert page.inner_text("output") == "1 of 200 ops, 2 of 150 findings"
