"""A user's example call with a name for each of its parts, among them the state of a module."""

import itertools
import keyword
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opconform.cases.arithmetic import Mistake
from opconform.cases.case import Tensor
from opconform.cases.layouts import layout_of
from opconform.cases.parsing import TAKEN
from opconform.reference.dtypes import ALL_DTYPES, dtype_name

Described = Mapping[str, Any]  # by the target's worker


@dataclass(frozen=True)
class Argument:
    """One argument of the call."""

    key: int | str | None  # its place or keyword in the example; None if it is the whole example
    name: str
    template: str  # empty for an object that is passed on as it is


@dataclass
class Example:
    """Tensors become inputs, and plain values options."""

    arguments: list[Argument] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    wanting: set[str] = field(default_factory=set)  # a gradient
    numbers: set[int] = field(default_factory=set)  # in its other arguments, where they may be lengths
    state: dict[str, str] = field(default_factory=dict)  # by input, the name that a module has for it
    buffers: set[str] = field(default_factory=set)

    def add(self, name: str, described: Described) -> None:
        dtype, array = dtype_name(described["dtype"]), described.get("array")
        if dtype is None or dtype not in ALL_DTYPES or array is None:
            shown = described["dtype"].removeprefix("torch.")
            raise Mistake(f"{name} is {shown}, but an input is dense and one of {', '.join(ALL_DTYPES)}")
        self.tensors[name] = Tensor.of(array, dtype, layout_of(array.shape, tuple(described["strides"])))
        self.wanting |= {name} if described["wants_gradient"] else set()

    def free_name(self, wanted: str) -> str:
        name = re.sub(r"\W", "_", wanted, flags=re.ASCII).strip("_")
        name = name if name[:1].isalpha() else f"layer{name}"
        taken = {*TAKEN, *self.tensors, *self.options, *(each.name for each in self.arguments)}
        while keyword.iskeyword(name) or {name, f"{name}_0", name.removesuffix("_0")} & taken:
            name += "_"
        return name


def positional_names(parameters: Sequence[Sequence[Any]] | None) -> list[str]:
    return [name for name, kind, _ in parameters or () if kind.startswith("POSITIONAL")]


def _leaves(value: Any) -> Iterator[Any]:
    for each in value if isinstance(value, list) else [value]:
        yield from _leaves(each) if isinstance(each, list) else [each]


def _is_option(argument: Described) -> bool:
    """A list would come back as a tuple."""
    leaves = list(_leaves(argument["value"]))
    return not argument["is_list"] and not any(isinstance(x, dict) or x != x or x == "..." for x in leaves)


def read(arguments: Sequence[Described], names: Sequence[str], input_names: Sequence[str] = ()) -> Example:
    """`names` are those of the parameters by position. `input_names` go before them, for the tensors."""
    example, renamed = Example(), iter(input_names)
    for place, argument in enumerate(arguments):
        key, tensors = argument["key"], argument.get("tensors")
        wanted = key if isinstance(key, str) else names[place] if place < len(names) else f"arg{place}"
        name = example.free_name(wanted)
        if tensors is None:
            example.numbers |= {each for each in _leaves(argument["value"]) if type(each) is int}
            example.options |= {name: argument["value"]} if _is_option(argument) else {}
            template = f"{{{name}}}" * _is_option(argument)
        else:
            usual = [f"{name}_{n}" for n in range(len(tensors))] if argument["brackets"] else [name]
            members = [next(renamed, each) for each in usual]
            for member, tensor in zip(members, tensors, strict=True):
                example.add(member, tensor)
            template = ", ".join(f"{{{each}}}" for each in members)
            if brackets := argument["brackets"]:
                template = f"{brackets[0]}{template},{brackets[1]}"
        example.arguments.append(Argument(key, name, template))
    if not example.tensors:
        raise Mistake("the example must be a tuple of the call's arguments, with a tensor among them")
    return example


def _parameters_in(state: Described) -> dict[str, list[int]]:
    return {
        name: list(getattr(x.get("array"), "shape", ())) for name, x in state.items() if x["is_parameter"]
    }


def _require_alike(ours: Described, theirs: Described) -> None:
    found, wanted = _parameters_in(ours), _parameters_in(theirs)
    for name in itertools.chain(wanted, found):
        if found.get(name) != wanted.get(name):
            raise Mistake(
                f"parameters are matched by name and shape, but the function has {found or 'none'} "
                f"and the reference {wanted or 'none'}"
            )


def add_state(example: Example, function: Described, reference: Described) -> None:
    """What both sides have. A side that is no module takes it by keyword, with _ for each dot."""
    sides = {"reference": reference, "function": function}
    states = [side["state"] for side in sides.values() if "state" in side]
    if len(states) == 2:
        _require_alike(function["state"], reference["state"])
    for dotted, described in states[0].items() if states else ():
        name = example.free_name(dotted)
        lacking = [role for role, side in sides.items() if not _has(side, dotted, name)]
        if lacking and described["is_parameter"]:
            raise Mistake(f"the {lacking[0]} is no module, so it needs a parameter {name!r} for {dotted!r}")
        if not lacking:
            example.add(name, described)
            example.state[name] = dotted
            example.buffers |= set() if described["is_parameter"] else {name}


def _has(side: Described, dotted: str, name: str) -> bool:
    taken: Collection[str] = [
        each if kind != "VAR_KEYWORD" else name for each, kind, _ in side["parameters"] or ()
    ]
    return dotted in side["state"] if "state" in side else name in taken
