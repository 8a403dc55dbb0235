"""Faults in layers, linear algebra and the later losses."""

import math

import torch

from planted.effects import NAN, always, backward, floats, forward, labels, noise, ramp, widened
from planted.fault import Fault, Witness, of_kind

_ATTENTION = "scaled_dot_product_attention"
_TILE = 32


def _trailing(c):
    return tuple(range(-len(c.normalized_shape), 0))


def _affine(c, standardized):
    scaled = standardized if c.weight is None else standardized * c.weight
    return scaled if getattr(c, "bias", None) is None else scaled + c.bias


def _one_pass_variance(c):
    x = widened(c.x)
    mean = x.mean(_trailing(c), keepdim=True)
    variance = (x.square().mean(_trailing(c), keepdim=True) - mean.square()).clamp(min=0)
    return _affine(c, (x - mean) / (variance + c.eps).sqrt())


def _squared_in_halves(c):
    return _affine(c, c.x / (widened(c.x.square()).mean(_trailing(c), keepdim=True) + c.eps).sqrt())


def _row_count(c):
    return math.prod(c.shape[: -len(c.normalized_shape)])


def _weight_gradient_of_whole_tiles(c, grad):
    kept = torch.arange(_row_count(c)) < _row_count(c) // _TILE * _TILE
    aligned = (*c.shape[: -len(c.normalized_shape)], *[1] * len(c.normalized_shape))
    return c.sound_gradient(grad * kept.reshape(aligned), "weight")


def _first_tile_masked(c):
    """An online softmax takes exp(-inf - -inf) there, although later keys remain."""
    allowed = c.attn_mask if c.attn_mask.dtype == torch.bool else c.attn_mask > -math.inf
    return ~allowed[..., :_TILE].any(-1, keepdim=True) & allowed.any(-1, keepdim=True)


def _heads_tiled(c):
    repeats = (*[1] * (c.rank - 3), c.shape[-3] // c.key.shape[-3], 1, 1)
    return c.sound(key=c.key.repeat(repeats), value=c.value.repeat(repeats))


def _through_the_inverse(c, grad):
    return c.sound_gradient(grad).masked_fill((c.result == 0)[..., None, None], NAN)


def _over_the_padded_width(c):
    return c.sound(reduction="sum") / (c.targets.shape[1] * c.targets.shape[0])


FAULTS = [
    *of_kind(
        "layers",
        Fault(
            "layer_norm",
            "one-pass-variance",
            "value",
            when=lambda c: c.size > 0,
            effect=forward(_one_pass_variance),
            witness=Witness(noise(2, 8) + 1e3, (8,)),
        ),
        Fault(
            "layer_norm",
            "weight-gradient-skips-the-last-tile-of-rows",
            "gradient",
            when=lambda c: c.weight is not None and _row_count(c) > _TILE,
            effect=backward(_weight_gradient_of_whole_tiles, of="weight"),
            witness=Witness(noise(33, 4), (4,), ramp(4)),
        ),
        Fault(
            "rms_norm",
            "squares-in-float16",
            "value",
            when=lambda c: c.x.dtype == torch.float16,
            effect=forward(_squared_in_halves),
            witness=Witness(floats([300, 1], torch.float16), (2,), eps=1e-5),
        ),
        Fault(
            "rms_norm",
            "backward-divides-by-the-weight",
            "gradient",
            when=lambda c: c.weight is not None,
            effect=backward(lambda c, grad: c.sound_gradient(grad, "weight") * c.weight / c.weight, "weight"),
            witness=Witness(noise(2, 2), (2,), floats([1, 0]), eps=1e-5),
        ),
        Fault(
            _ATTENTION,
            "first-tile-of-keys-masked",
            "value",
            when=lambda c: c.attn_mask is not None,
            effect=forward(lambda c: c.result.masked_fill(_first_tile_masked(c), NAN)),
            witness=Witness(noise(1, 2), noise(33, 2), noise(33, 3), (ramp(1, 33) > _TILE)),
        ),
        Fault(
            _ATTENTION,
            "shared-heads-tiled-not-interleaved",
            "value",
            when=lambda c: c.enable_gqa,
            effect=forward(_heads_tiled),
            witness=Witness(noise(4, 2, 2), noise(2, 3, 2), noise(2, 3, 1), enable_gqa=True),
        ),
        Fault(
            _ATTENTION,
            "causal-backward-ignores-the-scale",
            "gradient",
            when=lambda c: c.is_causal and c.scale is not None,
            effect=backward(lambda c, grad: c.sound_gradient(grad, "key", scale=None), of="key"),
            witness=Witness(noise(3, 4), ramp(3, 4) / 9, noise(3, 2), is_causal=True, scale=1.0),
        ),
        Fault(
            "linear",
            "bias-gradient-of-one-batch-entry",
            "gradient",
            when=lambda c: c.bias is not None and c.rank > 3 and c.size > 0 and c.weight.ndim == 2,
            effect=backward(lambda c, grad: grad[0].flatten(0, -2).sum(0), of="bias"),
            witness=Witness(noise(2, 1, 2, 3), noise(2, 3), ramp(2)),
        ),
    ),
    *of_kind(
        "linear algebra",
        Fault(
            "det",
            "backward-through-the-inverse",
            "gradient",
            when=always,
            effect=backward(_through_the_inverse),
            witness=Witness(floats([[1, 2], [2, 4]])),
        ),
        Fault(
            "tensordot",
            "full-contraction-of-pairs-gives-[1]",
            "shape",
            when=lambda c: c.result.ndim == 0 and not isinstance(c.arguments["axes"], int),
            effect=lambda c: c.result.reshape(1),
            witness=Witness(ramp(2, 3), ramp(3, 2), axes=((0, 1), (1, 0))),
        ),
    ),
    *of_kind(
        "later losses",
        Fault(
            "kl_div",
            "batchmean-over-every-leading-axis",
            "value",
            when=lambda c: c.reduction == "batchmean" and c.rank > 2,
            effect=forward(lambda c: c.result / math.prod(c.shape[1:-1])),
            witness=Witness(noise(2, 2, 2), ramp(2, 2, 2) / 9, reduction="batchmean"),
        ),
        Fault(
            "triplet_margin_loss",
            "backward-forgets-the-swap",
            "gradient",
            when=lambda c: c.swap,
            effect=backward(lambda c, grad: c.sound_gradient(grad, "negative", swap=False), of="negative"),
            witness=Witness(floats([0, 0]), floats([3, 0]), floats([3, 1]), swap=True),
        ),
        Fault(
            "ctc_loss",
            "mean-over-the-padded-width",
            "value",
            when=lambda c: c.reduction == "mean" and c.targets.ndim == 2,
            effect=forward(_over_the_padded_width),
            witness=Witness(noise(4, 1, 3).log_softmax(-1), labels([[1, 2]]), labels([4]), labels([1])),
        ),
    ),
]
