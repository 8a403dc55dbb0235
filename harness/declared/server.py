"""Runs in a process of its own, since a user's reference may hang, crash or print like any other code."""

import base64
import inspect
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opconform.harness.declared.example import Example
from opconform.harness.declared.inferred_shapes import Inferred, ShapeReader
from opconform.harness.declared.inferred_values import ValueReader
from opconform.harness.declared.spelling import CONSTANTS, REFERENCE
from opconform.harness.worker.execute import describe_error
from opconform.reference.comparison import UNJUDGED, Grade
from opconform.reference.declared.call import Facts, Survey, Unusable, UserCall
from opconform.reference.declared.function import Calling, Untraceable, UserFunction, as_array, describe
from opconform.reference.declared.probe import Probe
from opconform.reference.declared.steps import ExtremesDetached, StepLog
from opconform.reference.declared.witnesses import DOUBTS, UserWitnesses, is_derivative
from opconform.reference.dtypes import Array
from opconform.reference.judge import Judge
from opconform.reference.witnesses import OUTPUT

_UNLIKELY_SEED = 20_250_613
_CALLING = "<opconform reference call>"


def _own_frames(error: Exception) -> str:
    """Where in the user's code. A pickled function keeps its line numbers, but may lose its file's name."""
    ours = tuple(
        str(Path(each).parent) for each in (__file__, inspect.getfile(UserCall), torch.__file__, np.__file__)
    )
    frames = [
        each
        for each in traceback.extract_tb(error.__traceback__)
        if not each.filename.startswith((*ours, _CALLING))
    ]
    return "".join(f"  line {each.lineno}, in {each.name}\n" for each in frames[-4:])


class Server:
    """Each request names one of the public methods."""

    def __init__(self, setup: dict[str, Any]) -> None:
        torch.set_num_threads(1)
        torch.backends.cuda.enable_flash_sdp(False)  # on the CPU too: attention then shows its steps
        sys.path.extend(folder for folder in setup["folders"] if folder not in sys.path)
        self._pickled = {name: base64.b64decode(each) for name, each in setup["pickled"].items()}
        try:
            self._parts = {name: pickle.loads(each) for name, each in self._pickled.items()}
        except Exception as error:
            raise Unusable(f"cannot be loaded in opconform's own interpreter: {describe(error)}") from None
        self._library: str | None = setup["library"]
        self._detached: set[int] = set()  # the results whose gradient is not their derivative
        self._judge: Judge | None = None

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

    def _calling(self, template: str, names: Sequence[str]) -> Calling:
        source = f"lambda {REFERENCE}, /, {', '.join(names)}: {template.format_map({n: n for n in names})}"
        calling: Calling = eval(
            compile(source, _CALLING, "eval"), {"torch": torch, CONSTANTS: self._parts["constants"]}
        )
        return calling

    def survey(self, template: str, call: UserCall) -> Survey:
        calling = self._calling(template, [*call.arrays, *call.options])
        self._probe = Probe(self._pickled["reference"], calling, call, self._library)
        return self._probe.survey()

    def infer(self, example: Example, scatters: bool, is_told: bool, taken: Sequence[str]) -> Inferred:
        """For the call of the last survey. If the user has told the shapes, no other is tried."""
        attempt = (lambda arrays: None) if is_told else self._probe.attempt
        reader = ValueReader(example, self._probe.attempt, scatters)
        readings = {name: reader.read(name) for name in example.tensors}
        shapes, bounds = ShapeReader(example, readings, attempt).shapes([*taken, *example.tensors])
        indices = {n: f"index({', '.join([bounds[n], *map(str, readings[n].also)])})" for n in bounds}
        return {name: (shapes[name], indices.get(name, each.word)) for name, each in readings.items()}

    def declare(self, template: str, names: Sequence[str], results: int, masked: Sequence[str]) -> None:
        """Comes before any of the following."""
        self._function = UserFunction(self._pickled["reference"], results, self._calling(template, names))
        self._masked = masked

    def make(self, name: str, seed: int, lengths: Mapping[str, Any]) -> Array:
        torch.manual_seed(seed)
        made = self._parts["make"][name](np.random.default_rng(seed), dict(lengths))
        array = as_array(made) if isinstance(made, torch.Tensor) else np.asarray(made)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"it returns {type(made).__name__}, not an array")
        return array

    def study(self, call: UserCall) -> Facts:
        """Tries the reference on an ordinary call."""
        function = self._function
        if not function.library:
            function.find_library(call, self._library)
        torch.manual_seed(_UNLIKELY_SEED)
        state = torch.get_rng_state()
        first, second = self.value(call), self.value(call)
        is_random = not torch.equal(state, torch.get_rng_state())
        if not np.array_equal(first, second, equal_nan=True):
            raise Unusable(
                "gives another result each time; pass any random numbers in as an input, "
                "have the function return its mask, or call eval() on a module"
            )
        try:
            with StepLog(np.inf) as watch:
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
        if dtype is None and not call.floats:
            dtype = self.native_dtype(call)
        reached = tuple(name for name in exact if name != OUTPUT)
        sees_strides = is_random or any(name.startswith("as_strided") for name in watch.names)
        return Facts(dtype, reached, watch.steps, watch.most_elements, sees_strides)

    def study_gradient(self, call: UserCall) -> None:
        function = self._function
        exact = function.run(call)
        if np.isfinite(exact[OUTPUT]).all() and not is_derivative(function, call, exact):
            self._detached.add(call.result)
        detaching = ExtremesDetached()
        with detaching:
            without = function.run(call)
        if detaching.met_one and function.only_shifts is not False:
            function.only_shifts = all(np.allclose(without.get(name, np.nan), x) for name, x in exact.items())

    def value(self, call: UserCall) -> Array:
        if self._function.library == "numpy":
            return self._function.in_numpy(call)
        return self._function.run(replace(call, differentiable=()))[OUTPUT]

    def native_dtype(self, call: UserCall) -> str:
        return self._function.run_natively(replace(call, differentiable=()))[1]

    def open(self, call: UserCall, precision: str, result_dtype: str) -> Array:
        """The expected result. The next grades are of this call."""
        is_detached = not self._detached.isdisjoint((call.result, *call.joined))
        witnesses = UserWitnesses(self._function, call, precision, self._masked, is_detached)
        self._judge = Judge(witnesses, result_dtype, DOUBTS)
        return witnesses.value

    def grade_value(self, observed: Array) -> Grade:
        return self._unless_it_raises(Judge.grade_value, observed)

    def grade_gradients(self, observed: Mapping[str, Array]) -> Grade:
        return self._unless_it_raises(Judge.grade_gradients, observed)

    def _unless_it_raises(self, grade: Callable[[Judge, Any], Grade], observed: Any) -> Grade:
        """Moved inputs may leave the reference's domain, or change the shape of its result."""
        assert self._judge is not None
        try:
            return grade(self._judge, observed)
        except Unusable:
            raise
        except Exception:
            return UNJUDGED
