"""Finds the few features that tell the failing cases from the passing ones."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from opconform.harness.judging.features import OPTION_VALUE, ROLES, is_measure, is_of_manner, is_of_values
from opconform.harness.trials.case_runner import Trial
from opconform.reference.dtypes import Array
from opconform.reports.condition import Term, Value

_MOST_TERMS = 5
_PURE = 0.97
_FEW = 10
# Beyond these, a measure only says "an infinity" or "a constant row" in an obscure way.
_SAID_BETTER = dict.fromkeys(("magnitude", "spread", "row sum"), 1e36) | {"offset over spread": 4e11}
# Between features that rule out the same cases, the plainest wins.
_PREFERENCE = {"rank": 1.003, "length": 1.001, "axes reduced": 0.9, "no axis left": 0.99}
_PREFERENCE |= {"size": 0.9, "value": 0.95, "zero or one": 0.9, "zero": 0.99, "negative": 0.99, "view": 0.99}


def _rounded(feature: str, value: float, up: bool) -> float:
    """Counts stay exact while small. Otherwise, the next power of 2 that loosens the term."""
    if value <= 0 or (not is_measure(feature) and value <= 8):
        return value
    power = 2.0 ** (math.ceil if up else math.floor)(math.log2(value))
    return power if is_measure(feature) and power < 1 else int(power)


def _common_terms(trials: Sequence[Trial], others: dict[str, set[Value]]) -> list[Term]:
    """Every term that holds for all of `trials`."""
    terms = []
    for feature in trials[0].features:
        found = [trial.features.get(feature) for trial in trials]
        levels = {value for value in found if value is not None}
        if None in found or (feature == "dtype" and "dtype" not in others):
            continue
        if isinstance(found[0], bool | str):
            if len(levels) == 1:
                terms.append(Term(feature, "==", levels.pop()))
            if isinstance(found[0], str):
                terms += [
                    Term(feature, "!=", each)
                    for each in sorted(others.get(feature, set()) - set(found), key=str)
                ]
            continue
        if feature.startswith("block"):
            terms += [Term(feature, ">=", block) for block in [int(min(levels))] if block >= 4]
            terms += [
                Term(feature, "<=", block)
                for block in [int(max(levels))]
                if feature == "block" and 1 < block <= 32
            ]
            continue
        if feature.startswith(OPTION_VALUE):
            terms += [Term(feature, ">=", min(levels)), Term(feature, "<=", max(levels))] * (len(levels) > 1)
            terms += [Term(feature, "==", min(levels))] * (
                len(levels) == 1 and f"{feature.removeprefix(OPTION_VALUE)}=" not in trials[0].features
            )
            continue
        low, high = float(min(levels)), float(max(levels))
        if not is_measure(feature):
            low, high = int(low), int(high)
            terms += [Term(feature, "==", low)] * (low == high <= 8)
        floor = _rounded(feature, low, up=False)
        if floor >= _SAID_BETTER.get(feature.partition(" of ")[0], math.inf):
            continue
        terms += [Term(feature, ">=", floor)] * (floor != 0)  # which would say only "given"
        terms.append(Term(feature, "<=", _rounded(feature, high, up=True)))
        if not is_measure(feature) and low == floor + 1:  # one past a block is a threshold of its own
            terms.append(Term(feature, ">=", low))
    return terms


def is_vague(term: Term) -> bool:
    """Says only that the case was an ordinary one."""
    if isinstance(term.value, bool):
        is_unusual = is_of_values(term.feature) or term.feature.startswith("layout")
        is_unusual |= term.feature in ("empty", "view", "cotangent view")
        return is_unusual and term.value == (term.feature == "finite")
    if isinstance(term.value, str):
        return term.feature.startswith("layout") and (term.value == "contiguous") == (term.relation == "==")
    if term.feature.startswith(("block", OPTION_VALUE)):
        return False
    if is_measure(term.feature):
        return term.value >= 1 if term.relation == "<=" else term.value <= 4
    if term.feature in ("rows", "result rank") and term.relation == "<=":
        return term.value > 0
    if term.relation == ">=":
        return term.value <= 1 and term.feature.startswith(("length", "rows", "size"))
    return term.relation == "<=" and term.value > 4


def _weight(term: Term) -> float:
    """Where two terms explain as much, prefer structure to values, and the positive form."""
    if is_vague(term):
        return 0.6
    if term.value is False and term.feature.endswith(ROLES):
        return 0.98
    if (term.relation, term.value) == ("==", "given"):  # rather than that its rank is 1
        return 1.01
    if term.feature == "result rank":
        return 1.002 if term.value == 0 else 0.9
    return 0.9 if is_measure(term.feature) else _PREFERENCE.get(term.feature.partition(" of ")[0], 1.0)


class _Columns:
    """Which of some trials meet a term."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._features = [trial.features for trial in trials]
        self._values: dict[str, tuple[Array, Array]] = {}
        self._masks: dict[Term, Array] = {}

    def __call__(self, term: Term) -> Array:
        if term not in self._masks:
            values, numbers = self._column(term.feature)
            if term.relation in ("==", "!="):
                self._masks[term] = (values == term.value) == (term.relation == "==")
            else:
                self._masks[term] = numbers >= term.value if term.relation == ">=" else numbers <= term.value
        return self._masks[term]

    def _column(self, feature: str) -> tuple[Array, Array]:
        if feature not in self._values:
            values = [each.get(feature) for each in self._features]
            numbers = [math.nan if each is None or isinstance(each, str) else each for each in values]
            self._values[feature] = np.array(values, object), np.array(numbers, float)
        return self._values[feature]


class Evidence:
    """The passing cases of one aspect. With `by_dtype`, only those in a dtype that fails count.

    No condition speaks of a feature that `is_irrelevant`.
    """

    def __init__(
        self,
        passing: Sequence[Trial],
        by_dtype: bool = True,
        is_irrelevant: Callable[[str], bool] = is_of_manner,
    ) -> None:
        self._passing, self._by_dtype, self._is_irrelevant = passing, by_dtype, is_irrelevant
        self._mask = _Columns(passing)
        self._levels: dict[str, set[Value]] = {}
        for feature, value in {item for trial in passing for item in trial.features.items()}:
            if isinstance(value, str) and not (by_dtype and feature == "dtype"):
                self._levels.setdefault(feature, set()).add(value)

    def _terms(self, trials: Sequence[Trial]) -> list[Term]:
        return [term for term in _common_terms(trials, self._levels) if not self._is_irrelevant(term.feature)]

    def passes(self, terms: Sequence[Term], failing: Sequence[Trial]) -> Array:
        """Which passing cases satisfy `terms`, in the dtypes of `failing`."""
        mask = np.full(len(self._passing), not self._by_dtype)
        for dtype in {trial.dtype for trial in failing}:
            mask |= self._mask(Term("dtype", "==", dtype))
        for term in terms:
            mask &= self._mask(term)
        return mask

    def dtype_matters(self, terms: Sequence[Term], failing: Sequence[Trial]) -> bool:
        anywhere = np.all([np.ones(len(self._passing), bool), *map(self._mask, terms)], 0)
        return bool(np.any(anywhere & ~self.passes(terms, failing)))

    def alike(self, example: Trial, failing: Sequence[Trial]) -> list[Trial]:
        """The failures in the purest large region around `example`, by FOIL's information gain."""
        remaining, inside = self.passes([], failing), np.ones(len(failing), bool)
        among_failing, candidates = _Columns(failing), self._loosened(example)
        for _ in range(_MOST_TERMS):
            purity = inside.sum() / (inside.sum() + remaining.sum()) if len(failing) else 1
            if purity >= _PURE:
                break
            best_gain, best = 2.0, None
            for term in candidates:
                kept, passes = (inside & among_failing(term)).sum(), (remaining & self._mask(term)).sum()
                gain = kept * math.log2(kept / (kept + passes) / purity) if kept else 0
                if gain * _weight(term) > best_gain:
                    best_gain, best = gain * _weight(term), term
            if best is None:
                break
            remaining, inside = remaining & self._mask(best), inside & among_failing(best)
        return [example, *(trial for trial in itertools.compress(failing, inside) if trial is not example)]

    def _loosened(self, example: Trial) -> list[Term]:
        """The terms that hold for `example`, and wider thresholds, since it may not be at the edge."""
        terms = self._terms([example])
        for term in list(terms):
            if term.relation in (">=", "<=") and not isinstance(term.value, str) and term.value > 0:
                factors = (2, 4, 16, 256) if term.relation == "<=" else (1 / 2, 1 / 4, 1 / 16, 1 / 256)
                terms += [Term(term.feature, term.relation, term.value * factor) for factor in factors]
        return terms

    def describe(self, failing: Sequence[Trial], most: int = _MOST_TERMS) -> list[Term]:
        """Terms that hold for every one of `failing`, each of which rules out passing cases."""
        candidates, remaining = self._terms(failing), self.passes([], failing)
        chosen: list[Term] = []
        while len(chosen) < most and candidates:
            scores = [(remaining & ~self._mask(term)).sum() * _weight(term) for term in candidates]
            best = candidates[int(np.argmax(scores))]
            if not self._is_telling(best, remaining, len(failing)):
                candidates.remove(best)
                if max(scores) == 0:
                    break
                continue
            chosen.append(best)
            remaining = remaining & self._mask(best)
        if not chosen and len(failing) < _FEW < remaining.sum():
            return self._narrowest(failing)
        for term in list(chosen):  # a later term may have made an earlier one idle
            rest = [each for each in chosen if each != term]
            if not self._is_telling(term, self.passes(rest, failing), len(failing)):
                chosen = rest
        for index, term in enumerate(chosen):  # given the others, a plainer term may do as well
            others = self.passes(chosen[:index] + chosen[index + 1 :], failing)
            left = (others & self._mask(term)).sum()
            equals = [each for each in (term, *candidates) if (others & self._mask(each)).sum() <= left]
            chosen[index] = max(equals, key=_weight)
        common = self._terms(failing)
        chosen = [self._positive(term, common) for term in chosen]
        order = list(failing[0].features)
        return sorted(chosen, key=lambda term: order.index(term.feature))

    def suspects(self, terms: Sequence[Term], failing: Sequence[Trial], most: int) -> list[Term]:
        """Further terms that every failure meets and some passing cases do not, however few those are."""
        remaining, candidates = self.passes(terms, failing), self._terms(failing)
        chosen: list[Term] = []
        while len(chosen) < most and candidates:
            scores = [(remaining & ~self._mask(term)).sum() * _weight(term) ** 3 for term in candidates]
            if not max(scores):
                break
            chosen.append(candidates.pop(int(np.argmax(scores))))
            remaining = remaining & self._mask(chosen[-1])
        return chosen

    def _positive(self, term: Term, common: Sequence[Term]) -> Term:
        """keepdims=True rather than keepdims != False, where the two say the same."""
        if term.relation != "!=":
            return term
        same = (each for each in common if (each.feature, each.relation) == (term.feature, "=="))
        return next((each for each in same if (self._mask(each) == self._mask(term)).all()), term)

    def _narrowest(self, failing: Sequence[Trial]) -> list[Term]:
        """For failures too few to prove any term: a guess, since "always" would excuse too much."""
        passes = self.passes([], failing)
        terms = [term for term in self._terms(failing) if not is_vague(term)]
        return sorted(terms, key=lambda term: (passes & self._mask(term)).sum() / _weight(term))[:1]

    def _is_telling(self, term: Term, remaining: Array, failures: int) -> bool:
        """Whether it is unlikely to be chance that none of the cases which `term` rules out failed."""
        excluded, total = int((remaining & ~self._mask(term)).sum()), int(remaining.sum())
        # A wrong formula may be right for zeros or for nothing; that is not worth a term.
        is_slight = is_vague(term) and not term.feature.startswith("layout") and excluded < failures / 2
        if excluded == 0 or is_slight:
            return False
        log_chance = math.log(math.comb(total, excluded)) - math.log(math.comb(total + failures, excluded))
        demand = 12 if _weight(term) < 0.9 else 4 if excluded == total else 7
        return -log_chance > demand or (excluded == total and _weight(term) >= 0.9)
