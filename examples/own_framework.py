"""Hooks for a framework that opconform has never seen: here, a tiny reverse-mode library."""

import numpy as np


class Tensor:
    def __init__(self, data, backward=lambda cotangent: None):
        self.data, self.backward, self.grad = np.asarray(data), backward, None


def leaf(data):
    tensor = Tensor(data)
    tensor.backward = lambda cotangent: setattr(tensor, "grad", Tensor(cotangent))
    return tensor


def total(x, axis=None, keepdims=False):
    def backward(cotangent):
        kept = np.sum(x.data, axis, keepdims=True).shape
        x.backward(np.broadcast_to(cotangent.reshape(kept), x.data.shape))

    return Tensor(np.sum(x.data, axis, keepdims=keepdims), backward)


operators = {"sum": total}


# The two required hooks.
def from_numpy(array, dtype, device):
    if dtype not in ("float32", "float64", "int64") or device != "cpu":
        raise NotImplementedError(f"no {dtype} on {device}")
    return leaf(array)


def to_numpy(tensor):
    return tensor.data


# Each further hook adds a check, or kinds of cases.
def shape_of(tensor):
    return tensor.data.shape


def dtype_of(tensor):
    return tensor.data.dtype.name


def device_of(tensor):
    return "cpu"


def view(tensor, layout):
    """The same values, with other strides."""
    data = tensor.data
    if layout == "transposed":
        return leaf(np.asfortranarray(data))
    if layout == "sliced":
        return leaf(np.repeat(data, 2, axis=-1)[..., ::2])
    return leaf(np.broadcast_to(data[:1], data.shape))  # expanded: all rows are equal


def vjp(function, inputs, cotangents):
    leaves = [leaf(each.data) for each in inputs]
    function(*leaves).backward(cotangents[0].data)
    return [each.grad for each in leaves]
