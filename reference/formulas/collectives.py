"""Collectives between two ranks. The first parameter holds every rank's argument, in the ranks' order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments, taking_list

RANKS = 2
OPERATIONS = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}  # in NumPy and torch


def label(rank: int, item: int | None = None) -> str:
    return f"on_rank_{rank}" + ("" if item is None else f"[{item}]")


def place(output: str) -> tuple[int, int | None]:
    """The rank whose result a label names, and the item if that result is a list."""
    rank, _, item = output.removeprefix("on_rank_").removesuffix("]").partition("[")
    return int(rank), int(item) if item else None


def _rank(name: str, value: int) -> int:
    if not 0 <= value < RANKS:
        raise ValueError(f"{name} {value} is no rank")
    return value


def _lists(arrays: Sequence[Array]) -> list[Sequence[Array]]:
    if len(arrays) != RANKS * RANKS:
        raise ValueError("each rank must give one tensor for every rank")
    return [arrays[start : start + RANKS] for start in range(0, len(arrays), RANKS)]


def _combined(operands: Sequence[Any], op: str) -> Any:
    first, second = operands
    if not isinstance(first, np.ndarray):
        return getattr(torch, OPERATIONS[op])(*(x if x.is_floating_point() else x.long() for x in operands))
    wide = np.float64 if first.dtype.kind == "f" else np.int64
    return getattr(np, OPERATIONS[op])(first.astype(wide), second.astype(wide))


def all_reduce(x: Sequence[Array], op: str = "sum", *, output: str) -> Any:
    return _combined(x, op)


def reduce(x: Sequence[Array], dst: int = 0, op: str = "sum", *, output: str) -> Any:
    _rank("dst", dst)
    return _combined(x, op)


def broadcast(x: Sequence[Array], src: int = 0, *, output: str) -> Any:
    return x[_rank("src", src)]


def all_gather(x: Sequence[Array], *, output: str) -> Any:
    return x[place(output)[1] or 0]


def dist_scatter(arrays: Sequence[Array], src: int = 0, *, output: str) -> Any:
    return _lists(arrays)[_rank("src", src)][place(output)[0]]


def all_to_all(arrays: Sequence[Array], *, output: str) -> Any:
    rank, item = place(output)
    return _lists(arrays)[item or 0][rank]


def reduce_scatter(arrays: Sequence[Array], op: str = "sum", *, output: str) -> Any:
    return _combined([each[place(output)[0]] for each in _lists(arrays)], op)


def _on_every_rank(arguments: Arguments) -> list[str]:
    return [label(rank) for rank in range(RANKS)]


def _lists_on_every_rank(arguments: Arguments) -> list[str]:
    return [label(rank, item) for rank in range(RANKS) for item in range(RANKS)]


def _reference(
    model: Callable[..., Any], outputs: Callable[[Arguments], list[str]], *, exact: bool
) -> Formula:
    """The model only picks and combines, so it serves for the arrays of either witness."""
    witness = taking_list(model.__code__.co_varnames[0], model)
    return Formula(witness, witness, differentiable=(), outputs=outputs, exact=exact)


DIST_SCATTER = _reference(dist_scatter, _on_every_rank, exact=True)
ALL_TO_ALL = _reference(all_to_all, _lists_on_every_rank, exact=True)
ALL_GATHER = _reference(all_gather, _lists_on_every_rank, exact=True)
ALL_REDUCE = _reference(all_reduce, _on_every_rank, exact=False)
# What the other rank is left with is unspecified.
REDUCE = _reference(reduce, lambda arguments: [label(arguments["dst"])], exact=False)
BROADCAST = _reference(broadcast, _on_every_rank, exact=True)
REDUCE_SCATTER = _reference(reduce_scatter, _on_every_rank, exact=False)
