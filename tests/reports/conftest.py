"""Sample records, shared through the `samples` fixture."""

import random
import shutil

import msgspec
import pytest

from opconform.reports.condition import Term
from opconform.reports.record import (
    CHECKS,
    Account,
    Accuracy,
    Behaviour,
    Counts,
    Coverage,
    ErrorPoint,
    Finding,
    Fixed,
    Gate,
    Note,
    Opinion,
    OpResult,
    Reason,
    Report,
    Run,
    StoredArray,
    StoredCase,
    WorstElement,
)

EPSILON = {"float64": 2e-16, "float32": 1e-7, "float16": 1e-3, "bfloat16": 8e-3}


class Samples:
    HOSTILE = (
        "::error::x <script>alert(1)</script><img src=x onerror=alert(1)> \"'> ]]> &amp; | a | `b` ``` "
        "**c** _d_ [link](https://example.invalid) @someone #12 [bold red]e[/] [/nope] :smile: {{ 7*7 }} "
        "100%0A \x1b[31m\x1b]0;title\x07\x00\x9b\u202e\udc80\r::error::y\n::warning::z\n# f\n```\n"
        "</details> ##[error]g"
    )

    @staticmethod
    def op(
        name,
        dtypes=("float64", "float32"),
        checks=("shape", "dtype", "value", "gradient", "raises"),
        **fields,
    ):
        rng = random.Random(name)
        bounds = [(dtype, EPSILON[dtype] * 10 ** rng.uniform(-1, 3)) for dtype in dtypes for _ in range(12)]
        errors = [
            ErrorPoint(dtype, bound * max(rng.uniform(-0.03, 0.2), 0), bound) for dtype, bound in bounds
        ]
        call = f"{name}(float32[2, 3], axis=None)"
        named = Behaviour(
            name="all axes give 0-D", call=call, status="pass", expected_shape=(), observed_shape=()
        )
        defaults = {
            "family": "reduction",
            "status": "pass",
            "cases": 60 * len(dtypes),
            "counts": {dtype: {check: Counts(judged=60) for check in checks} for dtype in dtypes},
            "options": ["axis", "keepdims"],
            "behaviours": [named],
            "gradient_errors": errors if "gradient" in checks else [],
            "gradient_accuracy": [Accuracy(each, 40, EPSILON[each] / 2, EPSILON[each]) for each in dtypes]
            * ("gradient" in checks),
            "coverage": Coverage(88, 96, 301, 410),
        }
        return OpResult(op=name, **defaults | fields)

    @staticmethod
    def finding(op, check="shape", symptom="0-D as [1]", **fields):
        id_ = fields.pop("id", f"{op}-{check}-3fa1")
        defaults = {
            "dtypes": ["float64", "float32"],
            "summary": "returns [1], expected 0-D",
            "when": "all axes reduced",
            "condition": [[Term("all_axes", "==", True)]],
            "features": {"all_axes": True, "rank": 1},
            "call": f"{op}(float32[1], axis=None)",
            "case": StoredCase(op, {"x": StoredArray("float32", (1,), "-0.0")}, {"axis": None}),
            "hits": 7,
            "repro": f"repro/{id_}.py",
            "script": f"import torch\n\nx = torch.ones(1)\nassert {op}(x).shape == ()  # a < b & c\n",
        }
        return Finding(id=id_, op=op, check=check, symptom=symptom, **defaults | fields)

    @staticmethod
    def report(ops, findings=(), notes=(), gate=None, **run):
        """Marks the ops, counts and named cases that the findings fail."""
        by_name = {result.op: result for result in ops}
        for finding in findings:
            result = by_name[finding.op]
            result.status = "fail"
            for dtype in finding.dtypes:
                counts = result.counts[dtype].setdefault(finding.check, Counts(judged=60))
                counts.failed += finding.hits
            if finding.symptom == "0-D as [1]":
                named = result.behaviours[0]
                named.status, named.observed_shape, named.failed_checks = "fail", (1,), ["shape"]
        run = {"target": "paddle", "versions": {"paddle": "3.3.1", "numpy": "2.3.0"}, "examples": 100} | run
        return Report(
            format=1, run=Run(**run), ops=list(ops), findings=list(findings), notes=list(notes), gate=gate
        )

    def passing(self, **run):
        return self.report([self.op("sum"), self.op("mean")], **run)

    def typical(self):
        """Four ops with five findings."""
        forward = ("shape", "dtype", "value", "raises")
        ops = [self.op("sum"), self.op("mean"), self.op("matmul"), self.op("argmax", checks=forward)]
        ops[2].gradient_errors.append(ErrorPoint("float32", 0.5, 2e-6))
        ops += [OpResult(op=f"absent{index}", status="absent") for index in range(30)]
        findings = [
            self.finding("sum"),
            self.finding(
                "mean",
                "gradient",
                "backward raises",
                summary='backward raises "D must match arity(DDim)"',
                when="keepdims=True, all axes reduced, rank >= 2",
                call="mean(float32[1, 1], axis=None, keepdims=True)",
                detail="Traceback (most recent call last):\n  ...\nValueError: D must match arity(DDim)",
            ),
            self.finding("matmul", when="both inputs are vectors", call="matmul(float32[1], float32[1])"),
            self.finding(
                "matmul",
                "gradient",
                "wrong",
                summary="the gradient of y is wrong",
                when="y is broadcast",
                call="matmul(float32[2, 1, 1], float32[1, 1])",
                dtypes=["float32"],
                worst=WorstElement((0, 0), "1.5", "1.0", "2e-06"),
            ),
            self.finding(
                "argmax", "dtype", "int64", summary="returns int64, expected int32", when="rank == 0"
            ),
        ]
        note = Note(
            op="sum", kind="convention", topic="axis=()", choice="no-op", text="axis=() reduces nothing."
        )
        return self.report(ops, findings, [note])

    def mixed(self):
        """Every state that a cell can have, under a baseline."""
        report = self.typical()
        report.findings[0].known, report.findings[0].reason = True, "upstream bug 123"
        partial = self.op("var", missing_options=["correction"], left_out={"too many crashes": 12})
        partial.unsupported = {"no float16 kernel": 60}
        partial.counts["float16"] = {"shape": Counts(unsupported=60), "value": Counts(unsupported=60)}
        partial.counts["bfloat16"] = {"value": Counts(unjudged=60)}
        partial.gradient_errors = []
        for dtype in ("float64", "float32"):
            partial.counts[dtype]["gradient"] = Counts(unchecked=60)
        unsupported = OpResult(
            op="median", status="unsupported", counts={"float32": {"value": Counts(unsupported=9)}}
        )
        report.ops += [partial, unsupported, self.op("binary_cross_entropy_with_logits", tuple(EPSILON))]
        fixed = Fixed(id="prod-value-1", op="prod", check="value", summary="gives nan", when="x has a zero")
        report.gate = Gate(
            baseline="baseline.json", fixed=[fixed], lost=["var: float16 is no longer judged."]
        )
        return report

    def weighed(self, **run):
        """With severities and groups, 0-D faults that no named case shows, and cases that were not judged."""
        ops = [
            self.op(name)
            for name in ("max", "amax", "logsumexp", "vector_norm", "hinge_embedding_loss", "prod")
        ]
        ops.append(self.op("binary_cross_entropy_with_logits", tuple(EPSILON), CHECKS))
        ops[-1].counts |= {
            name: {"value": Counts(judged=9)} for name in ("int64", "int32", "int16", "int8", "uint8", "bool")
        }
        reason = Reason("refused", 10, "a long reason, " * 20 + "with its end")
        ops[2].gradients = Account(5584, 120, 10, 5454, 0, [Reason("undecided", 5454, "at a NaN"), reason])

        def gradient(op, symptom, severity, **fields):
            words = {"summary": f"the gradient of x is {symptom}", "when": "a tied maximum"}
            return self.finding(
                op, "gradient", symptom, severity=severity, id=f"{op}-{symptom}", **words | fields
            )

        wrong_value = {
            "summary": "the value is wrong: 2 for 1",
            "when": "a zero",
            "also": ["gradient: wrong"],
        }
        findings = [
            self.finding(
                "vector_norm", "value", "wrong", severity="low", **wrong_value | {"when": "a tied maximum"}
            ),
            self.finding("prod", "value", "wrong", severity="medium", **wrong_value),
            gradient("prod", "nan", "medium"),
            gradient(
                "prod", "missing", "medium", opinions=[Opinion("torch 2.13.0", "a gradient", "reference")]
            ),
            gradient(
                "logsumexp",
                "wrong",
                "medium",
                worst=WorstElement((0,), "1.0 (the sum of 2 elements)", "2.0", "0.5"),
            ),
            *(
                self.finding(
                    op, "crash", "crash", severity="high", group="g", summary="dies", when="rank >= 5"
                )
                for op in ("max", "amax")
            ),
            self.finding(
                "hinge_embedding_loss",
                symptom="wrong shape",
                severity="high",
                expected="[]",
                observed="[1]",
                call="hinge(float32[])",
            ),
        ]
        return self.report(ops, findings, **run)

    def large(self, findings=150, **finding_fields):
        ops = [self.op(f"op{index:03}", tuple(EPSILON)) for index in range(200)]
        found = [
            self.finding(f"op{index % 100:03}", id=f"f{index}", **finding_fields) for index in range(findings)
        ]
        return self.report(ops, found)

    def hostile(self):
        """Every string in the record, keys too, carries markup and control characters."""
        report = self.mixed()
        report.ops = [result for result in report.ops if result.op[:6] != "absent" or result.op == "absent0"]
        report.run.problems = ["problem"]
        report.findings[1].also, report.findings[1].conventions = ["value: nan"], {"topic": "choice"}
        report.findings[1].expected = report.findings[1].observed = "other"
        report.findings[1].severity = report.findings[1].grounds = report.findings[1].graver = "other"
        report.findings[1].opinions = [Opinion("library", "answer", "neither")]
        report.ops[-1].status = "status of the future"
        return self._poisoned(report)

    def _poisoned(self, value):
        if isinstance(value, Term) or value in ("pass", "fail", "absent", "gradient", "convention"):
            return value
        if isinstance(value, str):
            return value if value.startswith("repro/") else self.HOSTILE + value
        if isinstance(value, msgspec.Struct):
            return type(value)(
                **{key: self._poisoned(item) for key, item in msgspec.structs.asdict(value).items()}
            )
        if isinstance(value, dict):
            return {self._poisoned(key): self._poisoned(item) for key, item in value.items()}
        return [self._poisoned(item) for item in value] if isinstance(value, list) else value


@pytest.fixture(scope="session")
def samples():
    return Samples()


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
        page.on(
            "request", lambda request: request.url.startswith(tmp_path.as_uri()) or surprises.append(request)
        )
        page.goto(path.as_uri() + fragment)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert surprises == []
