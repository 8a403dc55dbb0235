"""Judges one observation against the references, under one choice for each convention."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases.case import OUTPUT, Case, Manner
from opconform.harness.judging.observation import Observation, error_text
from opconform.harness.judging.verdict import Aspect, Death, Excuse, Failure, LaterCheck, Verdict, Why
from opconform.harness.judging.words import array_text, shape_text, told_apart, without_particulars
from opconform.reference.backward import TANGENT
from opconform.reference.comparison import Grade
from opconform.reference.conventions.record import Outcome
from opconform.reference.dtypes import FORMATS, Array, dtype_name, represent
from opconform.reference.interface import Grader
from opconform.reference.record import NoAnswer

_HOW_WRONG = {
    "wrong": "is wrong: {observed} for {expected}",
    "nan": "is NaN, not {expected}",
    "inf": "is infinite, not {expected}",
    "lost nan or inf": "misses a NaN or infinity: {observed} for {expected}",
}
OVERRUN = "writes outside a view"
NUMERIC_SYMPTOMS = tuple(_HOW_WRONG)
NO_BACKWARD = "it has no backward pass"
NO_AUTODIFF = Excuse(Why.NO_AUTODIFF, "the target has no gradients")
_UNDEFINED = Excuse(Why.UNDEFINED, "an input or the result is NaN, infinite or beyond the dtype")
_UNDECIDED = Excuse(Why.UNDECIDED, "the references disagree, or rounding could explain any answer")


def judge(case: Case, seen: Observation, outcomes: Sequence[Outcome]) -> Verdict:
    verdict = _judge(case, seen, outcomes)
    if verdict.failures and (case.manner or case.has_further_layout or case.is_large):
        later = LaterCheck.FURTHER_CALL
        verdict.failures = [replace(each, later_check=each.later_check or later) for each in verdict.failures]
    return verdict


def _judge(case: Case, seen: Observation, outcomes: Sequence[Outcome]) -> Verdict:
    verdict = Verdict()
    if seen.excuse and not seen.is_past_forward:
        return excused(case, seen.excuse)
    _check_survival(verdict, seen)
    if case.invalid:
        _check_refusal(verdict, case, seen)
        return verdict
    op = case.op
    arguments = case.arguments
    dtype = op.result_dtype(case)
    if op.reference.plain_indices and dtype == "int64":
        dtype = seen.index_dtype
    for outcome in outcomes:
        arguments, dtype = arguments | dict(outcome.arguments), outcome.dtype or dtype
    with np.errstate(all="ignore"):
        # A result in too narrow a dtype is a finding already; its lost digits are not another.
        returned = dtype_name((seen.output or {}).get("dtype")) or ""
        has_no_dtype = case.manner is Manner.NUMBERS  # nor device: the framework's defaults decide
        if (
            returned
            and returned != dtype
            and (has_no_dtype or op.reference.allows_dtype(case.call, returned))
        ):
            dtype = returned
        given = [tensor.dtype for tensor in case.tensors.values()]
        floats = [name for name in (*given, dtype, returned) if name in FORMATS]
        precision = min(floats, key=lambda name: FORMATS[name].bits, default=case.dtype)
        allowances = [*(each for outcome in outcomes for each in outcome.allow), *op.allow]

        def open_grader(returned: Sequence[Mapping[str, Any]]) -> Grader:
            given = arguments | _as_inputs(case, returned) if seen.output else arguments
            call = replace(case.call, arguments=given)
            return op.reference.judge(call, precision if dtype in FORMATS else case.dtype, dtype, allowances)

        try:
            grader = open_grader(seen.returned)
        except NoAnswer as why:
            if op.example:
                return excused(case, Excuse(Why.UNDEFINED, str(why)))
            verdict.outcomes |= dict.fromkeys(("shape", "dtype", "value"), "unjudged")
            verdict.no_value = Excuse(
                Why.UNDEFINED if _has_no_plain_answer(case) else Why.NO_REFERENCE, str(why)
            )
            return verdict
        verdict.expected_shape = grader.value.shape
        if seen.output is None:
            if seen.error:
                verdict.record(Aspect.RAISES, _raised(seen.error, grader.value.shape))
            return verdict
        verdict.record(Aspect.RAISES)
        verdict.changed = (*case.overwritten, *seen.changed)
        _check_mutation(verdict, seen.changed, seen.overrun, backward=False)
        device = (
            None if case.op.is_metadata or has_no_dtype else next(iter(seen.inputs.values())).get("device")
        )
        values = _check_tensor(verdict, case, seen.output, "", grader.value.shape, dtype, device)
        if values is not None:
            _check_numbers(verdict, case, Aspect.VALUE, grader.grade_value(values), {"": values}, dtype)
        elif not verdict.failures:
            verdict.no_value = Excuse(Why.UNMADE, "the result's values cannot be read")
        if seen.returned_again:  # the backward pass follows a forward pass of its own, with its own mask
            with contextlib.suppress(NoAnswer):
                grader = open_grader(seen.returned_again)
        if case.cotangent is not None:
            _check_backward(verdict, case, seen, grader if values is not None else None)
        if verdict.outcomes.get("value") == "unjudged":
            verdict.no_value = _why_undecided(case, grader, precision)
        if verdict.outcomes.get("gradient") == "unjudged" and values is not None:
            verdict.no_gradient = _why_undecided(case, grader, precision)
    _check_inferred(verdict, seen)
    _check_inferred_dtype(verdict, seen)
    if seen.fallback:
        verdict.withdraw([check for check in verdict.outcomes if check != "gradient"])
        verdict.no_value = Excuse(Why.FALLBACK, seen.fallback)
    if seen.backward_fallback:
        verdict.withdraw(["gradient"])
        verdict.no_gradient, verdict.gradient_error = Excuse(Why.FALLBACK, seen.backward_fallback), None
    return verdict


def _as_inputs(case: Case, returned: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
    """The results that the reference takes, such as a dropout mask. Raises NoAnswer."""
    names, found = case.op.signature.returned if case.op.signature else (), {}
    for name, described in zip(names, [*returned, *[{}] * len(names)], strict=False):
        tensor, values = case.tensors[name], described.get("values")
        if values is None or values.shape != tensor.values.shape:
            raise NoAnswer(f"the function does not return {name} last, in its declared shape")
        found[name] = represent(values, tensor.dtype)
    return found


def _has_no_plain_answer(case: Case) -> bool:
    return not all(each.values.size and np.isfinite(each.values).all() for each in case.tensors.values())


def _why_undecided(case: Case, grader: Grader, precision: str) -> Excuse:
    largest = FORMATS[precision].largest if precision in FORMATS else math.inf
    is_finite = all(np.isfinite(each.values).all() for each in case.tensors.values())
    return _UNDECIDED if is_finite and (np.abs(grader.value) <= largest).all() else _UNDEFINED


def _check_inferred(verdict: Verdict, seen: Observation) -> None:
    inferred, shape = seen.inferred, verdict.expected_shape
    # A prediction that the result bears out is no second fault.
    if (
        inferred is None
        or shape is None
        or (verdict.failure(Aspect.SHAPE) and tuple(inferred) == verdict.observed_shape)
    ):
        return
    failure = None
    if len(inferred) != len(shape) or any(a not in (b, -1) for a, b in zip(inferred, shape, strict=True)):
        got, wanted = shape_text(inferred), shape_text(shape)
        symptom = "0-D inferred as [1]" if (shape, inferred) == ((), [1]) else "wrong inferred shape"
        summary = f"the inferred shape is {got}, not {wanted}" + " (0-D)" * (not shape)
        failure = Failure(Aspect.INFERRED_SHAPE, symptom, summary, wanted, got, shape=shape)
    verdict.record(Aspect.INFERRED_SHAPE, failure)


def _check_inferred_dtype(verdict: Verdict, seen: Observation) -> None:
    got, wanted, aspect = dtype_name(seen.inferred_dtype), verdict.observed_dtype, Aspect.INFERRED_DTYPE
    if got and wanted and not verdict.failure(Aspect.DTYPE):
        failure = Failure(
            aspect, "wrong inferred dtype", f"the inferred dtype is {got}, not {wanted}", wanted, got
        )
        verdict.record(aspect, failure if got != wanted else None)


def excused(case: Case, excuse: Excuse) -> Verdict:
    checks = (
        ["accepts"]
        if case.invalid
        else ["shape", "dtype", "value"] + ["gradient"] * (case.cotangent is not None)
    )
    outcome = "unchecked" if excuse.why is Why.UNMADE else "unsupported"
    return Verdict(dict.fromkeys(checks, outcome), no_value=excuse)


def _check_survival(verdict: Verdict, seen: Observation) -> None:
    if seen.died is None:
        verdict.cleared |= {Aspect.CRASH, Aspect.TIMEOUT}
        return
    death, how, backward = seen.died.death, seen.died.how, seen.is_past_forward
    failure = Failure(
        Aspect.TIMEOUT if death is Death.TIMEOUT else Aspect.CRASH,
        death.value + " in backward" * backward,
        f"the process {how} during {'the backward pass' if backward else 'the call'}",
        "a result or an error",
        how,
        seen.died.output,
        backward=backward,
        later_check=LaterCheck.DEVICE if death is Death.DEVICE_ERROR else None,
        death=death,
    )
    verdict.record(failure.aspect, failure)


def _check_refusal(verdict: Verdict, case: Case, seen: Observation) -> None:
    if seen.error is not None:
        verdict.record(Aspect.ACCEPTS)
    elif seen.output is not None:
        verdict.record(Aspect.ACCEPTS, accepted(case.invalid, seen.output))


def accepted(reason: str, output: Mapping[str, Any]) -> Failure:
    observed = output.get("foreign") or f"a result of shape {output['shape']}"
    return Failure(Aspect.ACCEPTS, reason, f"accepts {reason}", "an error", observed)


def _raised(error: dict[str, Any], shape: tuple[int, ...] | None) -> Failure:
    """In the forward pass if there is a `shape` to expect, else in the backward."""
    gist, backward = error["gist"], shape is None
    verb = "backward raises" if backward else "raises"
    return Failure(
        Aspect.BACKWARD_RAISES if backward else Aspect.RAISES,
        f"{verb} {error['type']}",
        f"{verb} {gist}",
        "a gradient" if shape is None else f"a result of shape {shape_text(shape)}",
        gist,
        error_text(error),
        message=without_particulars(error["whole_gist"]),
        backward=backward,
        later_check=LaterCheck.NO_REFUSAL if error["not_implemented"] else None,
    )


def _check_mutation(verdict: Verdict, changed: list[str], overrun: list[str], backward: bool) -> None:
    aspect, who = (Aspect.BACKWARD_MUTATION, "backward") if backward else (Aspect.FORWARD_MUTATION, "forward")
    failure = None
    if changed:
        words = f"changed by {who}", f"the {who} pass changes {changed[0]}", "unchanged", "changed"
        failure = Failure(aspect, *words, subject=changed[0], backward=backward)
    elif overrun:
        words = (
            OVERRUN,
            f"the {who} pass writes outside the view {overrun[0].lstrip('_')}",
            "unchanged",
            "changed",
        )
        failure = Failure(
            aspect, *words, subject=overrun[0], backward=backward, later_check=LaterCheck.OVERRUN
        )
    verdict.record(aspect, failure)


def _noun(case: Case, subject: str) -> str:
    if case.manner is Manner.FORWARD_MODE:
        return "the result's tangent"
    if case.manner is Manner.SECOND_DERIVATIVE:
        return f"the second derivative by {'the cotangent' if subject == TANGENT else subject}"
    return f"the gradient of {subject}"


def _check_tensor(
    verdict: Verdict,
    case: Case,
    seen: Mapping[str, Any],
    subject: str,
    shape: tuple[int, ...],
    dtype: str,
    device: str | None,
) -> Array | None:
    """Checks the output, or the gradient of `subject`. Gives the values if there are as many as expected."""
    noun, prefix = (_noun(case, subject), "gradient ") if subject else ("the result", "")

    def record(quality: str, symptom: str, summary: str, expected: str, observed: str | None) -> None:
        aspect = Aspect(prefix + quality)
        if observed is None:
            if aspect.check != "gradient":
                verdict.outcomes.setdefault(aspect.check, "unchecked")
        elif observed == expected:
            verdict.record(aspect)
        else:
            words = symptom, summary, expected, observed
            verdict.record(
                aspect, Failure(aspect, *words, subject=subject, shape=shape, backward=bool(subject))
            )

    if "foreign" in seen:
        got = seen["foreign"]
        missing = bool(subject) and got == "None"
        summary = f"{noun} is missing" if missing else f"{noun} is {got}, not a tensor"
        record("type", "missing" if missing else "not a tensor", summary, "a tensor", got)
        return None
    verdict.cleared.add(Aspect(prefix + "type"))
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
    verdict: Verdict, case: Case, aspect: Aspect, grade: Grade, observed: Mapping[str, Array], dtype: str
) -> None:
    check = aspect.check
    verdict.allowances += grade.allowances if grade.miss is None else ()
    if grade.miss is not None:
        subject = grade.miss.elements[0][0]
        noun = _noun(case, subject) if subject else "the value"
        shown = dtype if observed[subject].dtype.kind != "f" or dtype in FORMATS else "float64"
        expected = grade.expected[subject]
        later_check = LaterCheck.FURTHER_GRADIENT if aspect is Aspect.FURTHER_GRADIENT else None
        later_check = LaterCheck.NOT_FINITE if grade.miss.beyond_bound else later_check
        got, wanted = told_apart(grade.miss.observed, grade.miss.expected)
        count = sum(len(indices) for _, indices in grade.miss.elements)
        how, bias = _HOW_WRONG[grade.miss.symptom].format(observed=got, expected=wanted), grade.miss.bias
        how += f", summed over {count} elements" * (count > 1)
        if bias:
            how, later_check = (
                f"is typically {abs(bias):.2%} too {'large' if bias > 0 else 'small'}",
                LaterCheck.BIAS,
            )
        failure = Failure(
            aspect,
            grade.miss.symptom,
            f"{noun} {how}",
            array_text(expected, "float64" if expected.dtype.kind == "f" else "int64"),
            array_text(observed[subject], shown),
            subject=subject,
            shape=expected.shape,
            miss=grade.miss,
            backward=bool(subject),
            later_check=later_check,
        )
        verdict.record(aspect, failure)
    elif grade.status == "unjudged":
        if verdict.outcomes.get(check) != "fail":
            verdict.outcomes[check] = "unjudged"
    else:
        verdict.record(aspect)
        # A result that is empty, or all NaN or 0.0, says little about when a wrong number appears.
        if not any(map(_is_telling, grade.expected.values())):
            verdict.cleared.discard(aspect)


def _is_telling(expected: Array) -> bool:
    if expected.size and (expected.dtype.kind != "f" or 0 < abs(expected.item(0)) < math.inf):
        return True
    return bool((np.isfinite(expected) & (expected != 0)).any())


def _check_backward(verdict: Verdict, case: Case, seen: Observation, grader: Grader | None) -> None:
    if not seen.has_autodiff:
        verdict.outcomes["gradient"] = "unchecked"
        verdict.no_gradient = NO_AUTODIFF
    elif seen.excuse:
        verdict.outcomes["gradient"] = "unchecked" if seen.excuse.why is Why.UNMADE else "unsupported"
        verdict.no_gradient = seen.excuse
    elif seen.error:
        verdict.record(Aspect.BACKWARD_RAISES, _raised(seen.error, None))
    elif seen.gradients is not None:
        verdict.record(Aspect.BACKWARD_RAISES)
        _check_mutation(verdict, seen.changed_by_backward, seen.overrun_by_backward, backward=True)
        gradients, label = {}, case.options.get(OUTPUT)
        withheld = [n for n, x in seen.gradients.items() if (label, n) in case.op.withheld and "foreign" in x]
        # torch itself often records nothing for an empty input.
        is_unpromised = bool(case.op.example) and not all(x.values.size for x in case.tensors.values())
        for name, described in seen.gradients.items():
            if name in withheld or (is_unpromised and described.get("foreign") == "None"):
                continue
            if name == TANGENT:
                like = verdict.expected_shape or (), verdict.observed_dtype, (seen.output or {}).get("device")
            else:
                given = case.tensors[name]
                like = given.values.shape, given.dtype, seen.inputs[name].get("device")
            values = _check_tensor(verdict, case, described, name, *like)
            if values is not None:
                gradients[name] = values
        grade = grader.grade_gradients(gradients) if grader and gradients else Grade("unjudged")
        _check_numbers(verdict, case, Aspect.GRADIENT_VALUE, grade, gradients, case.dtype)
        verdict.gradient_error = grade.nearest
        if grade.miss and 0 < grade.miss.bound < abs(grade.miss.observed - grade.miss.expected) < math.inf:
            verdict.gradient_error = abs(grade.miss.observed - grade.miss.expected), grade.miss.bound
        verdict.gradient_size = max(
            (np.abs(each).max(initial=0) for each in grade.expected.values()), default=0
        )
        # One input's wrong gradient must not hide another's.
        wrong = dict(grade.miss.elements) if grade.miss else gradients
        if (
            grader
            and not case.tangents
            and (others := {name: each for name, each in gradients.items() if name not in wrong})
        ):
            _check_numbers(
                verdict, case, Aspect.FURTHER_GRADIENT, grader.grade_gradients(others), others, case.dtype
            )
        elif len(gradients) > 1 and Aspect.GRADIENT_VALUE in verdict.cleared:
            verdict.cleared.add(Aspect.FURTHER_GRADIENT)
        verdict.cleared -= {failure.aspect for failure in verdict.failures}
        if withheld and verdict.outcomes["gradient"] != "fail":
            text = f"it gives {withheld[0]} no gradient; if it should not, declare no_grad"
            verdict.outcomes["gradient"] = "unsupported"
            verdict.no_gradient = Excuse(Why.REFUSED, text if gradients or label else NO_BACKWARD)
    if seen.changed:
        later = LaterCheck.GRADIENT_AFTER_MUTATION
        verdict.failures = [replace(f, later_check=later) if f.backward else f for f in verdict.failures]
