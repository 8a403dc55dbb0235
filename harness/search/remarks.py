"""Notes on how an op was called, where that bears on what its result means."""

from collections.abc import Iterator, Sequence

from opconform.harness.judging.checks import OVERRUN
from opconform.harness.judging.verdict import Aspect
from opconform.harness.trials.case_runner import CaseRunner, Trial
from opconform.reports.record import DECLARATION_TOPIC, Note


def _on_purpose(changed: Sequence[str]) -> str:
    """The keys that declare it."""
    inputs = ", ".join(f'"{name}": "overwritten"' for name in changed if name != "cotangent")
    keys = [f'"inputs": {{{inputs}}}'] * bool(inputs) + ['"overwrites_cotangent": True'] * (
        "cotangent" in changed
    )
    return " and ".join(keys)


def on(runner: CaseRunner, trials: Sequence[Trial]) -> Iterator[Note]:
    op, target = runner.op, runner.target
    if remark := target.framework.remarks.get(op.name):
        yield Note(op=op.name, kind="info", topic="call", text=f"{op.name} is called with {remark}.")
    if target.framework.wrap:
        yield Note(op="", kind="info", topic="wrap", text="Every call went through the target file's wrap.")
    if runner.was_interpreted:
        text = (
            "Triton kernels ran in Triton's interpreter, which shows no races and no faults of its compiler."
        )
        yield Note(op="", kind="info", topic="mode interpreter", text=text)
    verdicts = [trial.verdict for trial in trials]
    was_faked = any(Aspect.INFERRED_SHAPE in v.cleared or v.failure(Aspect.INFERRED_SHAPE) for v in verdicts)
    if op.name in (target.mode.infers_for or ()) and not was_faked:
        text = f"{op.name} has no fake kernel that gives a shape, so none was checked."
        yield Note(op=op.name, kind="info", topic=DECLARATION_TOPIC, text=text)
    failures = [f for v in verdicts for f in v.failures if f.aspect.is_mutation and f.symptom != OVERRUN]
    if op.is_users and failures:
        changed = [*(each.subject for each in failures), *(n for v in verdicts for n in v.changed)]
        changed = [name for name in dict.fromkeys(changed) if name in (*op.reference.parameters, "cotangent")]
        text = f"If {op.name} overwrites on purpose, declare {_on_purpose(changed)}."
        yield Note(op=op.name, kind="info", topic=DECLARATION_TOPIC, text=text)
