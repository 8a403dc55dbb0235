"""Is `when` the true trigger? Scores the findings that run.py --json wrote, on cases that no run has seen.

A fault's conditions are right if they cover 90% of the fresh cases that fail, and if 90% of the fresh cases
that they cover meet the fault's own trigger. A case in which the check cannot fail, such as the gradient at a
NaN or the value of an empty result, counts on neither side.
"""

import argparse
import contextlib
import itertools
import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
from default_runs import TARGET, rounds
from planted import FAULTS

from opconform.cases import fixed
from opconform.cases.catalogue import CATALOGUE
from opconform.cases.recipe import Recipe
from opconform.cases.steering import Steering
from opconform.harness.judging.features import features_of
from opconform.harness.settings import Settings
from opconform.harness.trials.case_runner import CaseRunner
from opconform.harness.trials.target import Target
from opconform.reports.condition import Condition, holds

_SEED = 20_260_101
_ENOUGH = 0.9
_STRUCTURES, _MOST_DRAWS = 150, 8  # each draw has so many; more follow while few cases fail
_FEW, _MOST_JUDGED = 12, 80


@dataclass
class Fresh:
    recipe: Recipe
    is_triggered: bool
    fails: bool | None = None  # None if it was not judged


def draw(op, random, is_invalid):
    """Half at the edges, where a steered case seldom is."""
    groups = Steering(op, op.factors).groups(random, _STRUCTURES, 2)
    recipes = [recipe for group in groups for recipe in group]
    shapes = itertools.cycle(fixed.EDGE_SHAPES)
    recipes += [op.recipe(next(shapes), dict(each.choices), each.seed + 1) for each in recipes[::3]]
    if is_invalid:
        recipes = [replace(each, invalid=way) for each, way in zip(recipes, itertools.cycle(op.form.invalid))]
    return [
        (recipe, case)
        for recipe in recipes
        if (case := op.build(recipe)) and bool(case.invalid) == is_invalid
    ]


def could_have_failed(verdict, checks):
    return any(
        aspect.check in checks
        for aspect in verdict.cleared
        if aspect.is_numeric or aspect.check != "gradient"
    )


def fresh_cases(fault, faulty, telling):
    """With the conventions that they were judged under."""
    op, random, checks = CATALOGUE[fault.op], np.random.default_rng(_SEED), fault.checks.split()
    runner, found, judged = CaseRunner(faulty, op, {}), [], 0
    for _ in range(_MOST_DRAWS):
        cases = draw(op, random, checks == ["accepts"])
        answers = telling.observe_all([replace(case, cotangent=None) for _, case in cases])
        triggered = []
        for (recipe, case), seen in zip(cases, answers, strict=True):
            found.append(Fresh(recipe, bool(seen.error) and seen.error["message"] == "triggered"))
            triggered += [(found[-1], case)] * found[-1].is_triggered
        for place in random.permutation(len(triggered)):
            if judged >= _MOST_JUDGED and sum(bool(each.fails) for each in found) >= _FEW:
                break
            fresh, case = triggered[place]
            verdict, judged = runner.run(case).verdict, judged + 1
            if any(failure.check in checks for failure in verdict.failures):
                fresh.fails = True
            elif could_have_failed(verdict, checks):
                fresh.fails = False
        if sum(bool(each.fails) for each in found) >= _FEW:
            break
    return found, runner.conventions.choices


def load(faults, only_triggers):
    os.environ["PLANTED_FAULTS"] = " ".join(fault.name for fault in faults)
    os.environ["PLANTED_TRIGGERS"] = "1" * only_triggers
    return Target(Settings(str(TARGET)))


def labelled(faults):
    for group in rounds(faults):
        with contextlib.ExitStack() as stack:
            targets = [stack.enter_context(load(group, only_triggers)) for only_triggers in (False, True)]
            for fault in group:
                yield fault, *fresh_cases(fault, *targets)


def scores(fault, cases, choices, findings, sound):
    """The share of failures that are covered; of the covered, those that are triggered, and that fail."""
    op = CATALOGUE[fault.op]
    conditions = [(each["dtypes"], msgspec.convert(each["condition"], Condition)) for each in findings]

    def is_covered(fresh):
        dtype = fresh.recipe.choices["dtype"]
        features = features_of(op.build(fresh.recipe), choices)
        return any(dtype in dtypes and holds(condition, features) for dtypes, condition in conditions)

    def share(flags):
        return sum(flags) / len(flags) if flags else 0

    covered = [(fresh, is_covered(fresh)) for fresh in cases]
    inside = [fresh for fresh, is_inside in covered if is_inside]
    runner, checks = CaseRunner(sound, op, {}), fault.checks.split()
    untriggered = [fresh for fresh in inside if not fresh.is_triggered]
    verdicts = [
        runner.run(fresh.recipe).verdict for fresh in untriggered[:: len(untriggered) // _MOST_JUDGED + 1]
    ]
    passing = len(untriggered) * share([could_have_failed(each, checks) for each in verdicts])
    meeting = len(inside) - len(untriggered)
    triggered = meeting / (meeting + passing) if meeting else 0
    failing = triggered * share([fresh.fails for fresh in inside if fresh.fails is not None])
    return share([is_inside for fresh, is_inside in covered if fresh.fails]), triggered, failing


def report(results, findings, sound):
    """`results` are each fault with its fresh cases and conventions."""
    right = telling = scored = 0
    for fault, cases, choices in results:
        if not any(each.fails for each in cases):
            print(f"no fresh case fails  {fault.name}")
            continue
        covered, triggered, failing = scores(fault, cases, choices, findings[fault.name], sound)
        is_right = min(covered, triggered) >= _ENOUGH
        scored, right, telling = scored + 1, right + is_right, telling + (is_right and failing >= 0.5)
        if not is_right:
            print(f"WRONG  {fault.name}: covers {covered:.0%} of the failures; {triggered:.0%} are triggered")
            print(*(f"        when {each['when']}" for each in findings[fault.name]), sep="\n")
    print(f"right for {right} of {scored} faults ({right / scored:.1%})")
    print(f"right, and at least half of the covered cases fail: {telling} ({telling / scored:.1%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, help="from run.py --json; its first seed is scored")
    records = json.loads(parser.parse_args().json.read_text())
    findings = {each["name"]: next(iter(each["findings"].values())) for each in records}
    with Target(Settings("ops")) as sound:
        report(labelled([fault for fault in FAULTS if findings.get(fault.name)]), findings, sound)


if __name__ == "__main__":
    main()
