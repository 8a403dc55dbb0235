"""What the rows of more than one framework are built from.

A call outside what a framework documents is unsupported, not wrong. The reason says what is documented,
or begins with "no" where the call cannot be written.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from opconform.harness.adapters.framework import Given, Row, Unsupported, lacks
from opconform.reference.axes import as_tuple
from opconform.reference.formulas.structure import pad_widths

HALVES = ("float16", "bfloat16")


def functional_helpers(module: str, jvp: str) -> dict[str, str]:
    """For the manners of calling, in a framework whose derivatives are functions of functions."""
    return {
        "join": f"""\
def _join(results, like):
    return {module}.concatenate([each.reshape(-1).astype(like.dtype) for each in results])
""",
        "second": """\
def _second(function, inputs, cotangent, tangents):
    def total(*given):
        gradients = vjp(function, list(given[:-1]), [given[-1]])
        return sum((gradient * tangent).sum() for gradient, tangent in zip(gradients, tangents))
    return vjp(total, [*inputs, cotangent], [total(*inputs, cotangent) * 0 + 1])
""",
        "jvp": f"def _jvp(function, inputs, tangents):\n    return {jvp}\n",
    }


def _spelled(names: str) -> list[tuple[str, str]]:
    """Each word is an op, or `op=native` where the framework has another name for it."""
    return [(word.partition("=")[0], word.rpartition("=")[2]) for word in names.split()]


def named(template: str, names: str) -> dict[str, Row]:
    """`template` has $ where the function's name goes."""
    return {op: template.replace("$", native) for op, native in _spelled(names)}


def picked(calls: Mapping[str, Row], names: str) -> dict[str, Row]:
    return {op: calls[op] for op in names.split()}


def each_row(limit: Callable[[Row], Row], calls: Mapping[str, Row]) -> dict[str, Row]:
    return {op: limit(row) for op, row in calls.items()}


def text_of(row: Row, given: Given) -> str:
    return row if isinstance(row, str) else row(given)


def unless(is_excluded: Callable[[Given], bool], reason: str, row: Row) -> Row:
    def choose(given: Given) -> str:
        if is_excluded(given):
            raise Unsupported(reason)
        return text_of(row, given)

    return choose


def documented_for(
    calls: Mapping[str, Row], documented: Mapping[str, tuple[str, ...]], every_operand: bool = False
) -> dict[str, Row]:
    """Each key of `documented` names some ops. Any other op is left to its kernels."""

    def used(given: Given) -> set[str]:
        operands = {dtype for name, dtype in given.dtypes.items() if name != "condition"}
        return operands if every_operand else {given.input_dtype}

    def limited(dtypes: tuple[str, ...], row: Row) -> Row:
        reason = f"documented for {', '.join(dtypes)} only"
        return unless(lambda given: not used(given) <= set(dtypes), reason, row)

    by_op = {op: dtypes for names, dtypes in documented.items() for op in names.split()}
    return {op: limited(by_op[op], row) if op in by_op else row for op, row in calls.items()}


def is_half(given: Given) -> bool:
    return given.input_dtype in HALVES


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray)


def has_axis(given: Given) -> bool:
    return bool(-given.x.ndim <= given.axis < given.x.ndim)


# Reductions, scans and ordering.


one_axis = partial(unless, lambda given: isinstance(given.axis, tuple), "no tuple of axes")


def integral(function: str, axis: str) -> Row:
    """For a trapezoid rule that takes either the places or their spacing."""
    return lambda given: f"{function}({{y}}, {'dx={dx}' if given.x is None else '{x}'}, {axis}={{axis}})"


def values_only(row: Row) -> Row:
    """For a function that gives no indices."""
    return unless(
        lambda given: given.output != "values", "no indices", lambda given: f"({text_of(row, given)}, None)"
    )


always_stable = partial(unless, lambda given: not given.stable, "no option stable")
always_sorted = partial(unless, lambda given: not given.sorted, "no option sorted")

# Elementwise ops.

OPERATORS = (
    {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//"}
    | {"remainder": "%", "pow": "**", "equal": "==", "not_equal": "!="}
    | {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
    | {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
    | {"bitwise_left_shift": "<<", "bitwise_right_shift": ">>"}
)
COMPARISONS = "equal not_equal less less_equal greater greater_equal"
LOGICAL = "logical_and logical_or logical_xor"
BITWISE = "bitwise_and bitwise_or bitwise_xor"
SHIFTS = "bitwise_left_shift bitwise_right_shift"
TRIGONOMETRIC = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
CLOSENESS = "rtol={rtol}, atol={atol}, equal_nan={equal_nan}"
STAND_INS = "nan={nan}, posinf={posinf}, neginf={neginf}"
# What the array API standard has, and under its names.
REAL = f"sqrt reciprocal exp expm1 log log2 log10 log1p {TRIGONOMETRIC}"
UNARY = f"{REAL} abs positive negative sign square floor ceil trunc round isnan isinf isfinite logical_not"
ARITHMETIC = "add subtract multiply divide floor_divide remainder pow"
BINARY = f"{ARITHMETIC} maximum minimum atan2 logaddexp {COMPARISONS} {LOGICAL} {BITWISE} {SHIFTS}"


def scalars(given: Given) -> list[str]:
    return [name for name in ("x1", "x2") if name not in given.dtypes]


def infix(op: str, given: Given) -> str:
    first = "({x1})" if "x1" in scalars(given) and given.x1 < 0 else "{x1}"
    return f"{first} {OPERATORS[op]} {{x2}}"


def of_tensors(calls: Mapping[str, Row], taking_scalars: tuple[str, ...] = ()) -> dict[str, Row]:
    """For functions that take a Python scalar only as the operands named. Else an operator may serve."""

    def limited(op: str, row: Row) -> Row:
        def choose(given: Given) -> str:
            if all(name in taking_scalars for name in scalars(given)):
                return text_of(row, given)
            if op not in OPERATORS:
                raise Unsupported(f"no Python scalar as {scalars(given)[0]}")
            return infix(op, given)

        return choose

    return {op: limited(op, row) for op, row in calls.items()}


def gelu_by_flag(function: str) -> Row:
    return lambda given: f"{function}({{x}}, approximate={given.approximate == 'tanh'})"


# Linear algebra, losses and layers.

SPECTRAL = ("nuc", 2, -2)  # the matrix norms that need a decomposition

_LOSS_ARGUMENTS = {
    **dict.fromkeys(("l1_loss", "mse_loss", "soft_margin_loss"), ("input target", "")),
    "binary_cross_entropy": ("input target weight", ""),
    "binary_cross_entropy_with_logits": ("input target weight", "pos_weight"),
    "margin_ranking_loss": ("input1 input2 target", "margin"),
    "nll_loss": ("input target weight", "ignore_index"),
    "cross_entropy": ("input target weight", "ignore_index label_smoothing"),
    "soft_cross_entropy": ("input target weight", "label_smoothing"),
    "sigmoid_focal_loss": ("input target normalizer", "alpha gamma"),
    "kl_div": ("input target", "log_target"),
    "smooth_l1_loss": ("input target", "beta"),
    "huber_loss": ("input target", "delta"),
    "hinge_embedding_loss": ("input target", "margin"),
    "multi_margin_loss": ("input target", "p margin weight"),
    "cosine_embedding_loss": ("input1 input2 target", "margin"),
    "triplet_margin_loss": ("anchor positive negative", "margin p eps swap"),
    "ctc_loss": ("log_probs targets input_lengths target_lengths", "blank zero_infinity"),
}


def loss(prefix: str, op: str, native: str = "") -> str:
    """For a function that takes all of the catalogue's arguments, under the catalogue's names."""
    by_position, by_name = _LOSS_ARGUMENTS[op]
    listed = [f"{{{each}}}" for each in by_position.split()]
    listed += [f"{each}={{{each}}}" for each in (*by_name.split(), "reduction")]
    return f"{prefix}{native or op}({', '.join(listed)})"


def plain_losses(prefix: str, names: str) -> dict[str, Row]:
    return {op: loss(prefix, op, native) for op, native in _spelled(names)}


def ignoring_no_label(row: Row) -> Row:
    def choose(given: Given) -> str:
        if np.any(given.target == -100):
            raise lacks("ignore_index")
        return text_of(row, given)

    return choose


def holding(layer: str, weights: str) -> str:
    """Calls `layer` on the input, with the case's weights in place of its own."""
    return f"(lambda layer: vars(layer).update({weights}) or layer)({layer})({{input}})"


def is_affine(given: Given) -> bool:
    """For a layer that has a weight and a bias, or neither."""
    if (given.weight is None) != (given.bias is None):
        raise Unsupported("no way to give only a weight or only a bias")
    return given.weight is not None


def normalized_axes(given: Given) -> tuple[int, ...]:
    if given.normalized_shape != given.input.shape[-len(given.normalized_shape) :]:
        raise lacks("normalized_shape")
    return tuple(range(-len(given.normalized_shape), 0))


last_axis_only = partial(
    unless,
    lambda given: given.normalized_shape != given.input.shape[-1:],
    "no way to normalize other axes than the last",
)


def require_heads(given: Given) -> None:
    """For an attention that takes (batch, length, heads, features)."""
    if given.query.ndim not in (3, 4) or given.query.shape[:-3] != given.key.shape[:-3]:
        raise Unsupported("documented for an axis of heads, and one batch axis at most")
    if given.value.shape != given.key.shape:
        raise Unsupported("documented for values of the keys' shape")


# Structure and indexing.

joined_along_an_axis = partial(unless, lambda given: given.axis is None, "no axis=None")


def every_axis(given: Given) -> str:
    """For a flip that has no default."""
    return str(list(range(given.x.ndim))) if given.axis is None else "{axis:list}"


def count_for_each_axis(given: Given) -> list[int]:
    """For a tile that does not fill in the leading ones."""
    return [1] * (given.x.ndim - len(given.repetitions)) + list(given.repetitions)


with_one_count = partial(unless, lambda given: is_array(given.repeats), "no tensor of counts")


def widths_by_axis(given: Given) -> list[tuple[int, int]]:
    """Too many widths stay too many."""
    return list(pad_widths(given.pad, max(given.x.ndim, len(given.pad) // 2)))


with_float_value = partial(
    unless, lambda given: float(given.value) != given.value, "documents the value as a float"
)


def is_mask(given: Given) -> bool:
    return bool(given.index.dtype == bool)


def _subscript(given: Given, keys: list[str], span: int, complete: bool) -> str:
    """`keys` index `span` axes from the given one on. A `complete` subscript accounts for every axis."""
    if given.axis < 0:
        parts = ["...", *keys, *[":"] * (min(-given.axis, given.x.ndim) - span)]
    else:
        parts = [*[":"] * given.axis, *keys, *["..."] * (complete and given.axis + span < given.x.ndim)]
    return f"{{x}}[{', '.join(parts) or '()'}]"


def subscripts(complete: bool = False) -> dict[str, Row]:
    def by_integers(given: Given) -> str:
        keys = [str(each) for each in as_tuple(given.index)]
        return _subscript(given, keys, len(keys), complete)

    def by_slice(given: Given) -> str:
        bounds = ["" if each is None else str(each) for each in (given.start, given.stop)]
        return _subscript(given, [":".join(bounds + [str(given.step)] * (given.step != 1))], 1, complete)

    def by_tensor(given: Given) -> str:
        return _subscript(given, ["{index}"], given.index.ndim if is_mask(given) else 1, complete)

    return {"getitem": by_integers, "getitem_slice": by_slice, "getitem_tensor": by_tensor}


def from_the_front_along_an_axis(row: Row) -> Row:
    """Refusing a negative index is accepted, but a switch is not, and the row's two functions differ."""
    return unless(
        lambda given: given.axis is not None and (given.indices < 0).any(),
        "no counting from the end along an axis, which is another function than take",
        row,
    )


with_known_classes = partial(unless, lambda given: given.num_classes == -1, "no way to leave out num_classes")
