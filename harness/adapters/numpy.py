"""NumPy."""

from opconform.harness.adapters.framework import Framework, Given, Row
from opconform.reference.dtypes import ALL_DTYPES

_REDUCTIONS = (
    "sum",
    "mean",
    "prod",
    "min",
    "max",
    "amin",
    "amax",
    "all",
    "any",
    "median",
    "argmin",
    "argmax",
)


def quantile_row(name: str) -> Row:
    """As a list, q would be a float64 operand, and the result would follow it."""

    def choose(given: Given) -> str:
        q = "np.array({q}, {x}.dtype)" if isinstance(given.q, list) and given.x.dtype.kind == "f" else "{q}"
        return f"np.{name}({{x}}, {q}, axis={{axis}}, keepdims={{keepdims}}, method={{interpolation}})"

    return choose


_CALLS: dict[str, Row] = {
    **{name: f"np.{name}({{x}}, axis={{axis}}, keepdims={{keepdims}})" for name in _REDUCTIONS},
    **{
        name: f"np.{name}({{x}}, axis={{axis}}, keepdims={{keepdims}}, ddof={{correction}})"
        for name in ("var", "std")
    },
    **{name: f"np.{name}({{x}}, axis={{axis}})" for name in ("cumsum", "cumprod", "squeeze")},
    "quantile": quantile_row("quantile"),
    "matmul": "np.matmul({x}, {y})",
    "shape": "np.shape({x})",
    "numel": "np.size({x})",
}

NUMPY = Framework(
    setup="",
    from_numpy="{array}",
    to_numpy="{t}",
    is_tensor="isinstance({t}, (np.ndarray, np.generic))",
    views={
        "transposed": "np.asfortranarray({t})",
        "sliced": "np.stack([np.ones_like({t}), {t}], -1)[..., 1]",
        "expanded": "np.broadcast_to({t}[:1].copy(), {t}.shape)",
        "padded": "np.concatenate([np.ones_like({t}), {t}], -1)[..., {t}.shape[-1]:]",
    },
    dtypes=tuple(name for name in ALL_DTYPES if name != "bfloat16"),
    no_kernel=r"^array type float16 is unsupported in linalg",
    calls=_CALLS,
)
