"""Layers, linear algebra and losses, on what the catalogue's cases leave out."""

import itertools
import math

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from opconform import ops

INF = math.inf


def noise(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    return torch.randn(shape, generator=generator, dtype=torch.float64).requires_grad_()


def shares(*shape):
    return noise(*shape, seed=5).detach().softmax(1).requires_grad_()


LABELS = torch.tensor([2, 0])
UNGRADED_GRADIENTS = {
    "attention's bias": (
        lambda *given: ops.scaled_dot_product_attention(*given, is_causal=True),
        (noise(2, 3, 2), noise(1, 4, 2), noise(2, 4, 1), noise(1, 4)),
    ),
    "linear's bias of one element": (ops.linear, (noise(2, 3), noise(2, 3, seed=1), noise())),
    "cosine of other ranks": (ops.cosine_similarity, (noise(3, 1), noise(2, 3, 2))),
    "dist below 1": (lambda x, y: ops.dist(x, y, 0.5) + ops.dist(x, y, -2), (noise(3), noise(2, 1))),
    "kl_div's target": (ops.kl_div, (noise(2, 3), shares(2, 3))),
    "kl_div's log target": (lambda x, y: ops.kl_div(x, y, log_target=True), (noise(2, 3), noise(3))),
    "soft_margin_loss's target": (ops.soft_margin_loss, (noise(2, 3), noise(3))),
    "soft labels and weights": (
        lambda *given: ops.cross_entropy(*given, label_smoothing=0.25),
        (noise(2, 3, 2), shares(2, 3, 2), noise(3)),
    ),
    "multi_margin_loss's weight": (
        lambda x, weight: ops.multi_margin_loss(x, LABELS, p=2, weight=weight),
        (noise(2, 3), noise(3)),
    ),
    "triplets that broadcast": (
        lambda *given: ops.triplet_margin_loss(*given, margin=5, swap=True),
        (noise(1, 3), noise(4, 3), noise(4, 1, seed=1)),
    ),
    "ctc_loss of scores that are no distribution": (
        lambda x: ops.ctc_loss(x, torch.tensor([[1, 1], [2, 0]]), torch.tensor([4, 3]), torch.tensor([2, 1])),
        (noise(4, 2, 3),),
    ),
}


@pytest.mark.parametrize(("function", "inputs"), UNGRADED_GRADIENTS.values(), ids=UNGRADED_GRADIENTS)
def test_gradients_match_finite_differences(function, inputs):
    assert torch.autograd.gradcheck(function, inputs)


def test_cross_entropy_takes_probabilities():
    logits, target, weight = noise(4, 3), shares(4, 3), torch.tensor([1.0, 2, 3]).double()
    assert_close(ops.cross_entropy(logits, target, weight), functional.cross_entropy(logits, target, weight))
    masked = ops.cross_entropy(torch.tensor([0, 0, -INF]), torch.tensor([0.5, 0.5, 0]))
    assert_close(masked, torch.tensor(math.log(2)))


@pytest.mark.parametrize(
    ("matrix", "cofactors"),
    [
        ([[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        ([[0, 0, 0], [0, 0, 2], [0, 3, 0]], [[-6, 0, 0], [0, 0, 0], [0, 0, 0]]),
        ([[1, 1, 1]] * 3, [[0, 0, 0]] * 3),
        ([[0]], [[1]]),
    ],
)
def test_a_singular_matrix_has_its_cofactors_as_gradient(matrix, cofactors):
    x = torch.tensor(matrix, dtype=torch.float32, requires_grad=True)
    determinant = ops.det(x)
    assert determinant == 0
    assert_close(torch.autograd.grad(determinant, x)[0], torch.tensor(cofactors, dtype=torch.float32))
    sign, size = ops.slogdet(x)
    assert (sign, size) == (0, -INF)
    assert not torch.autograd.grad(sign, x)[0].any()


def test_partial_results_may_leave_the_dtype():
    assert_close(ops.det(torch.tensor([1e30, 1e30, 1e-30, 1e-30]).diag()), torch.tensor(1.0))
    assert_close(ops.dist(torch.tensor([3e30, 0]), torch.tensor([0, 4e30])), torch.tensor(5e30))
    assert_close(ops.rms_norm(torch.tensor([1e30, -1e30]), (2,)), torch.tensor([1.0, -1]))
    assert_close(
        ops.cosine_similarity(torch.full((2,), 1e30), torch.full((2,), -1e30), 0), torch.tensor(-1.0)
    )
    assert ops.soft_margin_loss(torch.tensor(-200.0), torch.tensor(1.0)) == 200


def test_a_large_mean_costs_layer_norm_nothing():
    row = torch.tensor([1.0, 2, 4])
    assert_close(ops.layer_norm(row + 1e7, (3,)), functional.layer_norm(row, (3,)))


def test_rms_norm_of_halves_defaults_to_the_eps_of_float32():
    assert ops.rms_norm(torch.tensor([0.02], dtype=torch.float16), (1,)).item() == pytest.approx(1, abs=1e-3)


def test_a_query_without_keys_gives_zeros_and_zero_gradients():
    inputs = (noise(2, 2), noise(3, 2), noise(3, 1))
    output = ops.scaled_dot_product_attention(*inputs, torch.tensor([[False] * 3, [False, True, False]]))
    assert_close(output, torch.stack([torch.zeros(1).double(), inputs[2][1]]))
    by_query, by_key, by_value = torch.autograd.grad(output.sum(), inputs)
    assert not by_query.any() and not by_key.any()
    assert by_value.flatten().tolist() == [0, 1, 0]


def test_ctc_loss_sums_over_every_path_that_spells_the_target():
    log_probs = noise(4, 3).detach().log_softmax(-1)
    for target in ([], [2], [1, 1], [1, 2, 1], [1, 1, 1]):
        chance = sum(
            log_probs[range(4), path].sum().exp().item()
            for path in itertools.product(range(3), repeat=4)
            if [label for label, _ in itertools.groupby(path) if label] == target
        )
        padded = torch.tensor([*target, -1])
        loss = ops.ctc_loss(log_probs, padded, torch.tensor(4), torch.tensor(len(target)), reduction="none")
        assert loss.shape == ()
        assert math.exp(-loss) == pytest.approx(chance)


ONES, ROW = torch.ones(2, 3), torch.ones(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.layer_norm(ONES, ()), "layer_norm: normalized_shape must name at least one axis"),
        (lambda: ops.rms_norm(ONES, (3,), eps=-1), "rms_norm: eps must be in"),
        (lambda: ops.group_norm(ONES, 0), "3 channels cannot be split into 0 groups"),
        (lambda: ops.glu(torch.ones(())), "glu: the axis must have an even length"),
        (lambda: ops.scaled_dot_product_attention(ONES, ONES, ONES, ONES), "attn_mask of shape"),
        (lambda: ops.scaled_dot_product_attention(ONES, ONES, ONES, enable_gqa=True), "an axis of heads"),
        (lambda: ops.dot(ONES, ONES), "dot: operands must be 1-D"),
        (lambda: ops.tensordot(ONES, ONES, ((0, 0), (0, 1))), "names axis 0 twice"),
        (lambda: ops.tensordot(ONES, ONES, ((0,), (0, 1))), "the contracted lengths differ"),
        (lambda: ops.matrix_norm(torch.ones(0, 2), ord=-2), "the least of nothing"),
        (lambda: ops.huber_loss(ROW, ROW, delta=0), "delta must be positive"),
        (lambda: ops.multi_margin_loss(ROW, torch.tensor(3)), "target must be a class index, got 3"),
        (lambda: ops.cross_entropy(ONES, ONES, ignore_index=0), "ignore_index does not apply"),
        (lambda: ops.ctc_loss(ONES, torch.tensor([0]), torch.tensor(2), torch.tensor(1)), "other than blank"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
