"""The form of an op whose inputs have named lengths, as a user's op has.

A recipe's shape holds the batch axes, then one length for each name.
"""

import functools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opconform.cases import values
from opconform.cases.builders.filling import MOST_DISTINCT, Filler
from opconform.cases.builders.operands import VIEWED
from opconform.cases.case import OUTPUT, Case, Tensor
from opconform.cases.real_sizes import THE_EXAMPLE
from opconform.cases.recipe import EXAMPLE, OWN_SIZE, REAL, Draft, Factor, Form, Named
from opconform.cases.signature import BATCH, MOST_ELEMENTS, Input, Lengths, Signature
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS, represent
from opconform.reference.record import Call

_MOST_WORK = 250_000  # all lengths multiplied, each to its power
_ROUND_ROOM = 32  # times that, for a kernel that takes only whole blocks
_ALL, _MASKED = "all inputs", "masked inputs"


@dataclass(frozen=True)
class Costs:
    """How the reference's work grows with each dimension."""

    powers: Mapping[str, int] = field(default_factory=dict)  # of the size of its largest array
    longest: Mapping[str, int] = field(default_factory=dict)  # where it loops in Python


def _halved(length: int) -> int:
    """Keeps its place next to a power of 2."""
    return length // 2 | length & 1


def plain_call(
    fill: Filler, lengths: Lengths, options: Mapping[str, Any], absent: Collection[str]
) -> Call | None:
    """An unremarkable call in float64, as near to `lengths` as is allowed. None if that is no valid call."""
    random, signature = np.random.default_rng(0), fill.signature
    listed = {name: allowed[0] for name, allowed in signature.lengths.items()}
    sizes: Lengths = {**lengths, **listed, **options}
    if not (signature.has_shapes(sizes) and signature.is_met(sizes)):
        return None
    arrays, dtypes = {}, {}
    for each in sorted(signature.inputs, key=lambda each: each is not signature.lead):
        if each.name not in absent:
            dtype, shape = each.dtype or "float64", each.shape(sizes.get(BATCH, (2,)), sizes)
            filled = fill(random, replace(each, also=()), dtype, sizes, shape, "plain", "none")
            if filled is None:
                return None
            arrays[each.name], dtypes[each.name] = represent(filled[0], dtype), dtype
    return Call(arrays | dict.fromkeys(absent) | dict(options), dtypes, random.uniform(0.5, 2, 61))


class _Builder:
    """Gives each name a length that is allowed and affordable, and fills the inputs."""

    def __init__(self, fill: Filler, costs: Costs, is_refused: Callable[[Case], bool]) -> None:
        signature = self._signature = fill.signature
        self._fill, self._costs, self._is_refused = fill, costs, is_refused
        last = [axis.names for axis in signature.lead.axes if axis is not None and axis.names][-1:]
        # The first is the one along the rows of the leading input.
        backwards = signature.dimensions[::-1]
        self.dimensions = sorted(backwards, key=lambda name: (name,) not in last)
        self._has_batch = any(None in each.axes for each in signature.inputs)
        # An input whose size no length changes says nothing about which to cut.
        free = set(self.dimensions) - {name for name, listed in signature.lengths.items() if len(listed) == 1}
        self._sized = [x for x in signature.inputs if any(a is None or free & set(a.names) for a in x.axes)]
        self._real_room = max([_ROUND_ROOM, *(2.2 * self._dearness(c[BATCH], c) for c in signature.cases)])

    def real_size(self, lengths: Lengths, is_example: bool) -> Named:
        signature = self._signature
        choices = {f"option {name}": lengths[name] for name in signature.options}
        choices |= {f"with {x.name}": x.name in signature.example for x in signature.inputs if x.optional}
        shape = (*lengths[BATCH], *(lengths[name] for name in reversed(self.dimensions)))
        return Named(THE_EXAMPLE, shape, choices | {REAL.name: EXAMPLE if is_example else OWN_SIZE})

    def confident(self) -> tuple[Named, ...]:
        """Drawn labels are right only by chance: so there are two classes, and rows of one label each."""
        indices = [each for each in self._signature.inputs if each.bound and each.axes and each.is_drawn]
        if not indices:
            return ()
        rows = indices[0].axes[0]
        lengths = dict.fromkeys(rows.names if rows else (), 16)
        lengths |= {name: 2 for each in indices if each.bound for name in each.bound.names}
        shape = (*[16] * (rows is None), *(lengths.get(name, 1) for name in reversed(self.dimensions)))
        return tuple(Named(kind, shape, {"values": kind}) for kind in values.WIDE_KINDS)

    def __call__(self, draft: Draft) -> Case | None:
        signature = self._signature
        options = {name: draft[f"option {name}"] for name in signature.options}
        batch, lengths = self._lengths(draft, options)
        is_met = signature.is_met(lengths)
        if not signature.has_shapes(lengths) or not (is_met or signature.checks_shapes):
            return None
        tensors: dict[str, Tensor | None] = {}
        for each in sorted(signature.inputs, key=lambda each: each is not signature.lead):
            if each.optional and not draft[f"with {each.name}"]:
                tensors[each.name] = None
                continue
            dtype, values_of = each.dtype or draft.dtype, self._values_of(draft, each, is_first=not tensors)
            filled = self._fill(draft.random, each, dtype, lengths, each.shape(batch, lengths), *values_of)
            if filled is None:
                return None
            tensor = draft.tensor(filled[0], dtype, filled[1])
            if draft.real == EXAMPLE and each.name in signature.example:
                tensor = Tensor.of(filled[0], dtype, signature.example[each.name].layout, filled[1])
            elif tensor.layout == "expanded" and not each.is_drawn:  # which would change its values
                tensor = Tensor.of(filled[0], dtype, simple=filled[1])
            tensors[each.name] = tensor
        case = draft.case(tensors, **options, **({OUTPUT: draft[OUTPUT]} if signature.labels else {}))
        if is_met:
            return case
        return replace(case, invalid="lengths that break the requirement") if self._is_refused(case) else None

    @staticmethod
    def _values_of(draft: Draft, each: Input, is_first: bool) -> tuple[str, str]:
        """Their kind, and the special ones among them."""
        groups = (each.name, _ALL, *[_MASKED] * (each.kind == "masked"))
        if draft.real == EXAMPLE or not (draft["unusual"] in groups or each.dtype == "bool"):
            return EXAMPLE if draft.real == EXAMPLE else "plain", "none"
        is_one_too_many = draft["unusual"] == _ALL and draft["special"] in values.NON_FINITE and not is_first
        return draft["values"], "none" if is_one_too_many else draft["special"]

    def _lengths(self, draft: Draft, options: Mapping[str, Any]) -> tuple[Shape, dict[str, int]]:
        names = sorted(self.dimensions, key=lambda name: name != draft["along"])
        axes, room = list(draft.shape), self._real_room if draft.real else draft.room
        while not self._has_batch and len(axes) > len(names):  # the ordinary lengths are the first to go
            del axes[next((i for i, length in enumerate(axes[:-1]) if 2 <= length <= 5), 0)]
        while len(axes) < len(names):
            axes.insert(0, 1 if draft["other lengths"] == "1" else 2 + len(axes) % 3)
        while True:
            wanted = dict(zip(names, reversed(axes), strict=False))
            batch = tuple(axes[: len(axes) - len(names)])
            lengths = {name: self._allowed(name, n, bool(draft.real)) for name, n in wanted.items()} | dict(
                options
            )
            if self._dearness(batch, lengths) <= room or max(axes, default=0) <= 1:
                return batch, lengths
            axes[axes.index(max(axes))] = _halved(max(axes))

    def _allowed(self, name: str, length: int, is_real: bool) -> int:
        signature = self._signature
        if listed := signature.lengths.get(name):
            return length if is_real and signature.lists(name, length) else listed[(length - 1) % len(listed)]
        longest = max(
            [self._costs.longest.get(name, length), *(case[name] for case in signature.cases * is_real)]
        )
        while length > longest:
            length = _halved(length)
        return length

    def _dearness(self, batch: Shape, lengths: Lengths) -> float:
        """As a multiple of what an ordinary case may cost."""
        work = math.prod(max(lengths[name], 1) ** self._costs.powers.get(name, 1) for name in self.dimensions)
        size = max((math.prod(each.shape(batch, lengths)) for each in self._sized), default=0)
        return (
            math.inf
            if size > MOST_ELEMENTS
            else max(work * math.prod(batch) / _MOST_WORK, size / MOST_DISTINCT)
        )


def _features(signature: Signature, case: Case) -> dict[str, bool | int | float | str]:
    measured = signature.measure({name: each.values.shape for name, each in case.tensors.items()}) or {}
    features: dict[str, bool | int | float | str] = {}
    for text, length in measured.items():
        if text != BATCH and not text.isdigit():
            features |= {f"length of {text}": length, f"{text} is odd": length % 2 == 1}
            features[f"{text} is a power of 2"] = length.bit_count() == 1
    for each in (each for each in signature.inputs if each.name in case.tensors and each.is_drawn):
        array = case.tensors[each.name].values
        if each.bound is not None:
            features[f"a repeated index in {each.name}"] = np.unique(array).size < array.size
            for index in each.also:
                features[f"{index} in {each.name}"] = bool((array == index).any())
                features[f"only {index} in {each.name}"] = bool((array == index).all())
        elif each.dtype == "bool":
            rows = array.any(-1) if array.ndim else array
            features[f"a False in {each.name}"] = not array.all()
            features[f"a row of False in {each.name}"] = not rows.all()
        elif each is not signature.lead:
            features[f"a zero in {each.name}"] = bool((array == 0).any())
    return features


def _longer(each: Input, signature: Signature, is_refused: Callable[[Case], bool], case: Case) -> Case | None:
    shape = case.tensors[each.name].values.shape if each.name in case.tensors else ()
    if not shape or shape[-1] < 2 or 0 in shape:
        return None
    array = case.tensors[each.name].values
    spoiled = case.with_tensor(each.name, np.concatenate([array, array[..., -1:]], -1))
    if signature.measure({name: tensor.values.shape for name, tensor in spoiled.tensors.items()}) is not None:
        return None
    return replace(spoiled, invalid=f"a {each.name} of the wrong length") if is_refused(spoiled) else None


def _specials(inputs: Collection[Input]) -> tuple[str, ...]:
    """Numbers are not judged at NaN or infinity, except in a mask, so one such placing is enough."""
    has_mask = any(each.kind == "masked" for each in inputs)
    kept = {
        "nan last",
        *(name for name in values.NON_FINITE if has_mask and "-inf" in name and "+" not in name),
    }
    return tuple(name for name in values.SPECIALS if name in kept or name not in values.NON_FINITE)


def named_lengths(fill: Filler, costs: Costs, is_refused: Callable[[Case], bool]) -> Form:
    """`is_refused` says whether the reference raises on a call."""
    builder, signature = _Builder(fill, costs, is_refused), fill.signature
    inputs, drawn = signature.inputs, [each for each in signature.inputs if each.is_drawn]
    count = len(builder.dimensions)
    data = [each.name for each in drawn if each.dtype in (None, *FORMATS) and each is not signature.lead]
    together = [_MASKED] * (sum(each.kind == "masked" for each in inputs) > 1)  # -inf at the same places
    factors = (
        *([Factor(OUTPUT, signature.labels)] if signature.labels else []),
        *(Factor(f"option {name}", levels) for name, levels in signature.options.items()),
        *(Factor(f"with {each.name}", (False, True)) for each in inputs if each.optional),
        Factor("along", tuple(builder.dimensions) or (BATCH,)),
        Factor("other lengths", ("1", "short")[: 1 + (count > 1)], weights={"short": 4}),
        Factor(
            "unusual",
            (signature.lead.name, *([_ALL, *together, *data] if data else [])),
            weights={signature.lead.name: 2, _ALL: 2, _MASKED: 2},
        ),
        *[VIEWED] * (len(inputs) > 1),
    )
    misfits = [each for each in inputs if signature.checks_shapes and each is not signature.lead]
    real = [
        builder.real_size(case, bool(signature.example) and not n) for n, case in enumerate(signature.cases)
    ]
    return Form(
        factors,
        builder,
        edges=(OUTPUT, "along"),
        named=(*real[: bool(signature.example)], Named("the smallest call", (1,) * count)),
        real=tuple(real),
        invalid={each.name: functools.partial(_longer, each, signature, is_refused) for each in misfits},
        min_rank=min(count, 1),
        specials=_specials(inputs)[: None if drawn else 1],
        kinds=(*values.KINDS[: None if drawn else 1], *(each.name for each in builder.confident())),
        confident=builder.confident(),
        lead=signature.lead.name,
        features=functools.partial(_features, signature),
    )
