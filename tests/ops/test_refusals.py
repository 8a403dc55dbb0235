"""A bad call is refused with a message that names the op and the argument."""

import re

import pytest
import torch

from opconform import ops

X = torch.zeros(2, 3)
LABELS = torch.tensor([0, 1])

BAD_VALUES = {
    "sum: axis 2 is out of range for an input of rank 2": lambda: ops.sum(X, 2),
    "mean: axis -3 is out of range": lambda: ops.mean(X, (0, -3)),
    "cumsum: axis 1 is out of range for an input of rank 0": lambda: ops.cumsum(X[0, 0], 1),
    "prod: axis [1, -1] names axis 1 twice": lambda: ops.prod(X, [1, -1]),
    "argmax: cannot reduce the empty extent of axes [0] in shape [0, 3]": lambda: ops.argmax(X[:0], 0),
    "argmin: dtype must be one of 'int64', 'int32', got 'int8'": lambda: ops.argmin(X, dtype="int8"),
    "argmin: dtype torch.int32 cannot index": lambda: ops.argmin(X[0, 0].expand(2**32), dtype="int32"),
    "squeeze: axis 1 of shape [2, 3] has length 3, not 1": lambda: ops.squeeze(X, -1),
    "quantile: q must be in [0, 1], got 1.5": lambda: ops.quantile(X, [0.5, 1.5]),
    "quantile: q must be in [0, 1], got nan": lambda: ops.quantile(X, float("nan")),
    "quantile: interpolation must be one of": lambda: ops.quantile(X, 0.5, interpolation="cubic"),
    "matmul: operands need at least one axis": lambda: ops.matmul(X[0, 0], X),
    "matmul: the contracted lengths differ in shapes [2, 3] and [2, 3]": lambda: ops.matmul(X, X),
    "matmul: shapes [2] and [3] do not broadcast": lambda: ops.matmul(X.expand(2, 2, 3), X.T.expand(3, 3, 2)),
    "matmul: y is on meta, earlier inputs are on cpu": lambda: ops.matmul(X, X.T.to("meta")),
    "reshape_log_det: shape [2, 3] does not end with": lambda: ops.reshape_log_det(X, (2,), (2, 1)),
    "reshape_log_det: in_event_shape [3] and out_event_shape [4]": lambda: ops.reshape_log_det(X, [3], [4]),
    "reshape_log_det: out_event_shape has a negative length": lambda: ops.reshape_log_det(X, [3], [-1, -3]),
    "l1_loss: shapes [2, 3] and [3, 2] do not broadcast": lambda: ops.l1_loss(X, X.T),
    "mse_loss: reduction must be one of 'none', 'sum', 'mean', got 'avg'": lambda: ops.mse_loss(X, X, "avg"),
    "binary_cross_entropy: target has shape [3]": lambda: ops.binary_cross_entropy(X, X[0]),
    "binary_cross_entropy: weight of shape [2, 3]": lambda: ops.binary_cross_entropy(X[0], X[0], X),
    "binary_cross_entropy: input must be in [0, 1], got 2.0": lambda: ops.binary_cross_entropy(X + 2, X),
    "binary_cross_entropy: target must be in [0, 1], got -1.0": lambda: ops.binary_cross_entropy(X, X - 1),
    "sigmoid_focal_loss: gamma must be in [0, inf], got -1": lambda: ops.sigmoid_focal_loss(X, X, gamma=-1),
    "nll_loss: input needs a class axis": lambda: ops.nll_loss(X[0, 0], LABELS[0]),
    "nll_loss: target has shape [1], input [2, 3] needs [2]": lambda: ops.nll_loss(X, LABELS[:1]),
    "nll_loss: weight has shape [2], there are 3 classes": lambda: ops.nll_loss(X, LABELS, X[:, 0]),
    "nll_loss: target must be a class index or ignore_index, got 3": lambda: ops.nll_loss(X, LABELS + 2),
    "nll_loss: target must be a class index or ignore_index, got -1": lambda: ops.nll_loss(X[0], -LABELS[1]),
    "cross_entropy: label_smoothing must be in [0, 1]": lambda: ops.cross_entropy(
        X, LABELS, label_smoothing=2
    ),
}
BAD_TYPES = {
    "sum: x must be a torch.Tensor, got list": lambda: ops.sum([1.0]),
    "sum: x has the unsupported dtype torch.complex64": lambda: ops.sum(X.to(torch.complex64)),
    "sum: axis must be an integer, got 1.0": lambda: ops.sum(X, 1.0),
    "sum: axis must be an integer, got True": lambda: ops.sum(X, True),
    "sum: keepdims must be True or False, got 'no'": lambda: ops.sum(X, keepdims="no"),
    "var: correction must be a number": lambda: ops.var(X, correction=None),
    "cumsum: axis must be an integer, got None": lambda: ops.cumsum(X, None),
    "softmax: needs a floating-point input, got torch.int64": lambda: ops.softmax(LABELS),
    "mse_loss: target must be a torch.Tensor, got NoneType": lambda: ops.mse_loss(X, None),
    "cross_entropy: target must hold int64 indices, got torch.float32": lambda: ops.cross_entropy(X, X[:, 0]),
}


@pytest.mark.parametrize("message", BAD_VALUES)
def test_bad_value(message):
    with pytest.raises(ValueError, match=f"^{re.escape(message)}"):
        BAD_VALUES[message]()


@pytest.mark.parametrize("message", BAD_TYPES)
def test_bad_type(message):
    with pytest.raises(TypeError, match=f"^{re.escape(message)}"):
        BAD_TYPES[message]()


def test_a_bad_label_is_refused_in_compiled_code():
    compiled = torch.compile(ops.nll_loss, backend="aot_eager", fullgraph=True)
    with pytest.raises(RuntimeError, match="nll_loss: target must be a class index"):
        compiled(X, LABELS + 2)
