"""A repro's case, from its tensors to the one assertion that fails."""

import math
import textwrap

import numpy as np

from opconform.cases.case import Manner
from opconform.harness.adapters import manners
from opconform.harness.judging.checks import OVERRUN
from opconform.harness.judging.verdict import Aspect, Failure, Verdict
from opconform.harness.repro import literals
from opconform.harness.repro.steps import Steps
from opconform.reference.dtypes import FORMATS

OBSERVED = ", observed: "  # in the assertion's message


def indented(lines: list[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")


def _asserting(observed: str, condition: str, expected: str) -> list[str]:
    return [f"observed = {observed}", f'assert {condition}, f"expected: {expected}{OBSERVED}{{observed}}"']


def _of_numbers(steps: Steps, failure: Failure, verdict: Verdict) -> list[str]:
    miss = failure.miss
    assert miss is not None
    # With a wrong shape as well, an index would no longer fit once that is put right.
    has_its_shape = not verdict.failure(Aspect.GRADIENT_SHAPE if failure.backward else Aspect.SHAPE)
    parts = []
    for name, indices in miss.elements:
        tensor = steps.gradient(name) if name else "result"
        if len(indices) == len(miss.elements) == 1 and has_its_shape and steps.idiom:
            place = np.unravel_index(indices[0], failure.shape) if failure.shape else ()
            parts.append(steps.lists(tensor) + "".join(f"[{each}]" for each in place))
        elif len(indices) == 1:
            parts.append(f"{steps.array(tensor)}.item({indices[0]})")
        else:
            is_a_run = list(indices) == list(range(indices[0], indices[-1] + 1))
            picked = f"{indices[0]}:{indices[-1] + 1}" if is_a_run else list(indices)
            parts.append(f"{steps.array(tensor)}.ravel()[{picked}].sum(dtype=float)")
    wanted = miss.expected
    expected = str(wanted) if isinstance(wanted, int) else literals.number(wanted, "float64")
    if math.isnan(wanted):
        condition = "math.isnan(observed)"
    elif math.isinf(wanted) or not miss.bound:
        condition = f"observed == {expected}"
    else:
        difference = f"observed {'+' if wanted < 0 else '-'} {expected.lstrip('-')}" if wanted else "observed"
        # Rounded, unless that would let the wrong number pass.
        is_close = abs(miss.observed - wanted) < 1.1 * miss.bound
        condition = f"abs({difference}) <= {miss.bound:.{9 if is_close else 2}g}"
    return _asserting(" + ".join(parts), condition, str(wanted))


def _of_the_tensor(steps: Steps, failure: Failure) -> list[str]:
    """Its type, shape, dtype or device."""
    case, aspect, shape = steps.case, failure.aspect, list(failure.shape)
    subject = steps.gradient(failure.subject) if failure.subject else "result"
    if aspect is Aspect.INFERRED_SHAPE:
        fits = f"len(observed) == {len(shape)} and all(a in (b, -1) for a, b in zip(observed, {shape}))"
        tensors = f"tensors = [{', '.join(case.tensors)}]"
        return [tensors, *_asserting(f"list({steps.target.mode.infer})", fits, str(shape))]
    if aspect is Aspect.INFERRED_DTYPE:
        fits = f"observed == {steps.read('dtype_of', 'result')}"
        tensors = f"tensors = [{', '.join(case.tensors)}]"
        return [tensors, *_asserting(steps.target.mode.infer_dtype, fits, failure.expected)]
    if failure.symptom == "missing":
        return [f'assert {subject} is not None, "expected: a gradient{OBSERVED}None"']
    if aspect in (Aspect.TYPE, Aspect.GRADIENT_TYPE):
        is_tensor = f"{subject} is not None and {steps.read('is_tensor', subject)}"
        is_tensor += " or isinstance(result, (int, tuple, list))" * case.op.is_metadata
        return _asserting(f"type({subject}).__name__", is_tensor, "a tensor")
    if aspect in (Aspect.SHAPE, Aspect.GRADIENT_SHAPE):
        is_claimed = failure.observed.endswith("elements")
        found = f"{steps.array(subject)}.shape" if is_claimed else steps.read("shape_of", subject)
        if case.op.is_metadata:
            found = f"np.shape(result) if isinstance(result, (int, tuple, list)) else {found}"
        return _asserting(f"list({found})", f"observed == {shape}", str(shape))
    if aspect in (Aspect.DTYPE, Aspect.GRADIENT_DTYPE):
        has_it = f"{failure.expected!r} in re.split('[^a-z0-9]', observed.lower())"
        return _asserting(f"str({steps.read('dtype_of', subject)})", has_it, failure.expected)
    first = steps.read("device_of", next(iter(case.tensors)))
    return _asserting(
        f"str({steps.read('device_of', subject)})", f"observed == str({first})", "that of the input"
    )


def _of_memory(steps: Steps, failure: Failure) -> tuple[str, list[str]]:
    """The line before the pass that is to blame, and those after it."""
    name = failure.subject
    if failure.symptom != OVERRUN:
        return f"before = {steps.lists(name)}", _asserting(
            steps.lists(name), "repr(observed) == repr(before)", "{before}"
        )
    both = f"[{steps.array(steps.read('base_of', name))}, {steps.array(name)}]"
    counts = f"anywhere, inside = [(~np.isclose(a, b, 0, 0, True)).sum() for a, b in zip(before, {both})]"
    return f"before = {both}", [
        counts,
        *_asserting("anywhere - inside", "observed == 0", "0 writes outside the view"),
    ]


def _of_an_answer(steps: Steps, failure: Failure, verdict: Verdict, calls: list[str]) -> list[str]:
    """For a call that raises or dies, or that should have been refused."""
    case = steps.case
    results = list(map(steps.gradient, case.derivatives)) if failure.backward else ["result"]
    if steps.idiom is None or steps.idiom.is_lazy:  # it may compute, and so raise, only when asked
        calls = [*calls, f"print({', '.join(map(steps.lists, results))})"]
    if failure.aspect.is_fatal and steps.idiom is None:
        return calls  # a guard goes around them
    if case.invalid or failure.aspect is Aspect.ACCEPTS:
        accepted = f'else:\n    raise AssertionError(f"expected: an error{OBSERVED}{{result}}")'
        return [
            f"try:\n{indented(calls)}\nexcept Exception:\n    pass",
            *[accepted] * (failure.check == "accepts"),
        ]
    if failure.backward:
        return [*calls, f"assert {results[0]} is not None"]
    if verdict.choices or verdict.expected_shape is None or case.op.is_metadata or not steps.idiom:
        return [*calls, "assert result is not None"]  # a convention may decide its shape
    return [*calls, f"assert list({steps.read('shape_of', 'result')}) == {list(verdict.expected_shape)}"]


def judging(steps: Steps, failure: Failure, verdict: Verdict) -> list[str]:
    """What follows the inputs."""
    case, forward, backward = steps.case, steps.forward(), []
    if failure.backward:
        dtype = verdict.observed_dtype if verdict.observed_dtype in FORMATS else case.dtype
        shape = verdict.expected_shape if verdict.observed_shape is None else verdict.observed_shape
        lines, cotangent = steps.cotangent(shape or (), dtype)
        if failure.subject == "cotangent" and not lines:
            lines, cotangent = [f"cotangent = {cotangent or steps.cotangent((1,), dtype)[1]}"], "cotangent"
        forward += lines + steps.tensors({name: case.tensors[name] for name in verdict.changed})
        forward += steps.tensors(manners.extras(case) if case.manner is Manner.STALE else {})
        backward = steps.backward(cotangent)
    if failure.aspect.is_mutation:
        before, after = _of_memory(steps, failure)
        return [*forward, before, *backward, *after] if failure.backward else [before, *forward, *after]
    if failure.aspect.is_about_errors:
        return _of_an_answer(steps, failure, verdict, forward + backward)
    check = _of_numbers(steps, failure, verdict) if failure.miss else _of_the_tensor(steps, failure)
    return forward + backward + check
