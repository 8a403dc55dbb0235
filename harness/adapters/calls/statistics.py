"""The statistics, and sorting and searching, in each framework's own calls."""

import numpy as np

from opconform.harness.adapters.calls import statistics_paddle
from opconform.harness.adapters.framework import Given, Row, Unsupported, one_axis
from opconform.harness.adapters.numpy import quantile_row
from opconform.harness.adapters.paddle_limits import unless

_DIM = "({x}, dim={axis}, keepdim={keepdims}"
_AXIS = "({x}, axis={axis}, keepdims={keepdims}"
_ORDER = "descending={descending}, stable={stable})"


def _values_only(row: Row) -> Row:
    """For a function that gives no indices."""

    def choose(given: Given) -> str:
        if given.output != "values":
            raise Unsupported("no indices")
        return f"({row if isinstance(row, str) else row(given)}, None)"

    return choose


def _unbatched(row: Row) -> Row:
    return unless(lambda given: given.x1.ndim > 1, "documented for a vector to search only", row)


def _torch_nanquantile(given: Given) -> str:
    q = "torch.tensor({q}, dtype={x}.dtype, device={x}.device)" if isinstance(given.q, list) else "{q}"
    return (
        f"torch.nanquantile({{x}}, {q}, dim={{axis}}, keepdim={{keepdims}}, interpolation={{interpolation}})"
    )


def _torch_integral(name: str) -> Row:
    return lambda given: f"torch.{name}({{y}}, {'dx={dx}' if given.x is None else '{x}'}, dim={{axis}})"


_TORCH: dict[str, Row] = {
    **{name: f"torch.{name}{_DIM})" for name in ("nansum", "nanmean", "mode")},
    "nanmedian": one_axis(
        lambda given: "torch.nanmedian({x})" if given.axis is None else f"torch.nanmedian{_DIM}).values"
    ),
    "nanquantile": one_axis(_torch_nanquantile),
    "count_nonzero": "torch.count_nonzero({x}, dim={axis})",
    "vector_norm": f"torch.linalg.vector_norm{_DIM}, ord={{ord}})",
    **{name: _torch_integral(name) for name in ("trapezoid", "cumulative_trapezoid")},
    **{name: f"torch.{name}({{x}}, dim={{axis}})" for name in ("cummax", "cummin")},
    "diff": "torch.diff({x}, n={n}, dim={axis}, prepend={prepend}, append={append})",
    "sort": f"torch.sort({{x}}, dim={{axis}}, {_ORDER}.values",
    "argsort": f"torch.argsort({{x}}, dim={{axis}}, {_ORDER}",
    "topk": "torch.topk({x}, {k}, dim={axis}, largest={largest}, sorted={sorted})",
    "kthvalue": "torch.kthvalue({x}, {k}, dim={axis}, keepdim={keepdims})",
    "searchsorted": "torch.searchsorted({x1}, {x2}, side={side}, sorter={sorter})",
    "unique": "torch.unique({x}, return_inverse=True, return_counts=True)",
    "nonzero": "torch.nonzero({x}, as_tuple=True)",
    "argwhere": "torch.argwhere({x})",
}


def _as_in_numpy(module: str) -> dict[str, Row]:
    def diff(given: Given) -> str:
        added = [f", {name}={{{name}}}" for name in ("prepend", "append") if getattr(given, name) is not None]
        return f"{module}.diff({{x}}, n={{n}}, axis={{axis}}{''.join(added)})"

    reductions = ("nansum", "nanmean", "nanmin", "nanmax", "nanmedian", "count_nonzero", "ptp")
    return {
        **{name: f"{module}.{name}{_AXIS})" for name in reductions},
        "vector_norm": f"{module}.linalg.vector_norm{_AXIS}, ord={{ord}})",
        "trapezoid": f"{module}.trapezoid({{y}}, {{x}}, dx={{dx}}, axis={{axis}})",
        "diff": diff,
        "searchsorted": _unbatched(
            f"{module}.searchsorted({{x1}}, {{x2}}, side={{side}}, sorter={{sorter}})"
        ),
    }


_NUMPY: dict[str, Row] = _as_in_numpy("np") | {
    "nanquantile": quantile_row("nanquantile"),
    "cummax": _values_only("np.maximum.accumulate({x}, axis={axis})"),
    "cummin": _values_only("np.minimum.accumulate({x}, axis={axis})"),
    **{name: f"np.{name}({{x}}, axis={{axis}}, stable={{stable}})" for name in ("sort", "argsort")},
    "unique": "np.unique({x}, return_inverse=True, return_counts=True)",
    "nonzero": "np.nonzero({x})",
    "argwhere": "np.argwhere({x})",
}


def _jax_nanquantile(given: Given) -> str:
    q = "jnp.array({q})" if isinstance(given.q, list) else "{q}"
    return f"jnp.nanquantile({{x}}, {q}, axis={{axis}}, keepdims={{keepdims}}, method={{interpolation}})"


def _lax_scan(name: str) -> Row:
    def choose(given: Given) -> str:
        """lax counts axes from the front only."""
        axis = given.axis + given.x.ndim if -given.x.ndim <= given.axis < 0 else given.axis
        return f"jax.lax.{name}({{x}}, axis={axis})"

    return _values_only(choose)


def _sized_unique(module: str, equal_nan: bool) -> Row:
    """Where shapes may not depend on the data, the caller must give the size."""

    def choose(given: Given) -> str:
        size = np.unique(given.x, equal_nan=equal_nan).size
        return f"{module}.unique({{x}}, size={size}, return_inverse=True, return_counts=True)"

    return choose


def _sized(name: str) -> Row:
    return lambda given: f"jnp.{name}({{x}}, size={np.count_nonzero(given.x)})"


_JAX: dict[str, Row] = _as_in_numpy("jnp") | {
    "nanquantile": _jax_nanquantile,
    **{name: _lax_scan(name) for name in ("cummax", "cummin")},
    **{name: f"jnp.{name}({{x}}, axis={{axis}}, {_ORDER}" for name in ("sort", "argsort")},
    "topk": unless(
        lambda given: not given.sorted, "no option sorted", "jax.lax.top_k({x}, {k}, axis={axis})"
    ),
    "mode": _values_only(f"jax.scipy.stats.mode{_AXIS}).mode"),
    "unique": _sized_unique("jnp", equal_nan=True),
    **{name: _sized(name) for name in ("nonzero", "argwhere")},
}


def _mlx_norm(given: Given) -> str:
    if given.axis is None and given.ord == 2:
        return f"mx.linalg.norm{_AXIS})"
    if given.axis is None and given.x.ndim != 1:
        raise Unsupported("documents no vector norm over several axes, but that of order 2")
    return f"mx.linalg.norm{_AXIS}, ord={{ord}})"


def _always_stable(row: str) -> Row:
    return unless(lambda given: not given.stable, "no option stable", row)


_MLX: dict[str, Row] = {
    "count_nonzero": f"mx.count_nonzero{_AXIS})",
    "vector_norm": one_axis(_mlx_norm),
    **{name: _values_only(f"mx.{name}({{x}}, axis={{axis}})") for name in ("cummax", "cummin")},
    "diff": "mx.diff({x}, n={n}, axis={axis})",
    **{name: _always_stable(f"mx.{name}({{x}}, axis={{axis}})") for name in ("sort", "argsort")},
    "topk": _values_only(
        unless(
            lambda given: given.sorted and given.k > 1, "documents no order", "mx.topk({x}, {k}, axis={axis})"
        )
    ),
    "searchsorted": _unbatched("mx.searchsorted({x1}, {x2}, side={side})"),
    "unique": _sized_unique("mx", equal_nan=False),
}

_TINYGRAD: dict[str, Row] = {
    **{name: f"{{x}}.{name}(axis={{axis}})" for name in ("cummax", "cummin")},
    "sort": _always_stable("{x}.sort(dim={axis}, descending={descending})[0]"),
    "argsort": _always_stable("{x}.argsort(dim={axis}, descending={descending})"),
    "topk": unless(
        lambda given: not given.sorted, "no option sorted", "{x}.topk({k}, dim={axis}, largest={largest})"
    ),
    "argwhere": "{x}.nonzero()",
}


def _numeric(row: Row) -> Row:
    return unless(lambda given: given.input_dtype == "bool", "the standard asks for a numeric dtype", row)


def _without_nan(name: str, row: Row) -> Row:
    def has_nan(given: Given) -> bool:
        return bool(np.isnan(getattr(given, name)).any())

    return unless(has_nan, "the standard leaves the order of NaN open", row)


# Its unique functions may give any order, in which one result says nothing without the others.
_XP = _as_in_numpy("xp")
_ARRAY_API: dict[str, Row] = {
    "count_nonzero": _XP["count_nonzero"],
    "vector_norm": _XP["vector_norm"],
    "diff": _numeric(_XP["diff"]),
    **{
        name: _numeric(_without_nan("x", f"xp.{name}({{x}}, axis={{axis}}, {_ORDER}"))
        for name in ("sort", "argsort")
    },
    "searchsorted": _without_nan("x2", _XP["searchsorted"]),
    "nonzero": "xp.nonzero({x})",
}

CALLS: dict[str, dict[str, Row]] = {
    "torch": _TORCH,
    "numpy": _NUMPY,
    "jax": _JAX,
    "mlx": _MLX,
    "tinygrad": _TINYGRAD,
    "array-api": _ARRAY_API,
    **statistics_paddle.CALLS,
}
