"""Valid subgradients where tied elements are not simply interchangeable: see `Knowledge.at_ties`."""

import math

import numpy as np

from opconform.reference.axes import Axis, as_rows
from opconform.reference.comparison import Grade, Miss, compare, last_place, symptom_of
from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.kinks import check_ties
from opconform.reference.record import Arguments


def _places(x: Array, axis: Axis) -> Array:
    return np.asarray(as_rows(np.arange(x.size).reshape(x.shape), axis))


def _flat(rows: Array, places: Array) -> Array:
    flat = np.empty(places.size)
    flat[places] = rows
    return flat


def _wrong_sum(members: Array, expected: float, observed: Array, bound: float) -> Grade:
    total = float(observed[members].sum())
    elements = (("x", tuple(sorted(members.tolist()))),)
    return Grade("fail", Miss(symptom_of(total, expected), elements, float(expected), total, float(bound)))


def check_norm(
    arguments: Arguments, cotangent: Array, observed: Array, precision: FloatFormat
) -> Grade | None:
    """|x| has a kink at 0, and in the orders inf and -inf an element ties with its negative too."""
    x, order = arguments["x"], arguments["ord"]
    if order != 1 and not math.isinf(order):
        return None
    places = _places(x, arguments["axis"])
    rows, weight = x.ravel()[places], cotangent.reshape(-1, 1)
    sizes = np.abs(rows)
    counted = (order == 1) | (sizes == (np.max if order > 0 else np.min)(sizes, 1, keepdims=True))
    sharing = (order != 1) & (counted.sum(1, keepdims=True) > 1)
    whole, reach = counted * np.sign(rows) * weight, counted * np.abs(weight)
    middle = np.where(sharing, whole / 2, whole)
    radius = np.where(rows == 0, reach, sharing * reach / 2) + last_place(reach, precision)
    grade = compare("x", observed, _flat(middle, places), _flat(radius, places), precision, None)
    signs = counted * np.sign(rows)
    excess = (observed[places] * signs).sum(1) - weight[:, 0]
    per_term = precision.underflow + 2.0**-52 * np.abs(weight[:, 0])  # the sum here is made in float64
    bound = 2 * last_place(weight[:, 0], precision) + counted.sum(1) * per_term
    wrong = np.flatnonzero(sharing[:, 0] & signs.any(1) & (np.abs(excess) > bound))
    if grade.status == "fail" or not wrong.size:
        return grade
    row = wrong[0]
    sign = 1 if signs[row].max() > 0 else -1
    members = places[row][signs[row] == sign]
    return _wrong_sum(members, observed[members].sum() - sign * excess[row], observed, bound[row])


def check_running_extreme(
    running: np.ufunc, arguments: Arguments, cotangent: Array, observed: Array, precision: FloatFormat
) -> Grade:
    """A result's cotangent goes to the elements that equal it, but only to those that it has passed.

    So in a stretch with one extreme, the gradients from any element on sum to no more than the positive
    cotangents from there on, and to no less than the negative ones. From the first on, they sum to all.
    """
    x = arguments["x"]
    places = _places(x, arguments["axis"])
    rows = x.ravel()[places]
    extremes = running.accumulate(rows, 1)
    holds, first = (rows == extremes).ravel(), (np.diff(extremes, prepend=np.nan) != 0).ravel()
    order = places.ravel()
    ends = np.append(np.flatnonzero(first)[1:], order.size)[np.cumsum(first) - 1]

    def onwards(addends: Array) -> Array:
        totals = np.append(np.cumsum(addends[::-1])[::-1], 0)
        return np.asarray(totals[:-1] - totals[ends])

    weights = cotangent.ravel()[order]
    total, size, terms = onwards(weights), onwards(np.abs(weights)), ends - np.arange(order.size)
    # Each of the terms is rounded, and they may be added one after another.
    rounding = 2 * last_place(np.abs(total) + np.sqrt(np.abs(onwards(weights**2))), precision)
    rounding += precision.accumulator_eps * (np.sqrt(terms) * size + terms / 4 * np.abs(total))
    rounding += 2.0**-53 * (terms + 4) * np.abs(weights).sum()  # of the sums made here
    alone = first & (onwards(holds) == 1)
    middle = holds * np.where(alone, total, total / 2)
    radius = holds * (rounding + ~alone * size / 2) + 4 * precision.underflow
    grade = compare("x", observed, _flat(middle, order), _flat(radius, order), precision, None)
    if grade.status == "fail":
        return grade
    got = observed[order] * holds
    middle = np.where(first, total, total / 2)
    radius = rounding + ~first * size / 2 + last_place(onwards(np.abs(got)), precision)
    wrong = np.flatnonzero(holds & (np.abs(onwards(got) - middle) > radius))
    if not wrong.size:
        return grade
    stretch = slice(wrong[0], ends[wrong[0]])
    return _wrong_sum(order[stretch][holds[stretch]], middle[wrong[0]], observed, radius[wrong[0]])


def check_unsorted_top(
    arguments: Arguments, cotangent: Array, observed: Array, precision: FloatFormat
) -> Grade | None:
    """Results in any order may hand their cotangents to the top elements in any order, as if those tied."""
    x, axis, k = arguments["x"], arguments["axis"], arguments["k"]
    if arguments["sorted"] or k == 0:
        return None
    places = _places(x, axis)
    rows = x.ravel()[places] * (-1 if arguments["largest"] else 1)
    top = np.argsort(rows, 1)[:, :k]
    levelled = _flat(np.maximum(rows, np.take_along_axis(rows, top[:, -1:], 1)), places).reshape(x.shape)
    vertex = np.zeros(x.size)
    vertex[np.take_along_axis(places, top, 1)] = as_rows(cotangent, axis)
    tolerance = last_place(vertex, precision) + 2.0**-46 * np.abs(cotangent).max()
    return check_ties("x", levelled, axis, observed, vertex, tolerance)
