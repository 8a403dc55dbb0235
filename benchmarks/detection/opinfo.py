"""Scores torch's OpInfo samples on the same faults.

Every sample of every CPU dtype is tried as given and noncontiguous. Values and gradients are compared
with torch's own op by assert_close, float64 goes through gradcheck, and error inputs must raise.
A test that also rejects the sound op does not count.
"""

import functools
import inspect
import warnings

import torch
from planted.proof import Crash, fresh, surviving_crashes
from torch.testing._internal.common_methods_invocations import op_db

from opconform import ops
from opconform.cases.catalogue import CATALOGUE

_OUR_NAMES = {"dim": "axis", "keepdim": "keepdims"}
# Elsewhere samples would be lost in translation, unfairly.
_TRANSLATED = {name for name, op in CATALOGUE.items() if op.family in ("reduction", "search")} | {
    *("softmax", "log_softmax", "cumsum", "cumprod", "logcumsumexp", "matmul"),
    *("squeeze", "shape", "numel", "reshape_log_det"),
    *("l1_loss", "mse_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits"),
    *("margin_ranking_loss", "nll_loss", "cross_entropy", "sigmoid_focal_loss"),
}
_OTHER_OPS = ("binary", "with_dtype")  # variants such as max(x, y)


def _entries(op):
    return [
        entry
        for entry in op_db
        if entry.name.removeprefix("nn.functional.") == op and entry.variant_test_name not in _OTHER_OPS
    ]


def _translate(op, sample):
    """The sample as keyword arguments of our op, or None if it needs an option that ours lacks."""
    names = list(inspect.signature(getattr(ops, op)).parameters)
    if op in ("var", "std") and sample.args and isinstance(sample.args[0], bool):
        names = ["x", "unbiased"]
    given = dict(zip(names, [sample.input, *sample.args], strict=False))
    given |= {_OUR_NAMES.get(name, name): value for name, value in sample.kwargs.items()}
    if op in ("var", "std"):
        by_default = int(given.pop("unbiased", True))
        given["correction"] = by_default if given.get("correction") is None else given["correction"]
    if torch.is_tensor(given.get("q")):
        given["q"] = given["q"].tolist()
    if given.get("dtype", "") is None:
        del given["dtype"]
    return given if given.keys() <= inspect.signature(getattr(ops, op)).parameters.keys() else None


def _native(entry, sample, differentiate=False):
    x = fresh(sample.input, differentiate)
    output = entry.op(x, *sample.args, **sample.kwargs)
    return x, output[0] if isinstance(output, tuple) else output


def _call(function, arguments, first):
    copies = {name: fresh(value) for name, value in arguments.items()}
    return function(**copies | {next(iter(arguments)): first})


def _same_values(entry, sample, arguments, function):
    found = _call(function, arguments, fresh(sample.input))
    torch.testing.assert_close(found, _native(entry, sample)[1], equal_nan=True)


def _same_gradient(entry, sample, arguments, function):
    native_x, expected = _native(entry, sample, differentiate=True)
    x = fresh(sample.input, requires_grad=True)
    cotangent = torch.randn_like(expected)
    torch.testing.assert_close(
        torch.autograd.grad(_call(function, arguments, x), x, cotangent),
        torch.autograd.grad(expected, native_x, cotangent),
        equal_nan=True,
    )


def _gradcheck(arguments, function):
    def positional(*values):
        return function(**dict(zip(arguments, values, strict=True)))

    inputs = [fresh(value, requires_grad=True) for value in arguments.values()]
    torch.autograd.gradcheck(positional, inputs, fast_mode=True)  # the mode of torch's own test suite


def _refuses(arguments, function):
    try:
        function(**arguments)
    except (TypeError, ValueError):
        return
    raise AssertionError("an invalid call returned")


def _sample_tests(op, entry, dtype):
    for given in entry.reference_inputs("cpu", dtype):
        for sample in (given, given.noncontiguous()):
            if (arguments := _translate(op, sample)) is None:
                continue
            yield "assert_close", functools.partial(_same_values, entry, sample, arguments)
            if entry.supports_autograd and dtype.is_floating_point:
                yield "assert_close on gradients", functools.partial(_same_gradient, entry, sample, arguments)
                if dtype == torch.float64:
                    yield "gradcheck", functools.partial(_gradcheck, arguments)


@functools.cache
def _tests(op):
    torch.manual_seed(0)
    tests = []
    for entry in _entries(op):
        for dtype in sorted(entry.supported_dtypes("cpu"), key=str):
            if not dtype.is_complex:
                tests += _sample_tests(op, entry, dtype)
        for error in entry.error_inputs("cpu") if entry.error_inputs_func else ():
            if (arguments := _translate(op, error.sample_input)) is not None:
                tests.append(("error inputs", functools.partial(_refuses, arguments)))
    return tests


def _rejects(test, function):
    torch.manual_seed(0)
    try:
        test(function)
    except (AssertionError, Crash, RuntimeError, TypeError, ValueError, IndexError):
        return True
    return False


def score(faults):
    """For each fault whose op has an OpInfo, the first test that catches it, or None."""
    verdicts = {}
    with surviving_crashes(), warnings.catch_warnings(action="ignore"):
        for fault in faults:
            if fault.op in _TRANSLATED and (tests := _tests(fault.op)):
                faulty = fault.plant()
                catches = (
                    name for name, test in tests if _rejects(test, faulty) and not _rejects(test, fault.sound)
                )
                verdicts[fault.name] = next(catches, None)
    return verdicts
