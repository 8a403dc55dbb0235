"""torch's rows for ops that rearrange, cast or make a tensor."""

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.rows import named


def _pad(given: Given) -> str:
    if given.mode == "constant":
        return "torch.nn.functional.pad({x}, {pad}, value={value})"
    if given.x.ndim - len(given.pad) // 2 not in (1, 2):
        raise Unsupported("documents this mode for one or two axes that are not padded")
    return "torch.nn.functional.pad({x}, {pad}, mode={mode})"


def _made(call: str, given: Given) -> str:
    return f"torch.{call}, {'dtype=torch.{dtype:bare}, ' * (given.dtype is not None)}device={{device}})"


def _arange(given: Given) -> str:
    if given.stop is None:
        return _made("arange({start}" if given.step == 1 else "arange(0, {start}, {step}", given)
    return _made("arange({start}, {stop}, {step}", given)


CALLS: dict[str, Row] = {
    "squeeze": lambda given: "torch.squeeze({x})" if given.axis is None else "torch.squeeze({x}, {axis})",
    "shape": "{x}.shape",
    "numel": "torch.numel({x})",
    "reshape_log_det": "torch.distributions.ReshapeTransform({in_event_shape}, {out_event_shape})"
    ".log_abs_det_jacobian({x}, None)",
    "reshape": "torch.reshape({x}, {shape})",
    "flatten": "torch.flatten({x}, {start_axis}, {end_axis})",
    "expand_dims": rows.one_axis("torch.unsqueeze({x}, {axis})"),
    "atleast_1d": "torch.atleast_1d({x})",
    "broadcast_to": "torch.broadcast_to({x}, {shape})",
    "permute_dims": "torch.permute({x}, {axes})",
    "moveaxis": "torch.movedim({x}, {source}, {destination})",
    "stack": "torch.stack({arrays}, dim={axis})",
    "unstack": "torch.unbind({x}, dim={axis})",
    "concat": rows.joined_along_an_axis("torch.cat({arrays}, dim={axis})"),
    "split": "torch.split({x}, {split_size_or_sections}, dim={axis})",
    "flip": lambda given: f"torch.flip({{x}}, {rows.every_axis(given)})",
    "roll": lambda given: "torch.roll({x}, {shift}" + (")" if given.axis is None else ", dims={axis})"),
    "tile": "torch.tile({x}, {repetitions})",
    "repeat": "torch.repeat_interleave({x}, {repeats}, dim={axis})",
    "pad": rows.with_float_value(_pad),
    "diagonal": "torch.diagonal({x}, {offset}, {axis1}, {axis2})",
    **named("torch.$({x}, {k})", "tril triu"),
    "astype": "{x}.to(torch.{dtype:bare})",
    "arange": _arange,
    "linspace": lambda given: _made("linspace({start}, {stop}, {num}", given),
}
