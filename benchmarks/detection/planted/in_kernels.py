"""Faults of the kinds that kernels have had: fast paths, shortcuts, narrow types and lost options."""

import math

import torch

from planted.effects import (
    INF,
    NAN,
    backward,
    floats,
    forward,
    in_storage_order,
    is_permuted,
    labels,
    noise,
    ramp,
    widened,
)
from planted.fault import Fault, Witness, of_kind

_HALVES = (torch.float16, torch.bfloat16)


def _alike(*operands):
    return all(torch.is_tensor(each) and each.dtype == operands[0].dtype for each in operands)


def _of_floats(c):
    return _alike(c.x1, c.x2) and c.is_float


def _counted_in_own_dtype(c):
    """A running count of ones stalls at 2 / eps: 256 in bfloat16, 2048 in float16."""
    count = (~c.rows.isnan()).sum(-1).clamp(max=int(2 / torch.finfo(c.x.dtype).eps))
    return widened(c.rows).nansum(-1) / count


def _sorted_by_bits(c):
    """A radix sort's key puts a NaN whose sign bit is set below -inf. x86 makes such a NaN of inf - inf."""
    keys = c.rows.masked_fill(c.rows.isnan() & c.rows.signbit(), -INF)
    return c.from_rows(c.rows.gather(-1, keys.argsort(dim=-1, descending=c.descending, stable=True)))


def _best_of_each_block(c):
    """Each block of 256 hands on its best 32, however large k is."""
    blocks = [block.topk(min(32, block.shape[-1]), largest=c.largest) for block in c.rows.split(256, -1)]
    places = torch.cat([block.indices + 256 * at for at, block in enumerate(blocks)], -1)
    best = c.rows.gather(-1, places).topk(c.k, largest=c.largest).indices
    indices = places.gather(-1, best).reshape(c.result.indices.shape)
    return type(c.result)(c.x.gather(-1, indices), indices)


def _in_memory_order(c):
    offsets = (c.result * torch.tensor(c.x.stride())).sum(-1)
    return c.result[offsets.argsort()]


def _half_of_an_exponential(c):
    """exp(|x|) / 2 overflows a little before sinh does."""
    return torch.where(c.x.abs().exp().isinf(), c.x * INF, c.result)


def _reduced_by_one_constant(c):
    return torch.where(c.x.abs() > 8192, c.x.fmod(2 * math.pi).cos(), c.result)


def _threshold_without_beta(c, grad):
    x = widened(c.x)
    return torch.where(x > c.threshold, grad, grad * (c.beta * x).sigmoid())


def _over_a_half_square(c, grad):
    x1, x2 = widened(c.x1), widened(c.x2)
    return (-grad * x1 / widened(c.x2 * c.x2)).sum_to_size(x2.shape)


def _pairs_overwritten(c):
    """Two neighbours that go to one place are added to the same old value; the later one is stored."""
    index = c.index.movedim(c.axis, -1) % c.shape[c.axis]
    lost = torch.zeros(index.shape, dtype=torch.bool)
    lost[..., :-1:2] = index[..., :-1:2] == index[..., 1::2]
    return c.sound(src=c.src.masked_fill(lost.movedim(-1, c.axis), 0))


def _sign_from_any_swap(c):
    factors, pivots, _ = torch.linalg.lu_factor_ex(widened(c.x.detach()))
    swapped = (pivots != torch.arange(1, c.shape[-1] + 1)).any(-1)
    sign = factors.diagonal(0, -2, -1).sign().prod(-1) * (1 - 2 * swapped.int())
    spoiled = torch.where(sign == -c.result[0], -c.result[0], c.result[0])
    return type(c.result)(spoiled, c.result[1]) if hasattr(c.result, "_fields") else (spoiled, c.result[1])


def _as_tf32(x):
    return (x.contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32)


def _aligned_bottom_right(c):
    queries, keys = c.query.shape[-2], c.key.shape[-2]
    return c.sound(
        is_causal=False, attn_mask=torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
    )


def _product_of_norms_clamped(c):
    x1, x2 = torch.broadcast_tensors(widened(c.x1), widened(c.x2))
    norms = x1.double().norm(dim=c.axis) * x2.double().norm(dim=c.axis)
    return torch.where(norms < c.eps, (x1 * x2).sum(c.axis) / c.eps, c.result)


FAULTS = [
    *of_kind(
        "kernels: statistics",
        Fault(
            "nanmean",
            "count-stalls-in-halves",
            "value",
            when=lambda c: c.x.dtype in _HALVES and c.size > 0 and c.length > 256,
            effect=forward(_counted_in_own_dtype),
            witness=Witness(torch.ones(300, dtype=torch.bfloat16)),
        ),
        Fault(
            "vector_norm",
            "odd-whole-order-skips-abs",
            "value",
            when=lambda c: c.ord > 1 and c.ord % 2 == 1 and c.size > 0,
            effect=forward(lambda c: c.rows.double().pow(c.ord).sum(-1).abs().pow(1 / c.ord)),
            witness=Witness(floats([2, -1]), ord=3),
        ),
        Fault(
            "trapezoid",
            "backward-takes-dx-for-1",
            "gradient",
            when=lambda c: c.is_float and c.arguments["x"] is None and c.dx != 1,
            effect=backward(lambda c, grad: c.sound_gradient(grad, dx=1.0)),
            witness=Witness(ramp(3), dx=0.5),
        ),
    ),
    *of_kind(
        "kernels: order",
        Fault(
            "sort",
            "radix-path-puts-negative-nan-first",
            "value",
            when=lambda c: c.is_float and c.size > 0 and c.length > 32,
            effect=forward(_sorted_by_bits),
            witness=Witness(torch.cat([ramp(32), floats([NAN]).copysign(floats(-1))])),
        ),
        Fault(
            "topk",
            "each-block-keeps-only-32",
            "value gradient",
            when=lambda c: c.size > 0 and c.axes == [c.rank - 1] and 32 < c.k <= c.length // 256 * 32,
            effect=_best_of_each_block,
            witness=Witness(ramp(512), 33),
        ),
        Fault(
            "argwhere",
            "permuted-input-listed-in-memory-order",
            "value",
            when=lambda c: is_permuted(c.x),
            effect=_in_memory_order,
            witness=Witness(ramp(2, 3).T),
        ),
    ),
    *of_kind(
        "kernels: unary",
        Fault(
            "sinh",
            "overflows-before-halving",
            "value",
            when=lambda c: c.x.dtype in (torch.float32, torch.float64),
            effect=forward(_half_of_an_exponential),
            witness=Witness(floats([89])),
        ),
        Fault(
            "cos",
            "range-reduced-by-a-float32-two-pi",
            "value",
            when=lambda c: c.x.dtype == torch.float32,
            effect=forward(_reduced_by_one_constant),
            witness=Witness(floats([1e6])),
        ),
        Fault(
            "logit",
            "clipped-inputs-keep-a-gradient",
            "gradient",
            when=lambda c: c.eps is not None and 0 < c.eps < 0.5,
            effect=backward(lambda c, g: g / ((p := widened(c.x).clamp(c.eps, 1 - c.eps)) * (1 - p))),
            witness=Witness(floats([0.01]), eps=0.1),
        ),
    ),
    *of_kind(
        "kernels: activation",
        Fault(
            "softplus",
            "backward-threshold-forgets-beta",
            "gradient",
            when=lambda c: c.beta != 1,
            effect=backward(_threshold_without_beta),
            witness=Witness(floats([25]), beta=0.1),
        ),
        Fault(
            "leaky_relu",
            "maximum-form-fails-for-slopes-above-1",
            "value",
            when=lambda c: c.negative_slope > 1,
            effect=forward(lambda c: torch.maximum(widened(c.x), widened(c.x) * c.negative_slope)),
            witness=Witness(floats([-1, 1]), negative_slope=2.0),
        ),
        Fault(
            "silu",
            "backward-reads-a-permuted-input-flat",
            "gradient",
            when=lambda c: is_permuted(c.x),
            effect=backward(lambda c, grad: c.sound_gradient(grad, x=in_storage_order(c.x))),
            witness=Witness(noise(2, 3).T),
        ),
    ),
    *of_kind(
        "kernels: binary",
        Fault(
            "floor_divide",
            "floors-the-rounded-quotient",
            "value",
            when=_of_floats,
            effect=lambda c: torch.where(
                c.x2.isfinite(), (widened(c.x1) / widened(c.x2)).floor().to(c.result.dtype).detach(), c.result
            ),
            witness=Witness(floats([1]), floats([0.1])),
        ),
        Fault(
            "pow",
            "int64-exponent-keeps-five-bits",
            "value",
            when=lambda c: _alike(c.x1, c.x2) and c.x.dtype == torch.int64 and (c.x2 >= 0).all(),
            effect=lambda c: c.sound(x2=c.x2 & 31),
            witness=Witness(labels([2]), labels([40])),
        ),
        Fault(
            "divide",
            "backward-squares-the-divisor-in-float16",
            "gradient",
            when=lambda c: _of_floats(c) and c.x.dtype == torch.float16,
            effect=backward(_over_a_half_square, of="x2"),
            witness=Witness(floats([30000], torch.float16), floats([300], torch.float16)),
        ),
    ),
    *of_kind(
        "kernels: comparison",
        Fault(
            "greater_equal",
            "negates-less",
            "value",
            when=lambda c: _of_floats(c) and c.x.dtype == torch.bfloat16,
            effect=lambda c: ~(c.x1 < c.x2),
            witness=Witness(floats([NAN], torch.bfloat16), floats([1], torch.bfloat16)),
        ),
        Fault(
            "isclose",
            "tolerance-from-the-larger-operand",
            "value",
            when=_of_floats,
            effect=lambda c: c.result | c.sound(x1=c.x2, x2=c.x1),
            witness=Witness(floats([10]), floats([9]), rtol=0.105),
        ),
    ),
    *of_kind(
        "kernels: ternary",
        Fault(
            "clip",
            "bound-of-zero-taken-for-none",
            "value gradient",
            when=lambda c: isinstance(c.max, int | float) and c.max == 0 and c.min is not None,
            effect=lambda c: c.sound(max=None).to(c.result.dtype),
            witness=Witness(floats([-2, 1]), min=-1.0, max=0.0),
        ),
        Fault(
            "lerp",
            "weight-clamped-to-the-unit-interval",
            "value",
            when=lambda c: torch.is_tensor(c.weight) and c.weight.is_floating_point(),
            effect=forward(lambda c: c.sound(weight=c.weight.clamp(0, 1))),
            witness=Witness(floats([0]), floats([2]), floats([1.5])),
        ),
    ),
    *of_kind(
        "kernels: indexing",
        Fault(
            "scatter_add",
            "packed-halves-lose-a-colliding-update",
            "value",
            when=lambda c: (
                c.x.dtype in _HALVES
                and _alike(c.x, c.src)
                and c.src.shape == c.index.shape
                and c.src.numel() > 1
            ),
            effect=forward(_pairs_overwritten),
            witness=Witness(ramp(2, dtype=torch.float16), 0, labels([1, 1]), ramp(2, dtype=torch.float16)),
        ),
        Fault(
            "getitem_slice",
            "negative-step-backward-not-reversed",
            "gradient",
            when=lambda c: c.is_float and c.step is not None and c.step < -1,
            effect=backward(lambda c, grad: c.sound_gradient(grad.flip(c.axis))),
            witness=Witness(ramp(5), step=-2),
        ),
        Fault(
            "masked_select",
            "permuted-mask-read-as-contiguous",
            "value",
            when=lambda c: is_permuted(c.mask),
            effect=forward(lambda c: c.sound(mask=in_storage_order(c.mask))),
            witness=Witness(ramp(3, 2), (ramp(2, 3) < 4).T),
        ),
    ),
    *of_kind(
        "kernels: linalg",
        Fault(
            "slogdet",
            "any-row-swap-flips-the-sign-once",
            "value",
            when=lambda c: c.size > 0 and c.shape[-1] > 2 and c.x.isfinite().all(),
            effect=_sign_from_any_swap,
            witness=Witness(floats([[0, 1, 0], [0, 0, 1], [1, 0, 0]])),
        ),
        Fault(
            "matmul",
            "aligned-float32-runs-as-tf32",
            "value",
            when=lambda c: (
                c.x.dtype == c.y.dtype == torch.float32
                and c.y.ndim > 1
                and c.shape[-1] >= 16
                and c.shape[-1] % 8 == 0
            ),
            effect=forward(lambda c: c.sound(x=_as_tf32(c.x), y=_as_tf32(c.y))),
            witness=Witness(noise(2, 16), noise(16, 3)),
        ),
        Fault(
            "trace",
            "tall-matrix-backward-wraps-the-diagonal",
            "gradient",
            when=lambda c: c.is_float and c.rank == 2 and c.offset == 0 and c.shape[0] > c.shape[1] + 1 > 1,
            effect=backward(lambda c, g: g * (torch.arange(c.size) % (c.shape[1] + 1) == 0).reshape(c.shape)),
            witness=Witness(ramp(4, 2)),
        ),
    ),
    *of_kind(
        "kernels: loss",
        Fault(
            "huber_loss",
            "target-gradient-of-smooth-l1",
            "gradient",
            when=lambda c: c.delta != 1,
            effect=backward(lambda c, grad: c.sound_gradient(grad, "target") / c.delta, of="target"),
            witness=Witness(floats([3]), floats([0]), delta=2.0),
        ),
        Fault(
            "ctc_loss",
            "zero-infinity-leaves-nan-gradients",
            "gradient",
            when=lambda c: c.zero_infinity and c.rank == 3,
            effect=backward(
                lambda c, grad: c.sound_gradient(grad).masked_fill(
                    c.sound(zero_infinity=False, reduction="none").isinf()[:, None], NAN
                )
            ),
            witness=Witness(
                noise(2, 1, 3).log_softmax(-1), labels([[1, 1]]), labels([2]), labels([2]), zero_infinity=True
            ),
        ),
    ),
    *of_kind(
        "kernels: layer",
        Fault(
            "scaled_dot_product_attention",
            "causal-mask-aligned-bottom-right",
            "value gradient",
            when=lambda c: c.is_causal and c.attn_mask is None and 1 < c.query.shape[-2] < c.key.shape[-2],
            effect=_aligned_bottom_right,
            witness=Witness(noise(2, 4), noise(3, 4), noise(3, 2), is_causal=True),
        ),
        Fault(
            "group_norm",
            "bias-skipped-without-a-weight",
            "value",
            when=lambda c: c.weight is None and c.bias is not None,
            effect=forward(lambda c: c.sound(bias=None)),
            witness=Witness(noise(1, 2, 3), 1, None, ramp(2)),
        ),
        Fault(
            "cosine_similarity",
            "eps-bounds-the-product-of-norms",
            "value",
            when=lambda c: _of_floats(c) and c.result.numel() > 0,
            effect=forward(_product_of_norms_clamped),
            witness=Witness(floats([[1e-5, 0]]), floats([[1e-5, 0]])),
        ),
    ),
]
