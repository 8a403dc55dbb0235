"""Finds out which outcome of each convention a target follows for one op, and then holds it to that."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from opconform.cases.case import Case
from opconform.cases.op import Op
from opconform.harness.judging import checks
from opconform.harness.judging.observation import Observation, Stage
from opconform.harness.judging.verdict import Aspect, Excuse, Verdict, Why
from opconform.reference.conventions.record import RAISES, Convention, Outcome
from opconform.reports.record import Note

_ENOUGH_VOTES = 9
_FOLLOWED = "!"  # marks a choice that --follow made the rule


def applicable(case: Case, documented: Collection[str] = ()) -> list[Convention]:
    """`documented` are topics."""
    arguments, dtype = case.typed_arguments, case.dtype
    offered = (
        each for each in case.op.conventions if not each.only_if_documented or each.topic in documented
    )
    return [] if case.invalid else [each for each in offered if each.applies(arguments, dtype)]


def judge_under(case: Case, seen: Observation, choices: Mapping[str, str]) -> Verdict:
    """A convention that `choices` leaves open is read in the target's favour."""
    return _judge_all(case, seen, choices, applicable(case, choices))[0]


def _judge_all(
    case: Case, seen: Observation, choices: Mapping[str, str], conventions: list[Convention]
) -> list[Verdict]:
    """The verdicts under the readings of the open conventions that fit best."""
    if not conventions:
        return [checks.judge(case, seen, [])]
    for convention in conventions:
        choice = choices.get(convention.topic, RAISES)
        if convention.may_raise and choice.lstrip(_FOLLOWED) == RAISES and not seen.excuse:
            if seen.error and seen.stage == Stage.FORWARD:
                excuse = Excuse(Why.CONVENTION, f"refuses {convention.topic}", convention.topic)
                return [checks.excused(case, excuse)]
            if seen.output and choice != RAISES:
                verdict = Verdict(choices={convention.topic: choice})
                reason = f"{convention.topic}, which the followed library refuses"
                verdict.record(Aspect.ACCEPTS, checks.accepted(reason, seen.output))
                return [verdict]

    def readings(convention: Convention) -> list[tuple[str, Outcome]]:
        choice = choices.get(convention.topic, RAISES)
        outcome = convention.outcomes.get(choice.lstrip(_FOLLOWED))
        if outcome is None:
            return list(convention.outcomes.items())[: None if seen.output else 1]
        return [(choice, Outcome() if outcome.only_if_followed and choice[0] != _FOLLOWED else outcome)]

    verdicts = []
    for reading in itertools.product(*map(readings, conventions)):
        verdict = checks.judge(case, seen, [outcome for _, outcome in reading])
        verdict.choices = {c.topic: label for c, (label, _) in zip(conventions, reading, strict=True)}
        verdicts.append(verdict)

    fewest = min(len(verdict.failures) for verdict in verdicts)
    best = [verdict for verdict in verdicts if len(verdict.failures) == fewest]
    return sorted(best, key=lambda verdict: list(verdict.outcomes.values()).count("unjudged"))


class ConventionTracker:
    """Lets an op's fixed cases vote on each convention, and judges its cases under the winners."""

    def __init__(
        self, op: Op, followed: Mapping[str, str], library: str | None, documented: Collection[Convention]
    ) -> None:
        """`followed` are the choices of `library`, which --follow has made the rule."""
        self._documented = [] if library else [each.topic for each in documented]
        self._op, self._library = op, library
        self.choices = {topic: _FOLLOWED + choice for topic, choice in followed.items()}
        self._votes: dict[str, list[set[str]]] = defaultdict(list)
        self._refused: set[str] = set()
        self._returned: set[str] = set()
        self._voting = True
        self.fitting: dict[str, list[str]] = {}  # the choice and its rivals, before any random case
        self._rivals: dict[str, list[str]] = {}  # outcomes that the fixed cases fit as well as the choice

    def judge(self, case: Case, seen: Observation) -> tuple[Verdict, bool]:
        """Also says whether the verdict leaned on a convention that is still open."""
        conventions = applicable(case, self._documented)
        still_open = [each for each in conventions if each.topic not in self.choices]
        verdicts = _judge_all(case, seen, self.choices, conventions)
        if self._voting:
            self._vote(still_open, seen, verdicts)
            return verdicts[0], bool(still_open)
        for topic in (each.topic for each in conventions if verdicts[0].failures):
            for rival in self._rivals.get(topic, ()):
                verdict = judge_under(case, seen, self.choices | {topic: rival})
                if not verdict.failures:
                    self.choices[topic] = rival
                    del self._rivals[topic]
                    return verdict, False
        return verdicts[0], False

    def settle(self) -> None:
        """Only the fixed cases vote, so that the choices depend on the seed only after a tie."""
        self._voting = False
        for convention in self._op.conventions:
            topic = convention.topic
            if topic in self.choices:
                continue
            if self._votes[topic]:
                self.choices[topic], *self._rivals[topic] = self.fitting[topic] = self._leaders(convention)
            elif topic in self._refused - self._returned:
                self.choices[topic] = RAISES

    def judge_again(self, case: Case, seen: Observation, verdict: Verdict) -> Verdict:
        """`verdict` stands, unless it leaned on another reading of a convention than the one that won."""
        if verdict.no_value and verdict.no_value.why is Why.CONVENTION:
            is_stale = self.choices.get(verdict.no_value.topic, RAISES) != RAISES
        else:
            choices = verdict.choices.items()
            is_stale = any(self.choices.get(topic, label) not in (label, RAISES) for topic, label in choices)
        return self.judge(case, seen)[0] if is_stale else verdict

    def notes(self) -> list[Note]:
        notes = []
        for topic, marked in sorted(self.choices.items()):
            choice = marked.lstrip(_FOLLOWED)
            rule = f", required as {self._library}'s choice" if choice != marked else ""
            text = f"{self._op.name}, {topic}: {choice}{rule}."
            notes.append(Note(op=self._op.name, kind="convention", topic=topic, choice=choice, text=text))
        return notes

    def _vote(self, still_open: list[Convention], seen: Observation, verdicts: list[Verdict]) -> None:
        refusable = [each.topic for each in still_open if each.may_raise]
        if seen.error and seen.stage == Stage.FORWARD and not seen.excuse:
            self._refused.update(refusable)
        if seen.output is None or (seen.excuse and not seen.is_past_forward):
            return
        self._returned.update(refusable)
        for convention in still_open:
            fitting = {verdict.choices.get(convention.topic, "") for verdict in verdicts}
            if fitting < set(convention.outcomes) or len(convention.outcomes) == 1:
                self._votes[convention.topic].append(fitting)
                winner, *tied = self._leaders(convention)
                if len(self._votes[convention.topic]) >= _ENOUGH_VOTES and not tied:
                    self.choices[convention.topic] = winner

    def _leaders(self, convention: Convention) -> list[str]:
        tally = Counter(label for fitting in self._votes[convention.topic] for label in fitting)
        most = max(tally[label] for label in convention.outcomes)
        return [label for label in convention.outcomes if tally[label] == most]


def switch_remark(case: Case, seen: Observation, choices: Mapping[str, str], library: str | None) -> str:
    """Words for a failure that is just another accepted outcome than the one required; else nothing."""
    lenient = judge_under(case, seen, {})
    for topic, marked in choices.items():
        choice = marked.lstrip(_FOLLOWED)
        accepted = not lenient.failures and (lenient.judged or lenient.unsupported)
        if accepted and lenient.choices.get(topic, RAISES) != choice:
            who = "elsewhere it has" if choice == marked else f"{library} has"
            return f" ({topic}: {who} {choice!r})"
    return ""
