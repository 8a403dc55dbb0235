"""Which functions and methods of Paddle and torch give a 0-D result, and with which arguments."""

import ast
import re

from opconform.harness.lint.values import (
    ARRAY,
    NUMBER,
    OTHER,
    REDUCED,
    SCALAR,
    SHAPED,
    TENSOR,
    UNKNOWN,
    Kind,
    Value,
    broadcast,
    function_returning,
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _positions(names_at: dict[int, str]) -> dict[str, int]:
    return {name: position for position, names in names_at.items() for name in names.split()}


FRAMEWORKS = _words("paddle torch")
# `frame.sum()` keeps an axis in these.
FRAME_LIBRARIES = _words("pandas polars dask modin cudf pyspark geopandas")
_FRAME_MEMBERS = _words("groupby rolling resample isna isnull notna notnull loc iloc dropna fillna")
_NEVER_CHANGED = FRAME_LIBRARIES | _words("numpy scipy sklearn tensorflow keras jax mxnet cupy xarray math")

# Each maps a name to the position of the first argument that could keep an axis.
_REDUCTIONS = _positions({
    1: "sum mean prod min max amin amax all any logsumexp median nanmedian nanmean nansum var std "
       "argmin argmax count_nonzero",
    2: "norm",
})  # fmt: skip
_PADDLE_ONLY = _positions({1: "numel", 2: "equal_all", 6: "allclose accuracy"})
_FLUID = _positions({
    1: "reduce_sum reduce_mean reduce_prod reduce_min reduce_max reduce_all reduce_any",
    2: "mean mse_loss kldiv_loss",
    5: "accuracy",
    4: "dice_loss npair_loss",
})  # fmt: skip
# Where Paddle and torch order their arguments differently, the earlier position.
_LOSSES = _positions({
    2: "l1_loss mse_loss smooth_l1_loss huber_loss kl_div soft_margin_loss multilabel_margin_loss "
       "multi_label_margin_loss",
    3: "binary_cross_entropy binary_cross_entropy_with_logits cross_entropy nll_loss hinge_embedding_loss "
       "multi_label_soft_margin_loss multilabel_soft_margin_loss",
    4: "margin_ranking_loss cosine_embedding_loss poisson_nll_loss dice_loss npair_loss",
    5: "ctc_loss gaussian_nll_loss multi_margin_loss sigmoid_focal_loss",
    6: "triplet_margin_loss triplet_margin_with_distance_loss",
})  # fmt: skip
_LOSS_LAYERS = _positions({
    0: "L1Loss MSELoss SmoothL1Loss HuberLoss KLDivLoss SoftMarginLoss MultiLabelMarginLoss",
    1: "BCELoss BCEWithLogitsLoss CrossEntropyLoss NLLLoss CTCLoss MarginRankingLoss CosineEmbeddingLoss "
       "HingeEmbeddingLoss MultiLabelSoftMarginLoss",
    2: "GaussianNLLLoss PoissonNLLLoss",
    3: "MultiMarginLoss TripletMarginLoss TripletMarginWithDistanceLoss",
})  # fmt: skip
_ZERO_D_FUNCTIONS = {
    "paddle": _REDUCTIONS | _PADDLE_ONLY,
    "torch": _REDUCTIONS,
    "paddle.fluid.layers": _FLUID,
    "paddle.nn.functional": _LOSSES,
    "torch.nn.functional": _LOSSES,
}
_LAYER_MODULES = _words("paddle.nn torch.nn paddle.fluid.dygraph")

_SAME_SHAPE = _words(
    "abs exp log log2 log10 log1p sqrt rsqrt square tanh sigmoid relu neg round floor ceil reciprocal "
    "cast astype clone copy detach cpu cuda to float double half long int contiguous"
)
_BROADCASTING = _words(
    "add subtract sub multiply mul divide div pow maximum minimum clip clamp scale "
    "elementwise_add elementwise_sub elementwise_mul elementwise_div elementwise_pow"
)
_RESHAPING = _words("reshape view unsqueeze squeeze flatten ravel expand tile repeat transpose gather")

_AXIS_OPTIONS = _words("axis axes dim dims other level")
_KEEP_OPTIONS = _words("keepdim keepdims keep_dim")
_REDUCING_MODES = ("mean", "sum", "batchmean")

_ALIASES = (
    (re.compile(r"^(paddle\.fluid\.(?:layers|dygraph))\.\w+(?=\.)"), r"\1"),
    (re.compile(r"^paddle\.(?:tensor(?:\.\w+)?|linalg|metric|static)(?=\.\w+$)"), "paddle"),
    (re.compile(r"^torch\.linalg(?=\.)"), "torch"),
    (re.compile(r"^(paddle|torch)\.nn\.(?:layer\.|modules\.)?loss(?=\.)"), r"\1.nn"),
    (re.compile(r"^paddle\.nn\.functional\.loss(?=\.)"), "paddle.nn.functional"),
)


def canonical(dotted: str) -> str:
    """One spelling for a function that its framework exports from several modules."""
    for pattern, replacement in _ALIASES:
        dotted = pattern.sub(replacement, dotted)
    return dotted


def _is_literal(node: ast.expr, *accepted: object) -> bool:
    return isinstance(node, ast.Constant) and node.value in accepted


def options_keep_axes(call: ast.Call) -> bool:
    """Whether a keyword asks, or might ask, for less than a full reduction."""
    return any(
        (option.arg in _AXIS_OPTIONS and not _is_literal(option.value, None))
        or (option.arg in _KEEP_OPTIONS and not _is_literal(option.value, False))
        or (option.arg == "reduction" and not _is_literal(option.value, *_REDUCING_MODES))
        or (option.arg == "reduce" and not _is_literal(option.value, None, True))
        for option in call.keywords
    )


def _reduces_fully(call: ast.Call, first_option: int) -> bool:
    hidden = any(isinstance(argument, ast.Starred) for argument in call.args) or any(
        option.arg is None for option in call.keywords
    )
    # False is left out: it equals axis 0, and it is torch's `reduce=False`.
    harmless = all(_is_literal(argument, None, *_REDUCING_MODES) for argument in call.args[first_option:])
    return harmless and not hidden and not options_keep_axes(call)


def is_reduction(name: str) -> bool:
    return name.removeprefix("reduce_") in _REDUCTIONS


def function_result(dotted: str, call: ast.Call, arguments: list[Value]) -> Value | None:
    """The result of a library function; None if the library is not one we know.

    `arguments` holds the positional ones, then the keywords.
    """
    module, _, name = canonical(dotted).rpartition(".")
    first = arguments[0] if arguments else UNKNOWN
    if dotted in ("numpy.array", "numpy.asarray") and first.kind in (Kind.SCALAR, Kind.ARRAY):
        padded = any(option.arg in ("ndmin", None) for option in call.keywords)
        return OTHER if padded else Value(Kind.ARRAY, certain=first.certain)
    if dotted.partition(".")[0] in _NEVER_CHANGED:
        return OTHER
    if module in _LAYER_MODULES and name.endswith("Loss"):
        reduces = name in _LOSS_LAYERS and _reduces_fully(call, _LOSS_LAYERS[name])
        return function_returning(SCALAR if reduces else TENSOR)
    if name == "to_variable" and module == "paddle.fluid.dygraph":
        return TENSOR
    if module not in _ZERO_D_FUNCTIONS or name in ("load", "compile", "DataParallel", "Model"):
        return None
    if name in _ZERO_D_FUNCTIONS[module]:
        return SCALAR if _reduces_fully(call, _ZERO_D_FUNCTIONS[module][name]) else TENSOR
    if name in _SAME_SHAPE | _BROADCASTING and call.args:
        result = first if name in _SAME_SHAPE else broadcast(arguments)
        if result.kind in (Kind.SCALAR, Kind.REDUCED):
            return Value(Kind.SCALAR, certain=result.certain)
    return TENSOR


def method_result(receiver: Value, name: str, call: ast.Call, arguments: list[Value]) -> Value:
    kind = receiver.kind
    if name == "item":
        return NUMBER
    if kind is Kind.ARRAY and name == "tolist":
        return SCALAR  # breaks in the same ways, but has no `.item()` to fix it with
    if kind is Kind.ARRAY:
        return receiver if name in _SAME_SHAPE else OTHER
    if kind not in (Kind.UNKNOWN, Kind.SHAPED, Kind.TENSOR, Kind.SCALAR, Kind.REDUCED):
        return OTHER
    if name == "numpy":
        if kind in (Kind.SCALAR, Kind.REDUCED):
            return ARRAY if receiver.certain else Value(Kind.ARRAY, certain=False)
        return UNKNOWN if kind is Kind.UNKNOWN else OTHER
    if name in _SAME_SHAPE or (name == "tolist" and kind is Kind.SCALAR):
        return receiver
    if name in _BROADCASTING:
        return broadcast([receiver, *arguments])
    if name in _FRAME_MEMBERS:
        return OTHER
    is_tensor = kind in (Kind.TENSOR, Kind.SCALAR)
    if name in _REDUCTIONS and _reduces_fully(call, _REDUCTIONS[name] - 1):
        return SCALAR if is_tensor else REDUCED
    if is_tensor:
        return TENSOR
    plain = kind is Kind.UNKNOWN and name not in _REDUCTIONS and name not in _RESHAPING
    return UNKNOWN if plain else SHAPED


def attribute_result(owner: Value, name: str) -> Value:
    if name == "data" and owner.kind in (Kind.SCALAR, Kind.REDUCED, Kind.TENSOR):
        return owner
    if name == "flat" and owner.kind is Kind.ARRAY:
        return Value(Kind.SEQUENCE, items=(NUMBER,))
    if name in _FRAME_MEMBERS or owner.kind is Kind.OTHER:
        return OTHER
    return UNKNOWN if owner.kind in (Kind.UNKNOWN, Kind.FUNCTION) else SHAPED
