"""A user's reference, step by step: fused torch ops spelled out, rounded, and watched."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.rounding import CoarseRounding, LimitedRange

Tensor = torch.Tensor
_TANH_SCALE = math.sqrt(2 / math.pi)


def _logsumexp(x: Tensor, axes: Any, keepdim: bool = False) -> Tensor:
    top = x.amax(axes, keepdim=True).nan_to_num(0, 0, 0)
    logarithm = (x - top).exp().sum(axes, keepdim=keepdim).log()
    return logarithm + top.reshape(logarithm.shape)


def _log_softmax(x: Tensor, axis: int, _: Any = None) -> Tensor:
    return x - _logsumexp(x, [axis], keepdim=True)


def _gelu_gate(x: Tensor, approximate: str) -> Tensor:
    return (_TANH_SCALE * (x + 0.044715 * x**3)).tanh() if approximate == "tanh" else (x * 0.5**0.5).erf()


def _gelu_backward(g: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    gate = _gelu_gate(x, approximate)
    bell = (1 - gate * gate) * (1 + 0.134145 * x * x) if approximate == "tanh" else (-0.5 * x * x).exp()
    return g * 0.5 * (1 + gate + x * bell * _TANH_SCALE)


def _silu_backward(g: Tensor, x: Tensor) -> Tensor:
    gate = x.sigmoid()
    return g * gate * (1 + x * (1 - gate))


def _layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> tuple[Tensor, ...]:
    axes = list(range(-len(shape), 0))
    mean = x.mean(axes, keepdim=True)
    scale = (((x - mean) ** 2).mean(axes, keepdim=True) + eps).rsqrt()
    result = (x * scale - mean * scale) * (1 if weight is None else weight)
    return result if bias is None else result + bias, mean, scale


# With the cancellations and the branches that a kernel may have, which one rounding of the whole would hide.
_SPELLED_OUT: dict[str, Callable[..., Any]] = {
    "logsumexp": _logsumexp,
    "_log_softmax": _log_softmax,
    "_softmax": lambda x, axis, _: _log_softmax(x, axis).exp(),
    "_safe_softmax": lambda x, axis, *_, **__: _log_softmax(x, axis).exp().nan_to_num(0),
    "_softmax_backward_data": lambda g, y, axis, _: g * y - y * (g * y).sum([axis], keepdim=True),
    "_log_softmax_backward_data": lambda g, y, axis, _: g - y.exp() * g.sum([axis], keepdim=True),
    "gelu": lambda x, approximate="none": 0.5 * x * (1 + _gelu_gate(x, approximate)),
    "gelu_backward": _gelu_backward,
    "silu_backward": _silu_backward,
    "native_layer_norm": _layer_norm,
    "addmm": lambda bias, x, y, beta=1, alpha=1: alpha * x.mm(y) + beta * bias,
    "baddbmm": lambda bias, x, y, beta=1, alpha=1: alpha * x.bmm(y) + beta * bias,
    "threshold_backward": lambda g, x, threshold: g.masked_fill(x <= threshold, 0),
    "remainder": lambda x, y: x - (x / y).floor() * y,
    "fmod": lambda x, y: x - (x / y).trunc() * y,
    "frac": lambda x: x - x.trunc(),
}
# For these, torch's own decompositions serve.
_DECOMPOSED = frozenset(
    {f"native_{name}_norm_backward" for name in ("layer", "group", "batch")}
    | {f"{name}_backward" for name in ("leaky_relu", "hardtanh", "hardswish", "hardsigmoid", "elu", "mish")}
    | {"_prelu_kernel_backward", "glu_backward", "native_group_norm", "hardshrink", "softshrink", "threshold"}
    | {"nll_loss_forward", "nll_loss2d_forward", "mse_loss", "smooth_l1_loss", "huber_loss"}
    | {"binary_cross_entropy", "binary_cross_entropy_with_logits", "addmv", "addcmul", "addcdiv"}
)
_STEPWISE = frozenset({"sign", "sgn", "floor", "ceil", "round", "trunc", "floor_divide", "heaviside"})
_LOCATING = frozenset(
    {"argmax", "argmin", "max", "min", "sort", "topk", "kthvalue", "median", "cummax", "cummin"}
    | {"max_pool2d", "max_pool3d", "adaptive_max_pool2d", "adaptive_max_pool3d"}
)
_HUGE = 1e300
_WIDE = frozenset({"sum", "mean", "cumsum", "mm", "bmm", "mv", "dot"})  # their accumulators do not overflow


@functools.cache
def _steps_of(func: Any) -> Callable[..., Any] | None:
    name = func.overloadpacket.__name__
    return decomposition_table.get(func) if name in _DECOMPOSED else _SPELLED_OUT.get(name)


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


def _tensors(values: Any) -> list[Any]:
    return (
        [leaf for each in values for leaf in _tensors(each)] if isinstance(values, list | tuple) else [values]
    )


def _choices(func: Any, args: Any, result: Any) -> list[bytes]:
    """What a step has decided from floats: a comparison, an index, a sign."""
    if not (args and _is_float(args[0])) or "empty" in func.__name__:
        return []
    stepwise = func.overloadpacket.__name__ in _STEPWISE
    outputs = (each for each in _tensors(result) if isinstance(each, Tensor))
    return [(each.numpy(force=True) + 0).tobytes() for each in outputs if stepwise or not _is_float(each)]


class ExtremesDetached(TorchFunctionMode):
    """In `exp(x - x.max())`, the maximum's gradient of nearly 0 cancels errors that a kernel keeps."""

    met_one = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_extreme = getattr(func, "__name__", "") in ("max", "amax", "min", "amin")
        if is_extreme and sum(isinstance(each, Tensor) for each in args) == 1:
            self.met_one, args = True, (args[0].detach(), *args[1:])
        return func(*args, **(kwargs or {}))


class _Stepwise(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """The base of the modes that see a fused op as its steps."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # spares importing the compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        steps = _steps_of(func)
        if steps is None or not any(_is_float(each) and each.numel() for each in args[:2]):
            return self._step(func, types, args, kwargs or {})
        with self:
            return steps(*args, **(kwargs or {}))

    def _step(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError


class Rounding(_Stepwise, CoarseRounding):  # type: ignore[no-untyped-call]
    """With `side` 1 and -1 and one seed, two runs err in opposite directions, and note their choices."""

    def __init__(self, precision: FloatFormat, seed: int, keep_ties: bool, side: int = 0) -> None:
        super().__init__(precision, seed, keep_ties)
        self._side = side
        self.choices: list[bytes] = []

    def _noise(self, like: Array) -> Array:
        return -super()._noise(like) if self._side < 0 else super()._noise(like)

    def _untied(self, x: Tensor) -> Tensor:
        """Rounding cannot part the zeros or the -inf that a mask leaves."""
        array = x.numpy(force=True)
        noise = self._noise(array)
        parted = np.select([array == 0, array == -np.inf], [noise / _HUGE, (noise - 2) * _HUGE], array)
        return torch.from_numpy(parted)

    def _step(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not self._side:
            return self._rounded(func, types, args, kwargs)
        name = func.overloadpacket.__name__
        if name in _STEPWISE:
            result = func(*args, **kwargs)
        elif name.removesuffix("_with_indices") in _LOCATING and _is_float(args[0]):
            result = func(self._untied(args[0]), *args[1:], **kwargs)
            for each in filter(_is_float, _tensors(result)):
                each.masked_fill_(each <= -_HUGE, -np.inf)
        else:
            result = self._rounded(func, types, args, kwargs)
        self.choices += _choices(func, args, result)
        return result

    def _rounded(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = CoarseRounding.__torch_dispatch__(self, func, types, args, kwargs)
        if func.overloadpacket.__name__.startswith("_fft_") and result.numel():
            # Each element of a transform errs by a rounding of the typical one.
            values = result.numpy(force=result.requires_grad)
            typical = np.sqrt(np.mean(np.abs(values) ** 2, tuple(args[1]), keepdims=True))
            for part in (values.real, values.imag) if result.is_complex() else (values,):
                part += self._unit * typical * self._noise(part)
        return result


class Overflowing(_Stepwise, LimitedRange):  # type: ignore[no-untyped-call]
    """The steps inside a fused op overflow too."""

    def _step(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return LimitedRange.__torch_dispatch__(self, func, types, args, kwargs)


class StepLog(_Stepwise):  # type: ignore[no-untyped-call]
    """An exact run, in which it is noted what the steps choose and whether one leaves the range."""

    def __init__(self, largest: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._largest = largest
        self.choices: list[bytes] = []
        self.overflowed = False
        self.steps, self.most_elements = 0, 0
        self.names: set[str] = set()

    def _step(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        given = _tensors([args, list(kwargs.values())])
        was_in_range = self._is_in_range(given, self._largest)  # before any step in place
        result = func(*args, **kwargs)
        outputs = _tensors(result)
        self.steps += 1
        self.names.add(func.overloadpacket.__name__)
        self.most_elements = max([self.most_elements, *(e.numel() for e in outputs if isinstance(e, Tensor))])
        self.choices += _choices(func, args, result)
        if was_in_range and "empty" not in func.__name__:
            is_wide = func.overloadpacket.__name__ in _WIDE and self._largest < 1e38
            self.overflowed |= not self._is_in_range(outputs, 1e38 if is_wide else self._largest)
        return result

    @staticmethod
    def _is_in_range(values: list[Any], largest: float) -> bool:
        arrays = (each.numpy(force=True) if _is_float(each) else each for each in values)
        numbers = (each for each in arrays if isinstance(each, np.ndarray | float))
        return all(np.abs(each).max(initial=0) <= largest for each in numbers)
