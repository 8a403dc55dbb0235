"""Words for what became of the planned cases: judged, refused, undecided or left out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from opconform.reports.record import LEFT_OUT, REFUSED, UNDECIDED, Account, OpResult, Reason, Report
from opconform.reports.text import listed, reason_text


def sides(result: OpResult) -> Iterator[tuple[str, Account]]:
    for noun, account in (("values", result.values), ("gradients", result.gradients)):
        if account is not None and account.planned:
            yield noun, account


def total(accounts: Iterable[Account | None]) -> Account:
    """Its reasons go from the largest gap to the least of the rest."""
    given = [account for account in accounts if account is not None]
    cases: Counter[tuple[str, str, str, str]] = Counter()
    for reason in (reason for account in given for reason in account.reasons):
        cases[reason.outcome, reason.text, reason.when, reason.gap] += reason.cases
    reasons = [Reason(outcome, count, *rest) for (outcome, *rest), count in cases.most_common()]  # type: ignore[arg-type]
    numbers = {name: sum(getattr(each, name) for each in given) for name in Account.__struct_fields__[:-1]}
    return Account(**numbers, reasons=sorted(reasons, key=lambda reason: not reason.gap))


def account_text(account: Account) -> str:
    """Such as "313 of 666 judged, 350 refused, 3 undecided"."""
    return ", ".join([f"{account.judged:,} of {account.planned:,} judged", *unjudged_parts(account)])


def unjudged_parts(account: Account | None) -> list[str]:
    """Such as "350 refused" and "3 undecided"."""
    if account is None:
        return []
    others = ((account.refused, REFUSED), (account.undecided, UNDECIDED), (account.left_out, LEFT_OUT))
    return [f"{number:,} {outcome}" for number, outcome in others if number]


def account_sentences(results: Sequence[OpResult], is_whole: bool = False) -> list[str]:
    """One for the values and one for the gradients, each with its main reason."""
    sentences = []
    for noun in ("values", "gradients"):
        account = total(getattr(result, noun) for result in results if result.status != "absent")
        text = account_text(account)
        if len(account.reasons) == 1:
            text += reason_text(account.reasons[0], is_whole).removeprefix(account.reasons[0].outcome)
        elif account.reasons:  # gaps have sentences of their own, however few their cases
            main = max(account.reasons, key=lambda reason: reason.cases)
            text += f"; chiefly {main.cases:,} {reason_text(main, is_whole)}"
        sentences += [f"{noun}: {text}"] * bool(account.planned)
    return sentences


def gap_sentences(report: Report, known: bool, is_whole: bool = False) -> list[str]:
    """The largest first. Ops with the same gap share a sentence."""
    is_accepted = bool(report.gate and report.gate.updated)
    groups: dict[tuple[str, str], list[tuple[str, int, int]]] = defaultdict(list)
    for result in report.ops:
        for noun, account in sides(result):
            for reason in account.reasons:
                if reason.gap and known == (reason.known or is_accepted):
                    groups[noun, reason_text(reason, is_whole)].append(
                        (result.op, reason.cases, account.planned)
                    )
    sentences = []
    for (noun, text), members in groups.items():
        ops, cases, planned = zip(*members, strict=True)
        sentences.append((sum(cases), f"{listed(ops, 4)}: {sum(cases):,} of {sum(planned):,} {noun} {text}"))
    return [sentence for _, sentence in sorted(sentences, key=lambda each: -each[0])]
