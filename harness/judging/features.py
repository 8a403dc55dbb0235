"""The features of a case that a condition can speak of.

Baselines store conditions by these names, so a name and its meaning never change.
"""

from collections.abc import Mapping

import numpy as np

from opconform.cases.case import OUTPUT, Case, Manner
from opconform.cases.layouts import kind_of, traits
from opconform.cases.manners import RULES
from opconform.reference.axes import Axis, Shape, as_rows, reduced_axes, reduced_shape
from opconform.reference.dtypes import Array
from opconform.reports.condition import Features

MANNER_FEATURE = "manner"
ROLES = tuple(rules.role for rules in RULES.values() if rules.role)
_ALIKE = "the other call is of the same shapes and options"
_OF_OUT = ("out is an input", "out is of another shape", "layout of out")
_AMONG_ITS_GROUP = {
    Manner.INFERENCE: "it is in inference mode",
    Manner.NESTED: "the later call's backward pass is the first",
    Manner.TILED_31: "its size is past 2^31",
}
OF_COTANGENT = ("cotangent view", "layout of the cotangent", "cotangent of one sign")
# The features of the numbers. Their thresholds are rounded, since they are never sharp.
MEASURES = ("magnitude", "spread", "row sum", "offset over spread")
OPTION_VALUE = "value of "  # an option's name follows
# Each goes on with an input's name.
_IN_AN_INPUT = ("a zero in ", "a one in ", "a negative value in ", "a NaN in ", "an infinity in ")
_OF_VALUES = frozenset(
    [
        *("nan", "-nan", "+inf", "-inf", "infinity", "finite", "zero", "two zeros", "zero or one", "tie"),
        *("tied maximum", "tied minimum", "constant row", "negative", "negative row", "positive row"),
        *("operands equal", "soft targets", "ignored label", "all labels ignored"),
        *("ignore_index is a class", "cotangent of one sign"),
    ]
)


def is_measure(feature: str) -> bool:
    return feature.startswith(MEASURES)


def is_of_values(feature: str) -> bool:
    return feature in _OF_VALUES or feature.startswith((*MEASURES, *_IN_AN_INPUT))


def _axis_features(axis: Axis, shape: Shape) -> Features:
    rank = len(shape)
    given = () if axis is None else (axis,) if isinstance(axis, int) else axis
    axes = reduced_axes(axis, rank)
    return {
        "axis": "None"
        if axis is None
        else "an int"
        if isinstance(axis, int)
        else "a tuple"
        if axis
        else "()",
        "all axes reduced": len(axes) == rank,
        "axes reduced": len(axes),
        "negative axis": any(each < 0 for each in given),
        "last axis reduced": rank - 1 in axes,
        "first axis reduced": 0 in axes,
        "axes in order": axis is None or not rank or [each % rank for each in given] == list(axes),
        "axes adjacent": not axes or axes[-1] - axes[0] < len(axes),
        "a kept axis of length 1": any(n == 1 for each, n in enumerate(shape) if each not in axes),
    }


def _value_features(rows: Array, everything: Array) -> Features:
    finite = np.clip(rows, -1e38, 1e38)  # an infinity is also a very large number
    high, low = (extreme.reduce(finite, 1, initial=np.nan) for extreme in (np.fmax, np.fmin))
    ordered, spread = np.sort(rows), np.maximum(high - low, np.abs(high) * 1e-12)
    repeats = (ordered[:, 1:] == ordered[:, :-1]).sum(1)

    def largest(measures: Array) -> float:
        return float(f"{np.max(measures, initial=0, where=np.isfinite(measures)):.3g}")

    return {
        "nan": bool(np.isnan(everything).any()),
        "-nan": bool((np.isnan(everything) & np.signbit(everything)).any()),
        "+inf": bool((everything == np.inf).any()),
        "-inf": bool((everything == -np.inf).any()),
        "infinity": bool(np.isinf(everything).any()),
        "finite": bool(np.isfinite(everything).all()),
        "zero": bool((rows == 0).any()),
        "two zeros": bool(((rows == 0).sum(1) > 1).any()),
        "tie": bool(repeats.any()),
        "tied maximum": bool(((rows == ordered[:, -1:]).sum(1) > 1).any()),
        "tied minimum": bool(((rows == ordered[:, :1]).sum(1) > 1).any()),
        "constant row": bool((repeats == rows.shape[1] - 1).any()),
        "negative": bool((rows < 0).any()),
        "negative row": bool((high < 0).any()),
        "positive row": bool((low > 0).any()),
        "magnitude": largest(np.abs(finite)),
        "spread": largest(high - low),
        "row sum": largest(np.nansum(np.abs(finite), 1)),
        "offset over spread": largest(np.abs(high + low) / 2 / spread * (rows.shape[1] > 1)),
    }


def _block(length: int) -> int:
    """The largest power of 2 that divides a length."""
    return length & -length if length > 0 else 0


def _layout_features(feature: str, layout: str, shape: Shape) -> Features:
    return {feature: kind_of(layout)} | {
        f"{feature}: {name}": is_so for name, is_so in traits(layout, shape).items()
    }


def _tensor_features(case: Case) -> Features:
    features: Features = {}
    largest = max(tensor.values.size for tensor in case.tensors.values())
    for name, tensor in case.tensors.items():
        values = tensor.values
        sizes = np.abs(np.nan_to_num(values.astype(np.float64), posinf=1e38, neginf=1e38))
        found = values == 0, values == 1, values < 0, np.isnan(values), np.isinf(values)
        features |= {f"rank of {name}": values.ndim, f"size of {name}": values.size}
        features[f"{name} is smaller than another input"] = values.size < largest
        features[f"the first axis of {name} is of length 1"] = values.shape[:1] == (1,)
        features |= _layout_features(f"layout of {name}", tensor.layout, values.shape)
        features |= {words + name: bool(each.any()) for words, each in zip(_IN_AN_INPUT, found, strict=True)}
        features[f"magnitude of {name}"] = float(f"{min(sizes.max(initial=0), 1e38):.3g}")
    return features


def _option_features(case: Case, length: int) -> Features:
    features: Features = {}
    for name, value in case.options.items():
        if type(value) in (int, float) and name != OUTPUT:
            features[OPTION_VALUE + name] = max(-1e38, min(value, 1e38))
        if type(value) is int and name not in (OUTPUT, "axis"):
            features[f"{name} is the length"] = abs(value) == length
            features[f"{name} is beyond the length"] = abs(value) > length
    return features


def _operand_features(case: Case) -> Features:
    arrays = [tensor.values for tensor in case.tensors.values()]
    features: Features = {"same shapes": len({each.shape for each in arrays}) == 1}
    features["inputs of one rank"] = len({each.ndim for each in arrays}) == 1
    features |= _tensor_features(case)
    first, second = arrays[:2]
    if "ignore_index" in case.options and second.dtype.kind != "f":
        ignored = second == case.options["ignore_index"]
        classes = first.shape[min(first.ndim - 1, 1)]
        return features | {
            "ignored label": bool(ignored.any()),
            "all labels ignored": bool(ignored.all()),
            "ignore_index is a class": 0 <= case.options["ignore_index"] < classes,
        }
    if case.op.family == "loss":
        if second.min(initial=0) >= 0 and second.max(initial=0) <= 1:
            features["soft targets"] = bool((second % 1 != 0).any())
        features["zero or one"] = bool(((first == 0) | (first == 1)).any())
    return features | {"operands equal": first.shape == second.shape and bool((first == second).any())}


def is_of_manner(feature: str) -> bool:
    """Whether only the cases in some manner have this feature."""
    return feature in (MANNER_FEATURE, _ALIKE, *_OF_OUT, *_AMONG_ITS_GROUP.values()) or feature.endswith(
        ROLES
    )


def _manner_features(case: Case) -> Features:
    rules = RULES[case.manner]
    features: Features = {MANNER_FEATURE: rules.group}
    if rules.role and len(case.tensors) > 1:
        features |= {f"{name} {rules.role}": name in case.operands for name in case.tensors}
    if case.manner is Manner.RECORDED:
        features |= {f"{name} {RULES[Manner.FROZEN].role}": False for name in case.tensors}
    features |= {
        words: case.manner is each
        for each, words in _AMONG_ITS_GROUP.items()
        if RULES[each].group == rules.group
    }
    if case.other is not None and case.manner is not Manner.STALE:
        features[_ALIKE] = case.other.outline == case.outline
    if case.manner is Manner.OUT:
        out = case.out or case.tensors[case.operands[0]]
        found = case.out is None, out.values.shape != case.op.result_shape(case), kind_of(out.layout)
        features |= zip(_OF_OUT, found, strict=True)
    return features


def _row_axis(case: Case) -> Axis:
    """None also where the axis is not one of the first input's: an invalid one, or one to be inserted."""
    try:
        axis: Axis = case.op.reference.along(case.arguments)
        reduced_axes(axis, case.first.values.ndim)
    except ValueError:
        return None
    return axis


def features_of(case: Case, choices: Mapping[str, str] | None = None) -> Features:
    """`choices` are the target's conventions, one of which decides what `axis=()` reduces."""
    if case.options.get("axis") == () and (choices or {}).get("axis=()", "").endswith("all axes"):
        return features_of(case.with_options(axis=None)) | {"axis": "()"}
    x = case.first.values
    features: Features = {"dtype": case.dtype}
    for name, value in case.options.items():
        if isinstance(value, tuple | list) and name != "axis":
            features[f"len({name})"] = len(value)
        if not isinstance(value, tuple) and name != "axis":
            features[f"{name}="] = "a list" if isinstance(value, list) else repr(value)
    op = case.op
    features |= {f"{name}=": "given" for name in case.tensors if name in op.defaults}
    features |= {f"{name} is a tensor": name in case.tensors for name in op.required if len(op.required) > 1}
    if case.invalid:
        features["invalid"] = case.invalid
    axis = _row_axis(case)
    if "axis" in case.options and "axis" not in case.invalid and axis == case.options["axis"]:
        features |= _axis_features(axis, x.shape)
        if op.family in ("structure", "indexing") and not op.drops_axes:
            del features["all axes reduced"], features["axes reduced"]
        if "keepdims" in case.options:
            features["no axis left"] = not reduced_shape(x.shape, axis, case.options["keepdims"])
    elif case.options.get("axis") is not None:
        features["negative axis"] = bool(np.min(case.options["axis"], initial=0) < 0)
    # Elsewhere the arguments say the same, in words that a reader can act on.
    if not case.invalid and op.family in ("structure", "indexing", "loss", "linalg"):
        features["result rank"] = len(op.result_shape(case))
    rows = as_rows(x.astype(np.float64), axis)
    features |= _option_features(case, rows.shape[1])
    features |= {
        "rank": x.ndim,
        "empty": any(tensor.values.size == 0 for tensor in case.tensors.values()),
        "length": rows.shape[1],
        "rows": rows.shape[0],
        "size": x.size,
        "length-1 axis": 1 in x.shape,
        "odd length": rows.shape[1] % 2 == 1,
        "length is a power of 2": rows.shape[1].bit_count() == 1,
        "block": _block(rows.shape[1]),
        "block before the last": _block(rows.shape[1] - 1),
        "view": any(tensor.layout != "contiguous" for tensor in case.tensors.values()),
    }
    features |= _layout_features("layout", case.first.layout, x.shape) if len(case.tensors) == 1 else {}
    if op.family == "linalg" and x.ndim > 1:
        features["more rows than columns"] = x.shape[-2] > x.shape[-1]
        features["more columns than rows"] = x.shape[-2] < x.shape[-1]
    features |= _manner_features(case) if case.manner else {}
    if case.cotangent is not None:
        features |= {
            "cotangent view": case.cotangent_layout != "contiguous",
            "layout of the cotangent": kind_of(case.cotangent_layout),
            "cotangent of one sign": bool((case.cotangent >= 0).all() or (case.cotangent <= 0).all()),
        }
    with np.errstate(all="ignore"):
        if len(case.tensors) > 1:
            del features["rank"]
            features |= _operand_features(case)
        elif len(op.reference.differentiable) > 1:  # so that one condition can cover calls with a weight too
            features |= _tensor_features(case)
        everything = np.concatenate(
            [tensor.values.ravel() for tensor in case.tensors.values()], dtype=np.float64
        )
        features |= _value_features(rows if rows.size else np.zeros((0, 1)), everything)
        # In a loss of two operands, either may be the large one.
        for name in op.reference.inputs(case.arguments)[1:] if axis is None else ():
            other = _value_features(
                case.tensors[name].values.reshape(1, -1) if not features["empty"] else np.zeros((0, 1)),
                everything,
            )
            features |= {
                each: max(float(features[each]), float(other[each])) for each in ("magnitude", "row sum")
            }
        if op.form.features is not None and not case.invalid:
            features |= op.form.features(case)
    return features
