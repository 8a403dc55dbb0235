"""Which gradients are valid where a function has no derivative, and sums that every gradient must keep."""

from typing import Any

import numpy as np

from opconform.reference.axes import Axis, as_rows
from opconform.reference.comparison import Grade, Miss, symptom_of
from opconform.reference.dtypes import Array


def check_ties(name: str, x: Array, axis: Axis, observed: Array, vertex: Array, tolerance: Array) -> Grade:
    """The gradient of an order statistic, given `vertex`, its gradient under one way of breaking ties.

    The valid gradients are the mixtures of `vertex` permuted within each group of equal elements. So
    in a group, the k largest entries may sum to no more than the vertex's, and all to the same.
    """
    if not np.isfinite(observed).all():
        index = int(np.argmin(np.isfinite(observed)))
        got = float(observed[index])
        spread = float(np.abs(vertex).max() + tolerance[index])
        return Grade("fail", Miss(symptom_of(got, 0), ((name, (index,)),), float(vertex[index]), got, spread))
    index_rows = as_rows(np.arange(x.size).reshape(x.shape), axis)
    values = x.ravel()[index_rows]
    ours, theirs = (
        np.take_along_axis(index_rows, np.lexsort((-gradient[index_rows], values)), 1).ravel()
        for gradient in (vertex, observed)
    )
    first = np.diff(np.sort(values), prepend=np.nan).ravel() != 0
    starts = np.flatnonzero(first)[np.cumsum(first) - 1]

    def running(terms: Array) -> Array:
        totals = np.cumsum(terms)
        return np.asarray(totals - (totals - terms)[starts])

    excess = running(observed[theirs] - vertex[ours])
    last = np.append(first[1:], True)
    error, bound = np.where(last, np.abs(excess), np.maximum(excess, 0)), running(tolerance[ours])
    bound = np.maximum(bound, tolerance[ours])
    worst = int(np.argmax(error / bound))
    nearest = float(error[worst]), float(bound[worst])
    if error[worst] <= bound[worst]:
        return Grade("pass", nearest=nearest)
    group = vertex[ours[starts == starts[worst]]]
    members = theirs[starts[worst] : worst + 1]
    high, low = group[: members.size].sum(), group[-members.size :].sum()
    elements = ((name, tuple(sorted(members.tolist()))),)
    miss = Miss("wrong", elements, (high + low) / 2, observed[members].sum(), (high - low) / 2 + nearest[1])
    return Grade("fail", miss, nearest)


def check_sums(
    name: str, x: Array, axis: Axis, observed: Array, expected: Array, cotangent: Array
) -> Grade | None:
    """Ill conditioning can move gradient between the elements of a row, but not change its total."""
    rows = as_rows(np.arange(x.size).reshape(x.shape), axis)
    got, wanted = observed[rows].sum(1), expected[rows].sum(1)
    bound = np.maximum(np.abs(expected[rows]).sum(1), np.abs(cotangent).max()) / 2
    broken = np.flatnonzero(np.isfinite(wanted) & ~(np.abs(got - wanted) <= bound))
    if not broken.size:
        return None
    row = broken[0]
    elements = ((name, tuple(rows[row].tolist())),)
    return Grade("fail", Miss(symptom_of(got[row], wanted[row]), elements, wanted[row], got[row], bound[row]))


def points_nearby(inputs: dict[str, Array], eps: float) -> list[dict[str, Array]]:
    """Points on every side of any kink that lies within a rounding of the inputs."""
    random = np.random.default_rng(0)
    moves: list[dict[str, Any]] = [
        {name: 1.0 if name == moved else 0.0 for name in inputs} for moved in inputs
    ]
    scattered = [{name: random.uniform(-1, 1, x.shape) for name, x in inputs.items()} for _ in range(2)]
    reach = {name: 4 * eps * np.maximum(np.abs(x), eps) for name, x in inputs.items()}
    return [
        # An input that stays keeps the sign of its zeros.
        {
            name: np.where(move[name] == 0, x, x + sign * move[name] * reach[name])
            for name, x in inputs.items()
        }
        for move in (*moves, *scattered)
        for sign in (1, -1)
    ]


def sum_to(array: Array, shape: tuple[int, ...]) -> Array:
    """Undoes broadcasting."""
    padded = (1,) * (array.ndim - len(shape)) + shape
    return np.reshape(np.sum(array, tuple(i for i, length in enumerate(padded) if length == 1)), shape)
