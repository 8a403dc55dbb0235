"""Any module that implements the array API standard. The standard has no autodiff."""

import re

from opconform.harness.adapters.framework import Framework, Given, Row, Unsupported

_REDUCE = "({x}, axis={axis}, keepdims={keepdims}"
_ANY, _NUMERIC, _FLOATING = "biuf", "iuf", "f"  # NumPy's kinds

# For each op: the standard's call, and the dtypes for which the standard defines it.
_FUNCTIONS = {
    **{
        name: (f"xp.{name}{_REDUCE})", _NUMERIC) for name in ("sum", "prod", "min", "max", "argmin", "argmax")
    },
    **{name: (f"xp.{name}{_REDUCE})", _ANY) for name in ("all", "any")},
    **{name: (f"xp.{name}{_REDUCE}, correction={{correction}})", _FLOATING) for name in ("var", "std")},
    "mean": (f"xp.mean{_REDUCE})", _FLOATING),
    "cumsum": ("xp.cumulative_sum({x}, axis={axis})", _NUMERIC),
    "cumprod": ("xp.cumulative_prod({x}, axis={axis})", _NUMERIC),
    "matmul": ("xp.matmul({x}, {y})", _NUMERIC),
}


def _defined_for(template: str, kinds: str) -> Row:
    def choose(given: Given) -> str:
        if given.x.dtype.kind not in kinds:
            raise Unsupported(
                f"the standard asks for a {'floating' if kinds == _FLOATING else 'numeric'} dtype"
            )
        return template

    return choose


def _squeeze(given: Given) -> str:
    if given.axis is None:
        raise Unsupported("the standard asks for an axis")
    return "xp.squeeze({x}, axis={axis})"


_CALLS: dict[str, Row] = {
    **{name: _defined_for(*function) for name, function in _FUNCTIONS.items()},
    "squeeze": _squeeze,
    "shape": "{x}.shape",
    "numel": "{x}.size",
}

_TO_NUMPY = """\
def to_numpy(array):
    try:
        return np.asarray(array)
    except (TypeError, RuntimeError):  # the standard promises only DLPack
        return np.from_dlpack(array, device="cpu")
"""


_BACKWARDS = "tuple(range({t}.ndim))[::-1]"
_FLATTENED = f"xp.reshape(xp.permute_dims({{t}}, {_BACKWARDS}), (-1,))"  # a copy, in the permuted order
_VIEWS = {
    "transposed": f"xp.permute_dims(xp.reshape({_FLATTENED}, {{t}}.shape[::-1]), {_BACKWARDS})",
    "sliced": "xp.stack([xp.ones_like({t}), {t}], axis=-1)[..., 1]",
    "expanded": "xp.broadcast_to({t}[:1, ...], {t}.shape)",
    "padded": "xp.concat([xp.ones_like({t}), {t}], axis=-1)[..., {t}.shape[-1]:]",
}


def for_module(module: str) -> Framework:
    return Framework(
        setup=f"import {module} as xp\n\n{_TO_NUMPY}",
        from_numpy="xp.asarray({array}, dtype=xp.{dtype})",
        to_numpy="to_numpy({t})",
        is_tensor="hasattr({t}, 'shape') and hasattr({t}, 'dtype')",
        views=_VIEWS,
        no_kernel=rf"^module '{re.escape(module)}' has no attribute '\w+'",
        calls=_CALLS,
    )
