"""A cause: the failures that it accounts for, and when two sets of failures have the same one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from opconform.cases.recipe import Recipe
from opconform.harness.explain.conditions import Evidence, is_vague
from opconform.harness.judging.verdict import Aspect, Failure
from opconform.harness.trials.case_runner import Trial
from opconform.reports.condition import Term

RARE = 3  # failures in a search
_HALVES = {"float16", "bfloat16"}


@dataclass(eq=False)
class Region:
    """Failures that one conjunction of terms describes."""

    failing: list[Trial]
    terms: list[Term]
    is_stray: bool = False  # a few failures outside the main condition, whose own terms mean little

    def covers(self, trial: Trial) -> bool:
        return all(term.holds(trial.features) for term in self.terms)


@dataclass(eq=False)
class Cause:
    """The failures that one fault is taken to explain. It becomes a finding."""

    aspect: Aspect
    smallest: Trial  # with simple values
    recipe: Recipe | None  # that `smallest` came from
    regions: list[Region]
    after: list[Trial] = field(default_factory=list)
    intermittent: bool = False
    remark: str = ""
    dtype_matters: bool = False
    group: str = ""  # of the manners that it needs
    only_unrecorded: bool = False  # such calls pass while their inputs want gradients
    fresh: list[Trial] = field(default_factory=list)  # made to test its condition, and judged
    share: float = 1  # of the judged cases that meet its condition, those that fail
    consequences: list["Cause"] = field(default_factory=list)

    @property
    def failure(self) -> Failure:
        return _failure(self.smallest, self.aspect)

    @property
    def failing(self) -> list[Trial]:
        return [trial for region in self.regions for trial in region.failing]

    def covers(self, trial: Trial) -> bool:
        return any(region.covers(trial) for region in self.regions)

    @property
    def is_steady(self) -> bool:
        return not (self.after or self.intermittent)

    @property
    def kinds(self) -> set[tuple[str, str]]:
        return {kind_of(trial, self.aspect) for trial in self.failing}


def _failure(trial: Trial, aspect: Aspect) -> Failure:
    failure = trial.verdict.failure(aspect)
    assert failure is not None
    return failure


def kind_of(trial: Trial, aspect: Aspect) -> tuple[str, str]:
    failure = _failure(trial, aspect)
    return failure.symptom, failure.message


def simplest(trials: Sequence[Trial]) -> Trial:
    return min(
        trials,
        key=lambda t: (
            bool(t.outline.manner),
            not t.features["finite"],
            bool(t.features["empty"]),
            t.features["size"],
        ),
    )


def region_around(example: Trial, aspect: Aspect, unexplained: Sequence[Trial], evidence: Evidence) -> Region:
    kind = kind_of(example, aspect)
    failing = evidence.alike(
        example, [t for t in unexplained if t.dtype == example.dtype and kind_of(t, aspect) == kind]
    )
    return Region(failing, evidence.describe(failing))


def _directions(terms: Sequence[Term]) -> set[object]:
    """The terms without their thresholds."""
    return {
        (t.feature, t.relation, t.value if t.relation in ("==", "!=") else None)
        for t in terms
        if not is_vague(t)
    }


def shares_a_term(whole: Region, *causes: Cause) -> bool:
    """Whether the condition of them all has a term that each has on its own."""
    own = (_directions([term for region in cause.regions for term in region.terms]) for cause in causes)
    return bool(_directions(whole.terms).intersection(*own))


def _viewed(terms: Sequence[Term]) -> set[str]:
    """The tensors that the terms require to be views."""
    whole = {"view": "layout", "cotangent view": "layout of the cotangent"}
    features = (whole.get(term.feature, term.feature) for term in terms if not is_vague(term))
    return {feature.partition(":")[0] for feature in features if feature.startswith("layout")}


def _purity(failures: Sequence[Trial], passes: int) -> float:
    return len(failures) / (len(failures) + passes)


def one_cause(
    aspect: Aspect, old: Region, new: Region, terms: list[Term], evidence: Evidence, same_kind: bool
) -> bool:
    """Whether `terms`, which hold for both regions, describe them about as well as their own do."""
    both, numeric = old.failing + new.failing, aspect.is_numeric
    if not same_kind and old.terms != new.terms:
        has_message = bool(kind_of(new.failing[0], aspect)[1])
        non_finite = numeric and not new.failing[0].features["finite"]
        inside = numeric and bool(old.terms) and all(map(old.covers, new.failing))  # garbage takes any form
        if has_message or not (non_finite or inside or _directions(old.terms) & _directions(new.terms)):
            return False
    if not same_kind and aspect is Aspect.ACCEPTS:
        return False
    if same_kind and _viewed(old.terms) & _viewed(new.terms) and _viewed(terms):
        return True  # a kernel that ignores strides goes wrong on each layout, at shapes of its own
    together = evidence.passes(terms, both)
    apart = evidence.passes(old.terms, old.failing) | evidence.passes(new.terms, new.failing)
    # A few strays must not stretch a sharp condition over many passing cases.
    if (together & ~apart).sum() <= min(0.15 * len(both), 2 + 2 * len(new.failing)):
        return True
    if not numeric and not aspect.is_fatal:
        return False
    # Whether such a fault shows is partly luck, so its regions are ragged.
    if same_kind and all(map(old.covers, new.failing)):
        noisy = _purity(new.failing, evidence.passes(old.terms, new.failing).sum()) < 0.9
        if noisy or {trial.dtype for trial in new.failing} <= _HALVES:
            return True
    purity, usual = _purity(both, together.sum()), _purity(both, evidence.passes([], both).sum())
    related = _directions(terms) & _directions(old.terms)
    if min(sum(trial.planned for trial in region.failing) for region in (old, new)) <= RARE:
        # The outskirts of a fault that grows with a length or a magnitude.
        grows = any(term.relation == ">=" and _directions([term]) & related for term in terms)
        if grows and purity >= 2 * usual:
            return True
    return bool(related) and purity >= max(0.2, 3 * usual)


def _outline(trial: Trial) -> object:
    """A case, but for its lengths and its finite numbers."""
    case, size = trial.case, float(trial.features["size"])
    tensors = [(name, each.dtype, each.layout) for name, each in case.tensors.items()]
    extent = (trial.features["empty"], case.first.values.ndim == 0, size > 64)
    return tensors, case.options, case.cotangent_layout, trial.features["finite"], extent


def differs_by_luck(old: Cause, new: Cause, evidence: Evidence) -> bool:
    """A fault that needs lucky numbers stops shrinking wherever the luck ends, and so looks like several."""
    if not old.aspect.is_numeric or any(each.after or each.intermittent for each in (old, new)):
        return False
    if kind_of(new.smallest, new.aspect) not in old.kinds or _outline(old.smallest) != _outline(new.smallest):
        return False
    return any(
        _purity(region.failing, evidence.passes(region.terms, region.failing).sum()) < 0.9
        for region in (*old.regions, *new.regions)
    )
