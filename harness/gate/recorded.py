"""What a baseline remembers of each case, so that a later run is held to cases and not to conditions."""

import hashlib
import math
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from opconform.cases import cotangents
from opconform.cases.op import Op
from opconform.cases.recipe import Factor, Recipe
from opconform.harness.errors import UsageError
from opconform.harness.gate.baseline import Outcomes, Record
from opconform.harness.judging.verdict import REVISION, Aspect, Failure
from opconform.harness.search.account import is_refused
from opconform.harness.search.op_search import OpSearch
from opconform.harness.trials.case_runner import Trial

Owners = Mapping[tuple[Trial, str], str]  # the id of a failure's entry, by its case and its subject

GROWTH = 10  # an error that is this many times what it was is a new finding

# One byte for each case says what was not put to the test.
_NOT_RUN, _NO_VALUE, _NO_GRADIENT = 1, 2, 4
# Another says how large each failure was, in steps of half an octave. 0 is no failure.
_NO_SIZE, _SIZE_OF_ONE, _INFINITE = 1, 128, 255


def size_of(error: float) -> int:
    if not 0 < error < math.inf:
        return _INFINITE if error else _NO_SIZE
    return min(max(math.floor(2 * math.log2(error)) + _SIZE_OF_ONE, _NO_SIZE + 1), _INFINITE)


def error_of(size: int) -> float:
    return {_NO_SIZE: 0.0, _INFINITE: math.inf}.get(size, 2 ** ((size - _SIZE_OF_ONE) / 2))


def has_grown(before: float, now: float) -> bool:
    return 0 < before < math.inf and now >= GROWTH * before


def subject_of(failure: Failure) -> str:
    """What failed. Which of two wrong gradients is named first does not matter."""
    aspect = Aspect.GRADIENT_VALUE if failure.aspect is Aspect.FURTHER_GRADIENT else failure.aspect
    return f"{aspect} of {failure.subject}" if failure.subject else aspect.value


@dataclass
class Past:
    """What became of one case when the baseline was recorded."""

    untested: int
    failures: dict[str, tuple[str, float]] = field(default_factory=dict)  # by subject: entry id and error

    def has_passed(self, backward: bool) -> bool:
        if self.untested & (_NO_GRADIENT if backward else _NO_VALUE):
            return False
        aspects = {subject.partition(" of ")[0] for subject in self.failures}
        return not aspects - {aspect for aspect in Aspect if aspect.may_be_backward and not backward}


def _digest(search: OpSearch, recipes: Sequence[Recipe]) -> str:
    return hashlib.sha256(b"|".join(map(search.fingerprint, recipes))).hexdigest()[:12]


def _outcomes(search: OpSearch, recipes: Sequence[Recipe], owners: Owners) -> Outcomes:
    untested = bytearray(len(recipes))
    failing: dict[str, dict[str, bytearray]] = defaultdict(dict)
    for index, recipe in enumerate(recipes):
        trial = search.by_recipe.get(recipe.key)
        if trial is None:
            untested[index] = _NOT_RUN * bool(search.fingerprint(recipe))  # or it makes no case at all
            continue
        untested[index] = _NO_VALUE * is_refused(trial, False) | _NO_GRADIENT * is_refused(trial, True)
        for failure in trial.verdict.failures:
            subject = subject_of(failure)
            sizes = failing[owners[trial, subject]].setdefault(subject, bytearray(len(recipes)))
            sizes[index] = size_of(failure.error)
    return Outcomes(
        _digest(search, recipes),
        zlib.compress(untested, 9) if any(untested) else b"",
        {
            entry: {subject: zlib.compress(sizes, 9) for subject, sizes in sorted(subjects.items())}
            for entry, subjects in sorted(failing.items())
        },
    )


def record_of(op: Op, search: OpSearch, owners: Owners) -> Record:
    kept = {factor.name: factor.levels for factor in search.factors}
    without = {
        factor.name: [repr(level) for level in factor.levels if level not in kept[factor.name]]
        for factor in op.factors[1:]
        if factor.name in kept
    }
    return Record(
        revision=REVISION,
        planned=list(kept["dtype"]),
        without={name: levels for name, levels in without.items() if levels},
        forward_only=len(kept) < len(op.factors),
        fixed=_outcomes(search, search.fixed, owners),
        by_setting={name: _outcomes(search, recipes, owners) for name, recipes in search.by_setting.items()},
        random=_outcomes(search, search.random, owners) if search.random else None,
    )


def _factors(op: Op, record: Record) -> list[Factor]:
    factors = [replace(op.factors[0], levels=tuple(each for each in op.dtypes if each in record.planned))]
    for factor in (f for f in op.factors[1:] if not (record.forward_only and f in cotangents.FACTORS)):
        lacking = record.without.get(factor.name, ())
        factors.append(
            replace(factor, levels=tuple(each for each in factor.levels if repr(each) not in lacking))
        )
    return factors


class RecordedCases:
    """Looks a case up in one op's records."""

    def __init__(self, op: Op, records: Sequence[Record]) -> None:
        self._op, self._records = op, records
        self._usable: list[Record] = []
        self._past: dict[str, Past] = {}

    def recall_fixed(self, search: OpSearch) -> None:
        """Runs those of the recorded cases that this run's own plan lacks, as under another --dtype."""
        for record in self._records:
            wanted = set(record.dtypes) & set(search.dtypes) & set(self._op.dtypes)
            factors = _factors(self._op, record)
            if not (wanted and all(factor.levels for factor in factors)):
                continue
            if factors == search.factors:
                self._usable += [record] * self._learn(search, record, record.fixed, search.fixed)
                for name in record.by_setting.keys() & search.by_setting.keys():
                    self._learn(search, record, record.by_setting[name], search.by_setting[name])
            else:
                plan = search.plan_for(factors)
                recipes = plan.fixed().recipes
                if self._learn(search, record, record.fixed, recipes):
                    self._usable.append(record)
                    search.run_also(plan, [each for each in recipes if each.choices["dtype"] in wanted])

    def recall_random(self, search: OpSearch) -> None:
        """They repeat too, given the seed and the release of hypothesis."""
        for record in self._usable:
            if record.random is not None:
                self._learn(search, record, record.random, search.random)

    def past_of(self, trial: Trial) -> Past | None:
        return self._past.get(trial.source.key) if isinstance(trial.source, Recipe) else None

    def has_dtype(self, dtype: str) -> bool:
        return any(dtype in record.dtypes for record in self._usable)

    def has_choices(self, recipe: Recipe) -> bool:
        """Whether recorded cases have the recipe's dtype and options, and so vouch for them."""
        return any(
            recipe.choices["dtype"] in record.dtypes
            and not any(repr(recipe.choices.get(name)) in levels for name, levels in record.without.items())
            for record in self._usable
        )

    def _learn(self, search: OpSearch, record: Record, outcomes: Outcomes, recipes: Sequence[Recipe]) -> bool:
        """False if these are not the cases that were recorded."""
        if _digest(search, recipes) != outcomes.digest:
            return False
        pasts = [
            Past(each | _NO_GRADIENT * record.forward_only)
            for each in self._unpacked(outcomes.untested, len(recipes))
        ]
        for entry, subjects in outcomes.failing.items():
            for subject, packed in subjects.items():
                for past, size in zip(pasts, self._unpacked(packed, len(recipes)), strict=True):
                    if size:
                        past.failures[subject] = entry, error_of(size)
        for recipe, past in zip(recipes, pasts, strict=True):
            if recipe.choices["dtype"] in record.dtypes and not past.untested & _NOT_RUN:
                self._past[recipe.key] = past
        return True

    def _unpacked(self, packed: bytes, count: int) -> bytes:
        stream = zlib.decompressobj()
        try:
            data = stream.decompress(packed, count + 1) if packed else bytes(count)
        except zlib.error:
            data = b""
        if len(data) != count or (packed and not stream.eof):
            raise UsageError(
                f'the baseline\'s "cases" of {self._op.name} are damaged; delete that line and update it'
            )
        return data
