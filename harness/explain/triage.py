"""Sorts an op's failures by cause."""

from collections.abc import Callable, Sequence

from opconform.cases.recipe import Factor, Recipe
from opconform.harness.explain import confirm
from opconform.harness.explain.causes import (
    RARE,
    Cause,
    Region,
    differs_by_luck,
    kind_of,
    one_cause,
    region_around,
    simplest,
)
from opconform.harness.explain.conditions import Evidence
from opconform.harness.explain.shrink import Experiments
from opconform.harness.judging.conventions import switch_remark
from opconform.harness.judging.features import MANNER_FEATURE, OF_COTANGENT, is_of_manner
from opconform.harness.judging.verdict import Aspect, Failure
from opconform.harness.trials.case_runner import CaseRunner, Trial

_MOST_CAUSES = 5  # for one aspect; further failures join the last
_MOST_ROUNDS = 8
_MOST_EVIDENCE = 4000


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

    def explain(self, trials: Sequence[Trial]) -> None:
        """Can be called again as `trials` grows."""
        self._searched = trials
        for aspect in dict.fromkeys(failure.aspect for trial in trials for failure in trial.verdict.failures):
            for _ in range(_MOST_ROUNDS):
                unexplained = self._absorb(aspect)
                if not unexplained:
                    break
                self._investigate(aspect, unexplained)
            self._sweep_up(aspect)

    def sweep_up(self, trials: Sequence[Trial]) -> None:
        """Makes causes of whatever is unexplained, without running anything."""
        self._searched = trials
        for aspect in dict.fromkeys(failure.aspect for trial in trials for failure in trial.verdict.failures):
            self._sweep_up(aspect)

    def conclude(self) -> list[Cause]:
        """A wrong value makes for a wrong gradient: where they only fail together, they are one finding."""
        for cause in self.causes:
            evidence = self._evidence(cause.aspect)
            cause.dtype_matters = any(
                evidence.dtype_matters(each.terms, cause.failing) for each in cause.regions
            )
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
                if all(any(region.covers(trial) for region in root.regions) for trial in cause.failing):
                    return root
        if cause.aspect is Aspect.FURTHER_GRADIENT:
            return self._first_gradient(cause)
        if cause.aspect is not Aspect.GRADIENT_VALUE:
            return None
        evidence_of_its_own = sum(trial.planned for trial in cause.failing) > RARE
        for root in (each for each in self.causes if each.aspect is Aspect.VALUE):
            inside = [t for t in cause.failing if any(region.covers(t) for region in root.regions)]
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
            if cause.aspect == aspect and not cause.after and not cause.intermittent:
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

    def _evidence(self, aspect: Aspect) -> Evidence:
        trials = (*self._searched[:_MOST_EVIDENCE], *self._experiments)
        passing = [t for t in trials if aspect in t.verdict.cleared and t.outline.group == self._group]

        def is_irrelevant(feature: str) -> bool:
            if feature in OF_COTANGENT:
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
        flaky = aspect is not Aspect.TIMEOUT and any(confirm.repeats(runner, start, recurs))
        if aspect is not Aspect.TIMEOUT and not flaky:
            after = confirm.needed_history(runner, start, recurs, with_errors=False)
            flaky = after is not None and not all(confirm.repeats(runner, start, recurs, after))
        dropped = aspect is Aspect.TIMEOUT or (
            after is None
            and not flaky
            and confirm.needed_history(runner, start, recurs, with_errors=True) is not None
        )
        limit, dependent = runner.spent + 1500, []
        for trial in failing:  # the others may have a steady cause of their own
            if (trial is start and not dropped) or (runner.spent > limit and not dropped):
                dependent.append(trial)
                continue
            again = confirm.run_fresh(runner, trial)
            if dropped:
                trial.supersede(again)
            elif flaky or not recurs(again):
                dependent.append(trial)
        if dependent:
            region = Region(dependent, self._evidence(aspect).describe(dependent))
            steady = after is not None and not flaky
            self._add(
                Cause(aspect, start, _recipe(start), [region], after or [] if steady else [], not steady)
            )
            self._explained |= {(id(trial), aspect) for trial in dependent}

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
        peers = [c for c in self.causes if c.aspect == aspect and not c.after and not c.intermittent]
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
