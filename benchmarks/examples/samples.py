"""One sample call of each op and module that torch's own test tables have and the catalogue lacks."""

import functools
import itertools
import pickle
import warnings

import torch

from opconform.cases.catalogue import CATALOGUE

# Their results are random or uninitialised, or have no values that 0.2% could change.
_LEFT_OUT = ("empty", "rand", "dropout", "resize", "_like", "new_", "zero_", "rrelu", "fractional", "fill")
_MOST_SAMPLES, _LEAST_ELEMENTS = 40, 6


def results_in(value):
    if isinstance(value, tuple | list):
        return [tensor for each in value for tensor in results_in(each)]
    return [value] if isinstance(value, torch.Tensor) else []


def _is_dense_and_real(tensor):
    return tensor.layout == torch.strided and not tensor.is_complex()


def _is_usable(function, example):
    """Whether it gives the same real numbers twice, and can go to another process."""
    try:
        pickle.dumps((function, example))
        first, second = (results_in(function(*example)) for _ in range(2))
    except Exception:
        return False
    inputs = results_in(example)
    return (
        all(map(_is_dense_and_real, inputs + first))
        and any(each.numel() >= _LEAST_ELEMENTS for each in inputs)
        and any(each.is_floating_point() and each.nan_to_num(0, 0, 0).any() for each in first)
        and all(map(torch.equal, *([each.nan_to_num() for each in side] for side in (first, second))))
    )


def _first_usable(calls):
    return next((each for each in itertools.islice(calls, _MOST_SAMPLES) if _is_usable(*each)), None)


def _of_op(info):
    for sample in info.sample_inputs("cpu", torch.float32, requires_grad=info.supports_autograd):
        yield functools.partial(info.op, **sample.kwargs), (sample.input, *sample.args)


def _of_module(info):
    for sample in info.module_inputs_func(info, "cpu", torch.float32, True, training=False):
        built, called = sample.constructor_input, sample.forward_input
        if called is not None and not called.kwargs:
            yield info.module_cls(*built.args, **built.kwargs).eval(), tuple(called.args)


def samples():
    """By name, a function or module and its arguments. Those of the modules start with a capital."""
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db

    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    found = {}
    for info in op_db:
        names = [each.rpartition(".")[2] for each in (info.name, *(alias.name for alias in info.aliases))]
        name = info.name.replace("nn.functional.", "").replace(".", "_").strip("_").lower()
        is_new = not (found.get(name) or CATALOGUE.keys() & names or any(each in name for each in _LEFT_OUT))
        is_torchs_own = "testing" not in (getattr(info.op, "__module__", None) or "")
        if is_new and is_torchs_own and torch.float32 in info.supported_dtypes("cpu"):
            found[name] = _first_usable(_of_op(info))
    for info in module_db:
        if info.module_cls.__module__.startswith("torch.nn."):
            found[info.module_cls.__name__] = _first_usable(_of_module(info))
    return {name: each for name, each in found.items() if each}
