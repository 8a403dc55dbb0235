"""Channel norms, prelu, embedding and resampling: values worked out by hand, and torch's own samples."""

import inspect

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from opconform import ops
from opconform.cases.catalogue import CATALOGUE

BATCH = {"input": [[1.0], [3]], "running_mean": [10.0], "running_var": [4.0], "eps": 0.0}
TRAINING = BATCH | {"training": True, "momentum": 0.25}
RAMP = {"input": [[[0.0, 4, 8]]]}
SPIKE = {"input": [[[[0.0, 0, 32, 0, 0]]]]}
# Half a pixel right of the middle of the upper row, and a whole pixel past its right end.
POINTS = {"input": [[[[2.0, 4], [6, 8]]]], "grid": [[[[0.5, -0.5], [2, -0.5]]]]}
BY_HAND = [
    ("instance_norm", {"input": [[[1.0, 3]], [[5, 5]]], "bias": [7.0], "eps": 3.0}, [[[6.5, 7.5]], [[7, 7]]]),
    ("batch_norm", BATCH | {"weight": [2.0], "output": "result"}, [[-9], [-7]]),
    ("batch_norm", BATCH | {"output": "running_mean"}, [10]),
    ("batch_norm", TRAINING | {"output": "result"}, [[-1], [1]]),
    ("batch_norm", TRAINING | {"output": "running_mean"}, [8]),
    ("batch_norm", TRAINING | {"output": "running_var"}, [3.5]),
    ("batch_norm", TRAINING | {"input": np.zeros((0, 1)), "output": "running_var"}, [4]),
    ("prelu", {"input": [[[-1.0, 1], [-1, 1]]], "weight": [2.0, -3]}, [[[-2, 1], [3, 1]]]),
    ("embedding", {"input": [1, 0], "weight": [[1.0, 2], [3, 4]], "padding_idx": 0}, [[3, 4], [1, 2]]),
    ("interpolate", RAMP | {"size": 2}, [[[0, 4]]]),
    ("interpolate", RAMP | {"size": 2, "mode": "nearest-exact"}, [[[0, 8]]]),
    ("interpolate", RAMP | {"size": 2, "mode": "area"}, [[[2, 6]]]),
    ("interpolate", RAMP | {"scale_factor": 2.0, "mode": "linear"}, [[[0, 1, 3, 5, 7, 8]]]),
    ("interpolate", RAMP | {"size": 5, "mode": "linear", "align_corners": True}, [[[0, 2, 4, 6, 8]]]),
    ("interpolate", RAMP | {"scale_factor": 0.5, "mode": "linear"}, [[[2]]]),
    ("interpolate", RAMP | {"scale_factor": 0.5, "mode": "linear", "recompute_scale_factor": True}, [[[4]]]),
    ("interpolate", SPIKE | {"scale_factor": (1, 0.5), "mode": "bicubic"}, [[[[-3, 19]]]]),
    (
        "interpolate",
        SPIKE | {"scale_factor": (1, 0.5), "mode": "bilinear", "antialias": True},
        [[[[32 / 7, 12]]]],
    ),
    ("grid_sample", POINTS, [[[[4, 0]]]]),
    ("grid_sample", POINTS | {"padding_mode": "border"}, [[[[4, 4]]]]),
    ("grid_sample", POINTS | {"padding_mode": "reflection"}, [[[[4, 3]]]]),
    ("grid_sample", POINTS | {"align_corners": True}, [[[[4.5, 2.5]]]]),
    (
        "pixel_shuffle",
        {"input": np.arange(8.0).reshape(4, 1, 2), "upscale_factor": 2},
        [[[0, 2, 1, 3], [4, 6, 5, 7]]],
    ),
]


@pytest.mark.parametrize(("name", "given", "expected"), BY_HAND)
def test_the_reference_and_ops_give_the_value_worked_out_by_hand(name, given, expected):
    given = {key: np.array(each) if isinstance(each, list) else each for key, each in given.items()}
    expected = torch.tensor(expected, dtype=torch.float64)
    assert_close(torch.tensor(CATALOGUE[name].reference.numpy(**given)), expected)
    output = given.pop("output", None)
    tensors = {key: torch.tensor(each) for key, each in given.items() if isinstance(each, np.ndarray)}
    result = getattr(ops, name)(**given | tensors)
    assert_close(getattr(result, output) if output else result, expected)


def test_the_padding_gets_no_gradient_and_a_frequent_row_gets_the_mean():
    weight = torch.ones(3, 1, requires_grad=True)
    rows = ops.embedding(torch.tensor([0, 0, 1, 2]), weight, padding_idx=-1, scale_grad_by_freq=True)
    rows.backward(torch.tensor([[1.0], [3], [5], [7]]))
    assert weight.grad.tolist() == [[2], [5], [0]]


@pytest.mark.parametrize("index", [-1, 2])
def test_an_index_outside_the_table_is_refused(index):
    with pytest.raises(ValueError, match=f"input must name rows of weight, got {index}"):
        ops.embedding(torch.tensor([index]), torch.ones(2, 3))


def test_inference_has_gradients_by_the_running_statistics():
    given = [[[1.0, 2], [4, -1]], [0.5, 1], [2.0, 0.25], [3.0, -2]]
    inputs = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in given]
    assert torch.autograd.gradcheck(lambda *each: ops.batch_norm(*each).result, inputs)


NAMES = ("batch_norm", "instance_norm", "prelu", "embedding", "interpolate", "grid_sample", "pixel_shuffle")
# Options that ours lack. Only the statistics of instance_norm can be dropped, since they leave its result be.
DROPPED = {"instance_norm": ("running_mean", "running_var", "momentum", "use_input_stats")}
LACKED = {"max_norm", "sparse"}


def our_arguments(name, sample):
    """None for a sample that ours cannot take."""
    names = list(inspect.signature(getattr(ops, name)).parameters)
    names = ["weight", "input"] if name == "embedding" else names
    given = dict(zip(names, [sample.input, *sample.args], strict=False)) | sample.kwargs
    if LACKED & given.keys() or (name == "batch_norm" and sample.input.ndim == 1):  # it has no channel axis
        return None
    return {key: each for key, each in given.items() if key not in DROPPED.get(name, ())}


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients_match_torch_on_its_own_samples(name):
    database = pytest.importorskip("torch.testing._internal.common_methods_invocations").op_db
    entries = [each for each in database if each.name == f"nn.functional.{name}"]
    torch.manual_seed(0)
    compared = 0
    for entry in (each for each in entries if torch.float64 in each.supported_dtypes("cpu")):
        for sample in entry.sample_inputs("cpu", torch.float64):
            if (given := our_arguments(name, sample)) is None:
                continue
            wanted = [given.get(key) for key in CATALOGUE[name].reference.differentiable]
            leaves = [each.requires_grad_() for each in wanted if each is not None]
            found = getattr(ops, name)(**given)  # first, since torch then updates the statistics in place
            expected = entry.op(sample.input, *sample.args, **sample.kwargs)
            if name == "batch_norm":
                found, *statistics = found
                assert_close(statistics, [given["running_mean"], given["running_var"]])
            assert_close(found, expected)
            cotangent = torch.randn_like(expected)
            assert_close(*(torch.autograd.grad(each, leaves, cotangent) for each in (found, expected)))
            compared += 1
    assert compared >= 5
