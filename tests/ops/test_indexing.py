"""The ops on shapes and indexing, on edges that the catalogue's cases leave out or that define them."""

import itertools
import math
import re

import pytest
import torch

from opconform import ops

T = torch.tensor
SCALAR, VECTOR, MATRIX = T(5.0), T([1.0, 2, 3]), T([[1.0, 2, 3], [4, 5, 6]])

FROM_A_SCALAR = {
    "flatten": (ops.flatten, (1,)),
    "atleast_1d": (ops.atleast_1d, (1,)),
    "expand_dims": (ops.expand_dims, (1,)),
    "reshape to ()": (lambda x: ops.reshape(x, ()), ()),
    "reshape to -1": (lambda x: ops.reshape(x, (-1,)), (1,)),
    "stack": (lambda x: ops.stack([x]), (1,)),
    "concat": (lambda x: ops.concat([x], None), (1,)),
    "flip": (ops.flip, ()),
    "roll": (lambda x: ops.roll(x, 3, -1), ()),
    "tile by nothing": (lambda x: ops.tile(x, ()), ()),
    "tile once": (lambda x: ops.tile(x, (1,)), (1,)),
    "repeat": (lambda x: ops.repeat(x, 1), (1,)),
    "take": (lambda x: ops.take(x, T(0)), ()),
    "gather": (lambda x: ops.gather(x, 0, T(0)), ()),
    "getitem": (lambda x: ops.getitem(x, ()), ()),
    "a 0-D mask": (lambda x: ops.getitem_tensor(x, T(True)), (1,)),
    "masked_select": (lambda x: ops.masked_select(x, T(True)), (1,)),
}


@pytest.mark.parametrize(("call", "shape"), FROM_A_SCALAR.values(), ids=FROM_A_SCALAR)
def test_what_a_scalar_gives(call, shape):
    x = SCALAR.clone().requires_grad_()
    result = call(x)
    result.backward(torch.full(shape, 2.0))
    assert (result.shape, result.item(), x.grad.item()) == (shape, 5, 2)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: ops.getitem(MATRIX, (1, -1)), 6),
        (lambda: ops.getitem(MATRIX, 0, axis=-1), [1, 4]),
        (lambda: ops.getitem_tensor(VECTOR, T(-1, dtype=torch.int8)), 3),
        (lambda: ops.getitem_tensor(MATRIX, T([True, False, True]), 1), [[1, 3], [4, 6]]),
        (lambda: ops.gather(MATRIX, 1, T([[-1, 0]])), [[3, 1]]),
        (lambda: ops.roll(VECTOR, (10**12, 1), (0, -1)), [2, 3, 1]),
        (lambda: ops.repeat(VECTOR, T([0, 2, 0])), [2, 2]),
        (lambda: ops.pad(VECTOR, (2, 2), "reflect"), [3, 2, 1, 2, 3, 2, 1]),
        (lambda: ops.pad(VECTOR, (3, 1), "circular"), [1, 2, 3, 1, 2, 3, 1]),
        (lambda: ops.pad(T([1]), (1, 0), value=2**62 + 1), [2**62 + 1, 1]),
        (lambda: ops.diagonal(MATRIX, -1, 1, 0), [2, 6]),
        (lambda: ops.triu(T([[1, 2], [math.nan, 3]])), [[1, 2], [0, 3]]),
        (lambda: ops.masked_fill(SCALAR, T([True, False]), -math.inf), [-math.inf, 5]),
        (lambda: ops.one_hot(T(2)), [0, 0, 1]),
        (lambda: ops.scatter_add(T([0.0]).bfloat16(), 0, T([0] * 512), T([1.0] * 512).bfloat16()), [512]),
    ],
)
def test_values(call, expected):
    assert call().tolist() == expected


def test_slices_follow_python():
    numbers, bounds = list(range(4)), (None, *range(-6, 7))
    for start, stop, step in itertools.product(bounds, bounds, (1, 3, -1, -2)):
        assert ops.getitem_slice(T(numbers), start, stop, step).tolist() == numbers[start:stop:step]


def test_an_empty_axis_unstacks_to_nothing_and_splits_into_one_section():
    assert ops.unstack(MATRIX[:0]) == ()
    assert [each.shape for each in ops.split(MATRIX[:0], 2)] == [(0, 3)]


COPYING_1024_TIMES = {
    "take": lambda x: ops.take(x, T([0] * 1024)),
    "gather": lambda x: ops.gather(x, 0, T([0] * 1024)),
    "getitem_tensor": lambda x: ops.getitem_tensor(x, T([0, -1] * 512)),
    "masked_select": lambda x: ops.masked_select(x, T([True] * 1024)),
    "masked_fill": lambda x: ops.masked_fill(x.new_zeros(1024), T(True), x[0]),
    "repeat": lambda x: ops.repeat(x, 1024),
    "tile": lambda x: ops.tile(x, (1024,)),
    "broadcast_to": lambda x: ops.broadcast_to(x, (1024,)),
    "pad": lambda x: ops.pad(x, (1000, 23), "replicate"),
}


@pytest.mark.parametrize("call", COPYING_1024_TIMES.values(), ids=COPYING_1024_TIMES)
def test_the_gradients_of_copies_add_up_in_float32(call):
    x = torch.ones(1, dtype=torch.bfloat16, requires_grad=True)
    call(x).backward(torch.ones(1024, dtype=torch.bfloat16))
    assert x.grad.item() == 1024  # bfloat16 itself stops counting at 256


@pytest.mark.parametrize(
    "call",
    [
        lambda x: ops.take(x, T([[0, 1]])),
        lambda x: ops.roll(x, 1),
        lambda x: ops.flip(x, ()),
        lambda x: ops.tile(x, ()),
        lambda x: ops.pad(x, ()),
        lambda x: ops.concat([x]),
        lambda x: ops.diagonal(x),
    ],
)
def test_a_copy_may_be_changed_in_place(call):
    x = MATRIX.clone().requires_grad_()
    call(x).mul_(2).sum().backward()
    assert torch.equal(x, MATRIX)
    assert x.grad.max() == 2


def test_checked_indices_compile_to_one_graph():
    def chain(x, index):
        picked = ops.take(ops.getitem_tensor(x, index[0]), index)
        written = ops.scatter(ops.scatter_add(x[0], 0, index, picked), 0, index, ops.gather(x[1], 0, index))
        return written + ops.one_hot(index, 3)

    compiled, index = torch.compile(chain, backend="aot_eager", fullgraph=True), T([1, 0])
    assert torch.equal(compiled(MATRIX, index), chain(MATRIX, index))


REFUSALS = {
    "reshape: the -1 in shape [-1, 0] could be any length": lambda: ops.reshape(MATRIX[:0], (-1, 0)),
    "flatten: start_axis 1 comes after end_axis 0": lambda: ops.flatten(MATRIX, 1, 0),
    "stack: arrays must hold at least one tensor": lambda: ops.stack([]),
    "stack: arrays must be a list or tuple of tensors": lambda: ops.stack(MATRIX),
    "concat: arrays[1] must be a torch.Tensor": lambda: ops.concat([VECTOR, 1.0]),
    "concat: axis 0 is out of range for 0 axes": lambda: ops.concat([SCALAR]),
    "split: split_size_or_sections must be positive": lambda: ops.split(VECTOR, 0),
    "repeat: repeats must not be negative, got -1": lambda: ops.repeat(VECTOR, T([1, -1, 1])),
    "pad: reflect padding of 3 needs a length of 4, got 3": lambda: ops.pad(VECTOR, (3, 0), "reflect"),
    "pad: mode 'circular' takes no value": lambda: ops.pad(VECTOR, (1, 0), "circular", 1),
    "pad: value 0.5 does not fit torch.int64": lambda: ops.pad(T([1]), (1, 0), value=0.5),
    "tril: x needs at least two axes": lambda: ops.tril(VECTOR),
    "getitem: index -4 is out of range for axis 0": lambda: ops.getitem(VECTOR, -4),
    "take: indices is out of range for the length of its axis, got 3": lambda: ops.take(VECTOR, T([0, 3])),
    "gather: index must hold signed integers": lambda: ops.gather(VECTOR, 0, T([0], dtype=torch.uint8)),
    "scatter: src is torch.int64, but x is torch.float32": lambda: ops.scatter(VECTOR, 0, T([0]), T([1])),
    "masked_fill: value must have shape [], got [1]": lambda: ops.masked_fill(VECTOR, T(True), T([1.0])),
    "masked_fill: value 100000.0 does not fit": lambda: ops.masked_fill(VECTOR.half(), T(True), 1e5),
    "masked_select: mask must be a bool tensor": lambda: ops.masked_select(VECTOR, VECTOR),
    "one_hot: each label must be in [0, num_classes), got 3": lambda: ops.one_hot(T([3]), 3),
}


@pytest.mark.parametrize(("message", "call"), REFUSALS.items(), ids=REFUSALS)
def test_refusals(message, call):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        call()
