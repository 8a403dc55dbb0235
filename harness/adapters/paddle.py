"""Paddle 2.6 and 3. Paddle 1 has another API: see paddle_fluid."""

import re
from dataclasses import replace

from opconform.harness.adapters.collectives import PADDLE_COLLECTIVES, PADDLE_GROUPS
from opconform.harness.adapters.framework import Framework, Given, Row, Unsupported, one_axis
from opconform.harness.adapters.modes import PADDLE_MODES, PADDLE_ONEDNN
from opconform.harness.adapters.paddle_fluid import FLUID
from opconform.harness.adapters.paddle_limits import WIDE_FLOATS, WIDE_NUMBERS, batched, unless, with_dtypes
from opconform.harness.errors import UsageError

_REDUCE = "{x}, axis={axis}, keepdim={keepdims}"
_F = "paddle.nn.functional."


def _up_to_rank_4(row: Row) -> Row:
    return unless(lambda given: given.x.ndim > 4, "documented up to rank 4", row)


def _biased_or_not(name: str) -> Row:
    def choose(given: Given) -> str:
        if given.correction not in (0, 1):
            raise Unsupported("no correction other than 0 and 1")
        return f"paddle.{name}({_REDUCE}, unbiased={given.correction == 1})"

    return choose


def _quantile(further_options: str = "") -> Row:
    def choose(given: Given) -> str:
        axis = "{axis:list}" if isinstance(given.axis, tuple) else "{axis}"
        return f"paddle.quantile({{x}}, {{q}}, axis={axis}, keepdim={{keepdims}}{further_options})"

    return choose


def _cross_entropy(given: Given) -> str:
    if given.label_smoothing and given.weight is not None:
        raise Unsupported("documents another formula for weights on smoothed labels")
    class_axis = ", axis=1" if given.input.ndim > 2 else ""
    return (
        _F + "cross_entropy({input}, {target}, {weight}, ignore_index={ignore_index}, "
        "label_smoothing={label_smoothing}, reduction={reduction}" + class_axis + ")"
    )


_CALLS_2: dict[str, Row] = {
    **{name: f"paddle.{name}({_REDUCE})" for name in ("sum", "mean", "prod", "min", "max", "all", "any")},
    **{name: _up_to_rank_4(f"paddle.{name}({_REDUCE})") for name in ("amin", "amax", "logsumexp")},
    **{name: _biased_or_not(name) for name in ("var", "std")},
    "median": one_axis(f"paddle.median({_REDUCE})"),
    "quantile": unless(
        lambda given: given.input_dtype == "float32", "documented to give float64", _quantile()
    ),
    **{name: f"paddle.{name}({_REDUCE}, dtype={{dtype}})" for name in ("argmin", "argmax")},
    **{name: f"{_F}{name}({{x}}, axis={{axis}})" for name in ("softmax", "log_softmax")},
    **{name: f"paddle.{name}({{x}}, axis={{axis}})" for name in ("cumsum", "logcumsumexp", "squeeze")},
    "cumprod": "paddle.cumprod({x}, dim={axis})",
    "matmul": "paddle.matmul({x}, {y})",
    "shape": "paddle.shape({x})",
    "numel": "paddle.numel({x})",
    "reshape_log_det": "paddle.distribution.ReshapeTransform({in_event_shape}, {out_event_shape})"
    ".forward_log_det_jacobian({x})",
    "l1_loss": _F + "l1_loss({input}, {target}, reduction={reduction})",
    "mse_loss": _F + "mse_loss({input}, {target}, reduction={reduction})",
    "binary_cross_entropy": _F + "binary_cross_entropy({input}, {target}, {weight}, reduction={reduction})",
    "binary_cross_entropy_with_logits": _F + "binary_cross_entropy_with_logits({input}, {target}, {weight}, "
    "pos_weight={pos_weight}, reduction={reduction})",
    "margin_ranking_loss": _F
    + "margin_ranking_loss({input1}, {input2}, {target}, margin={margin}, reduction={reduction})",
    "nll_loss": batched(
        _F + "nll_loss({input}, {target}, {weight}, ignore_index={ignore_index}, reduction={reduction})", 2
    ),
    "cross_entropy": batched(_cross_entropy, 2),
    "sigmoid_focal_loss": _F + "sigmoid_focal_loss({input}, {target}, {normalizer}, alpha={alpha}, "
    "gamma={gamma}, reduction={reduction})",
    **PADDLE_COLLECTIVES,
}
_CALLS_3: dict[str, Row] = _CALLS_2 | {"quantile": _quantile(", interpolation={interpolation}")}
_CALLS_3_3: dict[str, Row] = _CALLS_3 | {"var": f"paddle.var({_REDUCE}, correction={{correction}})"}

_HALVES = ("float16", "bfloat16")
_DTYPES_2: dict[str, tuple[str, ...]] = {
    "sum": (*WIDE_NUMBERS, "float16", "bool"),
    "mean": WIDE_FLOATS,
    **dict.fromkeys(("prod", "min", "max", "amin", "amax", "quantile"), WIDE_NUMBERS),
    **dict.fromkeys(("all", "any"), ("bool",)),
    **dict.fromkeys(("logsumexp", "var", "std", "binary_cross_entropy"), (*WIDE_FLOATS, "float16")),
    "median": (*WIDE_NUMBERS, "float16"),
    **dict.fromkeys(("argmin", "argmax"), (*WIDE_NUMBERS, "float16", "int16", "uint8")),
    "squeeze": (*WIDE_NUMBERS, "int8", "bool"),
    "shape": (*WIDE_NUMBERS, *_HALVES, "bool"),
    "numel": (*WIDE_NUMBERS, "float16", "bool"),
    **dict.fromkeys(("log_softmax", "l1_loss", "mse_loss", "margin_ranking_loss"), WIDE_FLOATS),
    **dict.fromkeys(("binary_cross_entropy_with_logits", "sigmoid_focal_loss"), WIDE_FLOATS),
    **dict.fromkeys(("nll_loss", "cross_entropy"), WIDE_FLOATS),
    **dict.fromkeys(PADDLE_COLLECTIVES, (*WIDE_NUMBERS, *_HALVES, "int8", "uint8", "bool")),
}
_DTYPES_3 = _DTYPES_2 | {
    "sum": (*WIDE_NUMBERS, *_HALVES, "int16", "int8", "uint8", "bool"),
    **dict.fromkeys(("mean", "prod", "min", "max", "median"), (*WIDE_NUMBERS, *_HALVES)),
    **dict.fromkeys(("all", "any"), (*WIDE_NUMBERS, "bool")),
    "logsumexp": (*WIDE_FLOATS, *_HALVES),
    "numel": (*WIDE_NUMBERS, "float16", "int8", "uint8", "bool"),
}

_PADDLE = Framework(
    setup="""\
import paddle
paddle.disable_signal_handler()  # it can hang
paddle.set_flags({"FLAGS_enable_api_kernel_fallback": False})  # to the CPU
paddle.set_device({device!r}.replace("cuda", "gpu"))""",
    from_numpy="paddle.to_tensor({array}, dtype={dtype!r})",
    # bfloat16 comes out as its bits, in uint16.
    to_numpy="({t}.astype('float32') if {t}.dtype == paddle.bfloat16 else {t}).numpy()",
    is_tensor="isinstance({t}, paddle.Tensor)",
    device_of="str({t}.place)[len('Place('):-1].replace('gpu', 'cuda')",
    views={
        "transposed": "{t}.T.contiguous().T",
        # Flattened, since Paddle slices nothing of rank 7.
        "sliced": "paddle.stack([paddle.ones_like({t}), {t}], -1).flatten(-2)[..., 1::2]",
        "expanded": "{t}.as_strided(list({t}.shape), [0] + {t}.strides[1:])",  # expand copies
        "padded": "paddle.concat([paddle.ones_like({t}), {t}], -1)[..., {t}.shape[-1]:]",
    },
    vjp="""\
def vjp(function, inputs, cotangents):
    leaves = [each.detach() for each in inputs]
    for leaf in leaves:
        leaf.stop_gradient = False
    output = function(*leaves)
    if output.stop_gradient:
        return [None] * len(leaves)
    return paddle.grad([output], leaves, cotangents, allow_unused=True)
""",
    no_kernel=r"The kernel (with key \(.*\) of kernel )?`\w+` is not registered",
    message=r"^\s*\([A-Z]\w+\) (.*?)(?:\s*\[Hint: |\s*\(at |$)",
    gradients_on="paddle.set_grad_enabled(True)",
    modes=PADDLE_MODES,
    groups=PADDLE_GROUPS,
)


def release_of(version: str) -> tuple[int, ...]:
    release = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
    return (3, 3) if release == (0, 0) else release  # a build from source calls itself 0.0.0


def for_version(version: str) -> Framework:
    release = release_of(version)
    if release == (1, 8):
        return FLUID
    if release >= (3, 3):
        modes = PADDLE_MODES | {"onednn": PADDLE_ONEDNN}
        return replace(_PADDLE, calls=with_dtypes(_CALLS_3_3, _DTYPES_3), modes=modes)
    if release >= (3, 0):
        return replace(_PADDLE, calls=with_dtypes(_CALLS_3, _DTYPES_2))
    if release == (2, 6):
        return replace(_PADDLE, calls=with_dtypes(_CALLS_2, _DTYPES_2))
    raise UsageError(f"no adapter for Paddle {version}: there are adapters for 1.8, 2.6 and 3")
