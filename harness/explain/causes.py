"""Sorts an op's failures by cause."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from opconform.cases.recipe import Factor, Recipe
from opconform.harness.bench import Bench, Trial
from opconform.harness.checks import NUMERIC_ASPECTS
from opconform.harness.explain import confirm
from opconform.harness.explain.conditions import Evidence
from opconform.harness.explain.shrink import Experiments
from opconform.harness.verdict import Failure
from opconform.reports.condition import Term

_MOST_CAUSES = 5  # for one aspect; further failures join the last
_MOST_ROUNDS = 14
_MOST_EVIDENCE = 4000
_HALVES = {"float16", "bfloat16"}


@dataclass(eq=False)
class Region:
    """Failures that one conjunction of terms describes."""

    failing: list[Trial]
    terms: list[Term]

    def covers(self, trial: Trial) -> bool:
        return all(term.holds(trial.features) for term in self.terms)


@dataclass(eq=False)
class Cause:
    aspect: str
    smallest: Trial  # with simple values
    recipe: Recipe | None  # that `smallest` came from
    regions: list[Region]
    after: list[Trial] = field(default_factory=list)
    intermittent: bool = False
    dtype_matters: bool = False
    consequences: list["Cause"] = field(default_factory=list)

    @property
    def failure(self) -> Failure:
        return _failure(self.smallest, self.aspect)

    @property
    def failing(self) -> list[Trial]:
        return [trial for region in self.regions for trial in region.failing]

    @property
    def kinds(self) -> set[tuple[str, str]]:
        return {_kind(trial, self.aspect) for trial in self.failing}


def _failure(trial: Trial, aspect: str) -> Failure:
    failure = trial.verdict.failure(aspect)
    assert failure is not None
    return failure


def _kind(trial: Trial, aspect: str) -> tuple[str, str]:
    failure = _failure(trial, aspect)
    return failure.symptom, failure.message


class Triage:
    def __init__(
        self, bench: Bench, factors: Sequence[Factor], is_known: Callable[[Trial, Failure], bool]
    ) -> None:
        self._bench, self._factors, self._is_known = bench, factors, is_known
        self.causes: list[Cause] = []
        self._experiments: list[Trial] = []
        self._explained: set[tuple[int, str]] = set()
        self._surveyed: Sequence[Trial] = ()

    def explain(self, trials: Sequence[Trial]) -> None:
        """Can be called again as `trials` grows."""
        self._surveyed = trials
        for aspect in dict.fromkeys(failure.aspect for trial in trials for failure in trial.verdict.failures):
            for _ in range(_MOST_ROUNDS):
                unexplained = self._unexplained(aspect)
                if unexplained:
                    self._investigate(aspect, unexplained)
            self._sweep_up(aspect)

    def sweep_up(self, trials: Sequence[Trial]) -> None:
        """Makes causes of whatever is unexplained, without running anything."""
        self._surveyed = trials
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
        if cause.aspect != "gradient value":
            return None
        for root in (each for each in self.causes if each.aspect == "value"):
            inside = [t for t in cause.failing if any(region.covers(t) for region in root.regions)]
            together = [trial for trial in inside if trial.verdict.failure("value")]
            if len(inside) >= 0.9 * len(cause.failing) and len(together) >= 0.7 * len(cause.failing):
                # It must be as common as the wrong value, or it is a narrower fault of its own.
                graded = [t for t in root.failing if "gradient value" in t.verdict.cleared]
                if len(graded) <= len(together):
                    return root
        return None

    def _open(self, trial: Trial, aspect: str) -> bool:
        failure = trial.verdict.failure(aspect)
        return not (
            failure is None or (id(trial), aspect) in self._explained or self._is_known(trial, failure)
        )

    def _home(self, trial: Trial, aspect: str) -> Region | None:
        for cause in self.causes:
            if cause.aspect == aspect and not cause.after and not cause.intermittent:
                for region in (each for each in cause.regions if each.covers(trial)):
                    same_dtype = any(each.dtype == trial.dtype for each in region.failing)
                    # Next to NaN or infinity, any fault can show as any symptom.
                    any_symptom = aspect in NUMERIC_ASPECTS and not trial.features["finite"]
                    if same_dtype and (any_symptom or _kind(trial, aspect) in cause.kinds):
                        return region
        return None

    def _unexplained(self, aspect: str) -> list[Trial]:
        unexplained = []
        for trial in (*self._surveyed, *self._experiments):
            if self._open(trial, aspect):
                home = self._home(trial, aspect)
                if home is None:
                    unexplained.append(trial)
                else:
                    home.failing.append(trial)
                    self._explained.add((id(trial), aspect))
        return unexplained

    def _evidence(self, aspect: str) -> Evidence:
        trials = (*self._surveyed[:_MOST_EVIDENCE], *self._experiments)
        return Evidence([trial for trial in trials if aspect in trial.verdict.cleared])

    def _investigate(self, aspect: str, unexplained: list[Trial]) -> None:
        start = min(
            unexplained,
            key=lambda t: (not t.features["finite"], bool(t.features["empty"]), t.features["size"]),
        )
        kind = _kind(start, aspect)

        def recurs(trial: Trial) -> bool:
            return trial.verdict.failure(aspect) is not None

        def fails(trial: Trial) -> bool:
            return (
                self._open(trial, aspect) and _kind(trial, aspect) == kind and not self._home(trial, aspect)
            )

        if not recurs(confirm.run_fresh(self._bench, start)):
            self._investigate_history(aspect, start, unexplained, recurs)
            return
        experiments = Experiments(self._bench, self._factors, fails, lucky=aspect in NUMERIC_ASPECTS)
        smallest = experiments.shrink(start)
        experiments.vary(smallest)
        self._experiments += experiments.trials
        dtypes = {trial.dtype for trial in (smallest, *experiments.trials) if fails(trial)}
        similar = [t for t in self._unexplained(aspect) if t.dtype in dtypes and _kind(t, aspect) == kind]
        evidence = self._evidence(aspect)
        failing = evidence.alike(smallest, similar)
        failing += [start] * (start not in failing and len(failing) < 3)
        region = Region(failing, evidence.describe(failing))
        if not self._join(aspect, region, evidence):
            cause = Cause(aspect, start, _recipe(smallest), [region])
            for candidate in (experiments.simplify_values(smallest), smallest, start):
                repeated = confirm.repeats(self._bench, candidate, recurs)
                if any(repeated) or candidate is start:
                    cause.smallest, cause.intermittent = candidate, not all(repeated)
                    break
            if cause.smallest not in failing:
                failing.append(cause.smallest)
                region.terms = evidence.describe(failing)
            self._add(cause)
        self._explained |= {(id(trial), aspect) for trial in failing}

    def _investigate_history(
        self, aspect: str, start: Trial, failing: list[Trial], recurs: confirm.Fails
    ) -> None:
        """For a failure that a fresh worker does not show."""
        bench, after = self._bench, None
        flaky = aspect != "timeout" and any(confirm.repeats(bench, start, recurs))
        if aspect != "timeout" and not flaky:
            after = confirm.needed_history(bench, start, recurs, with_errors=False)
            flaky = after is not None and not all(confirm.repeats(bench, start, recurs, after))
        dropped = aspect == "timeout" or (
            after is None
            and not flaky
            and confirm.needed_history(bench, start, recurs, with_errors=True) is not None
        )
        limit, dependent = bench.spent + 1500, []
        for trial in failing:  # the others may have a steady cause of their own
            if (trial is start and not dropped) or (bench.spent > limit and not dropped):
                dependent.append(trial)
                continue
            again = confirm.run_fresh(bench, trial)
            if dropped:
                trial.verdict, trial.history, trial.position = again.verdict, again.history, again.position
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
        elif len(peers) >= _MOST_CAUSES:
            peers[-1].regions += cause.regions
        else:
            self.causes.append(cause)

    def _join(self, aspect: str, new: Region, evidence: Evidence) -> bool:
        """Adds `new` to an earlier cause, if it is more of the same."""
        kind = _kind(new.failing[0], aspect)
        peers = [c for c in self.causes if c.aspect == aspect and not c.after and not c.intermittent]
        for cause in peers:
            for old in cause.regions:
                terms = evidence.describe(old.failing + new.failing)
                if _one_cause(aspect, old, new, terms, evidence, kind in cause.kinds):
                    old.failing, old.terms = old.failing + new.failing, terms
                    return True
        for cause in peers:  # the same error, or the same invalid call, is one cause wherever it appears
            if kind in cause.kinds and (kind[1] or aspect == "accepts"):
                cause.regions.append(new)
                return True
        return False

    def _sweep_up(self, aspect: str) -> None:
        failing = self._unexplained(aspect)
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


def _one_cause(
    aspect: str, old: Region, new: Region, terms: list[Term], evidence: Evidence, same_kind: bool
) -> bool:
    """Two regions are one cause if a single condition describes both about as well as two do."""
    both = old.failing + new.failing

    def purity(failures: Sequence[Trial], passes: int) -> float:
        return len(failures) / (len(failures) + passes)

    def directions(region: Region) -> set[object]:
        return {
            (t.feature, t.relation, t.value if t.relation in ("==", "!=") else None) for t in region.terms
        }

    numeric = aspect in NUMERIC_ASPECTS
    if not same_kind:
        if aspect == "accepts" or (_kind(new.failing[0], aspect)[1] and old.terms != new.terms):
            return False
        non_finite = numeric and not new.failing[0].features["finite"]
        if not (non_finite or directions(old) & directions(new) or old.terms == new.terms):
            return False
    apart = evidence.passes(old.terms, old.failing) | evidence.passes(new.terms, new.failing)
    together = purity(both, evidence.passes(terms, both).sum())
    if together >= 0.85 * purity(both, apart.sum()):
        return True
    if not numeric:
        return False
    # Whether a numerical fault shows is partly luck, so its regions are ragged.
    if all(map(old.covers, new.failing)) and same_kind:
        noisy = purity(new.failing, evidence.passes(old.terms, new.failing).sum()) < 0.9
        if noisy or {trial.dtype for trial in new.failing} <= _HALVES:
            return True
    return together >= 0.2 and together >= 3 * purity(both, evidence.passes([], both).sum())
