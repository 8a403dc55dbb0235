"""Runs in a process of its own, since a user's reference may hang, crash or print like any other code."""

import base64
import inspect
import pickle
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opconform.harness.worker.execute import describe_error
from opconform.reference.comparison import Grade
from opconform.reference.declared.call import Call, Facts, Unusable
from opconform.reference.declared.function import OUTPUT, Untraceable, UserFunction, describe
from opconform.reference.declared.oracle import UserOracle, is_derivative
from opconform.reference.declared.steps import ExtremesDetached, Watch
from opconform.reference.dtypes import Array


def _own_frames(error: Exception) -> str:
    """Where in the user's code. A pickled function keeps its line numbers, but may lose its file's name."""
    ours = tuple(
        str(Path(each).parent) for each in (__file__, inspect.getfile(Call), torch.__file__, np.__file__)
    )
    frames = [
        each for each in traceback.extract_tb(error.__traceback__) if not each.filename.startswith(ours)
    ]
    return "".join(f"  line {each.lineno}, in {each.name}\n" for each in frames[-4:])


class Server:
    """Each request names one of the public methods."""

    def __init__(self, setup: dict[str, Any]) -> None:
        torch.set_num_threads(1)
        torch.backends.cuda.enable_flash_sdp(False)  # on the CPU too: attention then shows its steps
        sys.path.extend(folder for folder in setup["folders"] if folder not in sys.path)
        try:
            self._function = UserFunction(base64.b64decode(setup["pickled"]), setup["results"])
        except Exception as error:
            raise Unusable(f"cannot be loaded in opconform's own interpreter: {describe(error)}") from None
        self._masked: Sequence[str] = setup["masked"]
        self._is_detached = False
        self._oracle: UserOracle | None = None

    def run(self, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
        arguments = pickle.loads(request["arguments"].tobytes())
        try:
            with np.errstate(all="ignore"):
                answer = getattr(self, request["method"])(*arguments)
            yield {"answer": np.frombuffer(pickle.dumps(answer), np.uint8), "done": True}
        except Unusable as error:
            yield {"unusable": str(error), "done": True}
        except Exception as error:
            yield {"error": describe_error(error) | {"traceback": _own_frames(error)}, "done": True}

    def study(self, call: Call) -> Facts:
        """Tries the reference on an ordinary call."""
        function = self._function
        if not function.library:
            function.find_library(call)
        first, second = self.value(call), self.value(call)
        if not np.array_equal(first, second, equal_nan=True):
            raise Unusable("gives another result each time; pass any random numbers in as an input")
        try:
            with Watch(np.inf) as watch:
                exact = function.run(call)
            if first.shape != exact[OUTPUT].shape or not np.allclose(first, exact[OUTPUT], 0.01, 0.01, True):
                raise Untraceable("torch gives another result")
        except (Untraceable, RuntimeError) as error:
            if function.library == "torch":
                raise
            raise Unusable(
                f"cannot be followed step by step, which error bounds and gradients need ({error}); "
                "write that part with other NumPy functions, or the reference in torch"
            ) from None
        dtype = None if first.dtype.kind == "f" else first.dtype.name
        return Facts(dtype, tuple(name for name in exact if name != OUTPUT), watch.steps, watch.most_elements)

    def study_gradient(self, call: Call) -> None:
        function = self._function
        exact = function.run(call)
        self._is_detached |= not is_derivative(function, call, exact)
        detaching = ExtremesDetached()
        with detaching:
            without = function.run(call)
        if detaching.met_one and function.only_shifts is not False:
            function.only_shifts = all(np.allclose(without.get(name, np.nan), x) for name, x in exact.items())

    def value(self, call: Call) -> Array:
        if self._function.library == "numpy":
            return self._function.in_numpy(call)
        return self._function.run(replace(call, differentiable=()))[OUTPUT]

    def native_dtype(self, call: Call) -> str:
        return self._function.run_natively(replace(call, differentiable=()))[1]

    def open(self, call: Call, dtype: str) -> Array:
        """The expected result. The next grades are of this call."""
        self._oracle = UserOracle(self._function, call, dtype, self._masked, self._is_detached)
        return self._oracle.value

    def grade_value(self, observed: Array) -> Grade:
        assert self._oracle is not None
        return self._oracle.grade_value(observed)

    def grade_gradients(self, observed: Mapping[str, Array]) -> Grade:
        assert self._oracle is not None
        return self._oracle.grade_gradients(observed)
