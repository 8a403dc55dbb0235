"""torch's rows for reductions, scans and orderings."""

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Row
from opconform.harness.adapters.rows import named

_REDUCE = "({x}, dim={axis}, keepdim={keepdims}"


def _whole_or_along(name: str, part: str = "") -> Row:
    def choose(given: Given) -> str:
        return f"torch.{name}({{x}})" if given.axis is None else f"torch.{name}{_REDUCE}){part}"

    return rows.one_axis(choose)


def _logsumexp(given: Given) -> str:
    axes = "{axis}" if given.axis is not None else repr(tuple(range(given.x.ndim)) or 0)
    return f"torch.logsumexp({{x}}, dim={axes}, keepdim={{keepdims}})"


def _quantile(name: str) -> Row:
    def choose(given: Given) -> str:
        q = "torch.tensor({q}, dtype={x}.dtype, device={x}.device)" if isinstance(given.q, list) else "{q}"
        options = "dim={axis}, keepdim={keepdims}, interpolation={interpolation}"
        return f"torch.{name}({{x}}, {q}, {options})"

    return rows.one_axis(choose)


_REDUCTIONS: dict[str, Row] = {
    **named(f"torch.${_REDUCE})", "sum mean amin amax all any argmin argmax nansum nanmean"),
    **{name: _whole_or_along(name, ".values") for name in ("min", "max", "median", "nanmedian")},
    "prod": _whole_or_along("prod"),
    "logsumexp": _logsumexp,
    **named(f"torch.${_REDUCE}, correction={{correction}})", "var std"),
    **{name: _quantile(name) for name in ("quantile", "nanquantile")},
    "count_nonzero": "torch.count_nonzero({x}, dim={axis})",
    "vector_norm": f"torch.linalg.vector_norm{_REDUCE}, ord={{ord}})",
    "trapezoid": rows.integral("torch.trapezoid", "dim"),
}

_SCANS: dict[str, Row] = {
    **named("torch.$({x}, dim={axis})", "softmax log_softmax cumsum cumprod logcumsumexp cummax cummin"),
    "cumulative_trapezoid": rows.integral("torch.cumulative_trapezoid", "dim"),
    "diff": "torch.diff({x}, n={n}, dim={axis}, prepend={prepend}, append={append})",
}

_ORDERING: dict[str, Row] = {
    "sort": "torch.sort({x}, dim={axis}, descending={descending}, stable={stable}).values",
    "argsort": "torch.argsort({x}, dim={axis}, descending={descending}, stable={stable})",
    "mode": f"torch.mode{_REDUCE})",
    "topk": "torch.topk({x}, {k}, dim={axis}, largest={largest}, sorted={sorted})",
    "kthvalue": "torch.kthvalue({x}, {k}, dim={axis}, keepdim={keepdims})",
    "searchsorted": "torch.searchsorted({x1}, {x2}, side={side}, sorter={sorter})",
    "unique": "torch.unique({x}, return_inverse=True, return_counts=True)",
    "nonzero": "torch.nonzero({x}, as_tuple=True)",
    "argwhere": "torch.argwhere({x})",
}

CALLS = _REDUCTIONS | _SCANS | _ORDERING
