"""Forward mode and second derivatives, at the points where a backward rule's own steps could mislead."""

from itertools import combinations
from math import inf, nan

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.testing import assert_close

from opconform import ops

_random = torch.Generator().manual_seed(0)


def t(values):
    return torch.tensor(values, dtype=torch.float64)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=_random)


def unit(*shape):
    return torch.rand(shape, dtype=torch.float64, generator=_random) * 0.8 + 0.1


def row(name, *inputs, **options):
    """The floating `inputs` are differentiated, and tensors among the options are frozen."""
    return pytest.param(lambda *given: getattr(ops, name)(*given, **options), inputs, id=name)


WIDE = t([0, -0.7, 1.3, 800, -800])
ZEROS = t([[0, 2, -1.5], [0, 0, 3], [1, 1, 0.5]])  # and ties
MASKED = t([[0.5, -inf, 0.5], [-inf, 1, -2]])
LABELS = torch.tensor([2, 1])
SMOOTH = ["sigmoid", "logsigmoid", "silu", "mish", "gelu", "softplus", "tanh", "tanhshrink", "sinc"]
ROWS = ["prod", "cumprod", "logsumexp", "logcumsumexp", "softmax", "log_softmax", "var", "std", "vector_norm"]
PAIRS = ["hypot", "atan2", "logaddexp", "logaddexp2", "soft_margin_loss", "mse_loss"]
ATTENTION = "scaled_dot_product_attention"

WEIGHTED = [
    row("binary_cross_entropy", unit(2, 2), unit(2, 2), unit(2)),
    row("binary_cross_entropy", unit(), unit(), unit()),
    row("binary_cross_entropy_with_logits", t([0, -2, 800]), t([0.3, 0, 1]), t([1, 0, 2]), unit()),
    row("sigmoid_focal_loss", t([0, -2, 1]), t([0.3, 0, 1]), unit(1), gamma=1.5),
    row("sigmoid_focal_loss", normal(), unit(), unit(1)),
    row("kl_div", normal(2), unit(2)),
    row("kl_div", normal(2), t([-inf, -1]), log_target=True),
    row("nll_loss", MASKED, LABELS, unit(3)),
    row("cross_entropy", MASKED, LABELS, unit(3)),
    row("cross_entropy", t([[1, 1, 0], [nan, inf, 0]]), LABELS, unit(3), ignore_index=1, label_smoothing=0.2),
    row("soft_cross_entropy", ZEROS[1:], t([[0, 1, 0], [0.2, 0, 0.8]]), unit(3)),
    pytest.param(
        lambda x, y, w: ops.multi_margin_loss(x, y, 2, 1.0, w), (normal(2, 3), LABELS, unit(3)), id="margin"
    ),
    row(ATTENTION, normal(2, 2), normal(2, 2), normal(2, 1), t([[0.3, 0], [-inf, -inf]])),
    row(ATTENTION, normal(2, 1, 2), normal(1, 3, 2), normal(1, 3, 1), t([0.3, -inf, 0]), enable_gqa=True),
]
CALLS = [
    *[row(name, x) for name in SMOOTH for x in (WIDE, t(0))],
    *[row(name, WIDE[1:]) for name in ["elu", "celu", "selu", "softsign", "hardswish"]],
    *[row(name, x, axis=-1) for name in ROWS for x in (ZEROS, t(0.7))],
    *[row(name, MASKED) for name in ["logsumexp", "softmax"]],
    *[row(name, t([0, 1.5, 2, -1]), t([1, 0, 2, -1])) for name in PAIRS],
    *[row(name, t(0.5), t(0.5)) for name in PAIRS],
    *[row(name, t([0, 1.5]), t([0.5, 2])) for name in ["xlogy", "xlog1py"]],
    *[row(name, t([1, nan, 3, -2])) for name in ["nansum", "nanmean", "nanmax", "nanmedian"]],
    row("logcumsumexp", t([1, -inf, 1, 3, 3])),
    row("gelu", t([0, 1, -1e200]), approximate="tanh"),
    row("logit", t([0, 0.5, 1]), eps=0.1),
    row("pow", t([2, 0.5, 1]), t([0, 1, 2.5])),
    *[row("pow", t([0, -2, 3]), x2=exponent) for exponent in (0, 1, 2, 3)],
    row("remainder", t(5.5), t(2)),
    row("vector_norm", ZEROS, ord=4),
    *[row("vector_norm", normal(3), ord=order) for order in (0, 0.5, 1, -1.5, inf)],
    row("matrix_norm", ZEROS),
    row("dist", t([1, 2]), t([1, 0])),
    row("normalize", ZEROS),
    row("cosine_similarity", ZEROS, t([0, 1, 2])),
    row("layer_norm", t([[1, 1, 1], [1, 2, 3]]), normalized_shape=(3,), eps=0.1),
    row("rms_norm", t([[0, 0], [0, 2]]), normalized_shape=(2,), eps=0.1),
    row("glu", t([1, 2, 0, 800])),
    row("matmul", normal(3), normal(3)),
    row("sigmoid_focal_loss", t([800, -800, 0]), target=t([1, 0, 1]), gamma=0.5),
    pytest.param(
        lambda x, w: ops.soft_cross_entropy(x, t([[0.5, 0, 0.5], [0, 1, 0]]), w), (MASKED, unit(3)), id="soft"
    ),
    pytest.param(lambda y, w: ops.binary_cross_entropy(t([0, 1]), y, w), (unit(2), unit(2)), id="saturated"),
    row("triplet_margin_loss", t([1, 2]), t([1, 0]), t([0, 2]), eps=0.0),
    *WEIGHTED,
]
FIRST_ORDER_ONLY = [
    row("det", normal(3, 3)),
    pytest.param(lambda x: ops.slogdet(x).logabsdet, (normal(2, 2),), id="slogdet"),
    *[row("matrix_norm", normal(2, 3), ord=order) for order in ("nuc", 2, -2)],
    row("ctc_loss", normal(3, 3), LABELS, torch.tensor(3), torch.tensor(2)),
]


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def leaves(inputs):
    return [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]


def tangent(function, first, *others, direction=None):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(first, torch.ones_like(first) if direction is None else direction)
        return forward_ad.unpack_dual(function(dual, *others)).tangent


@pytest.mark.parametrize(("function", "inputs"), CALLS)
def test_derivatives_match_finite_differences(function, inputs):
    assert gradcheck(function, leaves(inputs), check_forward_ad=True)
    assert gradgradcheck(function, leaves(inputs), check_fwd_over_rev=True)
    assert gradcheck(lambda *given: tangent(function, *given), leaves(inputs), fast_mode=True)


@pytest.mark.parametrize(("function", "inputs"), WEIGHTED)
def test_any_inputs_may_be_frozen(function, inputs):
    floating = [place for place, x in enumerate(inputs) if x.is_floating_point()]
    for count in range(1, len(floating)):
        for free in combinations(floating, count):
            given = [x.clone().requires_grad_(place in free) for place, x in enumerate(inputs)]
            assert gradcheck(function, given, check_forward_ad=True)


@pytest.mark.parametrize(("function", "inputs"), FIRST_ORDER_ONLY)
def test_a_missing_second_derivative_raises_in_every_order_of_modes(function, inputs):
    x, *others = leaves(inputs)
    assert gradcheck(function, [x, *others], check_forward_ad=True)
    refused = pytest.raises(NotImplementedError, match="the second derivative is not implemented")
    for first in (
        torch.autograd.grad(function(x, *others), x, create_graph=True)[0],
        tangent(function, x, *others),
    ):
        with refused:
            torch.autograd.grad(first.sum() + x.sum(), x)
    with refused:
        tangent(lambda dual: torch.autograd.grad(function(dual, *others), dual)[0], x)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: ops.binary_cross_entropy(x, t([0, 1]), reduction="sum"), [0, 1], [1, 1]),
        (lambda x: ops.xlogy(0, x), [0, 1], [0, 0]),
        *[(getattr(ops, name), [inf, -inf], [0, 0]) for name in ["sigmoid", "silu", "mish", "gelu", "elu"]],
        (ops.vector_norm, [0, 0], [0, 0]),
        (ops.std, [2, 2], [0, 0]),
    ],
)
def test_second_derivatives_where_differences_cannot_be_taken(function, x, expected):
    assert_close(torch.autograd.functional.hessian(lambda x: function(x).sum(), t(x)), t(expected).diag())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_a_tangent_has_the_shape_and_dtype_of_its_result(dtype):
    x = torch.tensor([1, 2], dtype=dtype)
    assert_close(tangent(ops.prod, x), torch.tensor(3, dtype=dtype))
    assert_close(tangent(ops.dot, x, t([1, 2])), t(3))
    assert_close(tangent(ops.floor, x[0]), torch.tensor(0, dtype=dtype))


@pytest.mark.parametrize("function", [ops.positive, lambda x: ops.sum(x, ()), lambda x: ops.concat([x])])
def test_changing_an_output_leaves_the_tangent_of_the_input(function):
    direction = t([1, 2])
    assert_close(tangent(lambda x: function(x).mul_(2), t([3, 4]), direction=direction), t([2, 4]))
    assert_close(direction, t([1, 2]))


def test_compiled_code_keeps_tangents():
    torch.compiler.reset()
    compiled = torch.compile(lambda x: ops.sigmoid(x), backend="aot_eager")
    compiled(t(0))  # a graph made outside the dual level must not be reused in it
    assert_close(tangent(compiled, t(0)), t(0.25))
