"""A declared op, in the shape of one from the catalogue."""

import contextlib
import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opconform.cases.case import OUTPUT, Case
from opconform.cases.catalogue import including
from opconform.cases.declaration import FAMILY, Declaration
from opconform.cases.forms.declared import Costs, declared_form, example
from opconform.cases.op import Op
from opconform.cases.recipe import Shape
from opconform.harness.declared.reference_process import Raised, ReferenceProcess
from opconform.harness.errors import UsageError
from opconform.reference.axes import Axis
from opconform.reference.comparison import Grade
from opconform.reference.declared.call import Facts
from opconform.reference.dtypes import FORMATS, Array
from opconform.reference.oracle import Oracle
from opconform.reference.record import Arguments, NoAnswer, Reference

_MOST_STEPS = 300  # of one run of a reference that loops over a dimension


class ReferenceStudy:
    """What ordinary calls of the reference show: the results' dtypes, their gradients, and the cost."""

    def __init__(self, declaration: Declaration, process: ReferenceProcess) -> None:
        self._declaration, self._process = declaration, process
        self._facts: dict[str, Facts | None] = {}
        self._plainest = {name: levels[0] for name, levels in declaration.options.items()}

    def facts(self, arguments: Arguments) -> Facts | None:
        """None if the reference leaves out every call with these options."""
        declaration = self._declaration
        options = {name: arguments[name] for name in (*declaration.options, OUTPUT) if name in arguments}
        absent = [
            each.name for each in declaration.inputs if each.optional and arguments.get(each.name, 0) is None
        ]
        key = repr((options, absent))
        if key not in self._facts:
            self._facts[key] = None
            for start, step in ((3, 1), (4, 2), (16, 0), (1, 0)):
                lengths = dict(zip(declaration.dimensions, itertools.count(start, step), strict=False))
                case = example(declaration, lengths, options, absent)
                if facts := self._try(case):
                    if declaration.result(options.get(OUTPUT)).no_grad:
                        facts = replace(facts, depends_on=())
                    self._process.ask(case, "study_gradient", self._process.call(case, facts.depends_on))
                    self._facts[key] = facts
                    break
        return self._facts[key]

    def check(self) -> None:
        """Finds the mistakes that would otherwise leave something unchecked."""
        declaration = self._declaration
        changes: list[dict[str, Any]] = [{}]
        changes += [{name: each} for name, levels in declaration.options.items() for each in levels[1:]]
        outputs = [{OUTPUT: label} for label in declaration.labels] or [{}]
        found = [f for change in changes for o in outputs if (f := self.facts(self._plainest | change | o))]
        if not found:
            raise UsageError(
                f"{self._process.subject} raises NotImplementedError on every trial call; "
                'list the lengths that it takes under "lengths"'
            )
        if all(each.dtype for each in found) or all(each.no_grad for each in declaration.results):
            return
        for each in declaration.inputs:
            if each.has_gradient and not any(each.name in facts.depends_on for facts in found):
                raise UsageError(
                    f"{self._process.subject} gives {each.name} no gradient; "
                    "if it has none, add no_grad to its shape"
                )

    def costs(self) -> Costs:
        declaration, powers, longest = self._declaration, {}, {}
        options = self._plainest | ({OUTPUT: declaration.labels[0]} if declaration.labels else {})
        for name in (each for each in declaration.dimensions if each not in declaration.lengths):
            others = dict.fromkeys(declaration.dimensions, 2)
            before, after = (
                self._try(example(declaration, others | {name: n}, options, ())) for n in (16, 32)
            )
            if before and after:
                growth = max(after.most_elements, 1) / max(before.most_elements, 1)
                powers[name] = max(1, round(math.log2(growth)))
                if after.steps > before.steps:
                    longest[name] = max(17, _MOST_STEPS * 16 // (after.steps - before.steps))
        return Costs(powers, longest)

    def _try(self, case: Case) -> Facts | None:
        names = tuple(
            each.name for each in self._declaration.inputs if each.has_gradient and each.name in case.tensors
        )
        with contextlib.suppress(NoAnswer):
            facts: Facts = self._process.ask(case, "study", self._process.call(case, names))
            return facts
        return None


@dataclass(frozen=True)
class _Reference(Reference):
    facts: Callable[[Arguments], Facts | None] = lambda arguments: None

    def inputs(self, arguments: Arguments) -> tuple[str, ...]:
        """One of several results need not depend on every input."""
        facts = self.facts(arguments)
        return facts.depends_on if facts else ()


class _RemoteOracle(Oracle):
    def __init__(self, process: ReferenceProcess, case: Case, value: Array) -> None:
        self._process, self._case, self.value = process, case, value

    def grade_value(self, observed: Array) -> Grade:
        grade: Grade = self._process.ask(self._case, "grade_value", observed)
        return grade

    def grade_gradients(self, observed: Mapping[str, Array]) -> Grade:
        grade: Grade = self._process.ask(self._case, "grade_gradients", observed)
        return grade


@dataclass(frozen=True, eq=False, kw_only=True)
class DeclaredOp(Op):
    declaration: Declaration
    process: ReferenceProcess = field(repr=False)

    def changed_options(self, case: Case) -> list[str]:
        """Every option counts as given, since the function's own defaults are not known."""
        return [name for name in self.defaults if name in case.tensors or name in self.declaration.options]

    def result_shape(self, case: Case) -> Shape:
        with contextlib.suppress(NoAnswer):
            return tuple(self.process.ask(case, "value", self.process.call(case)).shape)
        return ()

    def allows_dtype(self, case: Case, dtype: str) -> bool:
        """What the reference itself returns for inputs of these dtypes, unless one is declared."""
        if self.declaration.result(case.options.get(OUTPUT)).dtype or self.result_dtype(case) not in FORMATS:
            return False
        with contextlib.suppress(NoAnswer, Raised):
            return dtype in FORMATS and dtype == self.process.ask(
                case, "native_dtype", self.process.call(case)
            )
        return False

    def oracle(self, case: Case, arguments: Arguments, precision: str, result_dtype: str) -> Oracle:
        call = self.process.call(case, () if case.cotangent is None else self.reference.inputs(arguments))
        return _RemoteOracle(self.process, case, self.process.ask(case, "open", call, precision))


def _signature(declaration: Declaration) -> Callable[..., Any]:
    """Stands where a catalogue op has its references, of which only the signature is read here."""

    def elsewhere(**arguments: Any) -> Any:
        raise TypeError("a declared op's reference runs in a process of its own")

    defaults = {each.name: None if each.optional else inspect.Parameter.empty for each in declaration.inputs}
    defaults |= {name: levels[0] for name, levels in declaration.options.items()}
    parameters = [
        inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=d) for n, d in defaults.items()
    ]
    vars(elsewhere)["__signature__"] = inspect.Signature(parameters)
    return elsewhere


def _along(declaration: Declaration, arguments: Arguments) -> Axis:
    axis: Axis = arguments.get("axis", -1 if np.ndim(arguments[declaration.lead.name]) else None)
    return axis


def declared_op(
    declaration: Declaration, process: ReferenceProcess, study: ReferenceStudy, costs: Costs
) -> DeclaredOp:
    def result_dtype(dtype: str, arguments: Arguments) -> str:
        facts = study.facts(arguments)
        return declaration.result(arguments.get(OUTPUT)).dtype or (facts and facts.dtype) or dtype

    def is_refused(case: Case) -> bool:
        try:
            process.ask(case, "value", process.call(case))
        except (NoAnswer, Raised) as error:
            return isinstance(error, Raised)
        return False

    reference = _Reference(
        _signature(declaration),
        _signature(declaration),
        tuple(each.name for each in declaration.inputs if each.has_gradient),
        result_dtype,
        lambda arguments: _along(declaration, arguments),
        outputs=(lambda arguments: declaration.labels) if declaration.labels else None,
        plain_indices=not any(each.dtype == "int64" for each in declaration.results),
        facts=study.facts,
    )
    form = declared_form(declaration, costs, is_refused)
    return DeclaredOp(
        declaration.name,
        FAMILY,
        reference,
        form,
        declaration.dtypes,
        declaration=declaration,
        process=process,
    )


@contextlib.contextmanager
def opened(declaration: Declaration, process: ReferenceProcess) -> Iterator[DeclaredOp]:
    """Tries the reference, and puts the op in the catalogue meanwhile. Raises UsageError."""
    study = ReferenceStudy(declaration, process)
    with including(declared_op(declaration, process, study, Costs())):  # for the wording of errors
        study.check()
        op = declared_op(declaration, process, study, study.costs())
    with including(op):
        yield op
