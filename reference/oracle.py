"""What one call should return, and how a returned value or gradient measures up."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from opconform.reference import differences, subgradients
from opconform.reference.axes import reduced_axes
from opconform.reference.comparison import (
    UNJUDGED,
    Grade,
    compare,
    compare_exactly,
    distance,
    last_place,
    worst_of,
)
from opconform.reference.dtypes import FORMATS, Array, carrier, repeated, represent
from opconform.reference.lazy import torch
from opconform.reference.overflow import at_end_of_range, bounding, formula_overflows, grade_non_finite
from opconform.reference.record import Arguments, Reference

_OUTPUT = ""


def _identical(first: Array, second: Array) -> bool:
    return first.dtype == second.dtype and first.tobytes() == second.tobytes()


def _with_expected(grade: Grade, expected: Mapping[str, Array]) -> Grade:
    return Grade(grade.status, grade.miss, grade.nearest, expected)


class Oracle:
    """Use under `np.errstate(all="ignore")`: NaN and overflow are ordinary here."""

    def __init__(
        self,
        reference: Reference,
        arguments: Arguments,
        dtype: str,
        result_dtype: str,
        cotangent: Array | None,
    ) -> None:
        self._reference, self._arguments, self._result_dtype = reference, arguments, result_dtype
        self._precision = FORMATS.get(dtype) or FORMATS.get(result_dtype, FORMATS["float64"])
        self.value: Array = np.asarray(reference.numpy(**arguments))
        self._inputs = {} if cotangent is None else {n: arguments[n] for n in reference.inputs(arguments)}
        self._cotangent = repeated(np.zeros(1) if cotangent is None else cotangent, self.value.shape)
        self._samples: dict[int, dict[str, Array]] = {}

    def grade_value(self, observed: Array) -> Grade:
        grade, also_right = self._grade_value(observed), self._reference.also_right
        if grade.status == "fail" and also_right is not None and also_right(self._arguments, observed):
            return Grade("pass", expected=grade.expected)
        return grade

    def _grade_value(self, observed: Array) -> Grade:
        expected, second = self.value.ravel(), self._exact[_OUTPUT].ravel()
        if expected.dtype.kind != "f":
            if not np.array_equal(second, expected):
                return UNJUDGED
            expected = expected.astype(self._result_dtype)  # a narrow integer result wraps
            if observed.dtype.kind in "iu" and expected.dtype.kind in "iu":
                observed = observed.astype(expected.dtype)  # in a wider dtype, only that is the finding
            grade = compare_exactly(observed.ravel(), expected)
            return _with_expected(grade, {_OUTPUT: expected.reshape(self.value.shape)})
        floor = last_place(expected, self._precision)
        if self._reference.exact and self._result_dtype in FORMATS:
            if not np.array_equal(second, expected, equal_nan=True):
                return UNJUDGED
            # Rounded, since a fill value such as 0.1 may be among them.
            expected = represent(expected, self._result_dtype)
            if observed.dtype == carrier(self._result_dtype):  # else the dtype is the finding
                floor = np.full(expected.shape, self._precision.underflow)
            flat = observed.astype(np.float64).ravel()
            grade = compare(_OUTPUT, flat, expected, floor, self._precision, None)
            grade = grade_non_finite(  # nothing is computed, so nothing overflows
                grade, {_OUTPUT: flat}, {_OUTPUT: expected}, self._precision, lambda _: np.array(False)
            )
            return _with_expected(grade, {_OUTPUT: self.value})
        if self._result_dtype not in FORMATS:
            if not np.isfinite(expected).all():
                return UNJUDGED  # no integer is right
            floor = floor + (expected != np.rint(expected))  # a fraction may be cut off either way
        if (
            not _identical(second, expected)
            and self._compare(_OUTPUT, second, expected, floor).status == "fail"
        ):
            return UNJUDGED
        flat = observed.astype(np.float64).ravel()
        grade = self._compare(_OUTPUT, flat, expected, floor)
        grade = grade_non_finite(grade, {_OUTPUT: flat}, {_OUTPUT: expected}, self._precision, self._excused)
        return _with_expected(grade, {_OUTPUT: self.value})

    def grade_gradients(self, observed: Mapping[str, Array]) -> Grade:
        if not self._differentiable_here() or not self._gradients_confirmed():
            return UNJUDGED
        flat = {name: each.astype(np.float64).ravel() for name, each in observed.items()}
        grade = worst_of([self._grade_gradient(name, each) for name, each in flat.items()])
        if grade.status == "pass" and self._reference.kinks and len(flat) > 1:
            grade = worst_of([grade, self._grade_jointly(flat)])
        defined = {name: np.where(self._defined(name), self._exact[name].ravel(), np.nan) for name in flat}
        grade = grade_non_finite(grade, flat, defined, self._precision, self._excused)
        return _with_expected(grade, {name: self._exact[name] for name in observed})

    def _defined(self, name: str) -> Array:
        """A flat mask of the elements that have a gradient."""
        x, defined = self._inputs[name], np.isfinite(self._exact[name])
        if self._reference.has_marks and (left_out := self._reference.left_out(x)).any():
            axes = reduced_axes(self._reference.along(self._arguments), x.ndim)
            defined = defined & np.any(~left_out, axes, keepdims=True)  # a row may have no entry left
        return np.ravel(defined)

    def _excused(self, name: str) -> Array:
        """A flat mask of the elements that may be NaN or infinite, though the answer is not."""
        from opconform.reference.rounding import LimitedRange

        def run(cotangent: Array | None) -> dict[str, Array]:
            return self._run_torch({}, self._cotangent if cotangent is None else cotangent)

        exact, precision, unavoidable = self._exact, self._precision, self._reference.unavoidable
        named = unavoidable(self._arguments, precision).get(name, False) if unavoidable else False
        return np.asarray(
            np.broadcast_to(named, exact[name].shape).ravel()
            | at_end_of_range(exact[name], precision)
            | formula_overflows(name, run, exact, self._cotangent, precision, LimitedRange)
        )

    def _grade_gradient(self, name: str, observed: Array) -> Grade:
        expected = self._exact[name].ravel()
        x, axis = self._inputs[name], self._reference.along(self._arguments)
        defined = self._defined(name)
        if name in self._near_kink:
            defined &= ~(np.broadcast_to(self._near_kink[name], x.shape).ravel() & np.isfinite(observed))
        if not defined.any():
            return UNJUDGED if expected.size else Grade("pass")
        graded, wanted = observed, expected
        if not defined.all():
            graded, wanted = np.where(defined, observed, 0), np.where(defined, expected, 0)
        at_ties = self._reference.at_ties
        if at_ties and (grade := at_ties(self._arguments, self._cotangent, graded, self._precision)):
            return grade
        if self._reference.selects and self._arguments.get("ties") is None:
            # Several results may draw on one element, and their cotangents may cancel.
            reach = np.where(expected != 0, 2 * np.abs(self._cotangent).max(initial=0), 0)
            tolerance = last_place(reach, self._precision)
            tolerance += 2.0**-46 * np.abs(self._cotangent).max(initial=0)  # the sums are made in float64
            return subgradients.check_ties(name, x, axis, graded, wanted, tolerance)
        floor = last_place(wanted, self._precision)
        grade = self._compare(name, graded, wanted, floor)
        if grade.status != "pass" and self._reference.kinks:
            nearby = [each[name] for each in self._gradients_nearby]
            ends = (subgradients.sum_to(end(nearby, 0), x.shape).ravel() for end in (np.min, np.max))
            low, high = (np.where(defined, end, 0) for end in ends)
            sizes, terms = (
                subgradients.sum_to(np.max(np.abs(nearby), 0), x.shape).ravel(),
                nearby[0].size / x.size,
            )
            # Each term is rounded, and so is each partial sum.
            share = self._precision.eps + terms / 2 * self._precision.accumulator_eps
            summing = np.where(high > low, share * sizes, 0)
            floor = last_place(np.maximum(-low, high), self._precision) + summing + (high - low) / 2
            grade = self._compare(name, graded, (low + high) / 2, floor, slack=(high - low))
        if grade.status == "unjudged" and self._reference.conserves:
            return subgradients.check_sums(
                name, x, axis, observed, np.where(defined, expected, np.nan), self._cotangent
            )
        return grade

    def _grade_jointly(self, observed: Mapping[str, Array]) -> Grade:
        """At a kink each input has a range, but the inputs must pick the same point of it."""
        names = list(observed)
        if len({self._inputs[name].shape for name in names}) > 1:
            return Grade("pass")
        total, size = np.sum([*observed.values()], 0), np.sum(np.abs([*observed.values()]), 0)
        floor = 8 * last_place(size, self._precision)
        if np.all(np.abs(total - sum(self._exact[name].ravel() for name in names)) <= floor):
            return Grade("pass")
        totals = [np.sum([each[name].ravel() for name in names], 0) for each in self._gradients_nearby]
        low, high = np.min(totals, 0), np.max(totals, 0)
        grade = compare("", total, (low + high) / 2, floor + (high - low) / 2, self._precision, None)
        if grade.miss is None:
            return Grade("pass")
        elements = tuple((name, grade.miss.elements[0][1]) for name in names)
        return replace(grade, miss=replace(grade.miss, elements=elements))

    def _compare(self, name: str, observed: Array, expected: Array, floor: Array, slack: Any = 0) -> Grade:
        def movement(sample: int) -> Array:
            from opconform.reference.rounding import margin

            overflowed = np.isinf(self._rounded(sample)[_OUTPUT]) & np.isfinite(self.value)
            if not self._in_range or (name != _OUTPUT and overflowed.any()):
                return np.full(expected.shape, np.inf)
            moved = distance(self._rounded(sample)[name].ravel(), self._exact[name].ravel(), self._precision)
            return np.asarray(margin(self._precision) * np.maximum(moved - slack, 0))

        return compare(name, observed, expected, floor, self._precision, movement)

    def _differentiable_here(self) -> bool:
        masks = self._reference.has_marks
        for value in (each for each in self._arguments.values() if isinstance(each, np.ndarray)):
            finite = np.isfinite(value)
            if not finite.all() and not (finite | self._reference.left_out(value)).all():
                return False
        representable = np.abs(self.value) <= self._precision.largest
        return bool((representable | (self._cotangent == 0) if masks else representable).all())

    def _gradients_confirmed(self) -> bool:
        def function(inputs: Mapping[str, Array]) -> Array:
            return np.asarray(self._reference.numpy(**{**self._arguments, **inputs}))

        smooth = self._exact | {
            n: np.where(near, np.nan, self._exact[n])
            for n, near in self._near_kink.items()
            if n in self._inputs
        }
        if self._arguments.get("ties") != "full" and differences.confirms(
            function, self._inputs, self._cotangent, smooth
        ):
            return True
        if not (self._reference.kinks or self._reference.selects or self._reference.at_ties):
            return False
        # A difference across a kink proves nothing, so the witnesses meet a little way off.
        random = np.random.default_rng(0)
        point = {
            name: np.asarray(x + random.uniform(-0.01, 0.01, x.shape) * np.maximum(np.abs(x), 1))
            for name, x in self._inputs.items()
        }
        return differences.confirms(function, point, self._cotangent, self._run_torch(point, self._cotangent))

    @cached_property
    def _near_kink(self) -> Mapping[str, Array]:
        near_kink = self._reference.near_kink
        return {} if near_kink is None else near_kink(self._arguments, self._precision)

    @cached_property
    def _in_range(self) -> bool:
        in_range = self._reference.in_range
        return in_range is None or in_range(self._arguments, self._precision)

    @cached_property
    def _exact(self) -> dict[str, Array]:
        return self._run_torch({}, self._cotangent)

    @cached_property
    def _gradients_nearby(self) -> list[dict[str, Array]]:
        """Before any sum over broadcast axes, since each term may take its own side of a kink."""
        shape = np.broadcast_shapes(*(x.shape for x in self._arguments.values() if isinstance(x, np.ndarray)))
        inputs = {name: np.broadcast_to(x, shape) for name, x in self._inputs.items()}
        points = [inputs, *subgradients.points_nearby(inputs, self._precision.eps)]
        return [self._run_torch(point, self._cotangent) for point in points]

    def _rounded(self, sample: int) -> dict[str, Array]:
        from opconform.reference.rounding import CoarseRounding

        if sample not in self._samples:
            keep_ties = self._reference.kinks or self._reference.selects or sample % 4 == 2
            rounding = CoarseRounding(self._precision, sample, keep_ties)
            moved = {
                name: rounding.perturb(value)
                for name, value in self._arguments.items()
                if isinstance(value, np.ndarray)
                and value.dtype.kind == "f"
                and not self._reference.exact_inputs
            }
            cotangent = rounding.perturb(self._cotangent)
            with rounding, bounding():
                self._samples[sample] = self._run_torch(moved, cotangent)
        return self._samples[sample]

    def _run_torch(self, changed: Mapping[str, Array], cotangent: Array) -> dict[str, Array]:
        """The output, and the gradient of each differentiable input under that input's name."""
        arguments = {
            name: torch.from_numpy(value.copy()) if isinstance(value, np.ndarray) else value
            for name, value in {**self._arguments, **changed}.items()
        }
        leaves = [arguments[name].requires_grad_() for name in self._inputs]
        with contextlib.nullcontext() if torch.is_grad_enabled() else torch.enable_grad():
            output = self._reference.torch(**arguments)
        results = {_OUTPUT: output.detach().numpy()}
        if leaves and output.requires_grad:
            # Straight to the engine: torch.autograd.grad first imports sympy, which takes a second.
            gradients = torch.autograd.Variable._execution_engine.run_backward(
                (output,), (torch.from_numpy(cotangent),), False, False, tuple(leaves), True, False
            )
            return results | {
                name: np.zeros(x.shape) if each is None else each.numpy()
                for (name, x), each in zip(self._inputs.items(), gradients, strict=True)
            }
        return results | {name: np.full(x.shape, np.nan) for name, x in self._inputs.items()}
