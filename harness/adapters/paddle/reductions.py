"""Paddle's reductions, searches and statistics."""

from functools import partial

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.paddle.releases import WIDE_FLOATS, WIDE_NUMBERS, CallsSince, DtypesSince
from opconform.harness.adapters.rows import each_row, named, unless

_REDUCE = "({x}, axis={axis}, keepdim={keepdims}"
_QUANTILES = ("quantile", "nanquantile")

_up_to_rank_4 = partial(unless, lambda given: given.x.ndim > 4, "documented up to rank 4")


def _biased_or_not(name: str) -> Row:
    def choose(given: Given) -> str:
        if given.correction not in (0, 1):
            raise Unsupported("no correction other than 0 and 1")
        return f"paddle.{name}{_REDUCE}, unbiased={given.correction == 1})"

    return choose


def _quantile(name: str, further_options: str = "") -> Row:
    def choose(given: Given) -> str:
        axis = "{axis:list}" if isinstance(given.axis, tuple) else "{axis}"
        return f"paddle.{name}({{x}}, {{q}}, axis={axis}, keepdim={{keepdims}}{further_options})"

    return choose


_giving_float64 = partial(unless, lambda given: given.input_dtype == "float32", "documented to give float64")


def _fluid_index_of(name: str) -> Row:
    def choose(given: Given) -> str:
        if given.axis is not None:
            return f"fluid.layers.{name}({{x}}, axis={{axis}})"
        if given.x.ndim > 1:  # up to rank 1, the default of the first axis is all of them
            raise Unsupported("no search over several axes")
        return f"fluid.layers.{name}({{x}})"

    return choose


CALLS: CallsSince = {
    (1, 8): {
        **named(
            "fluid.layers.reduce_$({x}, dim={axis:list}, keep_dim={keepdims})",
            "sum mean prod min max all any",
        ),
        "logsumexp": "fluid.layers.logsumexp({x}, dim={axis:list}, keepdim={keepdims})",
        **{name: _fluid_index_of(name) for name in ("argmin", "argmax")},
    },
    (2, 6): {
        **named(
            f"paddle.${_REDUCE})", "sum mean prod min max all any nansum nanmean nanmedian count_nonzero"
        ),
        **each_row(_up_to_rank_4, named(f"paddle.${_REDUCE})", "amin amax logsumexp")),
        **{name: _biased_or_not(name) for name in ("var", "std")},
        "median": rows.one_axis(f"paddle.median{_REDUCE})"),
        **{name: _giving_float64(_quantile(name)) for name in _QUANTILES},
        **named(f"paddle.${_REDUCE}, dtype={{dtype}})", "argmin argmax"),
        "vector_norm": rows.one_axis(f"paddle.linalg.norm{_REDUCE}, p={{ord}})"),
        "trapezoid": rows.integral("paddle.trapezoid", "axis"),
    },
    (3, 0): {
        **{name: _quantile(name, ", interpolation={interpolation}") for name in _QUANTILES},
        "vector_norm": f"paddle.linalg.vector_norm{_REDUCE}, p={{ord}})",
    },
    (3, 3): {"var": f"paddle.var{_REDUCE}, correction={{correction}})"},
}
DTYPES: DtypesSince = {
    (1, 8): {
        "logsumexp": WIDE_FLOATS,
        "sum mean prod min max": WIDE_NUMBERS,
        "argmin argmax": (*WIDE_NUMBERS, "int16", "uint8"),
        "all any": ("bool",),
    },
    (2, 6): {
        "mean vector_norm": WIDE_FLOATS,
        "logsumexp var std trapezoid": (*WIDE_FLOATS, "float16"),
        "nanmean": (*WIDE_FLOATS, *rows.HALVES),
        "prod min max amin amax quantile nanquantile": WIDE_NUMBERS,
        "median nansum": (*WIDE_NUMBERS, "float16"),
        "nanmedian": (*WIDE_NUMBERS, *rows.HALVES),
        "sum count_nonzero": (*WIDE_NUMBERS, "float16", "bool"),
        "argmin argmax": (*WIDE_NUMBERS, "float16", "int16", "uint8"),
        "all any": ("bool",),
    },
    (3, 0): {"nansum": (*WIDE_NUMBERS, *rows.HALVES)},
    (3, 3): {
        "sum": (*WIDE_NUMBERS, *rows.HALVES, "int16", "int8", "uint8", "bool"),
        "mean prod min max median": (*WIDE_NUMBERS, *rows.HALVES),
        "all any": (*WIDE_NUMBERS, "bool"),
        "logsumexp": (*WIDE_FLOATS, *rows.HALVES),
    },
}
