"""Says in words which cases something happened to, such as a refusal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from opconform.harness.explain.causes import simplest
from opconform.harness.explain.conditions import Evidence
from opconform.harness.explain.phrases import in_words
from opconform.harness.judging.features import OPTION_VALUE, is_measure, is_of_values
from opconform.harness.trials.case_runner import Trial
from opconform.reports.condition import Term, Value

_MOST_ALTERNATIVES = 3
_MOST_CASES = 1500  # on either side
_PLAIN = ("dtype", "rank", "empty", "view")  # between equals, these are easiest to act on


def when_of(some: Sequence[Trial], others: Sequence[Trial]) -> str:
    """A condition that `some` meet and `others` do not. Empty if none is found."""
    if not others:
        return "always"
    remaining, others = list(some[:_MOST_CASES]), others[:_MOST_CASES]
    evidence, seen = Evidence(others, by_dtype=False), _levels(others)
    if (
        groups := sorted({trial.outline.group for trial in remaining})
        if all(t.outline.group for t in some)
        else []
    ):
        return "; or ".join(groups)
    remaining = [trial for trial in remaining if not trial.outline.group]
    alternatives: list[str] = []
    while remaining and len(alternatives) < _MOST_ALTERNATIVES:
        terms = _best(remaining, seen, evidence)
        if not terms:
            break
        alternatives.append(in_words(terms))
        remaining = [trial for trial in remaining if not all(term.holds(trial.features) for term in terms)]
    return "; or ".join(alternatives + ["in other cases"] * bool(remaining and alternatives))


def _levels(trials: Sequence[Trial]) -> dict[str, set[Value]]:
    levels: dict[str, set[Value]] = defaultdict(set)
    for trial in trials:
        for feature, value in trial.features.items():
            levels[feature].add(value)
    return levels


def _best(some: Sequence[Trial], seen: dict[str, set[Value]], evidence: Evidence) -> list[Term]:
    """A guard in a kernel is mostly one test, or a few that are joined by `or`."""

    def covered(terms: list[Term]) -> int:
        return sum(all(term.holds(trial.features) for term in terms) for trial in some)

    def worth(terms: list[Term]) -> float:
        weights = (0.7 if is_of_values(t.feature) else 1.01 if t.feature in _PLAIN else 1 for t in terms)
        return covered(terms) * min(weights) * 0.8 ** (len(terms) - 1)

    candidates = [[term] for term in _beyond(_levels(some), seen)]
    for terms in (evidence.describe(some), evidence.describe(evidence.alike(simplest(some), some))):
        if terms and evidence.passes(terms, some).sum() <= 0.1 * covered(terms):
            candidates.append(terms)
    return max(candidates, key=worth, default=[])


def _beyond(levels: dict[str, set[Value]], seen: dict[str, set[Value]]) -> Iterator[Term]:
    """The terms that hold for none of the cases in which `seen` were found."""
    for feature, values in levels.items():
        theirs = seen.get(feature, set())
        if not theirs or feature.startswith(("block", OPTION_VALUE)) or is_measure(feature):
            continue
        if any(isinstance(value, bool | str) for value in values):
            yield from (Term(feature, "==", value) for value in sorted(values - theirs, key=str))
            if len(theirs) == 1 and len(values - theirs) > 1:
                yield Term(feature, "!=", *theirs)
            continue
        if higher := [value for value in values if float(value) > float(max(theirs))]:
            yield Term(feature, ">=", min(higher))
        if lower := [value for value in values if float(value) < float(min(theirs))]:
            yield Term(feature, "<=", max(lower))
