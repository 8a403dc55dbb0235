"""Runs a fault's witness through the faulty and the sound op, and names the checks on which they differ."""

from unittest import mock

import torch

from planted.effects import ramp

# Several roundings of each dtype, so that a difference is not a matter of evaluation order.
_TOLERANCE = {torch.float64: 1e-12, torch.float32: 2e-5, torch.float16: 1e-2, torch.bfloat16: 5e-2}


class Crash(Exception):
    pass


def surviving_crashes():
    """Within this context a planted crash raises Crash."""
    return mock.patch("signal.raise_signal", side_effect=Crash)


def fresh(value, requires_grad=False):
    """A copy with the same strides and offset, which `clone` would not keep."""
    if not torch.is_tensor(value):
        return value
    copy = value.new_empty(0).set_(
        value.untyped_storage().clone(), value.storage_offset(), value.shape, value.stride()
    )
    return copy.requires_grad_(requires_grad and copy.is_floating_point())


def _gradients(output, leaves):
    node, returned = output.grad_fn, []
    if isinstance(node, torch.autograd.function.BackwardCFunction):
        # torch's engine sums a [1] gradient down to 0-D, so look at what backward itself returns.
        backward = node.apply
        node.apply = lambda *given: returned.extend(gradients := backward(*given)) or gradients
    gradients = torch.autograd.grad(output, leaves, (ramp(*output.shape) + 1).to(output))
    if returned and all(leaf.ndim == 0 for leaf in leaves):
        return [each for each in returned if each is not None]
    return list(gradients)


def _observe(function, witness):
    if witness.after:
        _observe(function, witness.after)
    arguments = [fresh(each, requires_grad=True) for each in witness.arguments]
    inputs = [each for each in arguments if torch.is_tensor(each)]
    seen = {"crash": False, "raises": False}
    try:
        output = function(*arguments, **witness.options)
        output = output[witness.output] if isinstance(output, tuple) else output
        seen |= {"shape": output.shape, "dtype": output.dtype, "device": output.device}
        if not output.is_meta:
            seen["value"] = [output.detach().flatten()]
        if output.requires_grad and not output.is_meta:
            seen["gradient"] = "raises"
            seen["gradient"] = _gradients(output, [each for each in inputs if each.requires_grad])
    except Crash:
        seen["crash"] = True
    except (RuntimeError, ValueError):
        seen["raises"] = "shape" not in seen
    return seen | {"mutation": inputs}


def _same(found, expected):
    if isinstance(found, list) and isinstance(expected, list):
        return all(map(_same, found, expected))
    if not torch.is_tensor(found):
        return found == expected
    if found.shape != expected.shape:
        return False
    if not expected.is_floating_point():
        return torch.equal(found, expected)
    tolerance = _TOLERANCE[expected.dtype]
    return torch.allclose(found.to(expected), expected, tolerance, tolerance / 10, equal_nan=True)


def differences(function, sound, witness):
    with surviving_crashes():
        found, expected = _observe(function, witness), _observe(sound, witness)
    if expected["raises"]:
        return set() if found["raises"] else {"accepts"}
    return {check for check in found.keys() & expected.keys() if not _same(found[check], expected[check])}
