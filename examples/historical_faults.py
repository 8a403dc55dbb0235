"""Four faults that Paddle had before it supported 0-D tensors, planted in sound ops."""

import torch

from opconform import ops

framework = "torch"


def sum(x, axis=None, keepdims=False):
    return torch.atleast_1d(ops.sum(x, axis, keepdims))  # [1] where 0-D is right


def _refuse(gradient):
    raise RuntimeError("D must match arity(DDim)")


def mean(x, axis=None, keepdims=False):
    result = ops.mean(x, axis, keepdims)
    every_axis = axis is None or (isinstance(axis, tuple) and len(axis) == x.ndim)
    if result.requires_grad and keepdims and every_axis and x.ndim >= 2:
        result.register_hook(_refuse)  # the backward pass fails
    return result


def matmul(x, y):
    return torch.atleast_1d(ops.matmul(x, y))  # two vectors give [1]


def argmax(x, axis=None, keepdims=False, dtype="int64"):
    if x.ndim == 0:
        raise ValueError("the input must have at least one axis")
    return ops.argmax(x, axis, keepdims, dtype)


operators = {"sum": sum, "mean": mean, "matmul": matmul, "argmax": argmax}
