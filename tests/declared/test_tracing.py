"""NumPy functions that torch's own NumPy layer lacks, followed on tensors."""

import cloudpickle
import numpy as np
import pytest
import torch

from opconform.reference.declared import tracing


def added_at(x):
    total = np.zeros((2, 4))
    np.add.at(total, np.array([0, 1, 0]), x)
    return total


FUNCTIONS = {
    "edge pad": lambda x: np.pad(x, ((0, 0), (2, 0)), mode="edge"),
    "symmetric pad": lambda x: np.pad(x, 1, "symmetric"),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, axis=-1),
    "spectrum": lambda x: np.abs(np.fft.rfft(x)) ** 2,
    "running maximum": lambda x: np.maximum.accumulate(x, 1),
    "running sum": lambda x: np.add.accumulate(x),
    "logsumexp": lambda x: np.logaddexp.reduce(x, 1, keepdims=True),
    "differences": lambda x: np.subtract.outer(x[0], x),
    "scatter": added_at,
}


def traced(function, tensor):
    return tracing.tensor_of(tracing.load_traced(cloudpickle.dumps(function))(tracing.Traced(tensor)))


@pytest.fixture(autouse=True)
def by_value(request):
    cloudpickle.register_pickle_by_value(request.module)
    yield
    cloudpickle.unregister_pickle_by_value(request.module)


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_it_has_numpy_s_values_and_their_derivative(function):
    x = np.random.default_rng(0).standard_normal((3, 4))
    tensor = torch.tensor(x, requires_grad=True)
    np.testing.assert_allclose(traced(function, tensor).detach().numpy(), function(x))
    assert torch.autograd.gradcheck(lambda each: traced(function, each), tensor)


def test_what_cannot_be_followed_is_named():
    with pytest.raises(TypeError, match="this use of pad"):
        traced(lambda x: np.pad(x, 1, mode="median"), torch.ones(3))
