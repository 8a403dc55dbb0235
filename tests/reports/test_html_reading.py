"""What a reader finds in report.html and the scoreboard, in a real browser, for every kind of run."""

import pytest

from opconform.reports.files import write_reports
from opconform.reports.html_page import render_html
from opconform.reports.record import Gate, OpResult
from opconform.reports.scoreboard import write_scoreboard

pytestmark = pytest.mark.browser
KINDS = ("failing", "minor", "gated", "incomplete", "passing")


@pytest.fixture
def report(request, samples):
    kind = getattr(request, "param", "failing")
    report = samples.weighed(complete=kind != "incomplete", fail_on="high" if kind == "minor" else "low")
    if kind == "gated":
        report.gate = Gate(baseline="known.json")
        for finding in report.findings[:5]:
            finding.known = True
    if kind == "incomplete":
        report.ops.append(OpResult(op="matmul", status="not-run"))
    if kind == "passing":
        report = samples.report([samples.op(each.op, gradients=each.gradients) for each in report.ops])
    return report


with_findings = pytest.mark.parametrize("report", KINDS[:-1], indirect=True)
of_any_kind = pytest.mark.parametrize("report", KINDS, indirect=True)


def visible(page, selector):
    return page.locator(f"{selector}:visible").evaluate_all("all => all.map(one => one.id || one.dataset.op)")


def row(page, section, op):
    return page.locator(f"#{section} tr[data-op='{op}']").first


@with_findings
def test_the_header_gives_the_worst_findings_with_their_conditions_and_the_counts(report, visit):
    page = visit(render_html(report))
    first, second = page.locator(".leads li").all_inner_texts()[:2]
    assert "high max, amax crash: dies, when rank >= 5" in first and "hinge_embedding_loss" in second
    assert (
        page.locator(".severities a").all_inner_texts()
        == ["3 high", "4 medium", "1 low"][: 1 if report.gate else 3]
    )
    page.click(".severities a")
    assert len(visible(page, ".finding")) == 3


@pytest.mark.parametrize("report", ["passing"], indirect=True)
def test_a_passing_run_has_no_worst_findings(report, visit):
    page = visit(render_html(report))
    assert (
        "PASS" in page.inner_text("h1")
        and not page.locator(".leads, .severities, .cell.fail, .wrong").count()
    )


@with_findings
def test_a_0d_fault_is_in_the_table_though_the_named_cases_pass(report, visit):
    page = visit(render_html(report))
    cells = page.locator("#shapes tbody tr").first.locator("th, td").all_inner_texts()
    assert cells[:3] == ["hinge_embedding_loss", "0-D", "✗ [1]"]
    assert "✗ [1]" in row(page, "ops", "hinge_embedding_loss").inner_text()


@with_findings
def test_the_plot_names_each_mark_and_draws_every_gradient_finding(report, visit):
    page = visit(render_html(report))

    def marks(op):
        points = row(page, "gradients", op).locator(".point").all()
        return {each.inner_text(): each.bounding_box()["x"] for each in points}

    one_percent = page.locator("#gradients thead span", has_text="1%").first.bounding_box()["x"]
    logsumexp, prod = marks("logsumexp"), marks("prod")
    assert logsumexp["f64"] < logsumexp["f32"] < one_percent < logsumexp["off by 100%"] < prod["NaN"]
    assert prod["NaN"] == prod["missing"] == prod["wrong, with the value"]


@of_any_kind
def test_what_was_not_judged_is_in_sight_and_can_be_filtered_for(report, visit):
    page = visit(render_html(report))
    assert all(
        "5,454 undecided" in row(page, each, "logsumexp").inner_text() for each in ("ops", "gradients")
    )
    page.select_option("[name=state]", "other")
    assert visible(page, ".matrix tbody tr") == visible(page, "#gradients tbody tr") == ["logsumexp"]
    page.click("#op-logsumexp summary")
    assert "with its end" in page.inner_text("#op-logsumexp")


@with_findings
def test_no_red_cell_is_without_a_failure(report, visit):
    report.findings[1].dtypes = ["float32", "float16"]  # which only an experiment has shown
    cells = visit(render_html(report)).locator(".counts .cell:is(.fail, .minor, .known)").all_text_contents()
    assert cells and all(int(each.split()[1].partition("/")[0]) > 0 and "/" in each for each in cells)


@with_findings
def test_a_gradient_cell_opens_all_of_its_findings_and_back_returns(report, visit):
    page = visit(render_html(report))
    page.fill("[name=words]", "prod")
    row(page, "ops", "prod").locator("td[title^=gradient] a").click()
    assert page.locator(".finding:target").get_attribute("id") == "finding-prod-nan"
    assert {"finding-prod-nan", "finding-prod-missing"} <= set(visible(page, ".finding"))
    assert page.input_value("[name=check]") == "gradient"
    page.go_back()
    page.wait_for_function("() => document.querySelector('[name=words]').value === 'prod'")
    assert page.input_value("[name=check]") == "" and visible(page, ".matrix tbody tr") == ["prod"]


@of_any_kind
def test_a_name_finds_ops_by_name_and_the_address_keeps_it(report, visit, tmp_path):
    page = visit(render_html(report))
    page.fill("[name=words]", "max")
    (tmp_path / "other.html").write_text("elsewhere")
    for step in (
        lambda: None,
        page.reload,
        lambda: (page.goto((tmp_path / "other.html").as_uri()), page.go_back()),
    ):
        step()
        assert "words=max" in page.evaluate("location.search") and page.input_value("[name=words]") == "max"
        assert sorted(visible(page, ".matrix tbody tr")) == ["amax", "max"]


@of_any_kind
@pytest.mark.parametrize("width", [1280, 390])
def test_no_column_is_cut_off(report, visit, width):
    page = visit(render_html(report), viewport={"width": width, "height": 800})
    overflowing = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.ariaLabel)"
    assert page.locator("html, .scroll[role=region]").evaluate_all(overflowing) == []
    checks = page.locator(".matrix th.upright:visible").all_inner_texts()
    assert {"shape", "value", "gradient"} <= set(checks) and ("float32" in checks) == (width > 1000)


@pytest.mark.parametrize("width", [1280, 900])
def test_the_focus_is_never_under_a_sticky_heading(samples, visit, width):
    page = visit(render_html(samples.large(findings=12)), viewport={"width": width, "height": 600})
    page.locator(".matrix tbody a").nth(70).focus()
    is_on_top = """() => {
        const box = document.activeElement.getClientRects()[0];
        return document.activeElement.contains(document.elementFromPoint(box.x + 2, box.y + 2));
    }"""
    for _ in range(40):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate(is_on_top)


def test_the_scoreboard_links_searches_and_counts_what_was_not_run(samples, visit, tmp_path):
    reports = {"a #1": samples.weighed(), "b": samples.report([samples.op("max")], target="torch")}
    for name, each in reports.items():
        write_reports(each, tmp_path / name)
    write_scoreboard(list(reports.values()), tmp_path, [tmp_path / name for name in reports])
    page = visit((tmp_path / "scoreboard.html").read_text(encoding="utf-8"))
    assert page.locator("tr", has_text="not run or not judged").locator("td").all_inner_texts() == ["0", "6"]
    assert "value, gradient" in page.inner_text("tr[data-op=vector_norm]")
    page.fill("[name=words]", "max")
    assert visible(page, "tr[data-op]") == ["max", "amax"]
    page.click("tr[data-op=amax] a")
    page.wait_for_selector("#op-amax table")
    assert "dies" in page.inner_text("#op-amax")
