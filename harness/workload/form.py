"""The cases of a recorded op: each call as it was made, and others around it.

A backward op trusts its inputs to fit each other, so it is never varied itself. The forward call behind it
is, and its backward pass in plain torch then makes the new call.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases import values
from opconform.cases.case import Case
from opconform.cases.large import MOST_ORDINARY, PERIOD
from opconform.cases.layouts import strides_of
from opconform.cases.recipe import EXAMPLE, OWN_SIZE, REAL, Draft, Factor, Form, Named
from opconform.cases.recorded import PREFIX
from opconform.harness.worker import aten_calls
from opconform.harness.worker.aten_calls import Call
from opconform.harness.workload.op import case_of, dtype_of, why_not_judged, written_by
from opconform.harness.workload.plain_torch import PlainTorch
from opconform.harness.workload.recording import Recording
from opconform.harness.workload.subjects import Subject
from opconform.reference.declared.call import SCATTERS
from opconform.reference.dtypes import FORMATS, Array, carrier, repeated, represent

CALL = "call"
_RECORDED_VALUES, _RECORDED_STRIDES = _AS_RECORDED = tuple(
    Factor(f"recorded {each}", (False, True)) for each in ("values", "strides")
)
_KINDS = ("plain", "positive", "negative", "ties", "constant", "saturated", "offset", "tiny")
_MOST_VARIED = 6  # calls of one op
_MOST_ELEMENTS = 4 * MOST_ORDINARY  # in all the tensors of a case that is not cut from a large one


def _lengths(call: Call) -> list[int]:
    """The distinct ones above 1, the first input's last, as an op works along those."""
    shapes = [each["shape"] for each in call["tensors"].values() or call["results"]]
    return list(dict.fromkeys(n for shape in shapes for n in reversed(shape) if n > 1))[::-1]


def _cut(array: Array, shape: Sequence[int]) -> Array:
    """Its first elements along each axis, repeated where it has too few."""
    if not array.size:
        return np.zeros(shape, array.dtype)
    return np.asarray(
        array[np.ix_(*(np.arange(new) % old for new, old in zip(shape, array.shape, strict=True)))]
    )


def _periodic(array: Array) -> Array:
    """A large case is stored and printed, so its values repeat."""
    return repeated(array.ravel()[:: max(array.size // PERIOD, 1)][:PERIOD], array.shape)


def _within(indices: Array, lengths: Mapping[int, int]) -> Array:
    """Integers stay below the new length of any axis that they may count into."""
    bound = min((new for old, new in lengths.items() if new < old > indices.max(initial=0)), default=0)
    kept = np.where(indices < 0, indices, indices % bound) if bound else indices
    return np.sort(kept) if indices.ndim == 1 and (np.diff(indices) >= 0).all() else np.asarray(kept)


def _filled(draft: Draft, cut: Mapping[str, Any], recorded: Array, dtype: str | None) -> dict[str, Any]:
    """The values and the dtype of one input. A float one takes `dtype`, if that is given."""
    array, dtype = cut["array"], dtype if dtype and cut["dtype"] in FORMATS else cut["dtype"]
    sample = recorded.ravel()[:: max(recorded.size // 4096, 1)]
    # A mask or a step count means something, and a variance keeps its sign.
    if (
        dtype in FORMATS
        and sample.size > 1
        and np.isfinite(sample).all()
        and not draft[_RECORDED_VALUES.name]
    ):
        along, kind, special = -1 if array.ndim else None, draft["values"], draft["special"]
        array = values.fill(draft.random, array.shape, along, dtype, kind, special, values.REAL)
        array = np.abs(array) if sample.min() >= 0 else array
    elif dtype in FORMATS and array.size > MOST_ORDINARY:
        array = _periodic(array)
    return {"array": np.asarray(represent(array, dtype), carrier(dtype)), "dtype": dtype}


def _give_strides(varied: Call, source: Call, layout: str, like_recorded: bool) -> None:
    for name, each in varied["tensors"].items():
        like = source["tensors"][name]["strides"] if like_recorded else None
        strides, offset = strides_of(layout, each["array"].shape, like or ())
        if 0 not in strides or name not in written_by(source["op"]):  # not every kernel refuses that
            each |= {"strides": list(strides), "offset": offset}


class Builder:
    """Builds the cases of one op."""

    def __init__(self, subjects: Sequence[Subject], recording: Recording, plain: PlainTorch) -> None:
        self._subjects, self._recording, self._plain = subjects, recording, plain
        self._named: list[Named] = []
        self._source = functools.lru_cache(_MOST_VARIED)(self._load_source)
        self._free, self._takes = functools.cache(self._find_free), functools.cache(self._try_layout)

    @staticmethod
    def empty_form() -> Form:
        return Form((), lambda draft: None, edges=(), named=())

    def form(self, script: str, dtypes: Sequence[str]) -> Form:
        """If any `dtypes` are given, the calls in others are left out."""
        for place, subject in enumerate(self._subjects):
            source = self._unloaded_source(place) or subject.recorded
            choices = {REAL.name: EXAMPLE, CALL: place, "dtype": dtype_of(subject.recorded)}
            choices |= {each.name: True for each in _AS_RECORDED}
            self._named.append(Named(where(subject.recorded, script), tuple(_lengths(source)), choices))
        return Form(
            (Factor(CALL, self._varied() or (-1,)), *_AS_RECORDED),
            self.build,
            edges=(),
            named=tuple(each for each in self._named if not dtypes or each.choices["dtype"] in dtypes),
            specials=values.specials_without("nan", "inf"),
            kinds=_KINDS,
            depth=0.2,
        )

    def _varied(self) -> tuple[int, ...]:
        """The smallest call of each kind, with all its results, if it can be made small."""
        kinds: dict[object, list[int]] = {}
        for place in sorted(range(len(self._subjects)), key=self._size):
            subject = self._subjects[place]
            call, lengths = subject.recorded, dict.fromkeys(_lengths(subject.recorded), 0)
            options = {
                n: x
                for n, x in aten_calls.with_lengths(call["options"], lengths).items()
                if type(x) is not float
            }
            tensors = [(x["dtype"], [n > 1 for n in x["shape"]]) for x in call["tensors"].values()]
            alike = kinds.setdefault(repr((options, tensors)), [place])
            first = self._subjects[alike[0]]
            if first.recorded is call and first.extreme == subject.extreme and place not in alike:
                alike.append(place)
        usable = (places for places in kinds.values() if self._free(places[0]) is not None)
        return tuple(
            place for places, _ in zip(usable, range(_MOST_VARIED), strict=False) for place in places
        )

    def _size(self, place: int) -> int:
        return aten_calls.size(self._subjects[place].recorded["tensors"].values())

    def _unloaded_source(self, place: int) -> Call | None:
        """The call to vary; None if there is none."""
        subject = self._subjects[place]
        if "backward" not in subject.call["op"]:
            return subject.call
        if subject.recorded["forward"] is None:
            return None
        forward = self._recording.calls[subject.recorded["forward"]]
        if "unfit" in forward or why_not_judged(forward["op"]):
            return None
        return forward if forward["is_whole"] else next(iter(forward["cuts"]), None)

    def _load_source(self, place: int) -> Call | None:
        source = self._unloaded_source(place)
        return source and self._recording.loaded(source)

    def _find_free(self, place: int) -> list[int] | None:
        """The lengths that can change alone, tried from the longest down. None if no call is small."""
        source = self._source(place)
        if source is None:
            return None
        lengths: dict[int, int] = {}
        # Shorter axes would make an index repeat, and then no one answer is right.
        is_held = source["op"].removeprefix(PREFIX).rstrip("_") in SCATTERS
        for length in () if is_held else sorted(_lengths(source), reverse=True):
            shorter = {length: min(length - 1, 5 + len(lengths))}
            if self._captured(place, self._resized(source, lengths | shorter), 2**24):
                lengths |= shorter
        is_small = self._captured(place, self._resized(source, lengths), _MOST_ELEMENTS // 2)
        return [each for each in _lengths(source) if each in lengths] if is_small else None

    def _try_layout(self, place: int, layout: tuple[str, bool]) -> bool:
        """Once and in the script's dtype, since with some values a kernel that ignores strides is right."""
        source, free = self._source(place), self._free(place)
        assert source is not None and free is not None
        varied = self._resized(source, {old: min(old, 3 + turn) for turn, old in enumerate(free)})
        _give_strides(varied, source, *layout)
        return self._captured(place, varied, _MOST_ELEMENTS) is not None

    def _captured(self, place: int, source: Call, most: int, cotangent: Array | None = None) -> Call | None:
        cotangent = np.ones(1) if cotangent is None else cotangent
        return self._plain.captured(source, self._subjects[place].call, cotangent, most)

    @staticmethod
    def _resized(source: Call, lengths: Mapping[int, int]) -> Call:
        tensors = {}
        for name, each in source["tensors"].items():
            array = _cut(each["array"], [lengths.get(n, n) for n in each["shape"]])
            array = _within(array, lengths) if array.dtype.kind == "i" else array
            tensors[name] = each | {"array": array, "shape": list(array.shape), "strides": None, "offset": 0}
        options = aten_calls.with_lengths(source["options"], dict(lengths))
        return {"op": source["op"], "options": options, "tensors": tensors}

    def build(self, draft: Draft) -> Case | None:
        if draft[CALL] < 0:
            return None
        return self._real(draft) if draft.real else self._nearby(draft, draft[CALL])

    def _real(self, draft: Draft) -> Case | None:
        """At its own size, only the values may differ, so that a failure can be written down briefly."""
        subject, named = self._subjects[draft[CALL]], self._named[draft[CALL]]
        is_as_named = all(draft[name] == level for name, level in named.choices.items() if name != REAL.name)
        if (
            not is_as_named
            or draft.shape != named.shape
            or any(draft[f.name] != f.levels[0] for f in draft.op.factors[1:4])
        ):
            return None
        call = self._recording.loaded(subject.call)
        if draft.real == OWN_SIZE:
            tensors = call["tensors"].items()
            is_free = {n: x["dtype"] in FORMATS and 0 not in (x["strides"] or ()) for n, x in tensors}
            call["tensors"] = {
                n: x | {"array": _periodic(x["array"])} if is_free[n] else x for n, x in tensors
            }
        return case_of(draft.op, call, subject.result, subject.extreme)

    def _nearby(self, draft: Draft, place: int) -> Case | None:
        source, free, subject = self._source(place), self._free(place), self._subjects[place]
        if source is None or free is None:
            return None
        own = _lengths(source)
        if len(draft.shape) == len(own):
            lengths = {old: new for old, new in zip(own, draft.shape, strict=True) if old in free}
        else:
            lengths = dict(zip(free[::-1], (*draft.shape[::-1], *[2, 3] * len(free)), strict=False))
        # Only on the way down from a real size is a case large.
        is_large = math.prod(draft.shape) > MOST_ORDINARY and all(new <= old for old, new in lengths.items())
        most = 2**24 if is_large else _MOST_ELEMENTS
        if sum(math.prod(lengths.get(n, n) for n in x["shape"]) for x in source["tensors"].values()) > most:
            return None
        varied, usual = self._resized(source, lengths), dtype_of(subject.recorded)
        floats = {each["dtype"] for each in source["tensors"].values()} & set(FORMATS)
        if draft.dtype != usual and not (floats == {usual} and draft.dtype in FORMATS):
            return None
        layout = draft["layout"], draft[_RECORDED_STRIDES.name]
        if not self._takes(place, layout):
            return None
        for name, each in varied["tensors"].items():
            each |= _filled(
                draft, each, source["tensors"][name]["array"], draft.dtype if draft.dtype != usual else None
            )
        _give_strides(varied, source, *layout)
        call = self._captured(place, varied, most, draft.random.standard_normal(PERIOD))
        result = next(
            (x for x in (call or {}).get("results", ()) if x["output"] == subject.result["output"]), None
        )
        if call is None or result is None:
            return None
        case = replace(case_of(draft.op, call, result), may_be_spared=True)
        if source["op"] == call["op"] and not draft[_RECORDED_VALUES.name]:
            simple = {
                n: replace(x, simple=(1, 2))
                for n, x in case.tensors.items()
                if x.dtype in FORMATS and x.layout == "contiguous"
            }
            case = replace(case, tensors={**case.tensors, **simple})
        return case if case.dtype == draft.dtype else None


def where(call: Call, script: str) -> str:
    """Such as "the backward pass of train.py:12"."""
    line = f"{script}:{call['line']}" if call["line"] else script
    return f"the backward pass of {line}" if call["is_backward"] else line
