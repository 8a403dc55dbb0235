"""Sorts an op's failures by cause."""

import itertools
import zlib
from collections.abc import Callable, Sequence

import numpy as np

from opconform.cases.recipe import Factor, Recipe
from opconform.harness.explain import confirm, trigger
from opconform.harness.explain.causes import (
    RARE,
    Cause,
    Region,
    differs_by_luck,
    kind_of,
    one_cause,
    region_around,
    shares_a_term,
    simplest,
)
from opconform.harness.explain.conditions import Evidence
from opconform.harness.explain.shrink import Experiments
from opconform.harness.judging.conventions import switch_remark
from opconform.harness.judging.features import MANNER_FEATURE, OF_COTANGENT, is_of_manner
from opconform.harness.judging.verdict import Aspect, Death, Failure
from opconform.harness.trials.case_runner import CaseRunner, Trial

_MOST_CAUSES = 5  # for one aspect; further failures join the last
_MOST_ROUNDS = 8
_RAISING = (Aspect.RAISES, Aspect.BACKWARD_RAISES)
_MOST_EVIDENCE = 4000
_HISTORY_BUDGET = 1500  # in ordinary calls
_MOST_GUESSES, _MOST_SUSPECTS, _TRIGGER_BUDGET = 4, 2, 400  # for one cause; the budget is in ordinary calls


class Triage:
    """Confirms, shrinks and groups failures as they come, by experiments on the target."""

    def __init__(
        self,
        runner: CaseRunner,
        factors: Sequence[Factor],
        is_known: Callable[[Trial, Failure], bool],
        group: str,
    ) -> None:
        """It leaves alone what `is_known`, and learns only from calls in this `group` of manners."""
        self._runner, self._factors, self._is_known, self._group = runner, factors, is_known, group
        self.causes: list[Cause] = []
        self._experiments: list[Trial] = []
        self._explained: set[tuple[int, Aspect]] = set()
        self._searched: Sequence[Trial] = ()
        self._flaky: set[Aspect] = set()  # one case has both passed and failed after the very same calls
        self._sifted: set[tuple[int, Aspect]] = set()

    def explain(self, trials: Sequence[Trial]) -> None:
        """Can be called again as `trials` grows."""
        self._searched = trials
        for aspect in dict.fromkeys(failure.aspect for trial in trials for failure in trial.verdict.failures):
            for _ in range(_MOST_ROUNDS):
                unexplained = self._sift(aspect, self._absorb(aspect))
                is_first = not any(cause.aspect == aspect for cause in self.causes)
                if not unexplained or not (is_first or self._runner.may_experiment):
                    break
                self._investigate(aspect, unexplained)
            self._sweep_up(aspect)

    def sweep_up(self, trials: Sequence[Trial]) -> None:
        """Makes causes of whatever is unexplained, without running anything."""
        self._searched = trials
        for aspect in dict.fromkeys(failure.aspect for trial in trials for failure in trial.verdict.failures):
            self._sweep_up(aspect)

    def test_conditions(self) -> None:
        """Once the search is over. A hang is too dear to try again, and luck proves nothing."""
        for cause in list(self.causes):
            if cause in self.causes and cause.is_steady and cause.failure.death in (None, Death.CRASH):
                self._test_condition(cause)

    def _test_condition(self, cause: Cause) -> None:
        runner, aspect, tested = self._runner, cause.aspect, []
        random = np.random.default_rng(zlib.crc32(f"{runner.op.name} {aspect}".encode()))
        lasts = runner.budget(_TRIGGER_BUDGET)
        for guess in itertools.count():
            evidence = self._evidence(aspect)
            self._describe(cause, evidence)
            untested = [
                region for region in cause.regions if region.terms not in tested and not region.is_stray
            ]
            if not untested or guess == _MOST_GUESSES or not lasts():
                return
            for region in untested:
                tested.append(region.terms)
                suspects = evidence.suspects(region.terms, region.failing, _MOST_SUSPECTS)
                cases = trigger.both_sides(runner, self._factors, region, suspects, bool(self._group), random)
                for trial in runner.run_until(cases, lasts):
                    self._experiments.append(trial)
                    if self._is_more_of(cause, trial):
                        region.failing.append(trial)
                        self._explained.add((id(trial), aspect))
                        cause.fresh.append(trial)
                    elif aspect in trial.verdict.cleared:
                        cause.fresh.append(trial)

    def _describe(self, cause: Cause, evidence: Evidence) -> None:
        """Takes in the like causes that one condition fits as well. One fault may raise several errors."""
        cause.regions = trigger.described(list(dict.fromkeys(cause.failing)), evidence)
        for other in self._peers(cause):
            both = list(dict.fromkeys(cause.failing + other.failing))
            whole = Region(both, evidence.describe(both))
            if other.kinds & cause.kinds or (cause.aspect in _RAISING and shares_a_term(whole, cause, other)):
                apart = trigger.share_failing([*cause.regions, *other.regions], evidence)
                if trigger.share_failing([whole], evidence) >= 0.9 * apart:
                    cause.regions = [whole]
                    cause.fresh += other.fresh
                    if self.causes.index(other) < self.causes.index(cause):
                        cause.smallest, cause.recipe, cause.remark = (
                            other.smallest,
                            other.recipe,
                            other.remark,
                        )
                    self.causes.remove(other)

    def _peers(self, cause: Cause) -> list[Cause]:
        return [c for c in self.causes if c is not cause and c.aspect == cause.aspect and c.is_steady]

    def _is_more_of(self, cause: Cause, trial: Trial) -> bool:
        if not self._open(trial, cause.aspect):
            return False
        kind = kind_of(trial, cause.aspect)
        if kind in cause.kinds:
            return cause.covers(trial) or not any(
                c.covers(trial) and kind in c.kinds for c in self._peers(cause)
            )
        return (
            cause.aspect.is_numeric
            and cause.covers(trial)
            and not any(c.covers(trial) for c in self._peers(cause))
        )

    def conclude(self) -> list[Cause]:
        """A wrong value makes for a wrong gradient: where they only fail together, they are one finding."""
        for cause in self.causes:
            evidence = self._evidence(cause.aspect)
            cause.dtype_matters = any(
                evidence.dtype_matters(each.terms, cause.failing) for each in cause.regions
            )
            cause.share = trigger.share_failing(cause.regions, evidence)
        separate: list[Cause] = []
        for cause in self.causes:
            root = self._root_of(cause)
            (separate if root is None else root.consequences).append(cause)
        return separate

    def _root_of(self, cause: Cause) -> Cause | None:
        if (
            cause.aspect is Aspect.BACKWARD_RAISES
        ):  # autograd refuses an in-place change, even one to no effect
            for root in (each for each in self.causes if each.aspect.is_mutation):
                if all(map(root.covers, cause.failing)):
                    return root
        if cause.aspect is Aspect.FURTHER_GRADIENT:
            return self._first_gradient(cause)
        if cause.aspect is not Aspect.GRADIENT_VALUE:
            return None
        evidence_of_its_own = sum(trial.planned for trial in cause.failing) > RARE
        for root in (each for each in self.causes if each.aspect is Aspect.VALUE):
            inside = list(filter(root.covers, cause.failing))
            together = [trial for trial in inside if trial.verdict.failure(Aspect.VALUE)]
            if len(inside) >= 0.9 * len(cause.failing) and len(together) >= 0.7 * len(cause.failing):
                # It must be as common as the wrong value, or it is a narrower fault of its own.
                graded = [t for t in root.failing if Aspect.GRADIENT_VALUE in t.verdict.cleared]
                if len(graded) <= len(together) or not evidence_of_its_own:
                    return root
        return None

    def _first_gradient(self, further: Cause) -> Cause | None:
        """The cause that it comes with, unless that one often comes alone in the same kind of call."""
        for first in (each for each in self.causes if each.aspect is Aspect.GRADIENT_VALUE):
            together = set(further.failing).intersection(first.failing)
            alone = [trial for trial in first.failing if Aspect.FURTHER_GRADIENT in trial.verdict.cleared]
            is_rare = sum(trial.planned for trial in further.failing) <= RARE
            if 2 * len(together) >= len(set(further.failing)) and (
                is_rare or len(alone) <= 2 * len(together)
            ):
                return self._root_of(first) or first
        return None

    def _open(self, trial: Trial, aspect: Aspect) -> bool:
        failure = trial.verdict.failure(aspect)
        return not (
            failure is None or (id(trial), aspect) in self._explained or self._is_known(trial, failure)
        )

    def _home(self, trial: Trial, aspect: Aspect) -> Region | None:
        for cause in self.causes:
            if cause.aspect == aspect and cause.is_steady:
                for region in (each for each in cause.regions if each.covers(trial)):
                    same_dtype = any(each.dtype == trial.dtype for each in region.failing)
                    # Next to NaN or infinity, any fault can show as any symptom.
                    any_symptom = aspect.is_numeric and not trial.features["finite"]
                    if same_dtype and (any_symptom or kind_of(trial, aspect) in cause.kinds):
                        return region
        return None

    def _unexplained(self, aspect: Aspect) -> list[Trial]:
        unexplained = []
        for trial in (*self._searched, *self._experiments):
            if self._open(trial, aspect):
                home = self._home(trial, aspect)
                if home is None:
                    unexplained.append(trial)
                else:
                    home.failing.append(trial)
                    self._explained.add((id(trial), aspect))
        return unexplained

    def _absorb(self, aspect: Aspect) -> list[Trial]:
        """Widens the causes so far wherever that needs no experiment. Gives the search's other failures."""
        evidence, refused = self._evidence(aspect), set()
        for _ in range(_MOST_ROUNDS * any(cause.aspect == aspect for cause in self.causes)):
            unexplained = [trial for trial in self._unexplained(aspect) if trial not in refused]
            if not unexplained:
                break
            region = region_around(simplest(unexplained), aspect, unexplained, evidence)
            if self._join(aspect, region, evidence):
                self._explained |= {(id(trial), aspect) for trial in region.failing}
            else:
                refused.update(region.failing)
        return [trial for trial in self._unexplained(aspect) if trial.planned]

    def _sift(self, aspect: Aspect, unexplained: list[Trial]) -> list[Trial]:
        """Once a fault comes and goes, it takes the failures that do likewise, for no fresh worker."""
        flaky = next((c for c in self.causes if c.aspect == aspect and c.intermittent), None)
        if flaky is None or aspect not in self._flaky:
            return unexplained
        new = [trial for trial in unexplained if (id(trial), aspect) not in self._sifted]
        self._sifted |= {(id(trial), aspect) for trial in new}
        steady = confirm.failing_every_time(self._runner, new, lambda t: bool(t.verdict.failure(aspect)))
        if taken := set(new).difference(steady):
            failing = flaky.failing + [trial for trial in new if trial in taken]
            flaky.regions = [Region(failing, self._evidence(aspect).describe(failing))]
            self._explained |= {(id(trial), aspect) for trial in taken}
        return [trial for trial in unexplained if trial not in taken]

    def _evidence(self, aspect: Aspect) -> Evidence:
        trials = (*self._searched[:_MOST_EVIDENCE], *self._experiments)
        passing = [t for t in trials if aspect in t.verdict.cleared and t.outline.group == self._group]

        def is_irrelevant(feature: str) -> bool:
            if feature.startswith(OF_COTANGENT):
                return not aspect.may_be_backward
            return feature == MANNER_FEATURE if self._group else is_of_manner(feature)

        return Evidence(passing, is_irrelevant=is_irrelevant)

    def _investigate(self, aspect: Aspect, unexplained: list[Trial]) -> None:
        start = simplest(unexplained)
        kind = kind_of(start, aspect)

        def recurs(trial: Trial) -> bool:
            return trial.verdict.failure(aspect) is not None

        def fails(trial: Trial) -> bool:
            return (
                self._open(trial, aspect) and kind_of(trial, aspect) == kind and not self._home(trial, aspect)
            )

        if not recurs(confirm.run_fresh(self._runner, start)):
            self._investigate_history(aspect, start, unexplained, recurs)
            return
        experiments = Experiments(self._runner, self._factors, fails, lucky=aspect.is_numeric)
        smallest = experiments.shrink(start)
        experiments.vary(smallest)
        self._experiments += experiments.trials
        dtypes = {trial.dtype for trial in (smallest, *experiments.trials) if fails(trial)}
        similar = [t for t in self._unexplained(aspect) if t.dtype in dtypes and kind_of(t, aspect) == kind]
        evidence = self._evidence(aspect)
        failing = evidence.alike(smallest, similar)
        failing += [start] * (start not in failing and len(failing) < 3)
        region = Region(failing, evidence.describe(failing))
        if not self._join(aspect, region, evidence):
            cause = Cause(aspect, start, _recipe(smallest), [region])
            for candidate in (experiments.simplify_values(smallest), smallest, start):
                repeated = confirm.repeats(self._runner, candidate, recurs)
                if any(repeated) or candidate is start:
                    cause.smallest, cause.intermittent = candidate, not all(repeated)
                    self._flaky |= {aspect} if any(repeated) and cause.intermittent else set()
                    break
            if cause.smallest not in failing:
                failing.append(cause.smallest)
                region.terms = evidence.describe(failing)
            if not (cause.intermittent or aspect.is_fatal or aspect is Aspect.ACCEPTS):
                cause.remark = self._remark(cause.smallest)
            self._add(cause)
        self._explained |= {(id(trial), aspect) for trial in failing}

    def _remark(self, trial: Trial) -> str:
        target, choices = self._runner.target, trial.verdict.choices
        return (
            switch_remark(trial.case, target.observe(trial.case), choices, target.settings.follow)
            if choices
            else ""
        )

    def _investigate_history(
        self, aspect: Aspect, start: Trial, failing: list[Trial], recurs: confirm.Fails
    ) -> None:
        """For a failure that a fresh worker does not show."""
        runner, after = self._runner, None
        if not aspect.is_fatal and confirm.comes_and_goes(runner, start, recurs):
            self._add_flaky(aspect, start)
            return
        flaky = aspect is not Aspect.TIMEOUT and any(confirm.repeats(runner, start, recurs))
        if aspect is not Aspect.TIMEOUT and not flaky:
            after = confirm.needed_history(runner, start, recurs, with_errors=False)
            flaky = after is not None and not all(confirm.repeats(runner, start, recurs, after))
        if flaky:
            self._add_flaky(aspect, start)
            return
        dropped = aspect is Aspect.TIMEOUT or (
            after is None and confirm.needed_history(runner, start, recurs, with_errors=True) is not None
        )
        is_dear = not (runner.target.restarts_cheaply or aspect.is_fatal)
        lasts, dependent = runner.budget(_HISTORY_BUDGET // (5 if is_dear else 1)), []
        for trial in failing:  # the others may have a steady cause of their own
            if not dropped and (trial is start or not lasts()):
                dependent.append(trial)
                continue
            again = runner.run(trial.source) if dropped and is_dear else None  # a pass needs no fresh worker
            if again is None or recurs(again):
                again = confirm.run_fresh(runner, trial)
            if dropped:
                trial.supersede(again)
            elif not recurs(again):
                dependent.append(trial)
        if dependent:
            region = Region(dependent, self._evidence(aspect).describe(dependent))
            self._add(Cause(aspect, start, _recipe(start), [region], after or [], after is None))
            self._explained |= {(id(trial), aspect) for trial in dependent}

    def _add_flaky(self, aspect: Aspect, trial: Trial) -> None:
        self._flaky.add(aspect)
        self._explained.add((id(trial), aspect))
        self._add(Cause(aspect, trial, _recipe(trial), [Region([trial], [])], intermittent=True))

    def _add(self, cause: Cause) -> None:
        peers = [each for each in self.causes if each.aspect == cause.aspect]
        unsteady = [
            each
            for each in peers
            if (bool(each.after), each.intermittent) == (bool(cause.after), cause.intermittent)
        ]
        if unsteady and (cause.after or cause.intermittent):
            merged = unsteady[0].failing + cause.failing
            unsteady[0].regions = [Region(merged, self._evidence(cause.aspect).describe(merged))]
        elif alike := [each for each in peers if differs_by_luck(each, cause, self._evidence(cause.aspect))]:
            self._extend(alike[0], cause.regions)
        elif len(peers) >= _MOST_CAUSES:
            peers[-1].regions += cause.regions
        else:
            self.causes.append(cause)

    def _join(self, aspect: Aspect, new: Region, evidence: Evidence) -> bool:
        """Adds `new` to an earlier cause, if it is more of the same."""
        kind = kind_of(new.failing[0], aspect)
        peers = [c for c in self.causes if c.aspect == aspect and c.is_steady]
        for cause in peers:
            for old in cause.regions:
                terms = evidence.describe(old.failing + new.failing)
                if one_cause(aspect, old, new, terms, evidence, kind in cause.kinds):
                    old.failing, old.terms = old.failing + new.failing, terms
                    return True
        for cause in peers:  # the same error, invalid call or changed input is one cause wherever it appears
            if kind in cause.kinds and (kind[1] or aspect is Aspect.ACCEPTS or aspect.is_mutation):
                self._extend(cause, [new])
                return True
        return False

    def _extend(self, cause: Cause, regions: list[Region]) -> None:
        cause.regions += regions
        terms = self._evidence(cause.aspect).describe(cause.failing)
        if len(cause.regions) > 2 and terms:  # one loose condition reads better than many patches
            cause.regions = [Region(cause.failing, terms)]

    def _sweep_up(self, aspect: Aspect) -> None:
        failing = [trial for trial in self._unexplained(aspect) if trial.planned]
        if not failing:
            return
        region = Region(failing, self._evidence(aspect).describe(failing))
        self._explained |= {(id(trial), aspect) for trial in failing}
        peers = [cause for cause in self.causes if cause.aspect == aspect]
        if peers:
            peers[-1].regions.append(region)
        else:
            start = min(failing, key=lambda trial: trial.features["size"])
            self.causes.append(Cause(aspect, start, _recipe(start), [region]))


def _recipe(trial: Trial) -> Recipe | None:
    return trial.source if isinstance(trial.source, Recipe) else None
