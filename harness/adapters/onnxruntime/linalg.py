"""ONNX Runtime's rows for linear algebra. Einsum is the one operator for most contractions."""

from collections.abc import Sequence
from string import ascii_lowercase

from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.onnxruntime.nodes import integers, node


def _einsum(equation: str, *names: str) -> str:
    return node("Einsum", *(f"{{{name}}}" for name in names), equation=repr(equation))


def _contraction(given: Given, names: tuple[str, str], own: Sequence[int], theirs: Sequence[int]) -> str:
    """Over pairs of axes. The others of the first operand come before those of the second."""
    rank, other_rank = (getattr(given, name).ndim for name in names)
    first, second = list(ascii_lowercase[:rank]), list(ascii_lowercase[rank : rank + other_rank])
    try:
        for axis, other_axis in zip(own, theirs, strict=True):
            second[other_axis] = first[axis]
    except IndexError:
        raise Unsupported("no way to write an axis out of range") from None
    kept = [each for each in first + second if (each in first) != (each in second)]
    return _einsum(f"{''.join(first)},{''.join(second)}->{''.join(kept)}", *names)


def _tensordot(given: Given) -> str:
    axes = (range(-given.axes, 0), range(given.axes)) if isinstance(given.axes, int) else given.axes
    return _contraction(given, ("x1", "x2"), *axes)


def _inner(given: Given) -> str:
    last = [-1] if given.input.ndim and given.other.ndim else []
    return _contraction(given, ("input", "other"), last, last)


def _vecdot(given: Given) -> str:
    if given.x1.ndim != given.x2.ndim:
        raise Unsupported("the spec asks for as many axes in each ellipsis")
    if given.axis >= 0:
        before = ascii_lowercase[: given.axis]
        return _einsum(f"{before}z...,{before}z...->{before}...", "x1", "x2")
    after = ascii_lowercase[: -given.axis - 1]
    return _einsum(f"...z{after},...z{after}->...{after}", "x1", "x2")


CALLS: dict[str, Row] = {
    "matmul": node("MatMul", "{x}", "{y}"),
    "dot": node("MatMul", "{input}", "{other}"),
    "outer": _einsum("i,j->ij", "x1", "x2"),
    "inner": _inner,
    "vecdot": _vecdot,
    "tensordot": _tensordot,
    "det": node("Det", "{x}"),
    "matrix_norm": lambda given: node("ReduceL2", "{x}", integers([-2, -1]), keepdims=int(given.keepdims)),
}
