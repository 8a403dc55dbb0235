"""The convolutions and poolings of `ops`: edges that no case has, and torch's own samples."""

import pytest
import torch
from torch.testing import assert_close

from opconform import ops
from opconform.cases.catalogue import windows


def test_the_first_of_equal_maxima_is_picked_and_gets_the_gradient():
    x = torch.tensor([[[1.0, 7, 7], [7, 0, 7]]], requires_grad=True)
    values, indices = ops.max_pool2d(x, 2, stride=1, return_indices=True)
    values.backward(torch.tensor([[[1.0, 2]]]))
    assert (indices.tolist(), x.grad.tolist()) == ([[[1, 1]]], [[[0, 3, 0], [0, 0, 0]]])


def test_a_window_of_nothing_but_padding_has_no_index_and_gives_no_gradient():
    x = torch.ones(1, 1, requires_grad=True)
    values, indices = ops.max_pool1d(x, 2, padding=1, dilation=2, return_indices=True)
    values.backward(torch.ones(1, 1))
    assert (values.item(), indices.item(), x.grad.item()) == (-torch.inf, -1, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"padding": "same", "stride": 2}, "needs a stride of 1"),
        ({"padding": "full"}, "must be one of"),
        ({"stride": 1.5}, "must be an integer"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=f"conv1d: .*{message}"):
        ops.conv1d(torch.ones(1, 1, 4), torch.ones(1, 1, 2), **options)


def results(function, sample):
    leaves = [x for x in (sample.input, *sample.args, *sample.kwargs.values()) if torch.is_tensor(x)]
    found = function(sample.input, *sample.args, **sample.kwargs)
    values, *indices = found if isinstance(found, tuple) else [found]
    cotangent = (torch.arange(values.numel()) % 5 - 1.5).reshape(values.shape).to(values.dtype)
    return [values, *indices, *torch.autograd.grad(values, leaves, cotangent)]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", [op.name for op in windows.OPS])
def test_values_and_gradients_agree_with_torch_on_its_opinfo_samples(name):
    from torch.testing._internal.common_methods_invocations import op_db

    (entry,) = (each for each in op_db if each.name == f"nn.functional.{name}")
    torch.manual_seed(0)
    samples = list(entry.sample_inputs("cpu", torch.float64, requires_grad=True))
    assert samples
    for sample in samples:
        assert_close(results(getattr(ops, name), sample), results(entry.op, sample))
