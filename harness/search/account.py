"""Accounts for every planned case of an op, and tells the gaps that make a run PARTIAL from the rest."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from opconform.cases.case import OUTPUT
from opconform.cases.large import MOST_ORDINARY
from opconform.cases.recipe import Recipe
from opconform.harness.explain.contrast import when_of
from opconform.harness.judging.checks import NO_AUTODIFF
from opconform.harness.judging.verdict import Excuse, Why
from opconform.harness.judging.words import without_particulars
from opconform.harness.trials.case_runner import Trial, dtype_choice
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reports.record import LEFT_OUT, REFUSED, UNDECIDED, Account, Reason

_OUTCOMES = {
    **dict.fromkeys((Why.REFUSED, Why.NO_OPTION, Why.NO_FUNCTION, Why.NO_VIEWS), REFUSED),
    **dict.fromkeys((Why.CONVENTION, Why.FALLBACK, Why.NOT_OFFERED), REFUSED),
    **dict.fromkeys((Why.NO_REFERENCE, Why.UNDEFINED, Why.UNDECIDED, Why.NO_SUBSTANCE), UNDECIDED),
    **dict.fromkeys((Why.NO_AUTODIFF, Why.UNMADE, Why.AFTER_FAILURE, Why.NO_ROOM, Why.TOO_SLOW), LEFT_OUT),
}
_BY_CHOICE = (Why.REFUSED, Why.NO_FUNCTION, Why.NO_REFERENCE)  # no gap if they take a whole dtype or option
_MOST_UNDECIDED = 0.25  # of the ordinary cases, before that is a gap
_MOST_REASONS = 8
_NO_SUBSTANCE = Excuse(Why.NO_SUBSTANCE, "only empty or invalid calls were answered")


def is_refused(trial: Trial, backward: bool) -> bool:
    excuse = trial.verdict.excuse(backward) if trial.outline.has_gradient or not backward else None
    return excuse is not None and _OUTCOMES[excuse.why] == REFUSED


def has_substance(trial: Trial) -> bool:
    """Any function gets an empty result right, and one that refuses everything the invalid calls."""
    return trial.outline.is_valid and not trial.outline.is_empty


def _is_ordinary(trial: Trial, recipe: Recipe) -> bool:
    """A fixed case with plain numbers and no constant row, where a reference should be able to decide."""
    is_plain = (recipe.choices["values"], recipe.choices["special"]) == ("plain", "none")
    varies = min(recipe.shape, default=0) > 1 and recipe.choices["layout"] != "expanded"
    is_usual = not (trial.random or trial.verdict.unsupported or trial.outline.group)
    return is_plain and varies and has_substance(trial) and is_usual and recipe.size <= MOST_ORDINARY


@dataclass
class _Group:
    """The cases that share an excuse."""

    excuse: Excuse
    is_own: bool  # rather than the value's excuse, shared by the gradient
    gap: str = ""  # its name in a baseline; empty if the run can pass all the same
    trials: list[Trial] = field(default_factory=list)


class Ledger:
    """The planned cases of one op, by what became of their values and of their gradients."""

    def __init__(
        self, trials: Sequence[Trial], left_out: Mapping[str, int], *, is_promised: bool, has_autodiff: bool
    ) -> None:
        """`is_promised`: a user has listed the op, so that judging none of it is a gap."""
        self._trials, self._left_out, self._is_promised = trials, left_out, is_promised
        self._has_autodiff = has_autodiff
        self.is_judged = any(t.verdict.failures or (t.verdict.judged and has_substance(t)) for t in trials)
        self._offered: set[tuple[str, ...]] | None = None
        self._values, self._gradients = self._groups(backward=False), self._groups(backward=True)

    @property
    def in_gaps(self) -> list[Trial]:
        """The cases whose value a gap covers."""
        return [trial for group in self._values if group.gap for trial in group.trials]

    def excused(self, why: Why) -> list[Excuse]:
        groups = (group for group in (*self._values, *self._gradients) if group.excuse.why is why)
        return [group.excuse for group in groups]

    def account(self, backward: bool) -> Account:
        trials = self._side(backward)
        groups = self._gradients if backward else self._values
        judged = [trial for trial in trials if self._excuse(trial, backward) is None]
        groups = sorted(groups, key=lambda group: (not group.gap, -len(group.trials)))
        reasons = [self._reason(group, judged) for group in groups[:_MOST_REASONS]]
        rest: Counter[tuple[str, str]] = Counter()
        for group in groups[_MOST_REASONS:]:
            rest[_OUTCOMES[group.excuse.why], group.gap] += len(group.trials)
        reasons += [
            Reason(outcome, cases, "other reasons", gap=gap) for (outcome, gap), cases in rest.items()
        ]
        reasons += [
            Reason(LEFT_OUT, cases, text) for text, cases in self._left_out.items() if cases and trials
        ]
        refused, undecided, left_out = (
            sum(reason.cases for reason in reasons if reason.outcome == each)
            for each in (REFUSED, UNDECIDED, LEFT_OUT)
        )
        planned = len(trials) + (sum(self._left_out.values()) if trials else 0)
        return Account(planned, len(judged), refused, undecided, left_out, reasons)

    def _side(self, backward: bool) -> list[Trial]:
        return [trial for trial in self._trials if trial.outline.has_gradient or not backward]

    def _excuse(self, trial: Trial, backward: bool) -> Excuse | None:
        if backward and not self._has_autodiff:
            return NO_AUTODIFF
        return trial.verdict.excuse(backward) or (None if self.is_judged else _NO_SUBSTANCE)

    def _groups(self, backward: bool) -> list[_Group]:
        groups: dict[object, _Group] = {}
        is_undecided = self._is_often_undecided(backward)
        for trial in self._side(backward):
            if excuse := self._excuse(trial, backward):
                # A gradient that went down with its value is no second gap.
                is_own = not (backward and excuse is trial.verdict.no_value)
                key = (
                    excuse.why,
                    without_particulars(excuse.text),
                    excuse.topic,
                    is_own,
                    trial.outline.is_valid,
                )
                group = groups.setdefault(key, _Group(excuse, is_own))
                group.trials.append(trial)
                if is_own and not group.gap and self._is_gap(trial, excuse, backward, is_undecided):
                    name = excuse.why.name.lower().replace("_", " ")
                    group.excuse, group.gap = excuse, f"{'gradient' if backward else 'value'}, {name}"
        return list(groups.values())

    def _is_gap(self, trial: Trial, excuse: Excuse, backward: bool, is_undecided: bool) -> bool:
        if not trial.outline.is_valid or excuse is _NO_SUBSTANCE:
            return False
        if not self.is_judged:
            return self._is_promised or excuse.why is Why.FALLBACK
        if excuse.why in _BY_CHOICE:
            return backward or not self._lacking(trial)
        return excuse.why in (Why.FALLBACK, Why.UNMADE, Why.TOO_SLOW) or (
            excuse.why is Why.UNDECIDED and is_undecided
        )

    def _lacking(self, trial: Trial) -> tuple[str, ...]:
        """A dtype or an option of the case, or a pair of them, that no fixed case was answered for."""
        if self._offered is None:
            fixed = (trial for trial in self._trials if has_substance(trial) and not trial.random)
            answered = (
                t
                for t in fixed
                if t.verdict.judged or not (t.verdict.unsupported or t.outline.group or t.raised)
            )
            distinct = {trial.outline.choices for trial in answered}
            self._offered = {each for choices in distinct for each in _singles_and_pairs(choices)}
        return next(
            (each for each in _singles_and_pairs(trial.outline.choices) if each not in self._offered), ()
        )

    def _is_often_undecided(self, backward: bool) -> bool:
        tallies: dict[object, Counter[bool]] = defaultdict(Counter)  # by result, where an op has several
        for trial in self._side(backward):
            recipe, excuse = trial.source, trial.verdict.excuse(backward)
            if isinstance(recipe, Recipe) and _is_ordinary(trial, recipe):
                is_undecided = excuse is not None and excuse.why is Why.UNDECIDED
                if not (is_undecided and trial.features.get("operands equal")):  # a tie that was put there
                    tallies[recipe.choices.get(OUTPUT)][is_undecided] += 1
        return any(tally[True] > max(_MOST_UNDECIDED * tally.total(), 2) for tally in tallies.values())

    def _reason(self, group: _Group, judged: list[Trial]) -> Reason:
        when = ""
        if group.gap:
            when = when_of(group.trials, [trial for trial in judged if trial.outline.is_valid])
        elif group.excuse.why in _BY_CHOICE and group.is_own and self.is_judged:
            when = _in_words(Counter(filter(None, map(self._lacking, group.trials))))
        return Reason(_OUTCOMES[group.excuse.why], len(group.trials), group.excuse.text, when, group.gap)


def _in_words(lacking: Counter[tuple[str, ...]]) -> str:
    dtypes = [name for name in ALL_DTYPES if (dtype_choice(name),) in lacking]
    said = {(dtype_choice(name),) for name in dtypes}
    others = [", ".join(each) for each, _ in lacking.most_common() if each not in said]
    phrases = [dtype_choice(" or ".join(dtypes))] * bool(dtypes) + others
    return "; or ".join(phrases[:3] + ["in other cases"] * (len(phrases) > 3))


def _singles_and_pairs(choices: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    return itertools.chain(zip(choices), itertools.combinations(choices, 2))
