"""Puts a repro together. Nothing here runs anything."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from opconform.cases.case import Case
from opconform.harness.adapters.framework import EAGER, Idiom
from opconform.harness.adapters.torch import TORCH, WATCHFUL_VJP
from opconform.harness.judging.verdict import Aspect, Death, Failure, Verdict
from opconform.harness.repro import guards, loading
from opconform.harness.repro.assertion import judging
from opconform.harness.repro.steps import Steps
from opconform.harness.trials.target import Target
from opconform.harness.worker.execute import POISON
from opconform.reference.dtypes import FORMATS
from opconform.reports.record import Finding
from opconform.reports.text import when_text

_STANDARD = "ctypes math os re resource signal socket subprocess sys tempfile time"
_INTERPRETER = (
    "from opconform.harness.worker import interpreting; interpreting.switch_on()  # Triton on the CPU"
)


@dataclass(frozen=True)
class Shown:
    """The one failing case that a repro makes."""

    case: Case
    verdict: Verdict
    failure: Failure
    after: Sequence[Case] = ()  # the earlier calls that it needs
    is_steady: bool = True


def _may_be_unwritten(shown: Shown) -> bool:
    """Whether it shows what the worker fills fresh memory with: all bits set, which halves lose in a cast."""
    miss, dtype = shown.failure.miss, shown.case.dtype
    if miss is None:
        return shown.failure.death is Death.CRASH
    if isinstance(miss.observed, int):
        return miss.observed in (-1, 255, True)
    return shown.failure.shows_poison or (
        math.isnan(miss.observed) and dtype in FORMATS and FORMATS[dtype].is_half
    )


def _earlier_call(target: Target, case: Case, idiom: Idiom | None) -> list[str]:
    steps = Steps(target, case, case.cotangent is not None and target.framework.vjp is not None, idiom)
    lines = ["# An earlier call, without which the fault does not show.", *steps.inputs(), *steps.forward()]
    lines += [steps.lists("result")] * (not case.op.on_ranks and (idiom is None or idiom.is_lazy))
    if steps.has_backward:
        making, cotangent = steps.cotangent(case.op.result_shape(case), case.dtype)
        lines += making + steps.backward(cotangent)
    return [*lines, ""]


def _defined_once(lines: list[str]) -> list[str]:
    """As in the worker, calls with one source share one function, and what has been compiled for it."""
    definitions = [line for line in lines if line.startswith("def call(")]
    repeated = [each for each in dict.fromkeys(definitions) if definitions.count(each) > 1]
    found = []
    for place, line in enumerate(lines):
        if line not in repeated:
            found.append(line)
        else:
            name = f"call_{repeated.index(line) + 1}"
            found += [f"call = {name}"] if line in lines[:place] else [line, f"{name} = call"]
    return found


def _with_imports(code: str) -> str:
    modules = [name for name in _STANDARD.split() if re.search(rf"(?<![\w.]){name}\.\w", code)]
    lines = [f"import {', '.join(modules)}"] * bool(modules)
    lines += ["import numpy as np"] * bool(re.search(r"(?<![\w.])np\.\w", code))
    return "\n".join([*lines, code])


def code(
    target: Target, shown: Shown, idiom: Idiom | None = None, expression: str = "", poisons: bool = False
) -> str:
    """All of a repro but its heading and the loading of a target file.

    Without an idiom it does exactly what the worker did, and guards against a hang or a quiet exit.
    """
    case, failure, framework = shown.case, shown.failure, target.framework
    steps = Steps(target, case, failure.backward, idiom, expression, shown.verdict.changed)
    lines = [line for each in shown.after for line in _earlier_call(target, each, idiom)] + steps.inputs()
    lines = _defined_once(lines)
    judged = judging(steps, failure, shown.verdict)
    if idiom:
        setup = [idiom.setup, framework.before_a_crash * failure.aspect.is_fatal]
        setup += [target.spelling.full_precision, target.mode.setup]
        guard, text = "", "\n".join(lines + judged)
    else:
        setup = [target.spelling.setup_source(case.op.on_ranks)]
        guard, text = guards.around(steps, failure, lines, judged, shown.is_steady)
    if not target.spelling.is_on_gpu and (poisons or (not idiom and _may_be_unwritten(shown))):
        setup.append(
            f"ctypes.CDLL(None).mallopt{POISON}  # with glibc, memory that is never written reads as NaN"
        )
    if re.search(r"(?<![\w.])vjp\(", text):
        is_unwatched = framework.vjp == WATCHFUL_VJP and failure.aspect is not Aspect.GRADIENT_SHAPE
        setup.append(target.mode.vjp or (TORCH.vjp if is_unwatched else framework.vjp) or "")
    opening = "\n".join(part.strip("\n") for part in (guard, *setup) if part)
    return loading.with_short_names(_with_imports(f"{opening}\n\n{text}".strip("\n")), case)


def script(target: Target, finding: Finding, code: str) -> str:
    versions = [f"{name} {version}" for name, version in target.versions.items()]
    seen_with = ", ".join(filter(None, [target.name, *versions]))
    header = [f"{finding.op}: {finding.summary}", when_text(finding.when), f"seen with {seen_with}"]
    if target.mode_name != EAGER:
        header.append(
            f"in mode {target.mode_name}" + "; eager mode is right" * (finding.in_eager == "passes")
        )
    # As ASCII on one line, and after the first two, so that nothing can end the comment or name an encoding.
    comments = ["# Found by opconform.", "# Exits non-zero while the fault is there."]
    comments += ["# " + line.encode("unicode_escape").decode() for line in header]
    interpreter = [_INTERPRETER] * (finding.op in target.interpreted_ops)
    return "\n".join([*comments, *interpreter, *loading.lines(target, code), code, ""])
