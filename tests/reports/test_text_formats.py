"""The terminal, Markdown, JUnit and GitHub outputs."""

import io
import re
from pathlib import Path

import pytest
from junitparser import Error, Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt
from rich.console import Console

from opconform.reports import diff
from opconform.reports.github import annotations, append_step_summary
from opconform.reports.html_page import render_html
from opconform.reports.junit import render_junit
from opconform.reports.markdown import MAX_CHARACTERS, escape, render_markdown
from opconform.reports.record import Gate
from opconform.reports.scoreboard import write_scoreboard
from opconform.reports.terminal import describe_finding, print_summary
from opconform.reports.text import log_line, ratio_text

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def summary(report, **options):
    console = Console(**{"file": io.StringIO(), "width": 100, "force_terminal": False} | options)
    print_summary(report, console, Path("opconform-report"))
    return console.file.getvalue()


def junit_outcomes(report):
    suites = JUnitXml.fromstring(render_junit(report).encode())
    return {(suite.name, case.name): [type(one) for one in case.result] for suite in suites for case in suite}


def assert_inert_in_a_log(text):
    assert all(character.isprintable() for character in text.replace("\n", ""))
    assert not re.search(r"^\s*::|##\[", text, re.MULTILINE)


def test_a_finding_in_words(samples):
    assert describe_finding(samples.typical().findings[3], Path("out")).split("\n") == [
        "FAIL  matmul  gradient  the gradient of y is wrong",
        "      when y is broadcast  (float32)",
        "      smallest: matmul(float32[2, 1, 1], float32[1, 1])",
        "      worst element [0, 0]: expected 1.5, observed 1.0, bound 2e-06",
        "      repro: out/repro/matmul-gradient-3fa1.py",
    ]


def test_a_small_run_fits_one_screen(samples):
    lines = summary(samples.typical()).splitlines()
    assert lines[0] == "FAIL  paddle 3.3.1 on cpu: 5 findings in 4 of 4 ops, 480 cases judged"
    assert lines[3].split() == ["sum", "FAIL", "120", "0-D", "[1]", "!", "120", "ok", "0.20", "shape"]
    assert not any("absent" in line for line in lines)
    assert len(lines) <= 36
    assert max(map(len, lines)) <= 100


def test_the_verdict_says_what_it_does_not_cover(samples):
    text = summary(samples.mixed())
    for words in ("missing options: correction (var)", "12 cases left out", "gradients not checked for var"):
        assert words in text.splitlines()[0]
    assert re.search(r"^KNOWN sum .*upstream bug 123\)\nFIXED prod .*\nLOST  var", text, re.MULTILINE)


def test_a_log_is_never_wrapped_and_a_terminal_is(samples):
    report = samples.mixed()
    assert summary(report, width=20) == summary(report, width=500)
    assert len(summary(report, width=60, force_terminal=True, color_system=None).splitlines()[0]) <= 60


def test_an_ascii_log_takes_any_text(samples):
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    print_summary(samples.passing(target="π.py"), Console(file=file), None)
    assert rb"\u03c0.py" in file.buffer.getvalue()


def test_an_error_over_its_bound_never_reads_as_one():
    assert [ratio_text(ratio) for ratio in (0, 1e-9, 0.5, 1.0001, 250)] == [
        "0.00",
        "<0.01",
        "0.50",
        "1.01",
        "250",
    ]


def test_hostile_text_is_inert_in_logs(samples):
    report = samples.hostile()
    assert "[bold red]e[/] [/nope] :smile:" in summary(report)
    for text in (
        summary(report),
        summary(report, width=40, force_terminal=True, color_system=None),
        describe_finding(report.findings[1], Path(samples.HOSTILE)),
        diff.render(diff.compare(report, samples.passing())),
        diff.render(diff.compare(samples.passing(), report)),
        render_markdown(report),
        render_junit(report),
    ):
        assert_inert_in_a_log(text)


def test_cpp_names_are_left_alone():
    assert log_line("phi::funcs::Reduce failed") == "phi::funcs::Reduce failed"


@pytest.mark.parametrize(
    ("run", "label"), [({"complete": False}, "INCOMPLETE"), ({"problems": ["No."]}, "ERROR")]
)
def test_a_broken_run_is_green_in_no_format(samples, tmp_path, run, label):
    report = samples.passing(**run)
    write_scoreboard([report], tmp_path)
    for text in (summary(report), render_markdown(report), render_html(report)):
        assert label in text
        assert "PASS" not in text
    assert f"? {label}" in (tmp_path / "scoreboard.md").read_text(encoding="utf-8")
    assert junit_outcomes(report)["run", "complete"] == [Error]
    assert len(annotations(report)) == 1


def test_an_empty_shard_is_not_a_pass(samples):
    assert summary(samples.report([], shard=(2, 9))).startswith("EMPTY paddle 3.3.1 on cpu, shard 2/9")


def test_an_updated_baseline_fails_in_no_format(samples):
    report = samples.typical()
    report.gate = Gate(baseline="baseline.json", updated=True, lost=["var is no longer judged."])
    assert "FAIL" not in summary(report) + render_markdown(report)
    assert [Failure] not in junit_outcomes(report).values()
    assert annotations(report) == []


@pytest.mark.parametrize(
    "text", ["1. one", "- two", "a\\|b\\", "__init__ x_y", "~~s~~ $x$ ![i](u)", "<b>&lt;"]
)
def test_escaped_markdown_renders_as_itself(text):
    for source in (f"- {escape(text)}", f"| {escape(text)} |\n|--|"):
        [inline] = [token for token in MARKDOWN.parse(source) if token.type == "inline"]
        assert [(child.type, child.content) for child in inline.children] == [("text", text)]


def test_hostile_text_makes_no_markdown(samples, tmp_path):
    write_scoreboard([samples.hostile(), samples.typical()], tmp_path)
    ours = {
        "h1",
        "h2",
        "h3",
        "h4",
        "p",
        "strong",
        "ul",
        "li",
        "code",
        "pre",
        "details",
        "summary",
        "blockquote",
    }
    ours |= {"table", "thead", "tbody", "tr", "th", "td"}
    for source in (
        render_markdown(samples.hostile()),
        (tmp_path / "scoreboard.md").read_text(encoding="utf-8"),
    ):
        page = MARKDOWN.render(source)
        assert set(re.findall(r"<(\w+)", page)) <= ours
        prose = re.sub(r"<code.*?</code>", "", page, flags=re.DOTALL)
        assert "| a | `b` ``` **c** _d_" in prose
        assert not re.search(r"@someone|#12|https://|:smile:", prose)


def test_a_long_summary_spells_out_the_first_of_each_group_and_only_the_worst_groups(samples):
    def text(count, **fields):
        names = [f"op{index}" for index in range(count)]
        findings = [samples.finding(name, severity="low", **fields) for name in names]
        findings.append(samples.finding("other", severity="high", when="a NaN"))
        return summary(samples.report([samples.op(name) for name in (*names, "other")], findings))

    long = text(25, group="one")
    assert re.findall(r"^FAIL  (\w+)  shape", long, re.MULTILINE) == ["other", "op0"]
    assert f"its own repro: {', '.join(f'op{index}-shape-3fa1' for index in range(1, 25))}\n" in long
    assert text(10, group="one").count("smallest:") == 11
    assert (text(25).count("smallest:"), text(25).count("\nFAIL  ")) == (20, 26)


def test_markdown_fits_a_comment_and_says_what_it_cut(samples):
    report = samples.large(detail=("🔥" * 50 + "\n") * 100, summary="long " * 1000)
    report.run.problems = ["The device went away."]
    text = render_markdown(report)
    assert MAX_CHARACTERS * 0.9 < len(text.encode()) <= MAX_CHARACTERS
    assert f"{150 - text.count('#### ')} of 150 findings" in text
    assert "The device went away." in text
    assert text.count("<details>") == text.count("</details>")
    assert "Cut" not in render_markdown(samples.mixed())


def test_junit_outcomes_and_totals(samples):
    outcomes = junit_outcomes(samples.mixed())
    assert outcomes["mean", "gradient"] == outcomes["run", "baseline coverage"] == [Failure]
    assert outcomes["mean", "shape"] == outcomes["run", "complete"] == []
    assert outcomes["sum", "shape"] == outcomes["var", "gradient"] == outcomes["median", "value"] == [Skipped]
    suites = JUnitXml.fromstring(render_junit(samples.mixed()).encode())
    assert (suites.tests, suites.failures, suites.errors, suites.skipped) == (len(outcomes), 5, 0, 3)


def test_a_new_finding_beside_a_known_one_fails(samples):
    findings = [samples.finding("sum", known=True), samples.finding("sum", id="other", also=["value: nan"])]
    outcomes = junit_outcomes(samples.report([samples.op("sum")], findings))
    assert outcomes["sum", "shape"] == outcomes["sum", "value"] == [Failure]


def test_hostile_junit_parses(samples):
    assert [Failure] in junit_outcomes(samples.hostile()).values()


def test_each_annotation_is_one_command(samples):
    lines = annotations(samples.hostile())
    assert len(lines) == 6  # a problem, a loss and four new findings
    for line in lines:
        assert re.fullmatch(r"::error title=[^:,]+::.+", line)
        assert "100%250A" in line
        assert_inert_in_a_log(line.removeprefix("::").replace("%0A", "\n"))


def test_the_step_summary_is_appended(samples, tmp_path):
    path = tmp_path / "summary"
    path.write_text("earlier")
    append_step_summary(samples.passing(), path)
    assert path.read_text(encoding="utf-8").startswith("earlier\n## ✅ PASS")


def test_the_scoreboard_tells_runs_apart(samples, tmp_path):
    older = samples.passing(versions={"paddle": "2.6.2"})
    write_scoreboard([older, samples.typical(), samples.passing(seed=1), samples.passing(seed=1)], tmp_path)
    lines = (tmp_path / "scoreboard.md").read_text(encoding="utf-8").splitlines()
    titles = next(line for line in lines if line.startswith("| op |")).strip("| ").split(" | ")[1:]
    assert len(set(titles)) == 4
    assert titles[:2] == ["paddle 2.6.2 on cpu", "paddle 3.3.1 on cpu, seed 0"]
    assert r"| sum | ✓ pass | ✗ 0-D as \[1\] | ✓ pass | ✓ pass |" in lines
    assert "| argmax | · not run | ✗ dtype | · not run | · not run |" in lines
