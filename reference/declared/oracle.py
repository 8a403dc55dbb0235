"""How a result measures up to a user's reference.

Nothing is known of the op but its code. So a miss is a failure only once every innocent cause is ruled
out: no authority at NaN or overflow, another formula's rounding, a kink or tie nearby, a wrong witness.
Rounding and kinks explain no NaN or infinity, though.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from opconform.reference import differences
from opconform.reference.comparison import (
    UNJUDGED,
    Grade,
    Miss,
    compare,
    compare_exactly,
    distance,
    last_place,
    worst_of,
)
from opconform.reference.declared.call import Call, Unusable
from opconform.reference.declared.function import OUTPUT, Run, Untraceable, UserFunction
from opconform.reference.declared.steps import ExtremesDetached, Overflowing, Rounding, Watch
from opconform.reference.dtypes import FORMATS, Array, FloatFormat, repeated
from opconform.reference.overflow import at_end_of_range, formula_overflows, grade_non_finite
from opconform.reference.rounding import margin

_PAIRS = 3  # of runs that err in opposite directions, to find a kink
_JUMPS = 8  # how many times the largest jump seen another side of a kink may be off
_COARSER = 12  # bits fewer than float64's, to see whether a movement shrinks with the rounding


def is_derivative(function: UserFunction, call: Call, exact: Run) -> bool:
    """Whether a finite difference confirms autograd, as it will not after `detach`."""
    assert call.cotangent is not None
    inputs = {name: call.floats[name] for name in call.differentiable if name in exact}
    forward, cotangent = replace(call, differentiable=()), repeated(call.cotangent, exact[OUTPUT].shape)
    return not inputs or differences.confirms(
        lambda x: function.run(forward, x)[OUTPUT], inputs, cotangent, exact
    )


class UserOracle:
    """Use under `np.errstate(all="ignore")`. Making one raises whatever the reference does."""

    def __init__(
        self, function: UserFunction, call: Call, dtype: str, masked: Collection[str], is_detached: bool
    ) -> None:
        """`masked` are the inputs in which -inf is valid. `is_detached`: see `is_derivative`."""
        self._function, self._call, self._masked, self._is_detached = function, call, masked, is_detached
        self._numpy = function.in_numpy(call) if function.library == "numpy" else None
        self._exact: Run = {}
        with contextlib.suppress(Untraceable):
            self._exact = function.run(call)
        if self._numpy is not None and self._numpy.shape != np.shape(self._exact.get(OUTPUT, [[[]]])):
            self._exact = {}
        self.value: Array = self._exact[OUTPUT] if self._exact else np.asarray(self._numpy)
        # A kernel may be as narrow as its reference asks to be.
        self._named = function.named
        floats = (FORMATS[name] for name in (dtype, *call.dtypes.values(), *self._named) if name in FORMATS)
        self._precision = min(floats, key=lambda each: each.bits)
        self._samples: dict[int, Run] = {}

    def grade_value(self, observed: Array) -> Grade:
        grade = UNJUDGED
        with self._unless_it_raises():
            if self.value.dtype.kind != "f":
                grade = compare_exactly(observed.ravel(), self.value.ravel())
                if grade.miss and (not self._exact or not self._has_authority(OUTPUT) or self._beyond_kinks):
                    grade = UNJUDGED
            else:
                flat = observed.astype(np.float64).ravel()
                grade = self._grade_non_finite(self._grade(OUTPUT, flat), {OUTPUT: flat})
        return replace(grade if self._witnesses_agree else UNJUDGED, expected={OUTPUT: self.value})

    def grade_gradients(self, observed: Mapping[str, Array]) -> Grade:
        representable = (np.abs(self.value) <= self._precision.largest).all()
        if not (self._exact and self._inputs_are_valid and representable and self._witnesses_agree):
            return UNJUDGED
        for name in observed:
            self._exact.setdefault(name, np.zeros(self._call.floats[name].shape))
        with self._unless_it_raises():
            flat = {name: each.astype(np.float64).ravel() for name, each in observed.items()}
            grade = worst_of([self._grade(name, each) for name, each in flat.items()])
            if grade.miss and self._is_detached:
                raise Unusable(
                    "has a gradient that is not the derivative of its values, as after detach() or item(), "
                    "and the function's gradient differs from it; which is right cannot be told"
                )
            grade = self._grade_non_finite(grade, flat)
            if not grade.miss or self._beyond_kinks or is_derivative(self._function, self._call, self._exact):
                return replace(grade, expected={name: self._exact[name] for name in observed})
        return UNJUDGED

    @contextlib.contextmanager
    def _unless_it_raises(self) -> Iterator[None]:
        """Moved inputs may leave the reference's domain, or change the shape of its result."""
        try:
            yield
        except Unusable:
            raise
        except Exception:
            return

    def _grade(self, name: str, observed: Array) -> Grade:
        expected = (self.value if name == OUTPUT else self._exact[name]).ravel()
        defined = np.isfinite(expected) | (name == OUTPUT)
        if expected.size and not defined.any():
            return UNJUDGED
        observed, expected = np.where(defined, observed, 0), np.where(defined, expected, 0)

        def within(floor: Array, given: Array = observed) -> Grade:
            movement = self._movement(name, defined) if self._exact else None
            return compare(name, given, expected, floor, self._precision, movement)

        floor = last_place(expected, self._precision)
        grade = within(floor)
        if grade.status == "pass":
            return grade
        if not self._exact or not self._has_authority(name):
            return UNJUDGED
        if grade.miss is not None:
            wider = floor + self._leeway(name, expected, defined)
            if within(wider).miss is not None:
                wider += _JUMPS * self._jump(name, defined, self._beyond_kinks)
            grade = within(wider)
        if grade.miss is None:
            return (
                UNJUDGED if name == OUTPUT or not defined.all() else self._grade_total(name, observed, floor)
            )
        native = self._native.get(name)
        if native is not None and within(wider, np.where(defined, native.ravel(), 0)).miss:
            return UNJUDGED  # the reference itself does no better in this dtype
        return grade

    def _grade_non_finite(self, grade: Grade, observed: Mapping[str, Array]) -> Grade:
        expected = {**self._exact, OUTPUT: self.value}
        return grade_non_finite(grade, observed, expected, self._precision, self._excused)

    def _excused(self, name: str) -> Array:
        """A flat mask of the elements that may be NaN or infinite, though the reference is not."""
        if not self._exact or not self._inputs_are_valid or (self._is_detached and name != OUTPUT):
            return np.array(True)  # the reference is no witness
        call = replace(self._call, differentiable=()) if name == OUTPUT else self._call

        def run(cotangent: Array | None) -> Run:
            return self._function.run(
                call if cotangent is None else replace(call, cotangent=cotangent.ravel())
            )

        cotangent = None if call.cotangent is None else repeated(call.cotangent, self.value.shape)
        return np.asarray(
            at_end_of_range(self._exact[name], self._precision)
            | formula_overflows(name, run, self._exact, cotangent, self._precision, Overflowing)
            | self._finite_by_luck(name, call)
        )

    def _finite_by_luck(self, name: str, call: Call) -> Array:
        """Where the reference is only float64's rounding error, as in 0 / 0 for a constant row.

        Such an element moves by its own size, and no less for the rounding being finer.
        """
        exact, finest = self._exact[name].ravel(), FORMATS["float64"]

        def movement(precision: FloatFormat) -> Array:
            moved = np.zeros(exact.shape)
            for seed in range(_PAIRS):
                with Rounding(precision, seed, keep_ties=False):
                    run = self._function.run(call)
                moved = np.maximum(moved, distance(np.ravel(run.get(name, 0.0)), exact, finest))
            return moved

        fine, coarse = movement(finest), movement(replace(finest, bits=finest.bits - _COARSER))
        return np.asarray((16 * fine > np.abs(exact)) & (64 * fine >= coarse))

    def _leeway(self, name: str, expected: Array, defined: Array) -> float:
        """How far off another sound formula may be, where this one happens not to cancel."""
        eps, summing = self._precision.eps, self._precision.accumulator_eps
        largest = np.max(np.abs(expected), where=np.isfinite(expected), initial=0)
        widest = max(self._movement(name, defined)(sample).max() for sample in range(3))
        # Where terms cancel, its roundings may all lean one way, while the sampled ones average out.
        cancelled = max(widest - (16 if self._precision.is_half else 64) * eps * largest, 0)
        terms = max(max(x.shape, default=1) for x in self._call.floats.values())
        return float(max(eps, 32 * summing) * largest + 8 * summing + cancelled * math.sqrt(terms) / 2)

    def _grade_total(self, name: str, observed: Array, floor: Array) -> Grade:
        """Tied elements may share a gradient in any way. A sum that all the ways agree on must hold."""
        expected, everywhere = self._exact[name], np.ones(observed.shape, bool)
        if self._function.only_shifts or not self._watched.choices:
            return UNJUDGED
        untied = [self._function.run(self._call, self._moved(0, by)) for by in (2.0**-46, -(2.0**-46))]
        further = [self._function.run(self._call, self._moved(0, by)) for by in (2.0**-40, -(2.0**-40))]
        # At a true tie the gradient jumps, by as much however small the move.
        least = max(1e-6, np.abs(expected).max() / 10, self._jump(name, everywhere, further) / 2)
        if not self._jump(name, everywhere, untied) > least:
            return UNJUDGED
        # Among many tied inputs one always wins by chance, unless all move alike. Then a tied constant may.
        alike = [self._function.run(self._call, self._moved(None, by)) for by in (2.0**-46, -(2.0**-46))]
        runs = untied + alike + self._beyond_kinks
        jump = self._jump(name, everywhere, runs)
        spread = np.ptp([expected.sum(), *(np.sum(run.get(name, 0)) for run in runs)])
        bound = float(_JUMPS * spread + floor.sum() + jump / 4)
        if not spread < jump / _JUMPS or not abs(observed.sum() - expected.sum()) > bound:
            return UNJUDGED
        elements = ((name, tuple(range(expected.size))),)
        return Grade("fail", Miss("wrong", elements, float(expected.sum()), float(observed.sum()), bound))

    def _jump(self, name: str, defined: Array, runs: list[Run]) -> float:
        flat = [np.ravel(run.get(name, np.zeros(defined.shape)))[defined] for run in (self._exact, *runs)]
        gaps = (distance(a, b, self._precision).max(initial=0) for a, b in itertools.combinations(flat, 2))
        return float(max(gaps, default=0))

    def _moved(self, seed: int | None, by: float) -> dict[str, Array]:
        """The float inputs, zeros too, each moved by up to this fraction; without a seed, by all of it."""
        random, moved = np.random.default_rng(seed or 0), {}
        for name, x in self._call.floats.items():
            sizes = np.maximum(np.abs(np.nan_to_num(x, neginf=0)), self._precision.eps)
            moved[name] = np.asarray(x + by * sizes * (1 if seed is None else random.uniform(-1, 1, x.shape)))
        return moved

    def _movement(self, name: str, defined: Array) -> Callable[[int], Array]:
        def movement(sample: int) -> Array:
            rounded = np.ravel(self._rounded(sample).get(name, np.zeros(defined.shape)))
            moved = distance(rounded, self._exact[name].ravel(), self._precision)
            return np.where(defined, margin(self._precision) * moved, 0)

        return movement

    @cached_property
    def _inputs_are_valid(self) -> bool:
        return all(
            (np.isfinite(x) | ((x == -np.inf) & (name in self._masked))).all()
            for name, x in self._call.floats.items()
        )

    def _has_authority(self, name: str) -> bool:
        """A formula that was written for ordinary numbers does not say what is right beyond them."""
        if not self._inputs_are_valid or np.isnan(self.value).any() or (self.value == np.inf).any():
            return False
        if name != OUTPUT:
            return not self._watched.overflowed
        with Watch(self._stepwise_precision.largest) as watch:
            self._function.run(replace(self._call, differentiable=()))
        return not watch.overflowed

    @cached_property
    def _stepwise_precision(self) -> FloatFormat:
        """A reference that computes in float32 asks the same range of a float16 kernel's steps."""
        sizes = (np.max(np.abs(x), where=np.isfinite(x), initial=0) for x in self._call.floats.values())
        if "float32" in self._named and self._precision.is_half and max(sizes) < self._precision.largest / 16:
            return replace(self._precision, largest=FORMATS["float32"].largest)
        return self._precision

    @cached_property
    def _watched(self) -> Watch:
        watch = Watch(self._precision.largest)
        with watch:
            self._function.run(self._call)
        return watch

    @cached_property
    def _witnesses_agree(self) -> bool:
        if self._numpy is None or not self._exact:
            return True
        if self.value.dtype.kind != "f":
            return np.array_equal(self._numpy, self.value)
        with self._unless_it_raises():
            expected, second = self.value.ravel(), self._numpy.astype(np.float64).ravel()
            floor, movement = last_place(expected, self._precision), self._movement(OUTPUT, np.array(True))
            return compare(OUTPUT, second, expected, floor, self._precision, movement).miss is None
        return False

    @cached_property
    def _native(self) -> Run:
        with contextlib.suppress(Exception):  # not every function has a kernel for each dtype
            return self._function.run_natively(self._call)[0]
        return {}

    @cached_property
    def _beyond_kinks(self) -> list[Run]:
        """Runs on both sides of any kink or tie that a rounding could cross; none if there is none."""
        if not self._watched.choices:
            return []
        bits = self._precision.bits - 2 * self._precision.is_half
        coarser, runs, crossed = replace(self._stepwise_precision, bits=bits), [], False
        for seed, side in itertools.product(range(_PAIRS), (1, -1)):
            moved = self._moved(seed, side * 4 * self._precision.eps)
            rounding = Rounding(coarser, seed, keep_ties=False, side=side)
            with rounding:
                runs.append(self._function.run(self._call, moved))
            crossed |= rounding.choices != self._watched.choices
        return runs if crossed else []

    def _rounded(self, sample: int) -> Run:
        if sample not in self._samples:
            call, rounding = self._call, Rounding(self._stepwise_precision, sample, keep_ties=sample % 4 == 2)
            moved = {name: rounding.perturb(x) for name, x in call.floats.items()}
            if call.cotangent is not None:
                call = replace(
                    call, cotangent=rounding.perturb(repeated(call.cotangent, self.value.shape)).ravel()
                )
            with rounding, ExtremesDetached() if self._function.only_shifts else contextlib.nullcontext():
                self._samples[sample] = self._function.run(call, moved)
        return self._samples[sample]
