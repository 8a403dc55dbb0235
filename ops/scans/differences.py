"""Differences of neighbours, and integrals by the trapezoidal rule."""

from collections.abc import Sequence

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import integers_to_float64
from opconform.ops.shapes import Axes, Shape, extent, fold, reduced_shape, refold, unbroadcast


def _shortened(shape: Shape, axes: Axes, change: int) -> Shape:
    if not axes:
        raise ValueError("needs an input of rank 1 or more")
    return tuple([max(length - change, 0) if axis in axes else length for axis, length in enumerate(shape)])


def _at_each_end(intervals: Tensor) -> tuple[Tensor, Tensor]:
    """What belongs to the intervals, placed on the points where they end, and where they start."""
    nothing = intervals.new_zeros((*intervals.shape[:-1], 1))
    return torch.cat([nothing, intervals], -1), torch.cat([intervals, nothing], -1)


def _steps(rows: Tensor) -> Tensor:
    return rows[..., 1:] != rows[..., :-1] if rows.dtype == torch.bool else rows[..., 1:] - rows[..., :-1]


def _steps_gradient(grad: Tensor) -> Tensor:
    at_ends, at_starts = _at_each_end(grad)
    return at_ends - at_starts


def _diff_shape(x: Shape, prepend: Shape | None, append: Shape | None, *, axes: Axes, n: int) -> Shape:
    added = 0
    for name, shape in (("prepend", prepend), ("append", append)):
        if shape is not None:
            if len(shape) != len(x) or reduced_shape(shape, axes) != reduced_shape(x, axes):
                raise ValueError(f"{name} has shape {list(shape)}, which does not continue {list(x)}")
            added += extent(shape, axes)
    return _shortened(x, axes, n - added)


def _diff(x: Tensor, prepend: Tensor | None, append: Tensor | None, *, axes: Axes, n: int) -> Tensor:
    rows = torch.cat([fold(part, axes) for part in (prepend, x, append) if part is not None], -1)
    for _ in range(min(n, rows.shape[-1])):
        rows = _steps(rows)
    return refold(rows, x.shape, axes).contiguous()


def _diff_backward(
    grad: Tensor, wanted: object, x: Tensor, *ends: Tensor | None, axes: Axes, n: int
) -> Gradients:
    parts = (ends[0], x, ends[1])
    if grad.numel() == 0:
        return [None if part is None else grad.new_zeros(part.shape) for part in (x, *ends)]
    rows = fold(grad, axes)
    for _ in range(n):
        rows = _steps_gradient(rows)
    pieces = torch.split(rows, [0 if part is None else extent(part.shape, axes) for part in parts], -1)
    before, middle, after = [refold(piece, x.shape, axes) for piece in pieces]
    return [middle, before, after]


def _widths(x: Tensor | None, axes: Axes, dx: float) -> Tensor | float:
    return dx if x is None else _steps(x if x.ndim == 1 else fold(x, axes))


def _heights(rows: Tensor) -> Tensor:
    return rows[..., 1:] / 2 + rows[..., :-1] / 2  # their sum could overflow


def integral(name: str, running: bool) -> Operator:
    def shape_rule(y: Shape, x: Shape | None, *, axes: Axes, dx: float) -> Shape:
        if x is not None and x != y and x != (extent(y, axes),):
            raise ValueError(f"x has shape {list(x)}: it must be y's, {list(y)}, or [{extent(y, axes)}]")
        return _shortened(y, axes, 1) if running else reduced_shape(y, axes)

    def forward(y: Tensor, x: Tensor | None, *, axes: Axes, dx: float) -> Tensor:
        areas = _heights(fold(y, axes)) * _widths(x, axes, dx)
        return refold(areas.cumsum(-1), y.shape, axes).contiguous() if running else areas.sum(-1)

    def backward(
        grad: Tensor, wanted: Sequence[bool], y: Tensor, x: Tensor | None, *, axes: Axes, dx: float
    ) -> Gradients:
        if y.numel() == 0:
            return [torch.zeros_like(y), None if x is None else torch.zeros_like(x)]
        heights = _heights(fold(y, axes))
        if running:
            of_areas = fold(grad, axes).flip(-1).cumsum(-1).flip(-1)
        else:
            of_areas = grad.unsqueeze(-1).expand(heights.shape)
        at_ends, at_starts = _at_each_end(of_areas * _widths(x, axes, dx) / 2)
        of_y = refold(at_ends + at_starts, y.shape, axes)
        if x is None or not wanted[1]:
            return [of_y, None]
        of_x = _steps_gradient(of_areas * heights)
        return [of_y, unbroadcast(of_x, x.shape) if x.ndim == 1 else refold(of_x, x.shape, axes)]

    return Operator(name, shape_rule, forward, backward, integers_to_float64, optional=("x",))


_DIFF = Operator("diff", _diff_shape, _diff, _diff_backward, optional=("prepend", "append"), linear=True)
_CUMULATIVE_TRAPEZOID = integral("cumulative_trapezoid", running=True)


def integrate(operator: Operator, y: Tensor, x: Tensor | None, dx: float, axis: int) -> Tensor:
    name = operator.name
    axes = arguments.single_axis(name, arguments.tensor(name, "y", y), axis)
    return apply(operator, {"y": y, "x": x}, axes=axes, dx=arguments.number(name, "dx", dx))


def diff(
    x: Tensor, axis: int = -1, n: int = 1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """Each element less the one before, n times over. Bool gives whether they differ, and integers wrap."""
    axes = arguments.single_axis("diff", x, axis)
    times = arguments.integer("diff", "n", n)
    if times < 0:
        raise ValueError(f"diff: n must not be negative, got {n}")
    if times == 0:
        prepend = append = None  # as in NumPy and torch
    return apply(_DIFF, {"x": x, "prepend": prepend, "append": append}, axes=axes, n=times)


def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, dx: float = 1.0, axis: int = -1) -> Tensor:
    """The running `trapezoid`, from the first interval on: one element shorter than y."""
    return integrate(_CUMULATIVE_TRAPEZOID, y, x, dx, axis)
