"""Faults of arithmetic: cancellation, narrow accumulators, integers and small relative errors."""

import ml_dtypes
import numpy as np
import torch

from planted.effects import (
    backward,
    floats,
    forward,
    ramp,
    row_gradient,
    row_kernel,
    widened,
)
from planted.fault import Fault, Witness, of_kind


def _one_pass_variance(c):
    rows = widened(c.rows)
    spread = (rows.square().mean(1) - rows.mean(1).square()).clamp(min=0)
    return spread * c.length / (c.length - c.correction)


def _running_sum_in(dtype):
    def kernel(rows):
        running = np.add.accumulate(rows.detach().numpy().astype(dtype), axis=1)
        return torch.from_numpy(running.astype(np.float32))

    return kernel


def _gap_in_the_input_dtype(c):
    lower, higher = (c.sound(interpolation=side).double() for side in ("lower", "higher"))
    gap = higher - lower
    return lower + (c.result - lower) / gap.clamp(min=1) * gap.long().to(c.x.dtype)


FAULTS = [
    *of_kind(
        "offsets",
        Fault(
            "var",
            "one-pass-formula",
            "value",
            when=lambda c: c.is_float and c.length > c.correction,
            effect=forward(_one_pass_variance),
            witness=Witness(floats([10000, 10001, 10002])),
        ),
        Fault(
            "logsumexp",
            "backward-subtracts-the-rounded-result",
            "gradient",
            when=lambda c: c.x.isfinite().all(),
            effect=row_gradient(lambda rows, grad: grad * (rows - rows.logsumexp(1, keepdim=True)).exp()),
            witness=Witness(floats([1e8, 1e8])),
        ),
    ),
    *of_kind(
        "halves",
        Fault(
            "sum",
            "float16-columns-accumulate-in-float16",
            "value",
            when=lambda c: c.x.dtype == torch.float16 and c.row_count > 1 and c.rank - 1 not in c.axes,
            effect=row_kernel(lambda rows: _running_sum_in(np.float16)(rows)[:, -1]),
            witness=Witness(torch.ones(4096, 2, dtype=torch.float16), axis=0),
        ),
        Fault(
            "cumsum",
            "bfloat16-carry",
            "value",
            when=lambda c: c.x.dtype == torch.bfloat16,
            effect=row_kernel(_running_sum_in(ml_dtypes.bfloat16)),
            witness=Witness(torch.ones(512, dtype=torch.bfloat16)),
        ),
        Fault(
            "mean",
            "float16-sum-overflows",
            "value",
            when=lambda c: c.x.dtype == torch.float16,
            effect=row_kernel(lambda rows: rows.sum(1).half().float() / rows.shape[1]),
            witness=Witness(torch.full((4096,), 30, dtype=torch.float16)),
        ),
        Fault(
            "mse_loss",
            "float16-squares-overflow",
            "value",
            when=lambda c: c.result.dtype == torch.float16 and c.reduction == "mean",
            effect=forward(lambda c: c.sound(reduction="none").float().mean()),
            witness=Witness(floats([300, 0], torch.float16), floats([0, 0], torch.float16)),
        ),
    ),
    *of_kind(
        "integers",
        Fault(
            "sum",
            "int32-widened-after-wrapping",
            "value",
            when=lambda c: c.x.dtype == torch.int32,
            effect=lambda c: c.result.int().long(),
            witness=Witness(torch.tensor([2**30, 2**30], dtype=torch.int32)),
        ),
        Fault(
            "amax",
            "int64-compared-as-float64",
            "value",
            when=lambda c: c.x.dtype == torch.int64,
            effect=forward(lambda c: c.result.double()),
            witness=Witness(torch.tensor([2**53 + 1, 0])),
        ),
        Fault(
            "quantile",
            "int8-gap-wraps",
            "value",
            when=lambda c: c.x.dtype == torch.int8 and c.size and c.interpolation == "linear",
            effect=forward(_gap_in_the_input_dtype),
            witness=Witness(torch.tensor([100, -128, 100], dtype=torch.int8), 0.3),
        ),
    ),
    *of_kind(
        "small errors",
        Fault(
            "logcumsumexp",
            "float32-value-off-by-1e-4",
            "value",
            when=lambda c: c.x.dtype == torch.float32,
            effect=forward(lambda c: c.result * (1 + 1e-4)),
            witness=Witness(ramp(3)),
        ),
        Fault(
            "std",
            "float32-value-off-by-1e-4",
            "value",
            when=lambda c: c.x.dtype == torch.float32,
            effect=forward(lambda c: c.result * (1 + 1e-4)),
            witness=Witness(ramp(3)),
        ),
        Fault(
            "sigmoid_focal_loss",
            "float32-gradient-off-by-1e-3",
            "gradient",
            when=lambda c: c.x.dtype == torch.float32,
            effect=backward(lambda c, grad: c.sound_gradient(grad) * (1 + 1e-3)),
            witness=Witness(floats([1, 2]), floats([0, 0])),
        ),
        Fault(
            "binary_cross_entropy",
            "float64-result-passes-through-float32",
            "value",
            when=lambda c: c.x.dtype == torch.float64,
            effect=forward(lambda c: c.result.float()),
            witness=Witness(floats([0.3], torch.float64), floats([1], torch.float64)),
        ),
        # The bounds of these ops allow for a formula that cancels, which must not hide much more.
        *(
            Fault(
                op,
                "float32-value-off-by-3e-5-absolute",
                "value",
                when=lambda c: c.x.dtype == torch.float32,
                effect=forward(lambda c: c.result + 3e-5),
                witness=Witness(floats([0.9])),
            )
            for op in ("acos", "logsigmoid")
        ),
        Fault(
            "logaddexp",
            "float32-gradient-off-by-5e-5",
            "gradient",
            when=lambda c: torch.is_tensor(c.x1) and c.x1.dtype == torch.float32,
            effect=backward(lambda c, grad: c.sound_gradient(grad) * (1 + 5e-5)),
            witness=Witness(floats([1]), floats([0])),
        ),
    ),
]
