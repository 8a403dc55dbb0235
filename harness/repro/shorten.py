"""Finds the shortest repro that still shows the very same failure, by running each in the worker."""

import ast
import contextlib
import math
from collections.abc import Collection

from opconform.cases.case import Case
from opconform.harness.adapters.framework import Idiom
from opconform.harness.errors import Interrupted
from opconform.harness.judging.observation import Observation
from opconform.harness.judging.verdict import Aspect, Death, Failure
from opconform.harness.judging.words import without_particulars
from opconform.harness.repro import script
from opconform.harness.repro.assertion import OBSERVED
from opconform.harness.repro.script import Shown
from opconform.harness.trials.target import Target

_TRAILING_NONE = "*"  # stands among the keywords for a None that is passed last by position


def _defaults_in(expression: str, case: Case) -> list[str]:
    """The keywords whose value is that of an option at its default. The framework's default may differ."""
    changed = case.op.changed_options(case)
    usual = {repr(value) for name, value in case.op.defaults.items() if name not in changed}
    usual -= {
        repr(value) for name, value in case.options.items() if name in changed or name in case.op.required
    }
    calls = [node for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Call)]
    found = [
        each.arg for call in calls for each in call.keywords if each.arg and ast.unparse(each.value) in usual
    ]
    has_none = any(call.args and ast.unparse(call.args[-1]) == "None" for call in calls)
    return list(dict.fromkeys(found)) + [_TRAILING_NONE] * has_none


def _without(expression: str, keywords: Collection[str]) -> str:
    tree = ast.parse(expression)
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        call.keywords = [each for each in call.keywords if each.arg not in keywords]
        while _TRAILING_NONE in keywords and call.args and ast.unparse(call.args[-1]) == "None":
            call.args.pop()
    return ast.unparse(tree)


def rounding_between_calls(failure: Failure) -> float:
    """How far apart rounding alone may put the wrong number in two calls. Atomics add in any order."""
    return 2 * failure.miss.bound if failure.miss and math.isfinite(failure.miss.bound) else 0


def _is_the_same(seen: Observation, failure: Failure, may_vary: bool) -> bool:
    if failure.death or seen.died:  # an exit with status 0 would pass
        return (
            seen.died is not None and seen.died.how == failure.observed and not seen.died.how.endswith(" 0")
        )
    if seen.error is None:
        return False
    if failure.aspect in (Aspect.RAISES, Aspect.BACKWARD_RAISES):
        return without_particulars(seen.error["whole_gist"]) == failure.message
    _, is_ours, observed = seen.error["message"].rpartition(OBSERVED)
    if not is_ours:  # as torch says of a result that was never recorded
        return failure.symptom == "missing" and "require grad" in seen.error["message"]
    if failure.miss is None or may_vary:
        return failure.aspect not in (Aspect.SHAPE, Aspect.GRADIENT_SHAPE) or observed == failure.observed
    with contextlib.suppress(ValueError):
        number = float({"True": "1", "False": "0"}.get(observed, observed))
        wrong, rounding = float(failure.miss.observed), rounding_between_calls(failure)
        return repr(number) == repr(wrong) or math.isclose(number, wrong, abs_tol=rounding)
    return False


def _idiom_for(target: Target, shown: Shown) -> Idiom | None:
    """None where a try would be dear, or would prove nothing."""
    idiom, death = target.framework.idiom, shown.failure.death
    is_dear = target.mode.sparing or shown.case.is_huge or (death and not target.restarts_cheaply)
    if is_dear or not shown.is_steady or shown.case.op.on_ranks or death not in (None, Death.CRASH):
        return None
    return idiom if idiom and (target.settings.device == "cpu" or idiom.placing) else None


def shortest(target: Target, shown: Shown, may_vary: bool = False) -> str:
    """The code of a repro. `may_vary` says that the wrong number is whatever lay in memory."""
    idiom, case = _idiom_for(target, shown), shown.case
    if idiom is None:
        return script.code(target, shown)
    expression = target.spelling.expression(case)

    def working(dropped: Collection[str], poisons: bool = False) -> str:
        code = script.code(target, shown, idiom, _without(expression, dropped), poisons)
        if target.restarts_cheaply or shown.after:
            target.restart()
        return code * _is_the_same(
            target.run_script(code, target.seconds_for([case])), shown.failure, may_vary
        )

    with contextlib.suppress(Interrupted):
        defaults, dropped = _defaults_in(expression, case), list[str]()
        if best := working(defaults, may_vary):
            return best
        best = working((), may_vary) if defaults else ""
        for keyword in defaults if best and len(defaults) > 1 else ():
            if shorter := working([*dropped, keyword], may_vary):
                best, dropped = shorter, [*dropped, keyword]
        if best:
            return best
    return script.code(target, shown)
