"""tinygrad."""

from functools import partial

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import EAGER, Algebra, Framework, Idiom, Mode, Row
from opconform.harness.adapters.rows import each_row, named, unless
from opconform.reference.conventions.elementwise import SELU_CONSTANTS
from opconform.reference.dtypes import ALL_DTYPES

_REDUCE = "{x}.$(axis={axis}, keepdim={keepdims}"
_REDUCTIONS: dict[str, Row] = {
    **named(_REDUCE + ")", "sum mean prod min max all any logsumexp argmin argmax"),
    **named(_REDUCE + ", correction={correction})", "var std"),
}

_SCANS = named("{x}.$(axis={axis})", "softmax log_softmax cumsum cumprod logcumsumexp cummax cummin")

_ORDERING: dict[str, Row] = {
    "sort": rows.always_stable("{x}.sort(dim={axis}, descending={descending})[0]"),
    "argsort": rows.always_stable("{x}.argsort(dim={axis}, descending={descending})"),
    "topk": rows.always_sorted("{x}.topk({k}, dim={axis}, largest={largest})"),
    "argwhere": "{x}.nonzero()",
}

_ELEMENTWISE: dict[str, Row] = {
    **named(
        "{x}.$()",
        f"abs negative=neg sign square sqrt rsqrt reciprocal exp exp2 log log2 log10 {rows.TRIGONOMETRIC} "
        "erf floor ceil trunc round isnan isinf isfinite logical_not bitwise_invert=bitwise_not "
        "relu relu6 selu silu mish sigmoid logsigmoid softsign hardsigmoid hardswish",
    ),
    "isposinf": "{x}.isinf(detect_negative=False)",
    "isneginf": "{x}.isinf(detect_positive=False)",
    **named("{x}.$(alpha={alpha})", "elu celu"),
    "leaky_relu": "{x}.leaky_relu(neg_slope={negative_slope})",
    "gelu": "{x}.gelu(approximate={approximate})",
    "softplus": "{x}.softplus(beta={beta})",
    "hardtanh": "{x}.hardtanh(min_val={min_val}, max_val={max_val})",
    **{op: partial(rows.infix, op) for op in rows.OPERATORS},
    **rows.of_tensors(
        named("{x1}.$({x2})", "maximum minimum fmod copysign logaddexp"), taking_scalars=("x2",)
    ),
    **rows.of_tensors({"isclose": f"{{x1}}.isclose({{x2}}, {rows.CLOSENESS})"}),
    "where": "{condition}.where({x1}, {x2})",
    "clip": "{x}.clip({min}, {max})",
    "lerp": "{start}.lerp({end}, {weight})",
}

_LINALG: dict[str, Row] = {"matmul": "{x}.matmul({y})", "dot": "{input}.dot({other})"}

_CROSS_ENTROPY = "{input}.cross_entropy({target}, label_smoothing={label_smoothing}, reduction={reduction})"
_LOSSES: dict[str, Row] = {
    "binary_cross_entropy": "{input}.binary_crossentropy({target}, reduction={reduction})",
    "binary_cross_entropy_with_logits": "{input}.binary_crossentropy_logits({target}, "
    "pos_weight={pos_weight}, reduction={reduction})",
    "nll_loss": "{input}.nll_loss({target}, {weight}, ignore_index={ignore_index}, reduction={reduction})",
    "cross_entropy": rows.ignoring_no_label(_CROSS_ENTROPY),
    "soft_cross_entropy": _CROSS_ENTROPY,
}


def _affine_or_plain(plain: Row, layer: str) -> Row:
    affine = rows.holding(layer, "weight={weight}, bias={bias}")
    return lambda given: affine if rows.is_affine(given) else rows.text_of(plain, given)


_LAYERS: dict[str, Row] = {
    "layer_norm": _affine_or_plain(
        lambda given: f"{{input}}.layernorm(axis={rows.normalized_axes(given)}, eps={{eps}})",
        "nn.LayerNorm({normalized_shape}, eps={eps})",
    ),
    "rms_norm": rows.last_axis_only(
        rows.holding("nn.RMSNorm({input}.shape[-1], eps={eps})", "weight={weight}")
    ),
    "group_norm": _affine_or_plain(
        "nn.GroupNorm({num_groups}, {input}.shape[1], eps={eps}, affine=False)({input})",
        "nn.GroupNorm({num_groups}, {input}.shape[1], eps={eps})",
    ),
    "linear": unless(
        lambda given: given.weight.ndim == 1,
        "no way to contract with a 1-D weight, which scales each feature",
        "{input}.linear({weight}.T, {bias})",
    ),
    "scaled_dot_product_attention": "{query}.scaled_dot_product_attention({key}, {value}, {attn_mask}, "
    "is_causal={is_causal}, enable_gqa={enable_gqa})",
    "normalize": "{input}.normalize(p={p}, dim={axis}, eps={eps})",
}


def _as_method(name: str, options: str) -> Row:
    return lambda given: (
        f"{{arrays_0}}.{name}({''.join(f'{{arrays_{n}}}, ' for n in range(1, len(given.arrays)))}{options})"
    )


_STRUCTURE: dict[str, Row] = {
    **each_row(rows.one_axis, named("{x}.$({axis})", "squeeze expand_dims=unsqueeze")),
    "shape": "{x}.shape",
    "numel": "{x}.numel()",
    **named("{x}.$({shape})", "reshape broadcast_to=expand"),
    "flatten": "{x}.flatten({start_axis}, {end_axis})",
    "permute_dims": "{x}.permute({axes})",
    "stack": _as_method("stack", "dim={axis}"),
    "concat": rows.joined_along_an_axis(_as_method("cat", "dim={axis}")),
    "split": "{x}.split({split_size_or_sections}, dim={axis})",
    "flip": lambda given: f"{{x}}.flip({rows.every_axis(given)})",
    "roll": "{x}.roll({shift}, {axis})",
    "tile": lambda given: f"{{x}}.repeat({rows.count_for_each_axis(given)})",
    "repeat": rows.with_one_count("{x}.repeat_interleave({repeats}, dim={axis})"),
    "pad": "{x}.pad({pad}, mode={mode}, value={value})",
    "diagonal": "{x}.diagonal({offset}, {axis1}, {axis2})",
    **named("{x}.$({k})", "tril triu"),
}

_INDEXING: dict[str, Row] = {
    **rows.subscripts(),
    "gather": "{x}.gather({axis}, {index})",
    "scatter": "{x}.scatter({axis}, {index}, {src})",
    "scatter_add": "{x}.scatter_reduce({axis}, {index}, {src}, 'sum')",
    "masked_select": "{x}.masked_select({mask})",
    "masked_fill": "{x}.masked_fill({mask}, {value})",
    "one_hot": rows.with_known_classes("{x}.one_hot({num_classes})"),
}

# Without clang, the kernels in its disk cache would still run, and every new one would raise.
_SETUP = """\
import os
import shutil
import subprocess
from tinygrad import Context, Tensor, dtypes, nn

Context(DEV={device!r}, PARALLEL=0).__enter__()  # no pool of compilers
clang = Tensor.empty(1).device == "CPU" and os.environ.get("CC", "clang")
if clang and not shutil.which(clang):
    raise RuntimeError("tinygrad needs clang on the CPU: install it, or try the slow --device python")

def tensor(array, dtype, device):
    if clang and dtype == "bfloat16":
        probe = [clang, "-fsyntax-only", "-xc", "-"]
        if subprocess.run(probe, input=b"__bf16 x;", capture_output=True).returncode:
            raise NotImplementedError("this clang has no bfloat16")
    # Given a 0-D array, Tensor makes a constant, which is one node with every equal constant.
    return Tensor(array.ravel(), device, dtype).realize().reshape(array.shape)
"""

# It prints C's names, such as half and char.
_NAMES = (*ALL_DTYPES, "uint32", "uint64")
_DTYPE_OF = f"next((name for name in {_NAMES} if getattr(dtypes, name) == {{t}}.dtype), {{t}}.dtype)"

_CALLS = (
    _REDUCTIONS | _SCANS | _ORDERING | _ELEMENTWISE | _LINALG | _LOSSES | _LAYERS | _STRUCTURE | _INDEXING
)

TINYGRAD = Framework(
    setup=_SETUP,
    from_numpy="tensor({array}, {dtype!r}, {device!r})",
    to_numpy="{t}.numpy()",
    is_tensor="isinstance({t}, Tensor)",
    dtype_of=_DTYPE_OF,
    device_of="{t}.device",
    views={
        "transposed": "{t}.transpose(0, -1).contiguous().realize().transpose(0, -1)",
        "sliced": "{t}.ones_like().stack({t}, dim=-1).contiguous().realize()[..., 1]",
        "expanded": "{t}[:1].expand({t}.shape)",
        "padded": "{t}.ones_like().cat({t}, dim=-1).contiguous().realize()[..., {t}.shape[-1]:]",
    },
    vjp="""\
def vjp(function, inputs, cotangents):
    return function(*inputs).gradient(*inputs, gradient=cotangents[0])
""",
    idiom=Idiom(
        setup="from tinygrad import Tensor, dtypes, nn",
        tensor="Tensor({array}, dtype={dtype!r}{more})",
        placing="device={device!r}",
        backward="gradients = result.gradient({inputs}, gradient={cotangent})",
        ones="{t}.ones_like()",
        is_lazy=True,
    ),
    algebra=Algebra(transposed=".transpose(-1, -2)"),
    modes={EAGER: Mode(structures=30)},
    index_dtype="int32",
    calls=_CALLS,
    documents=(SELU_CONSTANTS,),
)
