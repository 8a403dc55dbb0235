"""Judges one observation against the references, under one choice for each convention."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases.case import Case, exact_text, run_starts, values_to_text
from opconform.cases.catalogue import CATALOGUE
from opconform.harness.process import error_text
from opconform.harness.target import DEVICE_ERROR, PLAIN_RESULTS, Observation, Target
from opconform.harness.verdict import Excuse, Failure, LaterCheck, Verdict, Why
from opconform.reference.comparison import Grade
from opconform.reference.conventions import Outcome
from opconform.reference.dtypes import ALL_DTYPES, FORMATS, Array, dtype_name
from opconform.reference.oracle import Oracle
from opconform.reference.record import NoAnswer

FURTHER_GRADIENT = "further gradient value"  # of a second input, where the first one's is wrong too
NUMERIC_ASPECTS = ("value", "gradient value", FURTHER_GRADIENT)
INFERRED = "inferred shape"
_SHOWN = 12  # elements of an array
_PARTICULARS = re.compile(rf"\[[^\]]*\]|\((?:[\d, -]|newaxis)*\)|0x\w+|{'|'.join(ALL_DTYPES)}|-?\d+(\.\d+)?")
_HOW_WRONG = {
    "wrong": "is wrong",
    "nan": "is NaN",
    "inf": "is infinite",
    "lost nan or inf": "misses a NaN or infinity",
}
NUMERIC_SYMPTOMS = tuple(_HOW_WRONG)
NO_AUTODIFF = Excuse(Why.NO_AUTODIFF, "the target has no gradients")
_UNDEFINED = Excuse(Why.UNDEFINED, "an input or the result is NaN, infinite or beyond the dtype")
_UNDECIDED = Excuse(Why.UNDECIDED, "the references disagree, or rounding could explain any answer")


def without_particulars(message: str) -> str:
    """For telling errors apart, whatever shapes, dtypes and numbers they quote."""
    return _PARTICULARS.sub("#", message)[:200]


def shape_text(shape: Sequence[int]) -> str:
    return str(list(shape))


def array_text(values: Array, dtype: str) -> str:
    flat = np.ravel(values)
    if flat.size > _SHOWN and run_starts(flat).size <= _SHOWN // 2:
        return f"[{values_to_text(values, dtype).replace(' ', ', ').replace('*', ' x ')}]"
    numbers = [exact_text(each, dtype) for each in flat[:_SHOWN].tolist()]
    return numbers[0] if values.ndim == 0 else f"[{', '.join(numbers + ['...'] * (values.size > _SHOWN))}]"


def judge(target: Target, case: Case, seen: Observation, outcomes: Sequence[Outcome]) -> Verdict:
    verdict = Verdict()
    if seen.excuse and not seen.is_past_forward:
        return excused(case, seen.excuse)
    _check_survival(verdict, seen)
    if case.invalid:
        _check_refusal(verdict, case, seen)
        return verdict
    op = CATALOGUE[case.op]
    arguments = case.arguments
    dtype = op.result_dtype(case)
    if op.reference.plain_indices and dtype == "int64":
        dtype = target.framework.index_dtype
    for outcome in outcomes:
        arguments, dtype = arguments | dict(outcome.arguments), outcome.dtype or dtype
    with np.errstate(all="ignore"):
        # A result in too narrow a dtype is a finding already; its lost digits are not another.
        returned = dtype_name((seen.output or {}).get("dtype")) or ""
        if returned and returned != dtype and op.allows_dtype(case, returned):
            dtype = returned
        given = [tensor.dtype for tensor in case.tensors.values()]
        floats = [name for name in (*given, dtype, returned) if name in FORMATS]
        precision = min(floats, key=lambda name: FORMATS[name].bits, default=case.dtype)
        try:
            oracle = op.oracle(case, arguments, precision if dtype in FORMATS else case.dtype, dtype)
        except NoAnswer as why:
            verdict.outcomes |= dict.fromkeys(("shape", "dtype", "value"), "unjudged")
            verdict.no_value = Excuse(
                Why.UNDEFINED if _has_no_plain_answer(case) else Why.NO_REFERENCE, str(why)
            )
            return verdict
        verdict.expected_shape = oracle.value.shape
        if seen.output is None:
            if seen.error:
                verdict.record("raises", "raises", _raised(target, seen.error, oracle.value.shape))
            return verdict
        verdict.record("raises", "raises")
        verdict.changed = tuple(seen.changed)
        _check_mutation(verdict, seen.changed, backward=False)
        device = None if case.op in PLAIN_RESULTS else next(iter(seen.inputs.values())).get("device")
        values = _check_tensor(verdict, seen.output, "", oracle.value.shape, dtype, device)
        if values is not None:
            _check_numbers(verdict, "value", oracle.grade_value(values), {"": values}, dtype)
        elif not verdict.failures:
            verdict.no_value = Excuse(Why.UNMADE, "the result's values cannot be read")
        if case.cotangent is not None:
            _check_backward(verdict, target, case, seen, oracle if values is not None else None)
        if verdict.outcomes.get("value") == "unjudged":
            verdict.no_value = _why_undecided(case, oracle, precision)
        if verdict.outcomes.get("gradient") == "unjudged" and values is not None:
            verdict.no_gradient = _why_undecided(case, oracle, precision)
    _check_inferred(verdict, seen)
    if seen.fallback:
        verdict.withdraw([check for check in verdict.outcomes if check != "gradient"])
        verdict.no_value = Excuse(Why.FALLBACK, seen.fallback)
    if seen.backward_fallback:
        verdict.withdraw(["gradient"])
        verdict.no_gradient, verdict.gradient_error = Excuse(Why.FALLBACK, seen.backward_fallback), None
    return verdict


def _has_no_plain_answer(case: Case) -> bool:
    return not all(each.values.size and np.isfinite(each.values).all() for each in case.tensors.values())


def _why_undecided(case: Case, oracle: Oracle, precision: str) -> Excuse:
    largest = FORMATS[precision].largest if precision in FORMATS else math.inf
    is_finite = all(np.isfinite(each.values).all() for each in case.tensors.values())
    return _UNDECIDED if is_finite and (np.abs(oracle.value) <= largest).all() else _UNDEFINED


def _check_inferred(verdict: Verdict, seen: Observation) -> None:
    inferred, shape = seen.inferred, verdict.expected_shape
    # A prediction that the result bears out is no second fault.
    if (
        inferred is None
        or shape is None
        or (verdict.failure("shape") and tuple(inferred) == verdict.observed_shape)
    ):
        return
    failure = None
    if len(inferred) != len(shape) or any(a not in (b, -1) for a, b in zip(inferred, shape, strict=True)):
        got, wanted = shape_text(inferred), shape_text(shape)
        symptom = "0-D inferred as [1]" if (shape, inferred) == ((), [1]) else "wrong inferred shape"
        summary = f"the inferred shape is {got}, not {wanted}" + " (0-D)" * (not shape)
        failure = Failure("shape", INFERRED, symptom, summary, wanted, got, shape=shape)
    verdict.record("shape", INFERRED, failure)


def excused(case: Case, excuse: Excuse) -> Verdict:
    checks = (
        ["accepts"]
        if case.invalid
        else ["shape", "dtype", "value"] + ["gradient"] * (case.cotangent is not None)
    )
    outcome = "unchecked" if excuse.why is Why.UNMADE else "unsupported"
    return Verdict(dict.fromkeys(checks, outcome), no_value=excuse)


def _check_survival(verdict: Verdict, seen: Observation) -> None:
    death = seen.death
    verdict.cleared |= {"crash", "timeout"}
    if death is not None:
        check = "timeout" if death.symptom == "timeout" else "crash"
        backward = seen.is_past_forward
        where = "the backward pass" if backward else "the call"
        symptom = death.symptom + " in backward" * backward
        summary = f"the process {death.how} during {where}"
        verdict.cleared -= {"crash", "timeout"}
        failure = Failure(
            check, check, symptom, summary, "a result or an error", death.how, death.output, backward=backward
        )
        if death.symptom == DEVICE_ERROR:
            failure = replace(failure, later_check=LaterCheck.DEVICE)
        verdict.record(check, check, failure)


def _check_refusal(verdict: Verdict, case: Case, seen: Observation) -> None:
    if seen.error is not None:
        verdict.record("accepts", "accepts")
    elif seen.output is not None:
        verdict.record("accepts", "accepts", accepted(case.invalid, seen.output))


def accepted(reason: str, output: Mapping[str, Any]) -> Failure:
    observed = output.get("foreign") or f"a result of shape {output['shape']}"
    return Failure("accepts", "accepts", reason, f"accepts {reason}", "an error", observed)


def _raised(target: Target, error: dict[str, Any], shape: tuple[int, ...] | None) -> Failure:
    """In the forward pass if there is a `shape` to expect, else in the backward."""
    gist, backward = target.gist(error), shape is None
    verb = "backward raises" if backward else "raises"
    return Failure(
        "gradient" if backward else "raises",
        verb,
        f"{verb} {error['type']}",
        f"{verb} {gist}",
        "a gradient" if shape is None else f"a result of shape {shape_text(shape)}",
        gist,
        error_text(error),
        message=without_particulars(target.gist(error, whole=True)),
        backward=backward,
        later_check=LaterCheck.NO_REFUSAL if error["not_implemented"] else None,
    )


def _check_mutation(verdict: Verdict, changed: list[str], backward: bool) -> None:
    failure, who = None, "backward" if backward else "forward"
    if changed:
        summary = f"the {who} pass changes {changed[0]}"
        failure = Failure(
            "mutation",
            f"{who} mutation",
            f"changed by {who}",
            summary,
            "unchanged",
            "changed",
            "",
            changed[0],
            backward=backward,
        )
    verdict.record("mutation", f"{who} mutation", failure)


def _check_tensor(
    verdict: Verdict,
    seen: Mapping[str, Any],
    subject: str,
    shape: tuple[int, ...],
    dtype: str,
    device: str | None,
) -> Array | None:
    """Checks the output, or the gradient of `subject`. Gives the values if there are as many as expected."""
    noun, prefix = (f"the gradient of {subject}", "gradient ") if subject else ("the result", "")

    def record(quality: str, symptom: str, summary: str, expected: str, observed: str | None) -> None:
        check = "gradient" if subject and quality != "device" else {"type": "dtype"}.get(quality, quality)
        if observed is None:
            if check != "gradient":
                verdict.outcomes.setdefault(check, "unchecked")
            return
        if observed == expected:
            verdict.record(check, prefix + quality)
            return
        failure = Failure(
            check,
            prefix + quality,
            symptom,
            summary,
            expected,
            observed,
            "",
            subject,
            shape,
            backward=bool(subject),
        )
        verdict.record(check, prefix + quality, failure)

    if "foreign" in seen:
        got = seen["foreign"]
        missing = bool(subject) and got == "None"
        summary = f"{noun} is missing" if missing else f"{noun} is {got}, not a tensor"
        record("type", "missing" if missing else "not a tensor", summary, "a tensor", got)
        return None
    verdict.cleared.add(prefix + "type")
    got_shape = None if seen["shape"] is None else shape_text(seen["shape"])
    if not subject and got_shape is not None:
        verdict.observed_shape = tuple(seen["shape"])
    symptom = "0-D as [1]" if (shape, got_shape) == ((), "[1]") else "wrong shape"
    wanted = shape_text(shape)
    record(
        "shape",
        symptom,
        f"{noun} has shape {got_shape}, not {wanted}" + " (0-D)" * (not shape),
        wanted,
        got_shape,
    )
    got_dtype = dtype_name(seen.get("dtype"))
    if not subject:
        verdict.observed_dtype = got_dtype or ""
    record("dtype", "wrong dtype", f"{noun} is {got_dtype}, not {dtype}", dtype, got_dtype)
    got_device = seen.get("device") if device else None
    record("device", "wrong device", f"{noun} is on {got_device}, not {device}", device or "", got_device)
    values: Array | None = seen.get("values")
    if values is not None and values.size != math.prod(shape):
        if got_shape in (None, wanted):
            record(
                "shape",
                "wrong shape",
                f"{noun} has {values.size} elements, for shape {wanted}",
                wanted,
                f"{values.size} elements",
            )
        return None
    return None if values is None else values.reshape(shape)


def _check_numbers(
    verdict: Verdict, aspect: str, grade: Grade, observed: Mapping[str, Array], dtype: str
) -> None:
    check = "value" if aspect == "value" else "gradient"
    if grade.miss is not None:
        subject = grade.miss.elements[0][0]
        noun = f"the gradient of {subject}" if subject else "the value"
        shown = (
            dtype
            if observed[subject].dtype.kind != "f" or dtype.startswith(("float", "bfloat"))
            else "float64"
        )
        expected = grade.expected[subject]
        later_check = LaterCheck.FURTHER_GRADIENT if aspect == FURTHER_GRADIENT else None
        later_check = LaterCheck.NOT_FINITE if grade.miss.beyond_bound else later_check
        failure = Failure(
            check,
            aspect,
            grade.miss.symptom,
            f"{noun} {_HOW_WRONG[grade.miss.symptom]}",
            array_text(expected, "float64" if expected.dtype.kind == "f" else "int64"),
            array_text(observed[subject], shown),
            subject=subject,
            shape=expected.shape,
            miss=grade.miss,
            backward=bool(subject),
            later_check=later_check,
        )
        verdict.record(check, aspect, failure)
    elif grade.status == "unjudged":
        if verdict.outcomes.get(check) != "fail":
            verdict.outcomes[check] = "unjudged"
    else:
        verdict.record(check, aspect)
        # A result that is empty, or all NaN or 0.0, says little about when a wrong number appears.
        if not any(map(_is_telling, grade.expected.values())):
            verdict.cleared.discard(aspect)


def _is_telling(expected: Array) -> bool:
    if expected.size and (expected.dtype.kind != "f" or 0 < abs(expected.item(0)) < math.inf):
        return True
    return bool((np.isfinite(expected) & (expected != 0)).any())


def _check_backward(
    verdict: Verdict, target: Target, case: Case, seen: Observation, oracle: Oracle | None
) -> None:
    if target.framework.vjp is None:
        verdict.outcomes["gradient"] = "unchecked"
        verdict.no_gradient = NO_AUTODIFF
    elif seen.excuse:
        verdict.outcomes["gradient"] = "unchecked" if seen.excuse.why is Why.UNMADE else "unsupported"
        verdict.no_gradient = seen.excuse
    elif seen.error:
        verdict.record("gradient", "backward raises", _raised(target, seen.error, None))
    elif seen.gradients is not None:
        verdict.record("gradient", "backward raises")
        _check_mutation(verdict, seen.changed_by_backward, backward=True)
        gradients = {}
        for name, described in seen.gradients.items():
            given, device = case.tensors[name], seen.inputs[name].get("device")
            values = _check_tensor(verdict, described, name, given.values.shape, given.dtype, device)
            if values is not None:
                gradients[name] = values
        grade = oracle.grade_gradients(gradients) if oracle and gradients else Grade("unjudged")
        _check_numbers(verdict, "gradient value", grade, gradients, case.dtype)
        verdict.gradient_error = grade.nearest
        # One input's wrong gradient must not hide another's.
        wrong = dict(grade.miss.elements) if grade.miss else gradients
        if oracle and (others := {name: each for name, each in gradients.items() if name not in wrong}):
            _check_numbers(verdict, FURTHER_GRADIENT, oracle.grade_gradients(others), others, case.dtype)
        elif len(gradients) > 1 and "gradient value" in verdict.cleared:
            verdict.cleared.add(FURTHER_GRADIENT)
        verdict.cleared -= {failure.aspect for failure in verdict.failures}
    if seen.changed:
        later = LaterCheck.GRADIENT_AFTER_MUTATION
        verdict.failures = [replace(f, later_check=later) if f.backward else f for f in verdict.failures]
