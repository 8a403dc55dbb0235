"""Formulas for determinants."""

import math
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.formulas.parts import require, with_gradient
from opconform.reference.lazy import torch

_OUTPUTS = ("sign", "logabsdet")


def _det(x: Array) -> Any:
    sign, size = (_slogdet(x, output=label) for label in _OUTPUTS)
    return sign * np.exp(size)


def _slogdet(x: Array, *, output: str = "sign") -> Any:
    require(x.ndim > 1 and x.shape[-1] == x.shape[-2], "square matrices")
    return getattr(np.linalg.slogdet(x), output)


def _torch_det(x: Any) -> Any:
    """With the cofactors as its gradient, since torch's own is wrong for some singular matrices."""
    matrices = x.detach().nan_to_num()
    left, sizes, right = torch.linalg.svd(matrices)
    others = torch.where(torch.eye(x.shape[-1], dtype=torch.bool), 1.0, sizes[..., None, :]).prod(-1)
    others = others * torch.linalg.det(left @ right).sign()[..., None]
    return torch.linalg.det(matrices) + with_gradient(left * others[..., None, :] @ right, x).sum((-2, -1))


def _torch_slogdet(x: Any, output: str) -> Any:
    sign, size = torch.linalg.slogdet(x.detach())
    if output == "sign":
        return sign
    inverse = torch.where(
        (size == -math.inf)[..., None, None], 0.0, torch.linalg.inv_ex(x.detach()).inverse.mT
    )
    return size + with_gradient(inverse, x).sum((-2, -1))


DET = Formula(_det, _torch_det, along=lambda _: -1)
SLOGDET = Formula(
    _slogdet,
    _torch_slogdet,
    along=lambda _: -1,
    outputs=lambda _: _OUTPUTS,
    is_flat=lambda arguments: arguments.get("output") == "sign",
)
