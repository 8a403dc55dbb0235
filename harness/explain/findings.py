"""Writes a cause down as a finding. Nothing here runs a case."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from opconform.cases import values
from opconform.cases.array_text import number_text
from opconform.cases.op import COTANGENT_STRIDES, STRIDES
from opconform.harness.explain.causes import Cause
from opconform.harness.explain.example import Example
from opconform.harness.explain.phrases import in_words
from opconform.harness.judging import stored
from opconform.harness.judging.features import MANNER_FEATURE, features_of, is_of_values
from opconform.harness.judging.verdict import Failure
from opconform.harness.repro import script
from opconform.harness.trials.case_runner import Trial
from opconform.harness.trials.target import Target
from opconform.reference.dtypes import ALL_DTYPES, FORMATS, INTEGERS
from opconform.reports.condition import Condition
from opconform.reports.record import Finding, WorstElement

# The share of the cases that must fail, for a condition to be given without a warning; and for "always".
_HOLDS, _ALWAYS = 0.25, 0.6


def _identifier(cause: Cause, taken: Iterable[str]) -> str:
    """From what the smallest case needs, which depends on neither the seed nor what was observed."""
    op, failure, needs = cause.smallest.op, cause.failure, []
    if cause.recipe is not None and not cause.intermittent:
        shape = cause.recipe.shape
        needs = ["empty" if 0 in shape else "wide" if math.prod(shape) > 64 else ""]
        structural = [factor for factor in op.factors[1:] if factor.name not in values.FACTOR_NAMES]
        needs += [
            factor.name for factor in structural if cause.recipe.choices[factor.name] != factor.levels[0]
        ]
        needs += [f.name for f in (*STRIDES, COTANGENT_STRIDES) if f.name in cause.recipe.choices]
    needs += [cause.group] * bool(cause.group)
    text = repr((cause.aspect.value, failure.symptom, needs))
    while (
        identifier := f"{op.name}-{failure.check}-{hashlib.sha256(text.encode()).hexdigest()[:4]}"
    ) in taken:
        text += "'"
    return identifier


def _worst(failure: Failure) -> WorstElement | None:
    miss = failure.miss
    if miss is None:
        return None
    index = np.unravel_index(miss.elements[0][1][0], failure.shape) if failure.shape else ()
    count = sum(len(indices) for _, indices in miss.elements)
    suffix = f" (the sum of {count} elements)" * (count > 1)

    def text(number: float) -> str:
        return str(number) if isinstance(number, int) else number_text(number, "float64")

    digits = 17 if miss.bound < 1e-8 * abs(miss.expected) else 9
    expected, observed = (
        text(each if isinstance(each, int) else float(f"{each:.{digits}g}"))
        for each in (miss.expected, miss.observed)
    )
    return WorstElement(tuple(map(int, index)), expected + suffix, observed, f"{miss.bound:.2g}")


class Stored(Protocol):
    """A finding as a report or a baseline holds it."""

    id: str
    check: str
    symptom: str
    also: list[str]
    dtypes: list[str]
    when: str
    condition: Condition
    intermittent: bool


def _write_up(
    target: Target, example: Example, identifier: str, also: Iterable[str], **extent: Any
) -> Finding:
    """`extent` are the fields that speak of all the failing cases. The target only gives source text."""
    case, verdict, failure = example.shown.case, example.shown.verdict, example.shown.failure
    terms = (term for terms in extent["condition"] for term in terms)
    values_matter = failure.aspect.is_numeric or any(is_of_values(term.feature) for term in terms)
    shown = case if failure.backward else replace(case, cotangent_layout="contiguous")
    finding = Finding(
        id=identifier,
        op=case.op.name,
        check=failure.check,
        symptom=failure.symptom,
        also=[label for label in also if label != failure.label],
        severity=example.grounds.severity,
        grounds=example.grounds.value,
        graver=f"{stored.call_text(graver[0], True)}: {graver[1].summary}"
        if (graver := example.graver)
        else "",
        opinions=example.opinions,
        summary=failure.summary,
        call=stored.call_text(shown, values_matter),
        case=stored.store(case),
        features=features_of(case, verdict.choices),
        conventions=verdict.choices,
        expected=failure.expected,
        observed=failure.observed,
        worst=_worst(failure),
        detail=failure.detail,
        repro=f"repro/{identifier}.py",
        after=[stored.store(each) for each in example.shown.after],
        in_eager=example.in_eager,
        **extent,
    )
    finding.script = script.script(target, finding, example.code)
    return finding


def write_again(target: Target, earlier: Stored, example: Example) -> Finding:
    """A stored finding, with what its case shows now."""
    extent = {name: getattr(earlier, name) for name in ("dtypes", "when", "condition", "intermittent")}
    return _write_up(
        target, example, earlier.id, [f"{earlier.check}: {earlier.symptom}", *earlier.also], **extent
    )


def _dtypes_text(dtypes: list[str], possible: tuple[str, ...]) -> str:
    others = [name for name in possible if name not in dtypes]
    if set(dtypes) in ({*FORMATS}, {*INTEGERS}):
        return "a float dtype" if dtypes[0] in FORMATS else "an integer dtype"
    return f"not {' or '.join(others)}" if 0 < len(others) < len(dtypes) - 2 else " or ".join(dtypes)


def _without_subsumed(condition: Condition) -> Condition:
    distinct = [terms for index, terms in enumerate(condition) if terms not in condition[:index]]
    return [terms for terms in distinct if not any(set(other) < set(terms) for other in distinct)]


def _when(cause: Cause, dtypes: list[str]) -> str:
    regions = _without_subsumed([region.terms for region in cause.regions if not region.is_stray])
    alternatives = [in_words([term for term in terms if term.feature != MANNER_FEATURE]) for terms in regions]
    parts = [cause.group or "no gradient is wanted"] * (bool(cause.group) or cause.only_unrecorded)
    parts += [_dtypes_text(dtypes, cause.smallest.op.dtypes)] * cause.dtype_matters
    has_strays = any(region.is_stray for region in cause.regions)
    parts += ["; or ".join(alternatives) + "; and in a few other cases" * has_strays] * all(alternatives)
    if cause.after:
        parts.append(
            f"after {stored.call_text(cause.after[-1].case)}" + " and others" * (len(cause.after) > 1)
        )
    if cause.intermittent or cause.after or cause.share >= (_HOLDS if all(alternatives) else _ALWAYS):
        return ", ".join(parts) or ("sometimes" if cause.intermittent else "always")
    share = f"{cause.share:.0%}" if cause.share >= 0.01 else "under 1%"
    if parts:
        return f"{', '.join(parts)}; but only {share} of such cases fail, and no sharper condition holds up"
    return f"sometimes: {share} of the cases fail, and no condition holds up"


def _tested(cause: Cause, dtypes: list[str]) -> tuple[int, int] | None:
    inside = [trial for trial in cause.fresh if trial.dtype in dtypes and cause.covers(trial)]
    return (
        (sum(bool(trial.verdict.failure(cause.aspect)) for trial in inside), len(inside)) if inside else None
    )


def from_cause(
    target: Target, cause: Cause, example: Example, searched: Sequence[Trial], taken: Iterable[str]
) -> Finding:
    causes = [cause, *cause.consequences]
    failing = {id(trial): trial for each in causes for trial in each.failing}
    labels = {
        failure.label
        for each in causes
        for trial in each.failing
        if (failure := trial.verdict.failure(each.aspect)) is not None
    }
    dtypes = [name for name in ALL_DTYPES if any(trial.dtype == name for trial in failing.values())]
    condition: Condition = []
    for each in causes:
        for region in each.regions:
            inside = each is not cause and all(map(cause.covers, region.failing))
            condition += [] if inside else [region.terms]
    return _write_up(
        target,
        example,
        _identifier(cause, taken),
        sorted(labels),
        dtypes=dtypes,
        when=_when(cause, dtypes),
        condition=_without_subsumed(condition),
        tested=_tested(cause, dtypes),
        hits=max(1, sum(id(trial) in failing for trial in searched)),
        intermittent=cause.intermittent,
    )
