"""Who is to blame when a call gives no result: the op, its inputs, the device, or nobody."""

import re
from collections.abc import Mapping
from typing import Any

from opconform.cases.case import OUTPUT, Case, Manner
from opconform.cases.large import MOST_ORDINARY
from opconform.cases.manners import RULES
from opconform.cases.recorded import RecordedOp
from opconform.harness.adapters import collectives
from opconform.harness.adapters.framework import Framework
from opconform.harness.judging.checks import NO_BACKWARD
from opconform.harness.judging.observation import Error, Observation, Stage
from opconform.harness.judging.verdict import Death, Excuse, Why
from opconform.harness.worker.interpreting import Spared, TooSlow
from opconform.reference.dtypes import ALL_DTYPES, dtype_name

# After these a CUDA or ROCm context is of no more use, whichever call reports them.
RUINOUS = re.compile(
    r"illegal (memory access|instruction|address)|device-side assert|misaligned address|launch fail"
    r"|(CUDA_ERROR|cudaError|hipError)_?(ILLEGAL|LAUNCH_?FAIL|ASSERT|MISALIGNED)|memory access fault",
    re.IGNORECASE,
)
# These are about the machine. No case here is large enough to fill a device.
_DEVICE_TROUBLE = re.compile(
    r"(CUDA|HIP|MPS|XPU|GPU).{0,40}out.of.memory|out of memory error on GPU|RESOURCE_EXHAUSTED"
    r"|_STATUS_(ALLOC_FAILED|NOT_INITIALIZED)|no (CUDA|ROCm)-capable device|busy or unavailable"
    r"|uncorrectable ECC|CUDA (error: |driver )initialization|driver version is insufficient",
    re.IGNORECASE,
)
_NO_MEMORY = re.compile(
    r"MemoryError|out.of.memory|(can't|cannot|unable to|failed to) allocate|bad_alloc", re.I
)
# An op that overwrites an input has a finding for that, and autograd then refuses to record it.
_CHANGES_A_LEAF = re.compile(r"leaf Var.*in-?place", re.IGNORECASE)
_ABOUT_A_DTYPE = re.compile("|".join(("dtype", *ALL_DTYPES)), re.IGNORECASE)
_NO_ATTRIBUTE = re.compile(r"^(module )?.*?has no attribute '(\w+)'")
_LONGEST_REASON = 2000
_NEEDS_A_GPU = re.compile(r"cuda|nvidia|\bgpu\b|SimpleNamespace", re.IGNORECASE)  # the last is our driver
_NO_BACKWARD = re.compile(
    r"no autograd formula|derivative for .* is not implemented|on Tensor that requires grad"
    r"|must implement (either )?the backward|don't support automatic differentiation"
)
_GUARDS = ("AssertionError", "ValueError", "TypeError")


def ruins_the_device(error: Error) -> bool:
    return bool(error.get("ruined") or RUINOUS.search(error["message"]))


def is_device_trouble(error: Error) -> bool:
    return bool(_DEVICE_TROUBLE.search(error["message"]))


def gists(framework: Framework, error: Error) -> dict[str, str]:
    """An error in one line, short and whole."""
    match = re.search(framework.message, error["message"], re.DOTALL) if framework.message else None
    text = " ".join((match.group(1) if match else error["message"]).split())
    texts = {"gist": text[:157] + "..." if len(text) > 160 else text, "whole_gist": text}
    return {name: f"{error['type']}: {each}".removesuffix(": ") for name, each in texts.items()}


def excuse_for_inputs(
    framework: Framework, case: Case, inputs: Mapping[str, Mapping[str, Any]]
) -> Excuse | None:
    """For inputs that came out otherwise than they were asked for."""
    for name, made in inputs.items():
        given = case.tensors[name]
        if dtype_name(made.get("dtype")) not in (None, given.dtype):
            return Excuse(Why.REFUSED, f"{given.dtype} inputs become {dtype_name(made['dtype'])}")
        # A framework's own fault in making a view is nothing that the user could repair.
        why = Why.UNMADE if given.layout == "contiguous" or framework.has_view_hook else Why.REFUSED
        why = Why.NOT_OFFERED if case.has_further_layout else why
        if made.get("shape") not in (None, list(given.values.shape)):
            return Excuse(why, f"a {given.values.ndim}-D input changes shape as it is made")
        if not made["faithful"]:
            return Excuse(why, f"a {given.layout} {given.dtype} input changes value as it is made")
    return None


def excuse_for_error(
    framework: Framework, error: Error, stage: str, call: str, on_ranks: bool
) -> Excuse | None:
    """None if the error is the op's own answer. `call` is the source that ran."""
    text = error["whole_gist"][:_LONGEST_REASON]
    if error["fell_back"]:
        return Excuse(Why.FALLBACK, text.partition(": ")[2])
    if stage in (Stage.INPUT, Stage.COTANGENT):
        deliberate = error["not_implemented"] or _lacks_kernel(framework, error, on_ranks=False)
        noun = "an input" if stage == Stage.INPUT else "the cotangent"
        if error.get("in_view") and not framework.has_view_hook:  # as Paddle slices no more than six axes
            return Excuse(Why.REFUSED, f"{noun} cannot be made as a view: {text}")
        return Excuse(
            Why.REFUSED if deliberate else Why.UNMADE, f"{noun} cannot be made or read back: {text}"
        )
    if framework.varies_by_release and stage == Stage.FORWARD and _lacks_function(error, call):
        return Excuse(Why.NO_FUNCTION, text)
    if _lacks_kernel(framework, error, on_ranks) or _is_deliberate(framework, error, stage):
        return Excuse(Why.REFUSED, text)
    return None


def excuse_for_manner(framework: Framework, case: Case, error: Error, stage: str) -> Excuse | None:
    """For a manner of calling that a target may refuse with any error, as long as it is not silent."""
    if error.get("in_view") and case.has_further_layout:
        return Excuse(Why.NOT_OFFERED, "the framework cannot make this view")
    if not case.manner or stage in (Stage.INPUT, Stage.COTANGENT):
        return None
    rules, is_form = RULES[case.manner], case.manner in (Manner.OUT, Manner.IN_PLACE)
    tensors = [*case.tensors.values(), *filter(None, [case.out])]
    is_plainest_form = all(each.layout == "contiguous" for each in tensors) and (
        case.manner is Manner.IN_PLACE or (case.out and case.out.values.shape == case.op.result_shape(case))
    )
    if (
        stage in (Stage.OTHER, rules.may_raise)
        or (is_form and not (framework.forms.are_promised and is_plainest_form))
        or _CHANGES_A_LEAF.search(error["message"])
    ):
        return Excuse(Why.NOT_OFFERED, f"refuses when {rules.group}")
    return None


def excuse_for_interpreting(error: Error) -> Excuse | None:
    """For what keeps a Triton kernel from running on the CPU."""
    if not error["is_interpreted"]:
        return None
    why = {Spared.__name__: Why.NO_ROOM, TooSlow.__name__: Why.TOO_SLOW}.get(error["type"])
    if why and error["fell_back"]:
        return Excuse(why, error["message"])
    last_line = error["traceback"].rpartition(" line ")[2]
    if not error["fell_back"] and _NEEDS_A_GPU.search(f"{error['message']} {last_line}"):
        return Excuse(Why.FALLBACK, f"it needs a GPU ({error['gist']})")
    return None


def lacks_backward(seen: Observation) -> bool:
    return bool(seen.error and seen.is_past_forward and _NO_BACKWARD.search(seen.error["message"]))


def excuse_beyond_the_example(framework: Framework, case: Case, seen: Observation) -> Excuse | None:
    """A function that is known by one call has promised no others, as long as it refuses them loudly."""
    error, op = seen.error, case.op
    if error and isinstance(op, RecordedOp) and case.may_be_spared:
        if case.dtype not in op.recorded_dtypes:
            return Excuse(Why.NOT_OFFERED, "refuses another dtype than the script's")
        if not all(each.values.size for each in case.tensors.values()):
            return Excuse(Why.NOT_OFFERED, "refuses an empty input")
    if not (error and op.example):
        return None
    withheld = {name for label, name in op.withheld if label == case.options.get(OUTPUT)}
    if withheld and _NO_BACKWARD.search(error["message"]):
        return (
            Excuse(Why.REFUSED, NO_BACKWARD) if seen.is_past_forward else Excuse(Why.NOT_OFFERED, NO_BACKWARD)
        )
    if any(x.dtype != op.example.get(name, x).dtype for name, x in case.tensors.items()):
        return Excuse(Why.NOT_OFFERED, "refuses another dtype than the example's")
    if not all(each.values.size for each in case.tensors.values()):
        return Excuse(Why.NOT_OFFERED, "refuses an empty input")
    is_own = error["raised_by"] not in ("", "numpy", *framework.beneath)
    if is_own and case.may_be_spared and case.first.values.size > MOST_ORDINARY:
        return Excuse(Why.NOT_OFFERED, "refuses an input far larger than the example's")
    if is_own and error["type"] in _GUARDS:
        return Excuse(Why.REFUSED, error["whole_gist"][:_LONGEST_REASON])
    return None


def excuse_for_size(case: Case, seen: Observation) -> Excuse | None:
    """On a large input, slow cannot be told from hung. That is a gap, and under --huge to be expected."""
    death = seen.died.death if seen.died else None
    if case.is_huge:
        is_killed = death in (Death.OUT_OF_MEMORY, Death.TIMEOUT) or "SIGKILL" in str(seen.died)
        if is_killed or (seen.error and _NO_MEMORY.search(f"{seen.error['type']} {seen.error['message']}")):
            return Excuse(Why.NO_ROOM, "there is not the memory or the time for so large an input")
    elif death is Death.TIMEOUT and case.first.values.size > MOST_ORDINARY:
        return Excuse(Why.TOO_SLOW, f"a large input {seen.died}")
    return None


def _lacks_kernel(framework: Framework, error: Error, on_ranks: bool) -> bool:
    patterns = filter(None, [framework.no_kernel, collectives.REFUSAL * on_ranks])
    return any(re.search(each, error["message"]) for each in patterns)


def _lacks_function(error: Error, call: str) -> bool:
    """One that the adapter names, rather than one that the framework misses somewhere inside."""
    match = _NO_ATTRIBUTE.match(error["message"]) if error["type"] == "AttributeError" else None
    return bool(match and re.search(rf"\.{match[2]}{'[.(]' if match[1] else '[(]'}", call))


def _is_deliberate(framework: Framework, error: Error, stage: str) -> bool:
    """A framework raises NotImplementedError for a user's slips too, such as a misspelt `forward`."""
    if not (error["not_implemented"] and framework.may_refuse):
        return False
    is_the_frameworks = stage == Stage.FORWARD and error["raised_by"] in framework.beneath
    return not is_the_frameworks or bool(_ABOUT_A_DTYPE.search(error["message"]))
