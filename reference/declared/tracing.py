"""Runs a NumPy reference on torch tensors, so that it has gradients and error bounds."""

import functools
import io
import operator
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torch._numpy

_numpy: Any = torch._numpy
# These would make a plain array, in which nothing could be followed.
_MAKERS = frozenset(
    {"array", "asarray", "asanyarray", "ascontiguousarray", "zeros", "ones", "empty", "full", "eye"}
    | {"arange", "linspace"}
)
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_SCANS: dict[str, Callable[[torch.Tensor, int], torch.Tensor]] = {
    "add": torch.cumsum,
    "multiply": torch.cumprod,
    "logaddexp": torch.logcumsumexp,
    "maximum": lambda x, axis: x.cummax(axis).values,
    "minimum": lambda x, axis: x.cummin(axis).values,
}
_COPYING_PADS = ("edge", "reflect", "symmetric", "wrap")
_MOVERS = frozenset({"sliding_window_view", "delete", "matrix_transpose"})
_NAMES = {"gammaln": "lgamma", "psi": "digamma", "fabs": "abs"}
named: set[str] = set()  # the narrower dtypes that the running reference has asked for


def _inward(value: Any) -> Any:
    if isinstance(value, Traced):
        return _numpy.ndarray(value.tensor)
    if isinstance(value, np.ndarray):
        return _numpy.ndarray(
            torch.from_numpy(value.astype(np.float64 if value.dtype.kind == "f" else value.dtype))
        )
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_inward, value))
    if isinstance(value, np.dtype | type) or (isinstance(value, str) and value in ("float32", "float16")):
        dtype = np.dtype(value)
        if dtype.kind == "f" and dtype.itemsize < 8:
            named.add(dtype.name)
        return "float64" if dtype.kind == "f" else dtype.name
    return value


def _outward(value: Any) -> Any:
    if isinstance(value, _numpy.ndarray):
        return Traced(value.tensor)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_outward, value))
    return value


def _call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        result = function(*map(_inward, args), **{key: _inward(each) for key, each in kwargs.items()})
    except NotImplementedError as error:
        raise TypeError(f"torch has no counterpart of this use of {function.__name__}. {error}") from error
    return _outward(result)


def _moved(function: Callable[..., Any], x: "Traced", *args: Any, **kwargs: Any) -> "Traced":
    """For a function that only copies elements: NumPy itself says which go where."""
    places = function(np.arange(x.tensor.numel()).reshape(x.tensor.shape), *args, **kwargs)
    return Traced(x.tensor.flatten()[torch.from_numpy(places.copy())])


def _ufunc_method(name: str, method: str, x: Any, *args: Any, **kwargs: Any) -> Any:
    if method == "reduce" and name in _REDUCTIONS:
        return _by_name(_REDUCTIONS[name], x, *args, **{"axis": 0, **kwargs})
    if method == "reduce" and name == "logaddexp":
        axis = kwargs.get("axis", 0)
        axes = tuple(range(x.ndim)) if axis is None else axis
        return Traced(x.tensor.logsumexp(axes, kwargs.get("keepdims", False)))
    if method == "accumulate" and name in _SCANS:
        return Traced(_SCANS[name](x.tensor, kwargs.get("axis", 0)))
    if method == "outer":
        first, second = tensor_of(x), tensor_of(args[0])
        return _by_name(name, Traced(first[(..., *[None] * second.ndim)]), Traced(second))
    if (name, method) == ("add", "at") and isinstance(x, Traced):
        places = Traced(torch.arange(x.tensor.numel()).reshape(x.tensor.shape))[args[0]].tensor
        terms = tensor_of(args[1]).to(x.tensor.dtype).expand(places.shape)
        x[...] = Traced(x.tensor.flatten().index_add(0, places.flatten(), terms.flatten()).reshape(x.shape))
        return None
    raise TypeError(f"torch has no counterpart of {name}.{method}")


def _by_name(name: str, *args: Any, **kwargs: Any) -> Any:
    """A function of NumPy, or an elementwise one of `math` or `scipy.special`."""
    if function := getattr(_numpy, name, None):
        return _call(function, *args, **kwargs)
    name = _NAMES.get(name, name)
    if name == "log_expit":
        return Traced(torch.nn.functional.logsigmoid(tensor_of(args[0])))
    if function := getattr(torch.special, name, None) or getattr(torch, name, None):
        return Traced(function(*map(tensor_of, args)))
    raise TypeError(f"torch has no counterpart of {name}")


def tensor_of(value: Any) -> torch.Tensor:
    tensor: torch.Tensor = _numpy.asarray(_inward(value)).tensor
    return tensor


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """A torch tensor that NumPy takes for an array."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self.tensor.dtype).removeprefix("torch."))

    @property
    def mT(self) -> "Traced":
        return Traced(self.tensor.mT)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return _call(_numpy.ndarray.astype, self, dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(_numpy.ndarray(self.tensor), name)
        return functools.partial(_call, found) if callable(found) else _outward(found)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        if method == "__call__":
            result = _by_name(ufunc.__name__, *args, **kwargs)
        else:
            result = _ufunc_method(ufunc.__name__, method, *args, **kwargs)
        if out is None or not isinstance(out[0], Traced):
            return result
        if out[0].tensor._base is None:  # autograd may still need the values that this would overwrite
            out[0].tensor = result.tensor
        else:
            out[0].tensor.copy_(result.tensor)
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        is_copying_pad = function is np.pad and kwargs.get("mode", str(args[-1])) in _COPYING_PADS
        if function.__name__ in _MOVERS or (is_copying_pad and "reflect_type" not in kwargs):
            return _moved(function, *args, **kwargs)
        module = {"linalg": _numpy.linalg, "fft": _numpy.fft}.get(function.__module__.split(".")[-1], _numpy)
        if not hasattr(module, function.__name__):
            raise TypeError(f"torch has no counterpart of {function.__name__}")
        return _call(getattr(module, function.__name__), *args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        if self.tensor.is_floating_point():
            raise TypeError("it hands an array to code that is not NumPy's")
        return self.tensor.numpy()

    def __getitem__(self, index: Any) -> Any:
        return _call(operator.getitem, self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.tensor._base is None and self.tensor.requires_grad:
            self.tensor = self.tensor.clone()
        _call(operator.setitem, self, index, value)

    def __len__(self) -> int:
        return len(self.tensor)

    def __iter__(self) -> Iterator["Traced"]:
        return (Traced(self.tensor[i]) for i in range(len(self.tensor)))

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __index__(self) -> int:
        return operator.index(self.tensor)

    def __int__(self) -> int:
        return int(self.tensor)

    def __float__(self) -> float:
        if self.tensor.requires_grad:
            raise TypeError("it makes a Python float of an array, which loses the gradient")
        return float(self.tensor)


class _Vectorized:
    """Stands for `np.vectorize` of a function from `math`."""

    def __init__(self, pyfunc: Any, **_: Any) -> None:
        self.pyfunc = pyfunc

    def __call__(self, *args: Any) -> Any:
        if getattr(self.pyfunc, "__module__", "") != "math":
            raise TypeError("it uses np.vectorize on a function that is not from math")
        return _by_name(self.pyfunc.__name__, *args)


class _TracingNumPy:
    """Stands for the module `numpy` in the reference's globals."""

    vectorize = _Vectorized
    ndarray = Traced

    @staticmethod
    def finfo(dtype: Any) -> Any:
        return torch.finfo(torch.float64) if np.dtype(dtype) == np.float64 else np.finfo(dtype)

    def __getattr__(self, name: str) -> Any:
        return functools.partial(_by_name, name) if name in _MAKERS else getattr(np, name)


class _Unpickler(pickle.Unpickler):
    """Loads a reference with tracing stand-ins for the libraries that it names."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name == "subimport" and module.startswith("cloudpickle"):
            return lambda wanted: _TracingNumPy() if wanted == "numpy" else found(wanted)
        if module == "numpy" and (name in _MAKERS or name == "vectorize"):
            return getattr(_TracingNumPy(), name)
        return found


def load_traced(pickled: bytes) -> Callable[..., Any]:
    """A copy of the reference, to be called with `Traced` arrays."""
    function: Callable[..., Any] = _Unpickler(io.BytesIO(pickled)).load()
    return function
