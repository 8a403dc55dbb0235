"""Makes Triton's interpreter compute what a GPU would, wherever a difference would be a false alarm."""

from __future__ import annotations

import ast
import functools
import importlib
import math
import signal
import time
import types
from typing import Any, Callable

import numpy as np

from opconform.harness.worker.interpreting import MOST_PROGRAMS, Allotment, Spared, TooSlow, Unfaithful

torch: Any = importlib.import_module("torch")
triton: Any = importlib.import_module("triton")
tl: Any = importlib.import_module("triton.language")
interpreter: Any = importlib.import_module("triton.runtime.interpreter")

# The interpreter holds these as unsigned integers, and would compute with their bits.
_NARROW = {"bf16": torch.bfloat16, "fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2}
_ARITHMETIC = ("binary_op", "unary_op", "ternary_op", "create_fma")
_ALIKE_IN_TORCH = (
    "abs floor ceil trunc rsqrt sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 "
    "sinh cosh tanh asinh acosh atanh erf erfc erfinv lgamma pow hypot fmod copysign isnan isinf signbit"
)
# In the interpreter, libdevice's functions return None. Any that is not here is unsupported.
_LIBDEVICE: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _ALIKE_IN_TORCH.split()},
    **{f"fast_{name}f": getattr(torch, name) for name in ("exp", "log", "log2", "sin", "cos", "tanh", "pow")},
    **dict.fromkeys(("rint", "nearbyint"), torch.round),
    **dict.fromkeys(("div_rn", "fast_dividef"), torch.div),
    **dict.fromkeys(("finitef", "isfinited"), torch.isfinite),
    "round": lambda x: torch.trunc(x.double() + torch.copysign(torch.tensor(0.5), x)).to(x.dtype),
    "llrint": lambda x: x.round().long(),
    "float2int_rn": lambda x: x.round().int(),
    "rcp_rn": torch.reciprocal,
    "sqrt_rn": torch.sqrt,
    "fma": lambda x, y, z: (x.double() * y + z).to(x.dtype),
}


def _is_narrow(dtype: Any) -> bool:
    return bool(dtype.scalar.is_bf16() or dtype.scalar.is_fp8())


def _torch_dtype(dtype: Any) -> Any:
    if dtype.scalar.name not in _NARROW:
        raise NotImplementedError(f"no arithmetic in {dtype.scalar.name}")
    return _NARROW[dtype.scalar.name]


def _widened(handle: Any) -> Any:
    if not isinstance(handle, interpreter.TensorHandle) or not _is_narrow(handle.dtype):
        return handle
    bits = torch.from_numpy(np.array(handle.data).view(f"i{handle.data.itemsize}"))
    return interpreter.TensorHandle(bits.view(_torch_dtype(handle.dtype)).float().numpy(), tl.float32)


def _narrowed(data: Any, dtype: Any) -> Any:
    """To the nearest, as a GPU rounds. Its casts to float8 saturate."""
    numbers, narrow = torch.from_numpy(np.array(data, np.float32)), _torch_dtype(dtype)
    if dtype.scalar.is_fp8():
        bits = numbers.clamp(-torch.finfo(narrow).max, torch.finfo(narrow).max).to(narrow).view(torch.uint8)
        return interpreter.TensorHandle(bits.numpy(), dtype.scalar)
    return interpreter.TensorHandle(numbers.to(narrow).view(torch.int16).numpy().view("u2"), dtype.scalar)


def _around(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """`replacement` gets the original first."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *given, **named: replacement(original, *given, **named))


def _in_float32(original: Callable[..., Any], *given: Any) -> Any:
    narrow = [each.dtype for each in given if hasattr(each, "data") and _is_narrow(each.dtype)]
    if not narrow:
        return original(*given)
    result = original(*map(_widened, given))
    return _narrowed(result.data, narrow[0]) if result.data.dtype.kind == "f" else result


def _cast(original: Callable[..., Any], builder: Any, source: Any, dtype: Any) -> Any:
    source = _widened(source)
    if _is_narrow(dtype):
        return _narrowed(source.data, dtype)
    if source.data.dtype.kind == "f" and dtype.scalar.is_int() and dtype.scalar.int_bitwidth > 1:
        limits = np.iinfo(interpreter._get_np_dtype(dtype))  # a GPU saturates, and makes NaN 0
        inside = np.clip(
            np.nan_to_num(source.data.astype(float)), limits.min, np.nextafter(limits.max + 1.0, 0)
        )
        source = interpreter.TensorHandle(inside, tl.float64)
    return original(builder, source, dtype)


def _between_floats(
    original: Callable[..., Any], builder: Any, source: Any, dtype: Any, rounding: Any
) -> Any:
    if "RTZ" in str(rounding):
        return original(builder, source, dtype, rounding)
    return builder.cast_impl(source, dtype)


def _atomic(
    original: Callable[..., Any], builder: Any, kind: Any, at: Any, value: Any, mask: Any, *rest: Any
) -> Any:
    if not _is_narrow(value.dtype):
        return original(builder, kind, at, value, mask, *rest)
    raise NotImplementedError(f"no atomic operation on {value.dtype.scalar.name}")


def _reduce(original: Callable[..., Any], operation: Any, tensors: Any) -> Any:
    """In float32. NumPy would add halves one by one, where a GPU adds them as a tree."""
    if not isinstance(tensors, tuple):
        return original(operation, tensors)
    halves = [_is_narrow(each.dtype) or each.dtype.is_fp16() for each in tensors]
    results = original(operation, tuple(x.to(tl.float32) if half else x for x, half in zip(tensors, halves)))
    return tuple(y.to(x.dtype) if half else y for y, x, half in zip(results, tensors, halves))


def _tensor(data: Any) -> Any:
    dtype = tl.int1 if data.dtype == bool else getattr(tl, data.dtype.name)
    return interpreter.ReduceScanOpInterface(None, None).to_tensor(data, dtype)


def _libdevice_function(name: str) -> Callable[..., Any]:
    def function(*given: Any, **_: Any) -> Any:
        if name not in _LIBDEVICE:
            raise NotImplementedError(f"no libdevice.{name}")
        given = tuple(getattr(each, "value", each) for each in given)
        arrays = [np.array(_widened(each.handle).data) if hasattr(each, "handle") else each for each in given]
        result = _LIBDEVICE[name](*map(torch.as_tensor, arrays)).numpy()
        return _tensor(result if any(getattr(each, "shape", ()) for each in given) else result.ravel()[0])

    return function


def _loop_variables(transformer: Any, loop: ast.For) -> Any:
    """A GPU's are scalars, with methods such as `to`. Only those of `static_range` are Python's."""
    transformer.generic_visit(loop)
    called = getattr(loop.iter, "func", None)
    if getattr(called, "id", getattr(called, "attr", "")) == "range":
        loop.iter = ast.Call(ast.Name("_as_scalars", ast.Load()), [loop.iter], [])
    return loop


def _time_is_up(number: int, frame: Any) -> None:
    raise TooSlow("Triton's interpreter ran out of time; a longer timeout or a smaller example would help")


def _launch(original: Callable[..., Any], executor: Any, *given: Any, **named: Any) -> Any:
    def scalar(name: str, value: Any) -> Any:
        if not isinstance(value, float) or name in executor.constexprs:
            return value
        is_double = "64" in str(executor.fn.__annotations__.get(name))
        return _tensor(np.float64(value) if is_double else np.float32(value))

    Allotment.was_used = True
    given = tuple(map(scalar, executor.arg_names, given))
    named = {name: scalar(name, value) for name, value in named.items()}
    earlier = signal.signal(signal.SIGALRM, _time_is_up)
    signal.setitimer(signal.ITIMER_REAL, min(max(Allotment.deadline - time.monotonic(), 1e-3), 1e6))
    try:
        with np.errstate(all="ignore"):
            return original(executor, *given, **named)
    except interpreter.InterpreterError as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        if isinstance(cause, Unfaithful):
            raise cause from None
        raise Unfaithful(f"Triton's interpreter cannot run {executor.fn.__name__}: {cause!r}") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def _set_grid(original: Callable[..., Any], builder: Any, *lengths: Any) -> None:
    if Allotment.may_spare and np.prod([int(each) for each in lengths]) > MOST_PROGRAMS:
        raise Spared(f"more than {MOST_PROGRAMS} programs are too slow in Triton's interpreter")
    original(builder, *lengths)


def _mend_arithmetic() -> None:
    builder = interpreter.InterpreterBuilder
    for name in _ARITHMETIC:
        _around(builder, name, _in_float32)
    _around(builder, "cast_impl", _cast)
    _around(builder, "create_fp_to_fp", _between_floats)
    _around(builder, "create_dot", lambda original, *given: original(*map(_widened, given)))
    _around(builder, "create_atomic_rmw", _atomic)
    _around(interpreter.ReduceScanOpInterface, "apply", _reduce)
    for package in ("triton.language.extra", "triton.language.extra.cuda"):
        module = importlib.import_module(f"{package}.libdevice")
        for name, member in list(vars(module).items()):
            if getattr(member, "__module__", "") == module.__name__:
                setattr(module, name, _libdevice_function(name))


def _mend_launches() -> None:
    _around(interpreter.GridExecutor, "__call__", _launch)
    _around(interpreter.InterpreterBuilder, "set_grid_dim", _set_grid)
    interpreter._as_scalars = functools.partial(map, interpreter._implicit_cvt)  # kernels see these globals
    interpreter.ASTTransformer.visit_For = _loop_variables
    # Nothing can be timed, so the first configuration wins.
    triton.runtime.autotuner.Autotuner._bench = lambda *given, **named: [math.inf] * 3
    target = importlib.import_module("triton.backends.compiler").GPUTarget("cpu", 0, 32)
    driver = types.SimpleNamespace(
        get_active_torch_device=lambda: torch.device("cpu"),
        get_current_target=lambda: target,
        get_current_device=lambda: 0,
    )
    triton.runtime.driver.set_active(driver)


def mend() -> None:
    try:
        _mend_arithmetic()
        _mend_launches()
    except (AttributeError, ImportError) as error:
        reason = f"the interpreter of Triton {triton.__version__} is not supported ({error})"

        def refuse(*given: Any, **named: Any) -> None:
            raise Unfaithful(reason)

        interpreter.GridExecutor.__call__ = refuse
