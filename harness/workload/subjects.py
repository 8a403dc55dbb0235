"""Sorts the recorded calls of one op into those that can be judged and those that cannot."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opconform.harness.adapters.torch import aten
from opconform.harness.worker import aten_calls
from opconform.harness.worker.aten_calls import OVERLOAD, Call
from opconform.harness.workload.op import why_not_judged
from opconform.harness.workload.plain_torch import PlainTorch
from opconform.harness.workload.recording import Recording
from opconform.reference.lazy import torch

_MOST_WHOLE = 2**23  # elements in the inputs and one result. Judging takes about 100 bytes for each
_MOST_RESULTS = 8  # of one call, such as the slices from `unbind`; the first and last ones are judged


class Omission(NamedTuple):
    """Why a call is not judged."""

    reason: str
    is_gap: bool  # rather than a call that has no one right answer


@dataclass(frozen=True, eq=False)
class Subject:
    """One result of one recorded call."""

    recorded: Call
    call: Call  # the same, or a few rows of it
    result: Mapping[str, Any]
    extreme: str | None = None


@dataclass
class Sorted:
    """The calls of one op."""

    subjects: list[Subject] = field(default_factory=list)
    omitted: list[tuple[Call, Omission]] = field(default_factory=list)


def _is_random(call: Call) -> bool:
    """Attention and recurrent layers are tagged as random, but are so only with dropout."""
    function = getattr(aten.packet_of(call["op"]), call["options"][OVERLOAD])
    rates = [each.name for each in function._schema.arguments if each.name.startswith("dropout")]
    is_tagged = torch.Tag.nondeterministic_seeded in function.tags
    return is_tagged and (not rates or any(call["options"].get(name) for name in rates))


def _omission(call: Call) -> Omission | None:
    if reason := why_not_judged(call["op"]):
        return Omission(reason, is_gap=aten.packet_of(call["op"]) is None)
    if "unfit" in call:
        return Omission(call["unfit"], is_gap="refuses" not in call["unfit"])
    if call["options"][OVERLOAD] not in aten.packet_of(call["op"]).overloads():
        return Omission("opconform's own torch lacks that overload", is_gap=True)
    if _is_random(call):
        return Omission("it is random", is_gap=False)
    return None if call["results"] else Omission("it gives no tensor", is_gap=False)


def _subjects(
    call: Call, result: Mapping[str, Any], recording: Recording, plain: PlainTorch
) -> Iterator[Subject]:
    """None if the call is too large, and no length of it can be stood for by a few rows."""
    if aten_calls.size([*call["tensors"].values(), result]) > _MOST_WHOLE:
        for cut in aten_calls.cuts(recording.loaded(call), [result]) if call["is_whole"] else call["cuts"]:
            tile, length = cut["tile"]
            is_small = (
                result["shape"].count(length) == 1
                and aten_calls.size([result]) * tile <= _MOST_WHOLE * length
            )
            if is_small and plain.repeats(recording.loaded(cut), result["output"]):
                yield from (Subject(call, cut, result, extreme) for extreme in aten.EXTREMES)
                return
    if call["is_whole"] and aten_calls.size([result]) <= _MOST_WHOLE:
        yield Subject(call, call, result)


def sort(calls: list[Call], recording: Recording, plain: PlainTorch) -> Sorted:
    found = Sorted()
    for call in calls:
        if omission := _omission(call):
            found.omitted.append((call, omission))
            continue
        results = call["results"]
        results = results if len(results) <= _MOST_RESULTS else [*results[: _MOST_RESULTS - 2], *results[-2:]]
        by_result = [list(_subjects(call, result, recording, plain)) for result in results]
        found.subjects += [each for subjects in by_result for each in subjects]
        if not all(by_result):
            found.omitted.append(
                (call, Omission("it is too large, and has no independent rows", is_gap=True))
            )
    return found
