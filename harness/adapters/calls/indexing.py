"""The ops on shapes and indexing, in each framework's own calls."""

from opconform.harness.adapters.calls import indexing_paddle
from opconform.harness.adapters.calls.indexing_common import (
    along_whole_axes,
    coordinates,
    count_for_each_axis,
    every_axis,
    flattens_all,
    from_the_front_along_an_axis,
    is_array,
    is_mask,
    joined_along_an_axis,
    pad_by_axis,
    split_at_cuts,
    subscripts,
    with_float_value,
    with_known_classes,
    with_one_count,
    with_same_mask,
    without_masks,
)
from opconform.harness.adapters.framework import Given, Row, Unsupported, one_axis
from opconform.harness.adapters.paddle_limits import unless
from opconform.reference.formulas.structure import NUMPY_PAD_MODES


def _torch_take(given: Given) -> str:
    if given.axis is None:
        if given.dtypes["indices"] != "int64":
            raise Unsupported("take is documented for int64 indices only")
        return "torch.take({x}, {indices})"
    if given.indices.ndim != 1:
        raise Unsupported("index_select is documented for a vector of indices")
    return "torch.index_select({x}, {axis}, {indices})"


def _torch_pad(given: Given) -> str:
    if given.mode == "constant":
        return "torch.nn.functional.pad({x}, {pad}, value={value})"
    if given.x.ndim - len(given.pad) // 2 not in (1, 2):
        raise Unsupported("documents this mode for one or two axes that are not padded")
    return "torch.nn.functional.pad({x}, {pad}, mode={mode})"


_TORCH: dict[str, Row] = {
    **subscripts(),
    "reshape": "torch.reshape({x}, {shape})",
    "flatten": "torch.flatten({x}, {start_axis}, {end_axis})",
    "expand_dims": one_axis("torch.unsqueeze({x}, {axis})"),
    "atleast_1d": "torch.atleast_1d({x})",
    "broadcast_to": "torch.broadcast_to({x}, {shape})",
    "permute_dims": "torch.permute({x}, {axes})",
    "moveaxis": "torch.movedim({x}, {source}, {destination})",
    "stack": "torch.stack({arrays}, dim={axis})",
    "unstack": "torch.unbind({x}, dim={axis})",
    "concat": joined_along_an_axis("torch.cat({arrays}, dim={axis})"),
    "split": "torch.split({x}, {split_size_or_sections}, dim={axis})",
    "flip": lambda given: f"torch.flip({{x}}, {every_axis(given)})",
    "roll": lambda given: "torch.roll({x}, {shift}" + (")" if given.axis is None else ", dims={axis})"),
    "tile": "torch.tile({x}, {repetitions})",
    "repeat": "torch.repeat_interleave({x}, {repeats}, dim={axis})",
    "pad": with_float_value(_torch_pad),
    "diagonal": "torch.diagonal({x}, {offset}, {axis1}, {axis2})",
    **{name: f"torch.{name}({{x}}, {{k}})" for name in ("tril", "triu")},
    "take": from_the_front_along_an_axis(_torch_take),
    "gather": "torch.gather({x}, {axis}, {index})",
    **{name: f"torch.{name}({{x}}, {{axis}}, {{index}}, {{src}})" for name in ("scatter", "scatter_add")},
    "masked_select": "torch.masked_select({x}, {mask})",
    "masked_fill": "{x}.masked_fill({mask}, {value})",
    "one_hot": unless(
        lambda given: given.input_dtype != "int64",
        "documented for int64 only",
        "torch.nn.functional.one_hot({x}, {num_classes})",
    ),
}


def _standard(module: str) -> dict[str, Row]:
    """The functions of the array API standard, which NumPy, JAX and MLX also have."""
    arguments = {
        **dict.fromkeys(("reshape", "broadcast_to"), "{x}, {shape}"),
        **dict.fromkeys(("expand_dims", "unstack", "flip"), "{x}, axis={axis}"),
        **dict.fromkeys(("stack", "concat"), "{arrays}, axis={axis}"),
        **dict.fromkeys(("tril", "triu"), "{x}, k={k}"),
        "permute_dims": "{x}, {axes}",
        "moveaxis": "{x}, {source}, {destination}",
        "roll": "{x}, {shift}, axis={axis}",
        "tile": "{x}, {repetitions}",
        "repeat": "{x}, {repeats}, axis={axis}",
        "take": "{x}, {indices}, axis={axis}",
    }
    gather = along_whole_axes(f"{module}.take_along_axis({{x}}, {{index}}, axis={{axis}})")
    return {name: f"{module}.{name}({each})" for name, each in arguments.items()} | {"gather": gather}


def _like_numpy(module: str) -> dict[str, Row]:
    return {
        **_standard(module),
        **subscripts(),
        "atleast_1d": f"{module}.atleast_1d({{x}})",
        "split": split_at_cuts(f"{module}.split"),
        "pad": pad_by_axis(f"{module}.pad", NUMPY_PAD_MODES),
        "diagonal": f"{module}.diagonal({{x}}, {{offset}}, {{axis1}}, {{axis2}})",
    }


def _on_a_copy(statement: str) -> str:
    """NumPy scatters in place."""
    return f"[out := {{x}}.copy(), {statement}][0]"


_NUMPY: dict[str, Row] = {
    **_like_numpy("np"),
    "flatten": unless(
        lambda given: not flattens_all(given), "no way to flatten only some axes", "np.ravel({x})"
    ),
    "scatter": along_whole_axes(_on_a_copy("np.put_along_axis(out, {index}, {src}, {axis})")),
    "scatter_add": lambda given: _on_a_copy(f"np.add.at(out, np.s_[{coordinates(given, 'np')}], {{src}})"),
    "masked_select": with_same_mask("np.extract({mask}, {x})"),
}


def _jax_flatten(given: Given) -> str:
    if flattens_all(given):
        return "jnp.ravel({x})"
    rank = given.x.ndim
    if not all(-rank <= axis < rank for axis in (given.start_axis, given.end_axis)):
        raise Unsupported("no way to give collapse an axis out of range")
    if given.start_axis % rank > given.end_axis % rank:
        raise Unsupported("no way to give collapse its axes out of order")
    return f"jax.lax.collapse({{x}}, {{start_axis}}, {given.end_axis + 1 or None})"


def _jax_repeat(given: Given) -> str:
    """Under jit, a shape that depends on the data has to be stated."""
    if not is_array(given.repeats):
        return "jnp.repeat({x}, {repeats}, axis={axis})"
    length = given.x.size if given.axis is None or not given.x.ndim else given.x.shape[given.axis]
    total = given.repeats.sum() * (length if given.repeats.size == 1 else 1)
    return f"jnp.repeat({{x}}, {{repeats}}, axis={{axis}}, total_repeat_length={total})"


_JAX: dict[str, Row] = {
    **_like_numpy("jnp"),
    "flatten": _jax_flatten,
    "repeat": _jax_repeat,
    "getitem_tensor": without_masks("documents that a mask cannot be traced"),
    "scatter": along_whole_axes("jnp.put_along_axis({x}, {index}, {src}, {axis}, inplace=False)"),
    "scatter_add": lambda given: f"{{x}}.at[{coordinates(given, 'jnp')}].add({{src}})",
    "masked_select": with_same_mask(lambda given: f"jnp.extract({{mask}}, {{x}}, size={given.mask.sum()})"),
    "one_hot": with_known_classes("jax.nn.one_hot({x}, {num_classes})"),
}


def _outside_the_axes(given: Given) -> bool:
    rank = max(given.x.ndim, 1)
    return not all(-rank <= axis < rank for axis in (given.start_axis, given.end_axis))


_MLX: dict[str, Row] = {
    **_like_numpy("mx"),
    "flatten": unless(
        _outside_the_axes, "documents that it clamps axes", "mx.flatten({x}, {start_axis}, {end_axis})"
    ),
    "moveaxis": unless(
        lambda given: isinstance(given.source, tuple), "no tuple of axes", _standard("mx")["moveaxis"]
    ),
    "repeat": with_one_count(_standard("mx")["repeat"]),
    "pad": pad_by_axis("mx.pad", {"constant": "constant", "reflect": "reflect", "replicate": "edge"}),
    "getitem_tensor": without_masks("documents a mask for assignment only"),
    "scatter": unless(
        lambda given: not is_array(given.src),
        "documented for an array as the source",
        along_whole_axes("mx.put_along_axis({x}, {index}, {src}, {axis})"),
    ),
    "scatter_add": lambda given: f"{{x}}.at[{coordinates(given, 'mx')}].add({{src}})",
}


def _standard_take(given: Given) -> str:
    if given.indices.ndim != 1 or (given.axis is None and given.x.ndim != 1):
        raise Unsupported("the standard asks for a vector of indices, and an axis unless x is a vector")
    return "xp.take({x}, {indices}, axis={axis})"


def _beyond_standard_slices(given: Given) -> bool:
    length, forwards = given.x.shape[given.axis], given.step > 0
    starts = range(-length, length + 1)
    stops = starts if forwards else range(-length - 1, max(length - 1, 0) + 1)
    return given.start not in (None, *starts) or given.stop not in (None, *stops)


def _beyond_standard_indices(given: Given) -> bool:
    return bool(given.axis != 0 or (given.x.ndim > 1 and not is_mask(given)))


_ARRAY_API: dict[str, Row] = {
    **_standard("xp"),
    "getitem": subscripts(complete=True)["getitem"],
    "getitem_slice": unless(
        _beyond_standard_slices,
        "the standard leaves a bound outside the axis unspecified",
        subscripts(complete=True)["getitem_slice"],
    ),
    "getitem_tensor": unless(
        _beyond_standard_indices,
        "the standard does not combine an array with slices",
        "{x}[{index}]",
    ),
    "take": _standard_take,
    "diagonal": "xp.linalg.diagonal({x}, offset={offset})",
    "masked_select": with_same_mask("{x}[{mask}]"),
}


def _as_method(name: str, options: str) -> Row:
    return lambda given: (
        f"{{arrays_0}}.{name}({''.join(f'{{arrays_{n}}}, ' for n in range(1, len(given.arrays)))}{options})"
    )


_TINYGRAD: dict[str, Row] = {
    **subscripts(),
    "reshape": "{x}.reshape({shape})",
    "flatten": "{x}.flatten({start_axis}, {end_axis})",
    "expand_dims": one_axis("{x}.unsqueeze({axis})"),
    "broadcast_to": "{x}.expand({shape})",
    "permute_dims": "{x}.permute({axes})",
    "stack": _as_method("stack", "dim={axis}"),
    "concat": joined_along_an_axis(_as_method("cat", "dim={axis}")),
    "split": "{x}.split({split_size_or_sections}, dim={axis})",
    "flip": lambda given: f"{{x}}.flip({every_axis(given)})",
    "roll": "{x}.roll({shift}, {axis})",
    "tile": lambda given: f"{{x}}.repeat({count_for_each_axis(given)})",
    "repeat": with_one_count("{x}.repeat_interleave({repeats}, dim={axis})"),
    "pad": "{x}.pad({pad}, mode={mode}, value={value})",
    "diagonal": "{x}.diagonal({offset}, {axis1}, {axis2})",
    **{name: f"{{x}}.{name}({{k}})" for name in ("tril", "triu")},
    "gather": "{x}.gather({axis}, {index})",
    "scatter": "{x}.scatter({axis}, {index}, {src})",
    "scatter_add": "{x}.scatter_reduce({axis}, {index}, {src}, 'sum')",
    "masked_select": "{x}.masked_select({mask})",
    "masked_fill": "{x}.masked_fill({mask}, {value})",
    "one_hot": with_known_classes("{x}.one_hot({num_classes})"),
}

CALLS: dict[str, dict[str, Row]] = {
    "torch": _TORCH,
    "numpy": _NUMPY,
    "jax": _JAX,
    "mlx": _MLX,
    "tinygrad": _TINYGRAD,
    "array-api": _ARRAY_API,
    **indexing_paddle.CALLS,
}
