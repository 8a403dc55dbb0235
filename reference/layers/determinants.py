"""References for determinants."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.layers.parts import blur, require, with_gradient
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments, Reference

_OUTPUTS = ("sign", "logabsdet")


def _det(x: Array) -> Any:
    sign, size = (_slogdet(x, output=label) for label in _OUTPUTS)
    return sign * np.exp(size)


def _slogdet(x: Array, *, output: str = "sign") -> Any:
    require(x.ndim > 1 and x.shape[-1] == x.shape[-2], "square matrices")
    return getattr(np.linalg.slogdet(x), output)


def _factored(x: Any) -> Any:
    """Elimination errs by a rounding of the largest element, even where x has a zero."""
    fixed = x.detach()
    return fixed + blur(fixed.abs().amax((-2, -1), keepdim=True).expand(x.shape)) if x.numel() else fixed


def _torch_det(x: Any) -> Any:
    matrices = _factored(x).nan_to_num()
    value = torch.linalg.det(matrices)
    value = value * (1 + blur(value.abs().log() / 4))  # some take the exp of a sum of logarithms
    left, sizes, right = torch.linalg.svd(matrices)
    others = torch.where(torch.eye(x.shape[-1], dtype=torch.bool), 1.0, sizes[..., None, :]).prod(-1)
    others = others * (1 + blur(others.log() / 4)) * torch.linalg.det(left @ right).sign()[..., None]
    # The value times the inverse loses its digits where the value underflows.
    others = others * (value * 1 / value).nan_to_num(1, 1, 1)[..., None]
    return value + with_gradient(left * others[..., None, :] @ right, x).sum((-2, -1))


def _torch_slogdet(x: Any, output: str) -> Any:
    matrices = _factored(x)
    sign, size = torch.linalg.slogdet(matrices)
    if output == "sign":
        return sign
    inverse = torch.linalg.inv_ex(matrices).inverse.mT
    if x.numel():
        # The logarithms of the pivots may cancel.
        size = size + blur(x.shape[-1] * (1 + matrices.abs().amax((-2, -1)).log().abs()) / 4)
    return size + with_gradient(torch.where((size == -math.inf)[..., None, None], 0.0, inverse), x).sum(
        (-2, -1)
    )


class _SignedLog(Reference):
    def inputs(self, arguments: Arguments) -> tuple[str, ...]:
        """The sign is flat, and libraries give it no gradient."""
        return () if arguments.get("output") == "sign" else super().inputs(arguments)


def _pivots_may_overflow(x: Array, precision: FloatFormat) -> Array:
    """For each matrix. No product of pivots is larger than that of the rows' lengths."""
    logs = np.log(np.fmax(np.linalg.norm(x, axis=-1), 1))
    return np.asarray(~(logs.sum(-1) < np.log(precision.largest / 16)))


def _nearly_singular(x: Array, precision: FloatFormat) -> Array:
    """For each matrix. Within a rounding of a singular one, a pivot may be 0 or of either sign."""
    if not x.size:
        return np.zeros(x.shape[:-2], bool)
    sizes = np.linalg.svdvals(x)
    return np.asarray(~(sizes[..., -1] > 8 * x.shape[-1] * precision.eps * sizes[..., 0]))


def _undecided_where(holds: Callable[[Array, FloatFormat], Array]) -> dict[str, Any]:
    """The traits of an op that has no bound, and need not be finite, for these matrices."""

    def unavoidable(arguments: Arguments, precision: FloatFormat) -> dict[str, Array]:
        matrices = holds(arguments["x"], precision)
        return {"": matrices, "x": matrices[..., None, None]}

    return {
        "in_range": lambda arguments, precision: not holds(arguments["x"], precision).any(),
        "unavoidable": unavoidable,
    }


REFERENCES = {
    "det": Reference(_det, _torch_det, along=lambda _: -1, **_undecided_where(_pivots_may_overflow)),
    "slogdet": _SignedLog(
        _slogdet,
        _torch_slogdet,
        along=lambda _: -1,
        outputs=lambda _: _OUTPUTS,
        **_undecided_where(_nearly_singular),
    ),
}
