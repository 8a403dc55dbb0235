"""Tests a guessed condition: fresh cases that meet it, and others that break just one of its terms."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from opconform.cases.case import Case
from opconform.cases.neighbours import neighbours
from opconform.cases.op import MANNER, VARIANT
from opconform.cases.recipe import Factor, Recipe
from opconform.harness.explain.causes import Region, simplest
from opconform.harness.explain.conditions import Evidence
from opconform.harness.judging.features import features_of
from opconform.harness.trials.case_runner import CaseRunner, Trial, cost_of
from opconform.reports.condition import Features, Term

_INSIDE, _ACROSS, _IN_OTHER_DTYPES = 24, 10, 6  # cases that meet all terms; that break each; and so on
_MOST_DRAWS = 300  # in ordinary cases; some terms cannot be broken alone
_STRAYS = 0.05  # of the failures
_SMALL = 2000  # elements
_MOST_ALTERNATIVES, _MOST_TERMS = 3, 6


def _parents(region: Region, has_manner: bool) -> list[Recipe]:
    recipes = [trial.source for trial in region.failing if isinstance(trial.source, Recipe)]
    limit = max(_SMALL, 4 * min((each.size for each in recipes), default=0))
    unwanted = () if has_manner else (MANNER.name, VARIANT.name)
    return [
        Recipe(each.shape, {k: v for k, v in each.choices.items() if k not in unwanted}, invalid=each.invalid)
        for each in recipes
        if each.size <= limit
    ]


def _is_a_high_threshold(term: Term) -> bool:
    return term.relation == ">=" and float(term.value) > 8


def _is_just_below(term: Term, features: Features) -> bool:
    return Term(term.feature, ">=", float(term.value) / 4).holds(features)


def both_sides(
    runner: CaseRunner,
    factors: Sequence[Factor],
    region: Region,
    suspects: Sequence[Term],
    has_manner: bool,
    random: Generator,
) -> Iterator[tuple[Recipe, Case]]:
    """Cases close to the failing ones, so that one which breaks an idle term is likely to fail too.

    `suspects` are terms that the condition may lack.
    """
    parents, dtypes = _parents(region, has_manner), {trial.dtype for trial in region.failing}
    wanted: Counter[object] = Counter({(): _INSIDE, "dtype": _IN_OTHER_DTYPES})
    wanted.update({(term,): _ACROSS for term in (*region.terms, *suspects)})
    wanted.update({term: _ACROSS for term in region.terms if _is_a_high_threshold(term)})
    draws = 0
    for recipe in neighbours(runner.op, factors, parents, random) if parents else ():
        case = runner.op.build(recipe)
        draws += 1 + (cost_of(case) if case else 0)
        if case and bool(case.invalid) == (not region.failing[0].outline.is_valid):
            features = features_of(case, runner.conventions.choices)
            broken = tuple(term for term in region.terms if not term.holds(features))
            if not broken and (unmet := [t for t in suspects if wanted[t,] and not t.holds(features)]):
                broken = (unmet[0],)
            side: object = broken if case.dtype in dtypes else None if broken else "dtype"
            if side and len(broken) == 1 and wanted[broken[0]] and _is_just_below(broken[0], features):
                side = broken[0]
            if wanted[side] > 0 and runner.target.can_make(case):
                wanted[side] -= 1
                yield recipe, case
        if draws >= _MOST_DRAWS or wanted.total() == wanted["dtype"]:
            return


def _passes(regions: Sequence[Region], failing: Sequence[Trial], evidence: Evidence) -> int:
    return int(np.any([evidence.passes(region.terms, failing) for region in regions], 0).sum())


def _one_by_one(failing: list[Trial], evidence: Evidence) -> list[Region]:
    regions: list[Region] = []
    while failing:
        is_last = len(regions) == _MOST_ALTERNATIVES - 1
        seeds = dict.fromkeys((simplest(failing), *failing[:: len(failing) // 3 + 1]))
        alike = failing if is_last else max((evidence.alike(seed, failing) for seed in seeds), key=len)
        region = Region([], evidence.describe(alike))
        region.failing = [trial for trial in failing if region.covers(trial)]
        failing = list(itertools.filterfalse(region.covers, failing))
        regions.append(region)
    return regions


def _around_strays(strays: list[Trial], evidence: Evidence) -> list[Region]:
    """Tight, so that a gate excuses little more than these very cases."""
    parts = [region.failing for region in _one_by_one(strays, evidence)]
    return [Region(part, evidence.suspects([], part, _MOST_TERMS), is_stray=True) for part in parts]


def described(failing: list[Trial], evidence: Evidence) -> list[Region]:
    """One conjunction, unless a few alternatives fit far better. Patches over a ragged fault do not."""
    whole = [Region(failing, evidence.describe(failing))]
    passes = _passes(whole, failing, evidence)
    if passes <= 3 + 0.05 * len(failing):
        return whole
    parts = _one_by_one(failing, evidence)
    strays = [trial for region in parts[1:] for trial in region.failing]
    if len(strays) <= _STRAYS * len(failing):
        parts[1:] = _around_strays(strays, evidence)
    left = _passes(parts, failing, evidence)
    is_sharp = left <= 0.3 * len(failing) or len(parts[0].failing) >= 0.85 * len(failing)
    is_plain = len({term for region in parts if not region.is_stray for term in region.terms}) <= _MOST_TERMS
    return parts if is_sharp and is_plain and 2 * left <= passes else whole


def share_failing(regions: Sequence[Region], evidence: Evidence) -> float:
    failing = list({trial for region in regions for trial in region.failing})
    return len(failing) / (len(failing) + _passes(regions, failing, evidence))
