"""Evidence that a call really ran in its mode. A watch looks on, and changes no result."""

from __future__ import annotations

import contextlib
import importlib
import sys
from typing import Any, Callable


class FellBack(NotImplementedError):
    """The mode cannot take the call."""


class Watch:
    """For eager mode, which needs no proof."""

    def __init__(self, names: dict[str, Any]) -> None:
        """`names` are those that the adapter's setup has defined."""

    def forward(self, call: Any, tensors: dict[str, Any]) -> Any:
        """Raises FellBack."""
        return self.run(lambda: call(*tensors.values()))

    def run(self, step: Callable[[], Any]) -> Any:
        return step()

    def fallback(self, backward: bool) -> str:
        """Why the last step's result does not count for the mode; empty if it does."""
        return ""

    def compiles_slowly(self) -> bool:
        """Whether the target has, of its own accord, used a compiler that takes seconds for each shape."""
        return False

    def engine(self) -> str:
        """A sentence on what ran the last step."""
        return ""


def named(name: str, names: dict[str, Any]) -> Watch:
    """`name` is a module of this package and a class in it, or empty."""
    if not name:
        return Watch(names)
    module, _, kind = name.partition(".")
    watch: Watch = getattr(importlib.import_module(f"{__package__}.{module}"), kind)(names)
    return watch


def before_each_call(kind: Any, listener: Callable[[Any], None]) -> None:
    """Tells `listener` of every instance of the class that is called."""
    original = kind.__call__

    def announced(self: Any, *arguments: Any, **options: Any) -> Any:
        listener(self)
        return original(self, *arguments, **options)

    kind.__call__ = announced


def require_a_tensor_function(call: Any, tensors: dict[str, Any]) -> None:
    """For a user's function that has given a Python number for Python numbers.

    `lambda a, b: a + b` does so and promises nothing else. One that hands tensors to a function of torch,
    which takes numbers too, has a path of its own for them, and that must give a tensor as well.
    """
    torch: Any = sys.modules.get("torch")
    found = []

    def notice(self: Any, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if vars(torch).get(getattr(function, "__name__", ""), False) is function:
            with contextlib.suppress(TypeError):
                found.append(function(*[each.item() for each in tensors.values()]))
        return function(*arguments, **(options or {}))

    if torch is not None:
        with type("Noticing", (torch.overrides.TorchFunctionMode,), {"__torch_function__": notice})():
            call(*tensors.values())
    if not found:
        raise NotImplementedError("it is plain Python arithmetic")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


class Jit(Watch):
    """For JAX, whose jit cannot trace a shape that depends on the data."""

    def __init__(self, names: dict[str, Any]) -> None:
        self._jax = names["jax"]
        errors = self._jax.errors
        self._needs_values = (
            errors.ConcretizationTypeError,
            errors.NonConcreteBooleanIndexError,
            errors.TracerArrayConversionError,
            errors.TracerIntegerConversionError,
        )

    def run(self, step: Callable[[], Any]) -> Any:
        try:
            return step()
        except self._needs_values as error:
            raise FellBack(f"jit cannot trace it ({type(error).__name__})") from None

    def fallback(self, backward: bool) -> str:
        return "jax_disable_jit is set" if self._jax.config.jax_disable_jit else ""
