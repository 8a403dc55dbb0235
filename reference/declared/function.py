"""A user's reference as a function of torch float64 tensors, whichever library it is written in."""

import contextlib
import inspect
import operator
import pickle
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch

from opconform.reference.backward import derivatives
from opconform.reference.declared import tracing
from opconform.reference.declared.call import Unusable, UserCall
from opconform.reference.declared.widening import Widening, standing_for
from opconform.reference.dtypes import FORMATS, Array, carrier, repeated
from opconform.reference.record import joined
from opconform.reference.witnesses import OUTPUT, Run

# Calls the function that it gets first, with the inputs by position and the options by keyword.
Calling = Callable[..., Any]


class Untraceable(Exception):
    """NumPy runs the reference on this call, and torch does not."""


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}".removesuffix(": ")


def as_array(tensor: torch.Tensor) -> Array:
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy(force=True)


class UserFunction:
    """Runs a user's reference in float64, in its own dtypes, or step by step through torch."""

    def __init__(self, pickled: bytes, results: int, calling: Calling = operator.call) -> None:
        self._pickled, self._results, self._calling = pickled, results, calling
        self._function: Callable[..., Any] = pickle.loads(pickled)
        self.library = ""
        self.only_shifts: bool | None = None  # its maxima and minima add nothing to the gradient
        self.named: set[str] = set()  # the narrower dtypes that it asked for in its last run

    @cached_property
    def _traced(self) -> Callable[..., Any]:
        return tracing.load_traced(self._pickled)

    def find_library(self, call: UserCall, likely: str | None) -> None:
        """By trying both, of which `likely` wins. Raises the reference's own error if it runs in neither."""
        outcomes: dict[str, Any] = {}
        for library in self._candidates():
            self.library = library
            try:
                outcomes[library] = self.in_numpy(call) if library == "numpy" else self.run(call)[OUTPUT]
            except Exception as error:
                outcomes[library] = error
        working = {name: each for name, each in outcomes.items() if not isinstance(each, Exception)}
        working = {likely: working[likely]} if likely in working else working
        self.library = next(iter(working), "")
        if not working:
            errors = sorted(
                outcomes.values(), key=lambda e: not isinstance(e, Unusable | NotImplementedError)
            )
            raise errors[0]
        first, *others = working.values()
        if any(first.shape != each.shape or not np.allclose(first, each, equal_nan=True) for each in others):
            self.library = ""
            raise Unusable(
                "runs in both NumPy and torch, with different results; "
                "annotate its first parameter as np.ndarray or torch.Tensor"
            )

    def _candidates(self) -> list[str]:
        with contextlib.suppress(TypeError, ValueError, StopIteration):
            annotation = str(next(iter(inspect.signature(self._function).parameters.values())).annotation)
            if "Tensor" in annotation or "ndarray" in annotation.lower():
                return ["torch" if "Tensor" in annotation else "numpy"]
        return (
            ["numpy", "torch"]
            if b"numpy" in self._pickled and b"torch" not in self._pickled
            else ["torch", "numpy"]
        )

    def in_numpy(self, call: UserCall, natively: bool = False) -> Array:
        """`natively`, floats have the call's own dtypes; bfloat16 is float32 then."""
        arrays = [
            None if x is None else x.astype(carrier(call.dtypes[name]) if natively else x.dtype)
            for name, x in call.tying(call.arrays).items()
        ]
        result = self._pick(self._calling(self._function, *arrays, **call.options), call)
        if not isinstance(result, np.ndarray | np.generic | int | float):
            raise TypeError(f"it returns {type(result).__name__}, not an array")
        if np.asarray(result).dtype.kind not in "biuf":
            raise Unusable(f"returns {np.asarray(result).dtype} values, which cannot be checked")
        return np.asarray(result)

    def run(self, call: UserCall, moved: Mapping[str, Array] | None = None) -> Run:
        """In float64, with the gradients of `call.differentiable` if the call has a cotangent."""
        arrays = {**call.arrays, **(moved or {})}
        tensors = {name: None if x is None else torch.from_numpy(x.copy()) for name, x in arrays.items()}
        self.named = set()
        with standing_for(call.dtype):
            return self._differentiate(call, tensors, self._wide if self.library == "torch" else self._trace)

    def run_natively(self, call: UserCall) -> tuple[Run, str]:
        """As its author would run it, and the dtype of its result. NumPy gives no gradients."""
        if self.library == "numpy":
            result = self.in_numpy(call, natively=True)
            return {OUTPUT: result.astype(np.float64)}, result.dtype.name
        tensors = {
            name: None if x is None else torch.tensor(x, dtype=getattr(torch, call.dtypes[name]))
            for name, x in call.arrays.items()
        }
        dtypes = []

        def forward(inputs: list[Any], call: UserCall) -> torch.Tensor:
            result = self._in_torch(inputs, call)
            dtypes.append(str(result.dtype).removeprefix("torch."))
            return result

        return self._differentiate(call, tensors, forward), dtypes[0]

    def _differentiate(
        self, call: UserCall, tensors: dict[str, Any], forward: Callable[..., torch.Tensor]
    ) -> Run:
        leaves = {name: tensors[name].requires_grad_() for name in call.differentiable}
        # Copies, since a reference may work in place.
        output = forward(
            [x.clone() if x is not None and x.requires_grad else x for x in call.tying(tensors).values()],
            call,
        )
        if output.is_complex():
            raise Unusable("returns complex values, which cannot be checked")
        results = {OUTPUT: as_array(output)}
        if call.cotangent is None or not leaves or not output.requires_grad:
            return results
        cotangent = torch.from_numpy(repeated(call.cotangent, tuple(output.shape)).copy()).to(output.dtype)
        found = derivatives(output, leaves, cotangent, call.tangents)
        return results | {name: as_array(each) for name, each in found.items()}

    def _in_torch(self, inputs: list[Any], call: UserCall) -> torch.Tensor:
        result = self._pick(self._calling(self._function, *inputs, **call.options), call)
        if not isinstance(result, torch.Tensor):
            raise TypeError(f"it returns {type(result).__name__}, not a tensor")
        return result

    def _wide(self, inputs: list[Any], call: UserCall) -> torch.Tensor:
        with Widening(self.named):
            return self._in_torch(inputs, call)

    def _trace(self, inputs: list[Any], call: UserCall) -> torch.Tensor:
        tracing.named.clear()
        try:
            traced = (None if x is None else tracing.Traced(x) for x in inputs)
            result = self._calling(self._traced, *traced, **call.options)
            tensor = tracing.tensor_of(self._pick(result, call))
        except Exception as error:
            raise Untraceable(describe(error)) from error
        self.named = tracing.named & set(FORMATS)
        return tensor

    def _pick(self, result: Any, call: UserCall) -> Any:
        count = len(result) if isinstance(result, tuple | list) else None
        if count != (self._results if self._results > 1 else None):
            given = "one value" if count is None else f"a sequence of {count}"
            raise Unusable(
                f'returns {given}, where "results" has {self._results}; it names each, as in ["y", "total"]'
            )
        if call.joined:
            return joined([result[place] for place in call.joined])
        return result if count is None else result[call.result]
