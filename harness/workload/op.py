"""An ATen op as one like those of the catalogue. Its reference is that op itself, in float64 on the CPU."""

import functools
import pickle
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opconform.cases.case import OUTPUT, Case, Tensor
from opconform.cases.layouts import exact_layout
from opconform.cases.op import Op
from opconform.cases.recipe import Form
from opconform.cases.recorded import EXTREME, FAMILY, REAL_STRIDES, TILE, RecordedOp
from opconform.cases.signature import OVERWRITTEN, Input, Signature
from opconform.harness.adapters.torch import aten
from opconform.harness.worker import aten_calls
from opconform.harness.worker.aten_calls import GAPS, LIKE, OVERLOAD
from opconform.reference.declared.call import UserCall
from opconform.reference.dtypes import FORMATS, Array
from opconform.reference.interface import Grader, Reference
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments, Call, NoAnswer, members
from opconform.reference.witnesses import OUTPUT as VALUE
from opconform.reference.witnesses import Allowance

_NEVER_FIRST = ("condition", "indices", "index", "mask", "target")  # the first input's dtype is the case's
_MOST_MEMBERS = 64  # of a list that is written to

_NOT_JUDGED = {
    "it reads or writes a file": "from_file|save",
    "its result is uninitialised memory": r"(new_)?empty(_like|_strided|_permuted)?|resize(_as)?_",
    "it reads memory beyond its input's elements": r"as_strided\w*|_reshape_alias|set_",
}


def why_not_judged(name: str) -> str:
    """Empty if calls of this op can be."""
    packet = aten.packet_of(name)
    if packet is None:
        return "it is no ATen op of opconform's own torch"
    reasons = (reason for reason, names in _NOT_JUDGED.items() if re.fullmatch(names, packet.__name__))
    return next(reasons, "")


def _schemas(name: str) -> list[Any]:
    packet = aten.packet_of(name)
    return [getattr(packet, each)._schema for each in packet.overloads()]


@functools.cache
def written_by(name: str) -> frozenset[str]:
    """The inputs that some overload of this op writes to."""
    listed = ((schema, argument) for schema in _schemas(name) for argument in schema.arguments)
    names = {aten_calls.parameter(each) for schema, each in listed if aten_calls.is_written(schema, each)}
    return frozenset(names | {f"{each}_{place}" for each in names for place in range(_MOST_MEMBERS)})


@functools.lru_cache(256)
def _function(expression: str, names: tuple[str, ...]) -> Any:
    return eval(f"lambda {', '.join(names)}: {expression}", {"torch": torch})


def _evaluate(expression: str, names: tuple[str, ...], *inputs: Any) -> Any:
    return _function(expression, names)(*inputs)


def _outline(arguments: Arguments, dtypes: Mapping[str, str]) -> str:
    return repr(
        [(n, (dtypes[n], x.shape) if n in dtypes else x) for n, x in arguments.items() if n != "dtypes"]
    )


@dataclass(frozen=True)
class AtenReference(Reference):
    """The op is judged as a user's reference would be, by its steps and with the same doubts."""

    name: str
    names: tuple[str, ...]
    results: dict[str, tuple[str, tuple[int, ...]]]  # by the outline of a call: the dtype and the shape

    @property
    def parameters(self) -> dict[str, Any]:
        return dict.fromkeys(self.names)

    def inputs(self, arguments: Arguments) -> tuple[str, ...]:
        """None has a gradient here, since the calls of a backward pass are recorded as ops of their own."""
        return ()

    def _prepared(self, arguments: Arguments, dtypes: Mapping[str, str]) -> tuple[Any, UserCall]:
        from opconform.reference.declared.function import UserFunction  # which imports torch

        names = tuple(dtypes)
        function = functools.partial(_evaluate, aten.expression(self.name, names, arguments), names)
        prepared = UserFunction(pickle.dumps(function), 1)
        prepared.library = "torch"
        return prepared, UserCall({name: arguments[name] for name in names}, dtypes, {})

    def result(self, arguments: Arguments, dtypes: Mapping[str, str]) -> tuple[str, tuple[int, ...]]:
        """The dtype and the shape that plain torch gives."""
        key = _outline(arguments, dtypes)
        if key not in self.results:
            function, call = self._prepared(arguments, dtypes)
            try:
                run, dtype = function.run_natively(call)
            except RuntimeError as error:
                raise ValueError(f"plain torch refuses it: {error}") from None
            self.results[key] = dtype, run[VALUE].shape
        return self.results[key]

    def value(self, call: Call) -> Array:
        function, prepared = self._prepared(call.arguments, call.dtypes)
        value: Array = function.run(prepared)[VALUE]
        return value

    def judge(self, call: Call, precision: str, result_dtype: str, allowances: Sequence[Allowance]) -> Grader:
        from opconform.reference.declared.witnesses import DOUBTS, UserWitnesses
        from opconform.reference.judge import Judge

        function, prepared = self._prepared(call.arguments, call.dtypes)
        try:  # in a model, -inf is a mask
            witnesses = UserWitnesses(function, prepared, precision, list(call.dtypes), is_detached=False)
        except (RuntimeError, IndexError, TypeError) as error:
            raise NoAnswer(f"plain torch cannot run it in float64 ({type(error).__name__})") from None
        return Judge(witnesses, result_dtype, DOUBTS)

    def allows_dtype(self, call: Call, dtype: str) -> bool:
        """Beside a result in halves, a device may keep its statistics in float32."""
        usual, _ = self.result(call.arguments, call.dtypes)
        is_further = type(call.arguments[OUTPUT]) is int and call.arguments[OUTPUT] > 0
        is_statistic = is_further and "backward" not in self.name and len(_schemas(self.name)[0].returns) > 1
        return is_statistic and dtype == "float32" and usual in FORMATS and FORMATS[usual].is_half


@dataclass(frozen=True)
class _AtenSignature(Signature):
    """It lists the inputs that are written to. Only plain torch knows which calls are valid."""

    def allows(self, shapes: Mapping[str, tuple[int, ...]], options: Mapping[str, Any]) -> bool:
        """For a stored case: whether it holds nothing that would be code in the source of its call."""
        output, tile, strides = options[OUTPUT], options[TILE], options[REAL_STRIDES]
        is_tiled = isinstance(tile, tuple) and len(tile) == 2 and options[EXTREME] in aten.EXTREMES
        numbers = [*(tile or ()), *(n for _, each in strides or () for n in each), *(options[GAPS] or ())]
        return (
            options[OVERLOAD] in aten.packet_of(self.name).overloads()
            and (output is None or type(output) is int or output in shapes)
            and (tile is None or is_tiled)
            and all(type(each) is int for each in numbers)
        )


@dataclass(frozen=True, eq=False)
class AtenOp(RecordedOp):
    """It knows the shape of a result without working it out again."""

    reference: AtenReference

    def result_shape(self, case: Case) -> tuple[int, ...]:
        return self.reference.result(case.arguments, case.call.dtypes)[1]


def aten_op(name: str, form: Form, dtypes: Sequence[str], recorded: frozenset[str]) -> AtenOp:
    """`form` builds its cases, with `case_of`."""
    names = list(
        dict.fromkeys(aten_calls.parameter(x) for schema in _schemas(name) for x in schema.arguments)
    )
    inputs = tuple(
        Input(each, (), words=frozenset({OVERWRITTEN})) for each in sorted({*written_by(name), LIKE})
    )
    reference: AtenReference = AtenReference(
        name,
        (*names, LIKE, OVERLOAD, GAPS, OUTPUT, TILE, REAL_STRIDES, EXTREME),
        {},
        differentiable=(),
        result_dtype=lambda dtype, arguments: reference.result(arguments, arguments["dtypes"])[0],
        along=lambda arguments: None,
    )
    lead = " ".join(each for each in names if each not in _NEVER_FIRST)
    return AtenOp(
        name,
        reference,
        replace(form, lead=lead),
        tuple(dtypes),
        family=FAMILY,
        signature=_AtenSignature(name, inputs),
        recorded_dtypes=recorded,
    )


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def dtype_of(call: aten_calls.Call) -> str:
    """That of its first input. A call without one goes by its result."""
    leading = [
        x for name, x in call["tensors"].items() if name not in _NEVER_FIRST and not name[-1].isdigit()
    ]
    return str([*leading, *call["tensors"].values(), *call["results"]][0]["dtype"])


def case_of(op: Op, call: aten_calls.Call, result: Mapping[str, Any], extreme: str | None = None) -> Case:
    """The case that judges one result of a call with its arrays."""
    assert isinstance(op, AtenOp)
    tensors = {
        name: Tensor.of(x["array"], x["dtype"], exact_layout(x["array"].shape, x["strides"], x["offset"]))
        for name, x in call["tensors"].items()
    } or {LIKE: Tensor.of(np.zeros(()), result["dtype"])}
    options = {name: _frozen(each) for name, each in call["options"].items()} | {OUTPUT: result["output"]}
    shape = tuple(result["shape"])
    if "tile" in call:
        strides = _frozen(list(call["real_strides"].items()))
        options |= {TILE: tuple(call["tile"]), REAL_STRIDES: strides, EXTREME: extreme}
        shape = tuple(call["tile"][0] if n == call["tile"][1] else n for n in shape)
    spread = [each for name in op.defaults for each in members(name, tensors) or [name]]
    order = sorted(spread, key=lambda name: name not in op.form.lead.split())
    case = Case(
        op,
        {name: tensors[name] for name in order if name in tensors},
        {name: options.get(name) for name in spread if name not in tensors},
    )
    op.reference.results[_outline(case.arguments, case.call.dtypes)] = result["dtype"], shape
    return case
