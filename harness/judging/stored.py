"""Cases to and from the form that reports and baselines store, and as one line for people."""

import math
import re
from dataclasses import replace
from typing import Any

from opconform.cases import manners
from opconform.cases.array_text import exact_text, pieces, values_from_text, values_to_text
from opconform.cases.case import LIKE, OUTPUT, Case, Manner, Tensor
from opconform.cases.catalogue import CATALOGUE
from opconform.cases.layouts import FURTHER_LAYOUTS, LAYOUTS, exact_strides, memory_order
from opconform.cases.op import Op
from opconform.harness.judging.features import features_of
from opconform.harness.judging.words import array_text
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reference.formulas.collectives import OPERATIONS
from opconform.reference.record import members
from opconform.reports.record import StoredArray, StoredCase

_WORD = re.compile(r"[\w-]+", re.ASCII)


def _store_array(tensor: Tensor) -> StoredArray:
    text = values_to_text(tensor.values, tensor.dtype)
    return StoredArray(tensor.dtype, tensor.values.shape, text, tensor.layout)


def store(case: Case) -> StoredCase:
    cotangents = []
    if case.cotangent is not None:
        cotangents.append(_store_array(Tensor(case.cotangent, case.dtype, case.cotangent_layout)))
    arrays = {name: _store_array(tensor) for name, tensor in case.tensors.items()}
    # Strict JSON has no infinity, which an option such as a norm's order may be.
    options = {
        name: {"float": str(v)} if v in (math.inf, -math.inf) else v for name, v in case.options.items()
    }
    other, out = store(case.other) if case.other else None, _store_array(case.out) if case.out else None
    manner = case.manner.value, list(case.operands), other, out
    return StoredCase(case.op.name, arrays, options, cotangents, case.invalid, *manner)


def _restore_array(stored: StoredArray) -> Tensor:
    exact = exact_strides(stored.layout)
    is_known = len(exact[0]) == len(stored.shape) if exact else stored.layout in (*LAYOUTS, *FURTHER_LAYOUTS)
    if stored.dtype not in ALL_DTYPES or not is_known:
        raise ValueError(f"unknown dtype {stored.dtype!r} or layout {stored.layout!r}")
    return Tensor(values_from_text(stored.values, stored.dtype, stored.shape), stored.dtype, stored.layout)


def _restore_option(value: Any) -> Any:
    if isinstance(value, dict):
        return float(str(value.get("float")))
    return tuple(map(_restore_option, value)) if isinstance(value, list) else value


def restore(stored: StoredCase, op: Op) -> Case:
    """Raises ValueError if the stored case is no call of `op`."""
    parameters = [
        each for name in (*op.required, *op.defaults) for each in members(name, stored.arrays) or [name]
    ]
    parameters += [LIKE] * (not op.form.has_input)
    expected = parameters + [OUTPUT] * op.reference.has_several(stored.options)
    if sorted([*stored.arrays, *stored.options]) != sorted(expected) or not stored.arrays:
        raise ValueError(f"the arguments do not fit {op.name}{op.usage}")
    options = {
        name: value if name in op.list_options else _restore_option(value)
        for name, value in stored.options.items()
    }
    order = sorted(parameters, key=lambda name: name not in op.form.lead.split())
    tensors = {name: _restore_array(stored.arrays[name]) for name in order if name in stored.arrays}
    case = Case(
        op,
        tensors,
        options,
        invalid=stored.invalid,
        manner=Manner(stored.manner),
        operands=tuple(stored.operands),
        other=restore(stored.other, op) if stored.other else None,
        out=_restore_array(stored.out) if stored.out else None,
    )
    if not stored.cotangents:
        return case
    cotangent = _restore_array(stored.cotangents[0])
    return replace(case, cotangent=cotangent.values, cotangent_layout=cotangent.layout)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _require_literals(case: Case) -> None:
    """Adapters write options into the source that a worker runs, some without quotes, as in x[1:3]."""
    op = case.op
    for name, value in case.options.items():
        if name == OUTPUT:
            continue  # only ever looked up
        if isinstance(value, str):
            levels = [level for factor in op.factors if factor.name == name for level in factor.levels]
            is_a_word = isinstance(op.defaults.get(name), str) and _WORD.fullmatch(value) is not None
            # A collective's becomes the name of an attribute.
            fits = value in OPERATIONS if op.on_ranks else is_a_word or value in levels
        else:
            fits = _is_plain(value) or value in (math.inf, -math.inf)
        if not fits:
            raise ValueError(f"{value!r} is no value for the option {name} of {op.name}")


def check_arrays(stored: StoredCase) -> None:
    """Raises ValueError. That much can be told before a target file has said what its ops are."""
    for array in (*stored.arrays.values(), *stored.cotangents, *filter(None, [stored.out])):
        _restore_array(array)
    if stored.other is not None:
        check_arrays(stored.other)


def check(stored: StoredCase, op: Op) -> None:
    """Raises ValueError unless the case can be run and judged as a call of `op`."""
    if stored.op != op.name:
        raise ValueError(f"the case is a call of {stored.op!r}, not of {op.name!r}")
    if stored.other is not None:
        check(stored.other, op)
    try:
        case = restore(stored, op)
        shapes = {name: tensor.values.shape for name, tensor in case.tensors.items()}
        if not op.is_users:  # whose options are any text that it lists, and are always quoted
            _require_literals(case)
        elif op.signature and not case.invalid and not op.signature.allows(shapes, case.options):
            raise ValueError("its shapes or options are not as declared")
        ranks = [(each.layout, each.values.ndim) for each in case.tensors.values()]
        if any(len(memory_order(layout, rank)) not in (0, rank) for layout, rank in ranks):
            raise ValueError("a layout does not fit its array's rank")
        if not manners.is_consistent(case):
            raise ValueError(f"the case does not fit the manner {stored.manner!r}")
        features_of(case)
        if not case.invalid:
            op.result_shape(case)
    except (ArithmeticError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"the case is no valid call of {op.name} ({error})") from None


def check_in_catalogue(stored: StoredCase, name: str) -> None:
    if name not in CATALOGUE:
        raise ValueError(f"unknown op {name!r}")
    check(stored, CATALOGUE[name])


def call_text(case: Case, with_values: bool = False) -> str:
    """mean(float32[1, 1], axis=None, keepdims=True)"""
    op = case.op

    def text(name: str) -> Any:
        if listed := members(name, case.tensors):
            return f"[{', '.join(map(text, listed))}]"
        tensor = case.tensors.get(name)
        if tensor is None:
            return repr(case.options[name])
        described = f"{tensor.dtype}{list(tensor.values.shape)}"
        if tensor.layout != "contiguous":
            described = f"{tensor.layout} {described}"
        if not with_values or not tensor.values.size:
            return described
        pattern, count = next(pieces(tensor.values))
        is_constant = (pattern.size, count) == (1, tensor.values.size)
        shown = (
            exact_text(pattern.item(), tensor.dtype)
            if is_constant
            else array_text(tensor.values, tensor.dtype)
        )
        return f"{described} of {shown}"

    shown = [name for name in op.defaults if name == "axis" or name in op.changed_options(case)]
    given = [name for name in op.required if not (op.signature and name in op.signature.returned)]
    arguments = [*map(text, given), *(f"{name}={text(name)}" for name in shown)]
    label = case.options.get(OUTPUT)
    picked = "" if label is None else f"[{label}]" if isinstance(label, int) else f".{label}"
    picked = f" [{label}]" if " " in picked else picked  # a quantity, such as Q @ R
    handed = "" if case.cotangent_layout == "contiguous" else f" [{case.cotangent_layout} cotangent]"
    manner = f" [{manners.described(case)}]" if case.manner else ""
    return f"{case.op.name}({', '.join(arguments)}){picked}{handed}{manner}"
