"""The form of an op whose inputs have named lengths, as a user's op has.

A recipe's shape holds the batch axes, then one length for each name.
"""

import functools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from opconform.cases import values
from opconform.cases.builders.operands import VIEWED
from opconform.cases.case import OUTPUT, Case, Tensor
from opconform.cases.domains import DOMAINS
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.cases.signature import BATCH, Input, Signature
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS, Array, represent
from opconform.reference.record import Call

_MOST_ELEMENTS = 30_000  # of one input
_MOST_WORK = 250_000  # all lengths multiplied, each to its power
_SIGNED = ("positive", "negative")
_ALL, _MASKED = "all inputs", "masked inputs"


@dataclass(frozen=True)
class Costs:
    """How the reference's work grows with each dimension."""

    powers: Mapping[str, int] = field(default_factory=dict)  # of the size of its largest array
    longest: Mapping[str, int] = field(default_factory=dict)  # where it loops in Python


def _halved(length: int) -> int:
    """Keeps its place next to a power of 2."""
    return length // 2 | length & 1


def _indices(random: Generator, each: Input, shape: Shape, bound: int, kind: str) -> Array:
    indices = np.array(random.integers(max(bound, 1), size=shape))
    if kind == "constant":
        indices[...] = random.integers(max(bound, 1))
    if random.random() < 0.5:
        indices.flat[-1:] = bound - 1
    if each.also:
        share = random.choice([0, 0.3, 1], p=[0.35, 0.55, 0.1])
        indices = np.where(random.random(shape) < share, random.choice(each.also, shape), indices)
    return indices


def _fill(
    random: Generator,
    each: Input,
    shape: Shape,
    dtype: str,
    lengths: Mapping[str, int],
    kind: str,
    special: str,
) -> tuple[Array, tuple[float, ...]]:
    """An input's values, and valid stand-ins for them."""
    if each.bound is not None:
        return _indices(random, each, shape, each.bound.value(lengths), kind), (0,)
    domain = DOMAINS.get(each.kind, values.REAL)
    if each.dtype and dtype not in FORMATS:
        kind = "positive" if each.kind == "positive" else kind if dtype == "bool" else "plain"
    out_of_domain = (each.kind in _SIGNED and "zero" in special) or (
        special in values.NON_FINITE and (each.kind in (*_SIGNED, "probability") or dtype not in FORMATS)
    )
    special = "none" if out_of_domain else special
    array = values.fill(random, shape, -1 if shape else None, dtype, kind, special, domain)
    return array, (1, 0) if dtype == "bool" else domain.simple


def example(
    signature: Signature, lengths: Mapping[str, int], options: Mapping[str, Any], absent: Collection[str]
) -> Call | None:
    """An unremarkable call in float64, as near to `lengths` as is allowed. None if that is no valid call."""
    random = np.random.default_rng(0)
    sizes = {name: listed[0] for name, listed in signature.lengths.items()}
    sizes = {**lengths, **sizes, **options}
    if not (signature.has_shapes(sizes) and signature.is_met(sizes)):
        return None
    arrays, dtypes = {}, {}
    for each in sorted(signature.inputs, key=lambda each: each is not signature.lead):
        if each.name not in absent:
            dtype, shape = each.dtype or "float64", each.shape((2,), sizes)
            array, _ = _fill(random, replace(each, also=()), shape, dtype, sizes, "plain", "none")
            arrays[each.name], dtypes[each.name] = represent(array, dtype), dtype
    return Call(arrays | dict.fromkeys(absent) | dict(options), dtypes, random.uniform(0.5, 2, 61))


class _Builder:
    """Gives each name a length that is allowed and affordable, and fills the inputs."""

    def __init__(self, signature: Signature, costs: Costs, is_refused: Callable[[Case], bool]) -> None:
        self._signature, self._costs, self._is_refused = signature, costs, is_refused
        last = [axis.names for axis in signature.lead.axes if axis is not None and axis.names][-1:]
        # The first is the one along the rows of the leading input.
        backwards = signature.dimensions[::-1]
        self.dimensions = sorted(backwards, key=lambda name: (name,) not in last)
        self._has_batch = any(None in each.axes for each in signature.inputs)

    def __call__(self, draft: Draft) -> Case | None:
        signature = self._signature
        options = {name: draft[f"option {name}"] for name in signature.options}
        batch, lengths = self._lengths(draft, options)
        is_met = signature.is_met(lengths)
        if not signature.has_shapes(lengths) or not (is_met or signature.checks_shapes):
            return None
        tensors: dict[str, Tensor | None] = {}
        for each in sorted(signature.inputs, key=lambda each: each is not signature.lead):
            shape, dtype = each.shape(batch, lengths), each.dtype or draft.dtype
            if each.optional and not draft[f"with {each.name}"]:
                tensors[each.name] = None
                continue
            if each.bound is not None and each.bound.value(lengths) == 0 and 0 not in shape:
                return None
            groups = (each.name, _ALL, *[_MASKED] * (each.kind == "masked"))
            is_unusual = draft["unusual"] in groups or dtype == "bool"
            kind, special = (draft["values"], draft["special"]) if is_unusual else ("plain", "none")
            if draft["unusual"] == _ALL and special in values.NON_FINITE and tensors:
                special = "none"
            array, simple = _fill(draft.random, each, shape, dtype, lengths, kind, special)
            tensors[each.name] = draft.tensor(array, dtype, simple)
        case = draft.case(tensors, **options, **({OUTPUT: draft[OUTPUT]} if signature.labels else {}))
        if is_met:
            return case
        return replace(case, invalid="lengths that break the requirement") if self._is_refused(case) else None

    def _lengths(self, draft: Draft, options: Mapping[str, Any]) -> tuple[Shape, dict[str, int]]:
        names = sorted(self.dimensions, key=lambda name: name != draft["along"])
        axes = list(draft.shape)
        while not self._has_batch and len(axes) > len(names):  # the ordinary lengths are the first to go
            del axes[next((i for i, length in enumerate(axes[:-1]) if 2 <= length <= 5), 0)]
        while len(axes) < len(names):
            axes.insert(0, 1 if draft["other lengths"] == "1" else 2 + len(axes) % 3)
        while True:
            wanted = dict(zip(names, reversed(axes), strict=False))
            batch = tuple(axes[: len(axes) - len(names)])
            lengths = {name: self._allowed(name, length) for name, length in wanted.items()} | dict(options)
            if self._is_affordable(batch, lengths, draft.room) or max(axes, default=0) <= 1:
                return batch, lengths
            axes[axes.index(max(axes))] = _halved(max(axes))

    def _allowed(self, name: str, length: int) -> int:
        if listed := self._signature.lengths.get(name):
            return listed[(length - 1) % len(listed)]
        while length > self._costs.longest.get(name, length):
            length = _halved(length)
        return length

    def _is_affordable(self, batch: Shape, lengths: Mapping[str, int], times: int) -> bool:
        work = math.prod(max(lengths[name], 1) ** self._costs.powers.get(name, 1) for name in self.dimensions)
        sizes = (math.prod(each.shape(batch, lengths)) for each in self._signature.inputs)
        return work * math.prod(batch) <= _MOST_WORK * times and max(sizes) <= _MOST_ELEMENTS * times


def _features(signature: Signature, case: Case) -> dict[str, bool | int | float | str]:
    measured = signature.measure({name: each.values.shape for name, each in case.tensors.items()}) or {}
    features: dict[str, bool | int | float | str] = {}
    for text, length in measured.items():
        if text != BATCH and not text.isdigit():
            features |= {f"length of {text}": length, f"{text} is odd": length % 2 == 1}
            features[f"{text} is a power of 2"] = length.bit_count() == 1
    for each in (each for each in signature.inputs if each.name in case.tensors):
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


def named_lengths(signature: Signature, costs: Costs, is_refused: Callable[[Case], bool]) -> Form:
    """`is_refused` says whether the reference raises on a call."""
    builder, inputs = _Builder(signature, costs, is_refused), signature.inputs
    count = len(builder.dimensions)
    data = [each.name for each in inputs if each.dtype in (None, *FORMATS) and each is not signature.lead]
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
    return Form(
        factors,
        builder,
        edges=(OUTPUT, "along"),
        named=(Named("the smallest call", (1,) * count),),
        invalid={each.name: functools.partial(_longer, each, signature, is_refused) for each in misfits},
        min_rank=min(count, 1),
        specials=_specials(inputs),
        lead=signature.lead.name,
        features=functools.partial(_features, signature),
    )
