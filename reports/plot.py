"""Geometry for the plots of gradient error against its bound. The templates draw it."""

import math
from dataclasses import dataclass

from opconform.reports.record import ErrorPoint
from opconform.reports.tally import OpTally, in_dtype_order

LEFT, RIGHT, TOP, BOTTOM = 62, 504, 12, 276
EXACT_ROW = BOTTOM + 14  # a log axis has no place for an error of zero
STRIP_WIDTH = 160

_LOWEST_DECADE, _HIGHEST_DECADE = -20, 10
_STRIP_DECADES = 4  # on each side of the bound
# SVG paths from a point's centre: a circle, a square, a triangle and a diamond.
_MARKERS = (
    "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "m-2.6-2.6h5.2v5.2h-5.2z",
    "m0-3.6l3.4 6h-6.8z",
    "m0-3.8l3.4 3.8l-3.4 3.8l-3.4-3.8z",
)


@dataclass(frozen=True)
class Series:
    """The points of one dtype."""

    dtype: str
    marker: str
    path: str


@dataclass(frozen=True)
class Outlier:
    """A point above its bound, which is named."""

    op: str
    point: ErrorPoint
    x: int
    y: int


@dataclass(frozen=True)
class Tick:
    """A power of 10 on both axes."""

    decade: int
    x: int
    y: int


@dataclass(frozen=True)
class Scatter:
    """One whole plot."""

    ticks: list[Tick]
    series: list[Series]
    outliers: list[Outlier]
    points: int
    over_bound: int


def scatter(tallies: list[OpTally]) -> Scatter | None:
    """Both axes span the same decades, so the bound is the diagonal."""
    points = [(tally.op, point) for tally in tallies for point in tally.gradient_errors]
    if not points:
        return None
    decades = [_decades(point) for _, point in points]
    in_range = [_clamp(decade) for pair in decades for decade in pair if decade is not None]
    low, high = math.floor(min(in_range)) - 1, math.ceil(max(in_range)) + 1

    def along(decade: float, start: int, end: int) -> int:
        return round(start + (_clamp(decade, low, high) - low) / (high - low) * (end - start))

    # Points that share a pixel are drawn once, which keeps a large run's page small.
    pixels: dict[str, set[tuple[int, int]]] = {}
    outliers: dict[tuple[int, int], Outlier] = {}
    for (op, point), (bound, error) in zip(points, decades, strict=True):
        x, y = along(bound, LEFT, RIGHT), EXACT_ROW if error is None else along(error, BOTTOM, TOP)
        pixels.setdefault(point.dtype, set()).add((x, y))
        if point.error > point.bound:
            outliers[x, y] = Outlier(op, point, x, y)
    series = []
    for index, dtype in enumerate(in_dtype_order(pixels)):
        marker = _MARKERS[index % len(_MARKERS)]
        series.append(Series(dtype, marker, "".join(f"M{x} {y}{marker}" for x, y in sorted(pixels[dtype]))))
    step = math.ceil((high - low) / 8)
    ticks = [
        Tick(decade, along(decade, LEFT, RIGHT), along(decade, BOTTOM, TOP))
        for decade in range(low + 1, high + 1)
        if decade % step == 0
    ]
    over_bound = sum(point.error > point.bound for _, point in points)
    return Scatter(ticks, series, list(outliers.values()), len(points), over_bound)


def _clamp(decade: float, low: float = _LOWEST_DECADE, high: float = _HIGHEST_DECADE) -> float:
    return min(max(decade, low), high)


def _decades(point: ErrorPoint) -> tuple[float, float | None]:
    """A bound beyond the axes slides in along the diagonal, so its error stays on the right side of it."""
    bound = math.log10(point.bound)
    shift = _clamp(bound) - bound
    return bound + shift, math.log10(point.error) + shift if point.error > 0 else None


def strip_positions(ratios: list[float]) -> list[int]:
    """Errors as fractions of their bounds, on a log axis that has the bound in its middle."""
    decades = (math.log10(ratio) if ratio > 0 else -math.inf for ratio in ratios)
    half = STRIP_WIDTH // 2
    return sorted({half + round(_clamp(decade / _STRIP_DECADES, -1, 1) * (half - 2)) for decade in decades})
