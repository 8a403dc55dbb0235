"""Libraries differ on a bad value that an empty result never uses. `ops` lets it by, and no case has one."""

import itertools

import numpy as np
import pytest
import torch

from opconform import ops
from opconform.cases.catalogue import CATALOGUE
from opconform.reference.dtypes import INTEGERS

T = torch.tensor
# Each has a bad value, which is used only if n is not 0; and the shape of the empty result.
CALLS = {
    "pow by a scalar": (lambda n: ops.pow(torch.ones(n, dtype=int), -1), [0]),
    "pow": (lambda n: ops.pow(torch.ones(n, 1, dtype=int), T([2, -1])), [0, 2]),
    "floor_divide": (lambda n: ops.floor_divide(torch.ones(n, dtype=int), T([0])), [0]),
    "remainder": (lambda n: ops.remainder(torch.ones(n, dtype=int), 0), [0]),
    "fmod": (lambda n: ops.fmod(torch.ones(n, dtype=int), T(0)), [0]),
    "take": (lambda n: ops.take(torch.ones(n, 3), T([5]), 1), [0, 1]),
    "getitem_tensor": (lambda n: ops.getitem_tensor(torch.ones(3, n), T([-4, 0])), [2, 0]),
    "searchsorted": (lambda n: ops.searchsorted(T([1.0, 2]), torch.ones(n), sorter=T([0, 5])), [0]),
    "repeat": (lambda n: ops.repeat(torch.ones(n), T([-1])), [0]),
}
IS_VALID = {
    "pow": lambda exponent: exponent >= 0,
    **dict.fromkeys(("floor_divide", "remainder", "fmod"), lambda divisor: divisor != 0),
    **dict.fromkeys(("bitwise_left_shift", "bitwise_right_shift"), lambda count: count >= 0),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_value_is_checked_only_if_it_is_used(name):
    call, shape = CALLS[name]
    assert list(call(0).shape) == shape
    with pytest.raises(ValueError, match=f"^{name.split()[0]}: "):
        call(1)


@pytest.mark.parametrize("shape", [(0, 3), (0, 0)])
def test_an_unused_index_gives_an_empty_gradient(shape):
    x = torch.ones(shape, requires_grad=True)
    ops.take(x, T([5]), 1).sum().backward()
    assert x.grad.shape == shape


def test_an_index_into_an_empty_axis_is_refused_if_the_result_is_not_empty():
    with pytest.raises(ValueError, match="out of range"):
        ops.take(torch.ones(2, 0), T([0]), 1)


@pytest.mark.parametrize("name", IS_VALID)
def test_no_case_has_a_bad_value_beside_an_empty_operand(name):
    op = CATALOGUE[name]
    levels = {factor.name: factor.levels for factor in op.factors}
    crossed = {key: levels[key] for key in ("operands", "scalar", "special")}
    unused = []
    for seed, chosen in enumerate(itertools.product(*crossed.values())):
        choices = dict(zip(crossed, chosen, strict=True)) | {"dtype": INTEGERS[seed % len(INTEGERS)]}
        given = op.build(op.recipe((0, 3), choices, seed)).arguments
        if all(np.asarray(each).dtype.kind != "f" for each in given.values()):
            unused += np.ravel(given["x2"]).tolist()
    assert len(unused) > 50
    assert [each for each in unused if not IS_VALID[name](each)] == []
