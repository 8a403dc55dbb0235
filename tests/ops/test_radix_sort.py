"""Our ops under a sort that goes by the bits, as CUDA's does in long rows."""

import math

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from opconform import ops


class RadixSort(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        x = arguments[0]
        if function.overloadpacket is not torch.ops.aten.sort or x.dtype != torch.float32:
            return function(*arguments, **(options or {}))
        bits = x.view(torch.int32)
        _, order = function(torch.where(bits < 0, bits ^ 0x7FFFFFFF, bits), *arguments[1:], **(options or {}))
        return x.gather(-1, order), order


X = torch.tensor([1.0, -math.nan, 0.0, -0.0, math.inf, math.nan, -2.0, 0.0, -math.nan, -math.inf, 1.0])


def test_the_emulation_puts_a_negative_nan_first():
    with RadixSort():
        assert X.sort().values[0].isnan()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("sort", "argsort", "mode", "unique", "median", "nanmedian")),
        ("argsort", {"descending": True}),
        ("topk", {"k": 4}),
        ("kthvalue", {"k": 3}),
        ("quantile", {"q": 0.4}),
        ("nanquantile", {"q": 0.8}),
    ],
)
def test_the_bits_of_nan_and_zero_decide_no_order(name, options):
    expected = getattr(ops, name)(X, **options)
    with RadixSort():
        found = getattr(ops, name)(X, **options)
    assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
