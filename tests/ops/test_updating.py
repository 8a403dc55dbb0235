"""index_add, index_put, scatter_reduce, astype, arange and linspace."""

import math

import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from opconform import ops

X, INDEX, SRC = tensor([1.0, 2, 3]), tensor([2, 0, 2]), tensor([4.0, -5, 6])
GRID, ONE = torch.zeros(2, 2), tensor(1.0)


@pytest.mark.parametrize(
    ("op", "arguments", "expected"),
    [
        ("index_add", (X, 0, INDEX, SRC, 2), [-9, 2, 23]),
        ("index_put", (X, [tensor([2, -1])], ONE, True), [1, 2, 5]),
        ("index_put", (GRID, [tensor([[0], [1]]), tensor([1])], tensor([[7.0], [8]])), [[0, 7], [0, 8]]),
        ("index_put", (GRID, [tensor([1]), tensor([True, False])], ONE), [[0, 0], [1, 0]]),
        ("scatter_reduce", (X, 0, INDEX, SRC, "prod"), [-5, 2, 72]),
        ("scatter_reduce", (X, 0, INDEX, SRC, "mean", False), [-5, 2, 5]),
        ("scatter_reduce", (X, 0, INDEX, SRC, "amax", False), [-5, 2, 6]),
        ("astype", (tensor([257.0, 259]), "bfloat16"), [256, 260]),
        ("astype", (tensor([-2.7, 2.7]), torch.int8), [-2, 2]),
        ("arange", (7, 0, -3), [7, 4, 1]),
        ("arange", (7, 0), []),
        ("arange", (2**62 + 1, 2**62 + 3), [2**62 + 1, 2**62 + 2]),
        ("linspace", (-1e308, 1e308, 3, "float64"), [-1e308, 0, 1e308]),
        ("linspace", (1e9, 0.001, 2, "float64"), [1e9, 0.001]),
    ],
)
def test_values(op, arguments, expected):
    assert getattr(ops, op)(*arguments).tolist() == expected


@pytest.mark.parametrize(
    ("reduce", "include_self", "src", "gradients"),
    [
        ("prod", True, [0, 3], [[0], [6, 0]]),
        ("prod", False, [0, 0], [[0], [0, 0]]),
        ("amax", True, [2, 1], [[0.5], [0.5, 0]]),
        ("amax", False, [2, 1], [[0], [1, 0]]),
    ],
)
def test_scatter_reduce_gradients_at_zeros_and_ties(reduce, include_self, src, gradients):
    x, src = (tensor(each, dtype=torch.float32, requires_grad=True) for each in ([2], src))
    ops.scatter_reduce(x, 0, tensor([0, 0]), src, reduce, include_self).backward()
    assert [x.grad.tolist(), src.grad.tolist()] == gradients


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("index_add", (X, 0, tensor([3]), X[:1]), "out of range"),
        ("index_add", (INDEX, 0, INDEX, INDEX, 0.5), "does not fit"),
        ("index_put", (X, INDEX, ONE), "tuple or list"),
        ("index_put", (X, [INDEX], ONE.double()), "float64"),
        ("astype", (X, "complex64"), "must be one of"),
        ("arange", (0, 1, 0.5, "int32"), "integer arguments"),
        ("arange", (0, 129, 1, "int8"), "does not fit"),
        ("arange", (0, math.inf), "must be in"),
        ("linspace", (0, 1, 3, "int32"), "floating-point"),
    ],
)
def test_refusals(op, arguments, message):
    with pytest.raises((ValueError, TypeError), match=f"{op}: .*{message}"):
        getattr(ops, op)(*arguments)


def test_a_cast_to_the_same_dtype_is_a_copy():
    assert ops.astype(X, X.dtype).data_ptr() != X.data_ptr()


def _scatter_reduce(x, axis, index, src, reduce, **options):
    """torch ignores what lies beyond the index's shape, and ours refuses it."""
    return ops.scatter_reduce(x, axis, index, src[tuple(map(slice, index.shape))], reduce, **options)


def _arange(start, end=None, step=1, **options):
    return ops.arange(start, end, step, **options)


# By OpInfo's name: our op with torch's arguments, and which samples it cannot take.
_OF_OPINFO = {
    "index_add": (
        lambda x, axis, index, *more, **k: ops.index_add(x, axis, index.reshape(-1), *more, **k),
        None,
    ),
    "index_put": (ops.index_put, None),
    "scatter_reduce": (_scatter_reduce, None),
    "double": (lambda x, **_: ops.astype(x, "float64"), None),
    "bfloat16": (lambda x, **_: ops.astype(x, "bfloat16"), None),
    "long": (lambda x, **_: ops.astype(x, "int64"), None),
    "bool": (lambda x, **_: ops.astype(x, "bool"), None),
    "arange": (_arange, lambda sample: any(isinstance(each, bool) for each in (sample.input, *sample.args))),
    "linspace": (
        ops.linspace,
        lambda sample: torch.is_tensor(sample.input) or torch.is_tensor(sample.args[0]),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", _OF_OPINFO)
def test_agrees_with_torch_on_its_opinfo_samples(name):
    from torch.testing._internal.common_methods_invocations import op_db

    (ours, is_left_out), compared = _OF_OPINFO[name], 0
    for entry in (each for each in op_db if each.name == name):
        for sample in entry.sample_inputs("cpu", torch.float64, requires_grad=entry.supports_autograd):
            if is_left_out and is_left_out(sample):
                continue
            given = (sample.input, *sample.args)
            found, expected = (function(*given, **sample.kwargs) for function in (ours, entry.op))
            assert_close(found, expected)
            if expected.requires_grad:
                leaves = [each for each in given if torch.is_tensor(each) and each.requires_grad]
                cotangent = (torch.arange(found.numel()) % 5 - 1.5).reshape(found.shape).to(found.dtype)
                assert_close(*(torch.autograd.grad(each, leaves, cotangent) for each in (found, expected)))
            compared += 1
    assert compared
