"""Reductions, scans and losses against torch, on a table of sample calls."""

import warnings
from typing import Any, NamedTuple

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from opconform import ops

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device on this machine")
_random = torch.Generator().manual_seed(0)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=_random)


def unit(*shape):
    return torch.rand(shape, dtype=torch.float64, generator=_random) * 0.9 + 0.05


class Sample(NamedTuple):
    op: str
    tensors: tuple
    options: dict
    expected: Any  # torch's version, from the tensors

    def __call__(self, *tensors):
        return getattr(ops, self.op)(*tensors, **self.options)

    def inputs(self, dtype=torch.float64, device="cpu"):
        return [
            x.to(device, dtype, copy=True).requires_grad_() if x.is_floating_point() else x.to(device)
            for x in self.tensors
        ]


def like(op, function, *tensors, **options):
    return Sample(op, tensors, options, lambda *given: function(*given, **options))


def focal(x, y, normalizer, alpha=0.25, gamma=2.0, reduction="sum"):
    miss = 1 - (x.sigmoid() * y + (1 - x.sigmoid()) * (1 - y))
    entropy = F.binary_cross_entropy_with_logits(x, y, reduction="none")
    losses = (alpha * y + (1 - alpha) * (1 - y)) * miss**gamma * entropy / normalizer
    return losses if reduction == "none" else getattr(losses, reduction)()


def with_logits(x, y, weight, pos_weight, reduction):
    return F.binary_cross_entropy_with_logits(x, y, weight, pos_weight=pos_weight, reduction=reduction)


def loss_samples(reduction):
    labels = torch.tensor([[0, 2], [-100, 1]])
    for op, function, tensors, options in [
        ("l1_loss", F.l1_loss, (normal(2, 1), normal(3)), {}),
        ("mse_loss", F.mse_loss, (normal(2, 1), normal(3)), {}),
        (
            "margin_ranking_loss",
            F.margin_ranking_loss,
            (normal(2, 1), normal(1, 3), normal(2, 3)),
            {"margin": 0.3},
        ),
        ("binary_cross_entropy", F.binary_cross_entropy, (unit(2, 3), unit(2, 3), unit(3)), {}),
        (
            "binary_cross_entropy_with_logits",
            with_logits,
            (normal(2, 3), unit(2, 3), unit(2, 1), unit(3)),
            {},
        ),
        ("sigmoid_focal_loss", focal, (normal(2, 3), unit(2, 3), unit(1)), {"gamma": 1.5}),
        ("nll_loss", F.nll_loss, (normal(2, 3, 2), labels, unit(3)), {}),
        ("cross_entropy", F.cross_entropy, (normal(2, 3, 2), labels, unit(3)), {"label_smoothing": 0.2}),
        ("cross_entropy", F.cross_entropy, (normal(3), torch.tensor(1)), {}),
    ]:
        yield like(op, function, *tensors, reduction=reduction, **options)


def reduced(op, function, **options):
    x = normal(2, 3, 2).permute(2, 1, 0)
    return Sample(op, (x,), {"axis": 1, "keepdims": True, **options}, lambda x: function(x, 1, keepdim=True))


def scanned(op):
    return Sample(op, (normal(5, 2),), {"axis": 0}, lambda x: getattr(torch, op)(x, 0))


SAME_AS_TORCH = ["sum", "mean", "prod", "amin", "amax", "all", "any", "logsumexp", "argmin", "argmax"]
SAMPLES = [
    *[reduced(op, getattr(torch, op)) for op in SAME_AS_TORCH],
    reduced("min", torch.amin),
    reduced("max", torch.amax),
    reduced("var", torch.var, correction=1),
    reduced("std", torch.std, correction=1),
    Sample("median", (normal(2, 3),), {}, lambda x: x.quantile(0.5)),
    Sample(
        "quantile",
        (normal(4, 2),),
        {"q": [0.1, 1.0], "axis": 0, "keepdims": True},
        lambda x: x.quantile(x.new_tensor([0.1, 1.0]), 0, keepdim=True),
    ),
    *[scanned(op) for op in ["softmax", "log_softmax", "cumsum", "cumprod", "logcumsumexp"]],
    like("matmul", torch.matmul, normal(2, 1, 2, 3), normal(2, 3, 1)),
    like("matmul", torch.matmul, normal(3), normal(3)),
    like("squeeze", torch.squeeze, normal(1, 2, 1)),
    like("shape", lambda x: torch.tensor([2, 3]), normal(2, 3)),
    like("numel", lambda x: torch.tensor(6), normal(2, 3)),
    Sample(
        "reshape_log_det",
        (normal(2, 4),),
        {"in_event_shape": (4,), "out_event_shape": (2, 2)},
        lambda x: x.new_zeros(2),
    ),
    *[sample for reduction in ["none", "sum", "mean"] for sample in loss_samples(reduction)],
]
NO_GRADIENT = {"all", "any", "argmin", "argmax", "shape", "numel"}
DIFFERENTIABLE = [sample for sample in SAMPLES if sample.op not in NO_GRADIENT]


def over(samples):
    return pytest.mark.parametrize("sample", samples, ids=lambda sample: sample.op)


def results(function, inputs):
    """The output, then its gradients under a cotangent that every dtype holds exactly."""
    output = function(*inputs)
    if not output.requires_grad:
        return [output]
    cotangent = (torch.arange(output.numel(), device=output.device) % 5 - 1.5).reshape(output.shape)
    floating = [x for x in inputs if x.requires_grad]
    return [output, *torch.autograd.grad(output, floating, cotangent.to(output.dtype))]


@over(SAMPLES)
def test_values_match_torch(sample):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch frowns on broadcasting
        expected = sample.expected(*sample.tensors)
    assert_close(sample(*sample.tensors), expected, rtol=1e-13, atol=1e-14)


@over(DIFFERENTIABLE)
def test_gradients_of_every_floating_input_match_finite_differences(sample):
    assert torch.autograd.gradcheck(sample, sample.inputs(), rtol=1e-6, atol=1e-8)


@over(DIFFERENTIABLE)
def test_second_derivatives_match_finite_differences(sample):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        assert torch.autograd.gradgradcheck(sample, sample.inputs(), rtol=1e-6, atol=1e-8)


@over(SAMPLES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_halves_are_computed_in_float32_and_rounded_once(sample, dtype):
    halves = sample.inputs(dtype)
    singles = [x.detach().float().requires_grad_() if x.requires_grad else x for x in halves]
    expected = [x.to(dtype) if x.is_floating_point() else x for x in results(sample, singles)]
    assert_close(results(sample, halves), expected, rtol=0, atol=0)


@over([sample for sample in DIFFERENTIABLE if sample.op != "squeeze"])
def test_outputs_can_be_changed_in_place_and_inputs_stay_as_they_were(sample):
    inputs = sample.inputs()
    changed = results(lambda *given: sample(*given).mul_(2), inputs)
    assert_close(changed, [2 * x for x in results(sample, sample.inputs())])
    assert_close(inputs, list(sample.tensors), rtol=0, atol=0)


@over(list({s.op: s for s in SAMPLES if s.op in ("argmax", "logsumexp", "cross_entropy")}.values()))
def test_compiles_to_one_graph(sample):
    torch.compiler.reset()
    compiled = torch.compile(sample.__call__, backend="aot_eager", fullgraph=True)
    assert_close(results(compiled, sample.inputs()), results(sample, sample.inputs()))


@pytest.mark.cuda
@needs_gpu
def test_cuda_stays_usable_after_a_bad_label():
    logits = torch.zeros(2, 3, device="cuda")
    with pytest.raises(ValueError, match="target must be a class index"):
        ops.cross_entropy(logits, torch.tensor([0, 3], device="cuda"))
    assert ops.sum(logits).item() == 0
