"""Writes a cause down as a finding."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from opconform.cases import values
from opconform.cases.case import Case, number_text
from opconform.harness import repro, stored
from opconform.harness.adapters.modes import EAGER
from opconform.harness.baseline import Entry
from opconform.harness.bench import Trial
from opconform.harness.checks import NUMERIC_ASPECTS
from opconform.harness.errors import Interrupted
from opconform.harness.explain.causes import Cause
from opconform.harness.explain.features import OF_VALUES, features_of, in_words
from opconform.harness.habits import judge_under
from opconform.harness.target import Target
from opconform.harness.verdict import Failure, Verdict
from opconform.reference.dtypes import ALL_DTYPES, FORMATS, INTEGERS
from opconform.reports.condition import Condition
from opconform.reports.record import Finding, WorstElement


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
    text = repr((cause.aspect, failure.symptom, needs))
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


def _in_eager(target: Target, case: Case, verdict: Verdict, failure: Failure, after: Sequence[Case]) -> str:
    if target.mode_name == EAGER:
        return ""
    try:
        with target.in_eager_mode():
            for earlier in after:
                target.observe(earlier)
            eager = judge_under(target, case, target.observe(case), verdict.choices)
    except Interrupted:
        return ""
    if eager.failure(failure.aspect):
        return "fails"
    return "passes" if failure.aspect in eager.cleared or eager.outcomes.get(failure.check) == "pass" else ""


def write_up(
    target: Target,
    identifier: str,
    case: Case,
    verdict: Verdict,
    failure: Failure,
    *,
    dtypes: list[str],
    when: str,
    condition: Condition,
    also: list[str],
    hits: int,
    after: Sequence[Case] = (),
    intermittent: bool = False,
) -> Finding:
    values_matter = failure.aspect in NUMERIC_ASPECTS or any(
        t.feature in OF_VALUES for c in condition for t in c
    )
    shown = case if failure.backward else replace(case, cotangent_layout="contiguous")
    finding = Finding(
        id=identifier,
        op=case.op,
        check=failure.check,
        symptom=failure.symptom,
        also=[label for label in also if label != failure.label],
        dtypes=dtypes,
        summary=failure.summary,
        when=when,
        condition=condition,
        call=stored.call_text(shown, values_matter),
        case=stored.store(case),
        features=features_of(case, verdict.choices),
        conventions=verdict.choices,
        expected=failure.expected,
        observed=failure.observed,
        worst=_worst(failure),
        detail=failure.detail,
        hits=hits,
        repro=f"repro/{identifier}.py",
        intermittent=intermittent,
        after=[stored.store(each) for each in after],
    )
    finding.in_eager = _in_eager(target, case, verdict, failure, after) if not intermittent else ""
    finding.script = repro.script(target, finding, case, failure, after, verdict)
    return finding


def write_again(
    target: Target, earlier: Finding | Entry, case: Case, verdict: Verdict, failure: Failure
) -> Finding:
    """A stored finding, with what its case shows now."""
    return write_up(
        target,
        earlier.id,
        case,
        verdict,
        failure,
        dtypes=earlier.dtypes,
        when=earlier.when,
        condition=earlier.condition,
        also=[f"{earlier.check}: {earlier.symptom}", *earlier.also],
        hits=1,
        after=[stored.restore(each) for each in earlier.after],
        intermittent=earlier.intermittent,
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
    alternatives = [
        in_words(terms) for terms in _without_subsumed([region.terms for region in cause.regions])
    ]
    parts = ["; or ".join(alternatives)] if all(alternatives) else []
    if cause.dtype_matters:
        parts.insert(0, _dtypes_text(dtypes, cause.smallest.op.dtypes))
    if cause.after:
        parts.append(
            f"after {stored.call_text(cause.after[-1].case)}" + " and others" * (len(cause.after) > 1)
        )
    return ", ".join(parts) or ("sometimes" if cause.intermittent else "always")


def from_cause(target: Target, cause: Cause, surveyed: Sequence[Trial], taken: Iterable[str]) -> Finding:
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
            inside = each is not cause and all(
                any(r.covers(t) for r in cause.regions) for t in region.failing
            )
            condition += [] if inside else [region.terms]
    return write_up(
        target,
        _identifier(cause, taken),
        cause.smallest.case,
        cause.smallest.verdict,
        replace(cause.failure, summary=cause.failure.summary + cause.remark),
        dtypes=dtypes,
        when=_when(cause, dtypes),
        condition=_without_subsumed(condition),
        also=sorted(labels),
        hits=max(1, sum(id(trial) in failing for trial in surveyed)),
        after=[trial.case for trial in cause.after],
        intermittent=cause.intermittent,
    )
