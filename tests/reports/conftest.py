"""Sample records, shared through the `samples` fixture."""

import random

import msgspec
import pytest

from opconform.reports.condition import Term
from opconform.reports.record import (
    Behaviour,
    Counts,
    Coverage,
    ErrorPoint,
    Finding,
    Fixed,
    Gate,
    Note,
    OpResult,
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
