"""Makes an op of each entry that a target file has written as a dict."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from opconform.cases import fixed
from opconform.cases.arithmetic import Mistake
from opconform.cases.case import OUTPUT
from opconform.cases.catalogue import CATALOGUE
from opconform.cases.op import Op
from opconform.cases.real_sizes import with_example
from opconform.cases.signature import CONTIGUOUS
from opconform.harness.adapters.declared import DeclaredRow
from opconform.harness.declared import example as examples
from opconform.harness.declared.declaring import declare
from opconform.harness.declared.op import declared_op
from opconform.harness.declared.reference_process import ReferenceProcess, start_process
from opconform.harness.errors import UsageError
from opconform.harness.judging import stored
from opconform.harness.trials.blame import lacks_backward
from opconform.harness.trials.process import TargetProcess
from opconform.harness.trials.target import Target
from opconform.reports.record import DECLARATION_TOPIC, Note


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise UsageError(f"operators[{name!r}]: {mistake}") from None


class UsersOps:
    """Each can be judged until the next is asked for, since their references share a process."""

    def __init__(self, target: Target, stopped: Callable[[], bool]) -> None:
        self._target, self._stopped = target, stopped
        self._references: TargetProcess | None = None
        self.notes: list[Note] = []  # on the latest op

    def close(self) -> None:
        if self._references is not None:
            self._references.close()

    def op(self, name: str) -> Op:
        """Any of the target's. Raises UsageError."""
        self.notes, framework = [], self._target.framework
        with _naming(name):
            if isinstance(row := framework.calls[name], DeclaredRow):
                return self._declared(row)
            return self._with_example(CATALOGUE[name]) if name in framework.examples else CATALOGUE[name]

    def _note(self, op: Op, kind: str, topic: str, text: str) -> None:
        self.notes.append(Note(op=op.name, kind=kind, topic=topic, text=text))

    def _declared(self, row: DeclaredRow) -> Op:
        settings = self._target.settings
        self._references = self._references or start_process(self._stopped)
        process = ReferenceProcess(self._references, row.name, row.operator["sent"], settings.timeout)
        seed = "torch.manual_seed(0)" if "torch" in self._target.versions else "np.random.seed(0)"
        declared = declare(row, process, settings.dtypes, seed)
        op = declared_op(process, declared)
        if declared.inferred:
            text = f"{op.name} was declared from its example as {declared.inferred}"
            self._note(op, "info", DECLARATION_TOPIC, text)
        if row.operator["is_own_reference"]:
            text = f"{op.name} is its own reference, so a wrong formula or gradient cannot be seen."
            self._note(op, "warning", "reference", text)
        if op.signature and op.signature.having(CONTIGUOUS) != declared.signature.having(CONTIGUOUS):
            text = f"{op.name} gets only contiguous inputs, since its reference is random or uses as_strided."
            self._note(op, "info", DECLARATION_TOPIC, text)
        return replace(op, withheld=self._withheld(op, declared.asked)) if op.example else op

    def _withheld(self, op: Op, asked: frozenset[str]) -> frozenset[tuple[str | None, str]]:
        """The gradients that the function does not give for the example, and that nothing says it should."""
        _, example = fixed.named(op, op.dtypes[0])[0]
        missing: set[tuple[str | None, str]] = set()
        given: set[tuple[str | None, str]] = set()
        for label in (op.signature and op.signature.labels) or [None]:
            case = op.build(example.choosing(**{OUTPUT: label}) if label else example)
            if case is None or case.cotangent is None or not self._target.can_make(case):
                continue
            seen = self._target.observe(case)
            for name in case.differentiated:
                is_none = (seen.gradients or {}).get(name, {}).get("foreign") == "None"
                (missing if is_none or lacks_backward(seen) else given).add((label, name))
        self._target.restart()
        by_the_way = {label for label, _ in missing} - {label for label, _ in given} if given else set()
        return frozenset((label, name) for label, name in missing if name not in asked or label in by_the_way)

    def _with_example(self, op: Op) -> Op:
        operator = self._target.framework.examples[op.name]
        names = [*op.required, *examples.positional_names(operator["parameters"])[len(op.required) :]]
        example = examples.read(operator["example"], names)
        for each in example.arguments:
            if each.name not in op.reference.parameters or not each.template:
                raise Mistake(f"the example's {each.name} does not fit {op.name}{op.usage}")
        options = {name: tuple(x) if isinstance(x, list) else x for name, x in example.options.items()}
        op = with_example(op, example.tensors, options)
        try:
            case = op.build(fixed.named(op, op.dtypes[0])[0][1])
            if case is None or case.dtype not in op.dtypes:
                raise ValueError(f"it is defined for {', '.join(op.dtypes)}")
            stored.check(stored.store(case), op)
        except (ValueError, LookupError, TypeError) as error:
            raise Mistake(f"the example is no call of {op.name}{op.usage}: {error}") from None
        return op
