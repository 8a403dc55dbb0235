"""The one judge: how a returned value or gradient measures up, for a catalogue op or a user's.

The strict bound is tried first, and then the op's allowances, one more at a time.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.reference import bias, higher_order, kinks
from opconform.reference.axes import reduced_axes
from opconform.reference.comparison import (
    UNJUDGED,
    Grade,
    Miss,
    compare,
    compare_exactly,
    last_place,
    margin,
    symptom_of,
    worst_of,
)
from opconform.reference.dtypes import FLOAT8, FORMATS, Array, carrier, represent
from opconform.reference.overflow import at_end_of_range, formula_overflows
from opconform.reference.witnesses import OUTPUT, Allowance, Run, Witnesses

Granted = Sequence[Allowance]


class Judge:
    """Grades what one call returned. Use under `np.errstate(all="ignore")`: NaN and overflow are ordinary."""

    def __init__(self, witnesses: Witnesses, result_dtype: str, allowances: Granted) -> None:
        self._witnesses, self._result_dtype, self._allowances = witnesses, result_dtype, allowances
        self._known, self._precision, self.value = witnesses.known, witnesses.precision, witnesses.value
        self._is_another_result = False  # valid, but not the reference's, as in an unsorted topk
        self._errors: dict[tuple[Allowance, str], Array] = {}

    def grade_value(self, observed: Array) -> Grade:
        expected, also_right = self.value, self._known.also_right
        if not self._values_agree:
            return UNJUDGED
        if expected.dtype.kind == "f":
            grade = self._grade_floats(observed)
        else:
            expected = expected.astype(self._result_dtype)  # a narrow integer result wraps
            is_integral = observed.dtype.kind in "iu" and expected.dtype.kind in "iu"
            # In a wider dtype, only that is the finding.
            got = observed.astype(expected.dtype) if is_integral else observed
            exactly = compare_exactly(got.ravel(), expected.ravel())
            grade = self._leniently(
                lambda granted: UNJUDGED if self._error(OUTPUT, granted).any() else exactly
            )
        if grade.miss and also_right is not None and also_right(self._witnesses.arguments, observed):
            grade, self._is_another_result = Grade("pass"), True
        return replace(grade, expected={OUTPUT: expected})

    def grade_gradients(self, observed: Mapping[str, Array]) -> Grade:
        witnesses = self._witnesses
        if not witnesses.has_gradients() or not self._values_agree:
            return UNJUDGED
        if witnesses.tangents:
            grade = UNJUDGED if self._is_another_result else higher_order.grade(witnesses, observed)
            return replace(
                grade, expected={name: witnesses.exact.get(name, np.zeros(0)) for name in observed}
            )
        flat = {name: each.astype(np.float64).ravel() for name, each in observed.items()}
        jointly = self._known.at_joint_ties
        joint = jointly(witnesses.arguments, witnesses.cotangent, flat, self._precision) if jointly else None
        grade = joint or worst_of([self._grade_gradient(name, each) for name, each in flat.items()])
        if grade.status == "pass" and self._known.kinks and len(flat) > 1:
            grade = worst_of([grade, self._grade_jointly(flat)])
        for name, each in flat.items():
            grade = self._require_finite(grade, name, np.where(self._defined(name), each, 0))
        if not witnesses.confirm_gradients(grade.miss is not None):
            return UNJUDGED
        return replace(grade, expected={name: witnesses.exact[name] for name in observed})

    @functools.cached_property
    def _values_agree(self) -> bool:
        expected, second = self.value.ravel(), self._witnesses.second_value
        if second is None or np.array_equal(second.ravel(), expected, equal_nan=expected.dtype.kind == "f"):
            return True
        if expected.dtype.kind != "f" or self._known.exact:
            return False
        floor, second = last_place(expected, self._precision), second.astype(np.float64).ravel()
        deciding = [each for each in self._allowances if each.decides]
        return self._compare(OUTPUT, second, expected, floor, deciding).miss is None

    def _grade_floats(self, observed: Array) -> Grade:
        expected, flat = self.value.ravel(), observed.astype(np.float64).ravel()
        floor = last_place(expected, self._precision)
        if self._known.exact and self._result_dtype in FORMATS:
            expected = represent(expected, self._result_dtype)  # a fill value such as 0.1 may be among them
            if observed.dtype == carrier(self._result_dtype):  # else the dtype is the finding
                floor = np.full(expected.shape, self._precision.underflow)
            return self._require_finite(
                compare(OUTPUT, flat, expected, floor, self._precision, None), OUTPUT, flat, expected
            )
        if self._result_dtype not in (*FORMATS, *FLOAT8):
            if not np.isfinite(expected).all():
                return UNJUDGED  # no integer is right
            floor = floor + (expected != np.rint(expected))  # a fraction may be cut off either way
        grade = self._leniently(functools.partial(self._compare, OUTPUT, flat, expected, floor))
        return self._require_finite(self._require_balance(grade, OUTPUT, flat, expected), OUTPUT, flat)

    def _defined(self, name: str) -> Array:
        """A flat mask of the elements that have a gradient."""
        x, defined = self._witnesses.inputs[name], np.isfinite(self._witnesses.exact[name])
        if self._known.has_marks and (left_out := self._known.left_out(x)).any():
            axes = reduced_axes(self._known.along(self._witnesses.arguments), x.ndim)
            defined = defined & np.any(~left_out, axes, keepdims=True)  # a row may have no entry left
        return np.ravel(defined)

    def _grade_gradient(self, name: str, observed: Array) -> Grade:
        witnesses, known, precision = self._witnesses, self._known, self._precision
        x, defined = witnesses.inputs[name], self._defined(name)
        if name in witnesses.near_kink:
            defined &= ~(np.broadcast_to(witnesses.near_kink[name], x.shape).ravel() & np.isfinite(observed))
        if not defined.any():
            return UNJUDGED if x.size else Grade("pass")
        graded, wanted = observed, witnesses.exact[name].ravel()
        if not defined.all():
            graded, wanted = np.where(defined, graded, 0), np.where(defined, wanted, 0)
        if known.at_ties and (
            grade := known.at_ties(witnesses.arguments, witnesses.cotangent, graded, precision)
        ):
            return grade
        if known.selects and witnesses.arguments.get("ties") is None:
            # Several results may draw on one element, and their cotangents may cancel.
            largest = np.abs(witnesses.cotangent).max(initial=0)
            tolerance = last_place(np.where(wanted != 0, 2 * largest, 0), precision)
            tolerance += 2.0**-46 * largest  # the sums are made in float64
            return kinks.check_ties(name, x, known.along(witnesses.arguments), graded, wanted, tolerance)

        def under(granted: Granted) -> Grade:
            grade = self._compare(name, graded, wanted, last_place(wanted, precision), granted)
            if grade.status == "pass" or not known.kinks:
                return grade
            return self._grade_at_kinks(name, graded, defined, granted)

        grade = self._require_balance(self._leniently(under), name, graded, wanted)
        return witnesses.grade_total(name, observed, defined, grade) if grade.status == "unjudged" else grade

    def _grade_at_kinks(self, name: str, observed: Array, defined: Array, granted: Granted) -> Grade:
        """Each element must lie between its one-sided values."""
        x, precision, nearby = (
            self._witnesses.inputs[name],
            self._precision,
            [run[name] for run in self._nearby],
        )
        ends = (kinks.sum_to(end(nearby, 0), x.shape).ravel() for end in (np.min, np.max))
        low, high = (np.where(defined, end, 0) for end in ends)
        # Each term is rounded, and so is each partial sum.
        share = precision.eps + nearby[0].size / x.size / 2 * precision.accumulator_eps
        summing = np.where(high > low, share * kinks.sum_to(np.max(np.abs(nearby), 0), x.shape).ravel(), 0)
        floor = last_place(np.maximum(-low, high), precision) + summing + (high - low) / 2
        return self._compare(name, observed, (low + high) / 2, floor, granted, jump=high - low)

    def _grade_jointly(self, observed: Mapping[str, Array]) -> Grade:
        """At a kink each input has a range, but the inputs must pick the same point of it."""
        names, exact = list(observed), self._witnesses.exact
        if len({exact[name].shape for name in names}) > 1:
            return Grade("pass")
        total, size = np.sum([*observed.values()], 0), np.sum(np.abs([*observed.values()]), 0)
        floor = 8 * last_place(size, self._precision)
        if np.all(np.abs(total - sum(exact[name].ravel() for name in names)) <= floor):
            return Grade("pass")
        totals = [np.sum([each[name].ravel() for name in names], 0) for each in self._nearby]
        low, high = np.min(totals, 0), np.max(totals, 0)
        floor = floor + (high - low) / 2 + sum(self._error(name, self._allowances) for name in names)
        grade = compare(OUTPUT, total, (low + high) / 2, floor, self._precision, None)
        if grade.miss is None:
            return Grade("pass")
        elements = tuple((name, grade.miss.elements[0][1]) for name in names)
        return replace(grade, miss=replace(grade.miss, elements=elements))

    @functools.cached_property
    def _nearby(self) -> list[Run]:
        """Gradients before any sum over broadcast axes, since each term may take its own side of a kink."""
        inputs = self._witnesses.broadcast_inputs
        points = [inputs, *kinks.points_nearby(inputs, self._precision.eps)]
        return [self._witnesses.run(point, self._witnesses.cotangent) for point in points]

    def _leniently(self, grade_under: Callable[[Granted], Grade]) -> Grade:
        grade = grade_under(())
        for count, allowance in enumerate(self._allowances if grade.miss else (), 1):
            grade = grade_under(self._allowances[:count])
            if grade.miss is None:
                return replace(grade if allowance.decides else UNJUDGED, allowances=(allowance.name,))
        return grade

    def _error(self, name: str, granted: Granted) -> Array:
        """What the allowances add to the bound. Flat."""
        shape = self._witnesses.expected(name).shape
        for each in granted:
            if each.error and (each, name) not in self._errors:
                error = np.broadcast_to(each.error(self._witnesses, name), shape).ravel()
                self._errors[each, name] = np.where(np.isnan(error), 0, error)
        return np.asarray(sum(self._errors[each, name] for each in granted if each.error))

    def _compare(
        self, name: str, observed: Array, expected: Array, floor: Array, granted: Granted, jump: Any = 0
    ) -> Grade:
        """`jump` is how much of each element's movement is across a kink."""
        error = self._error(name, granted)

        def movement(sample: int) -> Array:
            if np.isinf(error).all():
                return error
            moved = np.maximum(self._witnesses.movement(name, sample, granted) - jump, 0)
            return np.asarray(margin(self._precision) * moved + error)

        return compare(name, observed, expected, floor, self._precision, movement)

    def _require_balance(self, grade: Grade, name: str, observed: Array, expected: Array) -> Grade:
        """In half precision each element's bound is so wide that a fault may fit them all."""
        witnesses, precision, arrays = self._witnesses, self._precision, bias.Witnessed(observed, expected)
        if grade.miss or not precision.is_half or not witnesses.exact:
            return grade
        places = bias.telling_places(arrays, precision)
        if not places.size:
            return grade
        if bias.is_truncated(arrays, places, precision):
            return replace(grade, allowances=(*grade.allowances, bias.TRUNCATION))
        miss = bias.leaning(
            name, arrays, places, precision, lambda sample: witnesses.shift(name, sample, self._allowances)
        )
        if miss is None:
            return grade
        leaning, shown = [each for each in self._allowances if not each.scatters], list(miss.elements[0][1])
        allowed = np.broadcast_to(self._error(name, leaning), expected.shape)[shown].sum()
        if self._known.kinks and name != OUTPUT:  # there any valid subgradient may be chosen every time
            jumps = np.ptp([run[name] for run in self._nearby], axis=0)
            allowed += kinks.sum_to(jumps, witnesses.inputs[name].shape).ravel()[shown].sum()
        return (
            Grade("fail", miss, grade.nearest)
            if abs(miss.observed - miss.expected) > miss.bound + allowed
            else grade
        )

    def _require_finite(self, grade: Grade, name: str, observed: Array, picked: Array | None = None) -> Grade:
        """No bound excuses a NaN or infinity in place of a number that the dtype holds, however wide it is.

        `picked` are the right values of an op that computes nothing, and so has no overflow either.
        """
        witnesses, largest = self._witnesses, self._precision.largest
        expected = witnesses.expected(name).ravel() if picked is None else picked
        lost = ~np.isfinite(observed)
        if grade.miss or not lost.any() or not (lost := lost & (np.abs(expected) <= largest)).any():
            return grade
        needed = grade.allowances
        for each in self._allowances:
            if each.non_finite and lost.any():
                excused = np.broadcast_to(
                    each.non_finite(witnesses, name), witnesses.expected(name).shape
                ).ravel()
                excused = lost & excused & (each.excuses_nan | np.isinf(observed))
                lost, needed = lost & ~excused, (*needed, each.name) if excused.any() else needed
        if lost.any() and picked is None:
            lost &= ~(at_end_of_range(witnesses, name) | formula_overflows(witnesses, name))
        if not lost.any():
            return Grade("unjudged", allowances=tuple(dict.fromkeys(needed)))
        first = int(lost.argmax())
        answer, given = float(expected[first]), float(observed[first])
        # Any finite number would have been within the bound.
        miss = Miss(symptom_of(given, answer), ((name, (first,)),), answer, given, largest, beyond_bound=True)
        return Grade("fail", miss)
