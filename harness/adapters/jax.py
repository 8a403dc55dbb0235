"""JAX. Its arrays have no strides, so there are no views, and its losses live in other packages."""

from opconform.harness.adapters.framework import Framework, Given, Row
from opconform.harness.adapters.modes import JAX_MODES
from opconform.harness.adapters.numpy import NUMPY


def _quantile(given: Given) -> str:
    q = "jnp.array({q})" if isinstance(given.q, list) else "{q}"
    return f"jnp.quantile({{x}}, {q}, axis={{axis}}, keepdims={{keepdims}}, method={{interpolation}})"


def _logcumsumexp(given: Given) -> str:
    """lax counts axes from the front only."""
    axis = given.axis + given.x.ndim if -given.x.ndim <= given.axis < 0 else given.axis
    return f"jax.lax.cumlogsumexp({{x}}, axis={axis})"


_CALLS: dict[str, Row] = {
    **{name: f"j{row}" for name, row in NUMPY.calls.items() if isinstance(row, str)},  # np.sum is jnp.sum
    **{name: f"jax.nn.{name}({{x}}, axis={{axis}})" for name in ("softmax", "log_softmax")},
    "logsumexp": "jax.nn.logsumexp({x}, axis={axis}, keepdims={keepdims})",
    "logcumsumexp": _logcumsumexp,
    "quantile": _quantile,
    # By default a GPU is allowed to round float32 operands to fewer bits.
    "matmul": "jnp.matmul({x}, {y}, precision='highest')",
}

_SETUP = """\
import os
import jax
import jax.numpy as jnp

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_enable_x64", True)
"""

JAX = Framework(
    setup=_SETUP,
    from_numpy="jax.device_put({array}.astype(jnp.{dtype}), jax.devices({device!r})[0])",
    to_numpy="np.asarray({t}, 'float32' if {t}.dtype == jnp.bfloat16 else None)",
    is_tensor="isinstance({t}, jax.Array)",
    device_of="('cpu' if {t}.device.platform == 'cpu' else {t}.device)",
    # The VJP of a compiled function is compiled too, once for each shape.
    vjp="""\
def vjp(function, inputs, cotangents):
    return jax.vjp(function, *inputs)[1](*cotangents)
""",
    modes=JAX_MODES,
    no_kernel=r"^The precision '\w+' is not supported by dot_general on "
    r"|^cum(max|min) does not accept dtype bool",
    calls=_CALLS,
)
