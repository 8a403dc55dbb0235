"""Runs a user's reference on whole calls, to learn what it returns and what it takes."""

import contextlib
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from opconform.reference.declared.call import SCATTERS, Survey, Unusable, UserCall
from opconform.reference.declared.function import Calling, UserFunction, as_array
from opconform.reference.declared.steps import StepLog
from opconform.reference.declared.widening import Widening, standing_for
from opconform.reference.dtypes import Array, carrier


def _tensors_in(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        yield path, value
    elif isinstance(value, list | tuple | Mapping):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors_in(each, f"{path}[{key!r}]")


def _array(value: Any) -> Array:
    if getattr(value, "layout", torch.strided) != torch.strided or "complex" in str(value.dtype):
        raise Unusable("returns complex or sparse values, which cannot be checked")
    return as_array(value) if isinstance(value, torch.Tensor) else np.asarray(value)


class Probe:
    """`calling` gives what the reference returns, and a dict of the inputs as they are afterwards."""

    def __init__(self, pickled: bytes, calling: Calling, call: UserCall, library: str | None) -> None:
        """`library` is the example's. Raises what the reference raises on `call`."""

        def first(*given: Any, **options: Any) -> Any:
            return next(_tensors_in(calling(*given, **options)))[1]

        finder = UserFunction(pickled, 1, first)
        finder.find_library(UserCall(call.arrays, call.dtypes, call.options), library)
        self._function, self._calling, self._call = pickle.loads(pickled), calling, call
        self._is_torch = finder.library == "torch"
        self._count = 0  # of the tensors that the surveyed call gives

    def survey(self) -> Survey:
        call, inputs = self._call, self._inputs(self._call.arrays)
        wanted = filter(self._may_want_a_gradient, call.differentiable if self._is_torch else ())
        leaves = {name: inputs[name].requires_grad_() for name in wanted}
        with StepLog(np.inf) as log:
            returned, after = self._run(inputs | {name: each.clone() for name, each in leaves.items()})
        results = dict(_tensors_in(returned))
        self._count = len(results) + len(after)
        places = (
            [f"[{place}]" for place in range(len(returned))] if isinstance(returned, list | tuple) else []
        )
        dtypes = {path: _array(each).dtype.name for path, each in results.items()}
        return Survey(
            dtypes | self._native_dtypes(),
            list(results) == [""] or (list(results) == places and len(places) > 1),
            {path: name for path, each in results.items() for name in after if after[name] is each},
            frozenset(
                name
                for name, before in call.arrays.items()
                if before is not None and not np.array_equal(_array(after[name]), before, equal_nan=True)
            ),
            frozenset(self._reached(results, leaves) if self._is_torch else call.differentiable),
            any(name.rstrip("_") in SCATTERS for name in log.names),
        )

    def attempt(self, arrays: Mapping[str, Array]) -> float | None:
        """The share of the results that are numbers; None if it refuses these inputs."""
        try:
            found = [_array(each) for _, each in _tensors_in(self._run(self._inputs(arrays)))]
        except Exception:
            return None
        if len(found) != self._count:  # as a split gives for another length
            return None
        return min((float(np.isfinite(each).mean()) for each in found if each.size), default=1)

    def _may_want_a_gradient(self, name: str) -> bool:
        """Batch norm refuses running statistics that do."""
        inputs = self._inputs(self._call.arrays)
        try:
            self._run(inputs | {name: inputs[name].requires_grad_().clone()})
        except RuntimeError as error:
            return "not differentiable" not in str(error)
        return True

    def _inputs(self, arrays: Mapping[str, Array | None]) -> dict[str, Any]:
        make: Any = torch.from_numpy if self._is_torch else np.asarray
        return {name: None if each is None else make(each.copy()) for name, each in arrays.items()}

    def _run(self, inputs: Mapping[str, Any]) -> Any:
        with standing_for(self._call.dtype), Widening(set()):
            return self._calling(self._function, *inputs.values(), **self._call.options)

    def _native_dtypes(self) -> dict[str, str]:
        def native(x: Any, dtype: str) -> Any:
            return x.to(getattr(torch, dtype)) if self._is_torch else x.astype(carrier(dtype))

        call = self._call
        inputs = [
            None if x is None else native(x, call.dtypes[n]) for n, x in self._inputs(call.arrays).items()
        ]
        with contextlib.suppress(Exception):  # not every function has a kernel for each dtype
            results = _tensors_in(self._calling(self._function, *inputs, **call.options)[0])
            return {path: str(each.dtype).removeprefix("torch.") for path, each in results}
        return {}

    @staticmethod
    def _reached(results: Mapping[str, Any], leaves: Mapping[str, Any]) -> list[str]:
        totals = [each.sum() for each in results.values() if each.requires_grad]
        with contextlib.suppress(RuntimeError):  # it has a step without a derivative
            found = torch.autograd.grad(totals, list(leaves.values()), allow_unused=True) if totals else ()
            return [name for name, each in zip(leaves, found, strict=False) if each is not None]
        return []
