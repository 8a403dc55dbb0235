"""A user's declaration as an op like those of the catalogue. Only its reference is in another process."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opconform.cases.builders.filling import MOST_DISTINCT, Filler
from opconform.cases.builders.named_lengths import named_lengths
from opconform.cases.case import OUTPUT, Case
from opconform.cases.op import Op
from opconform.cases.signature import CONTIGUOUS, Signature
from opconform.harness.declared.declaring import Declared
from opconform.harness.declared.reference_process import Raised, ReferenceProcess
from opconform.harness.declared.study import ReferenceStudy
from opconform.reference.comparison import Grade
from opconform.reference.dtypes import FORMATS, Array
from opconform.reference.interface import Grader, Reference
from opconform.reference.record import REQUIRED, Arguments, Call, NoAnswer
from opconform.reference.witnesses import Allowance

_MOST_ELEMENTS, _LEAST_CASES = 30_000_000, 12  # over all the cases of an op with large inputs
_CASES_OF_ONE_SHAPE = 400


@dataclass
class _RemoteJudge:
    """The harness's end of the judge that the reference's process has opened."""

    process: ReferenceProcess
    call: Call
    value: Array

    def grade_value(self, observed: Array) -> Grade:
        grade: Grade = self.process.ask(self.call, "grade_value", observed)
        return grade

    def grade_gradients(self, observed: Mapping[str, Array]) -> Grade:
        grade: Grade = self.process.ask(self.call, "grade_gradients", observed)
        return grade


@dataclass(frozen=True)
class UserReference(Reference):
    """Known only by running it."""

    process: ReferenceProcess
    study: ReferenceStudy

    @property
    def parameters(self) -> dict[str, Any]:
        signature = self.process.signature
        inputs = {each.name: None if each.optional else REQUIRED for each in signature.inputs}
        return inputs | {name: levels[0] for name, levels in signature.options.items()}

    def inputs(self, arguments: Arguments) -> tuple[str, ...]:
        """One of several results need not depend on every input."""
        facts = self.study.facts(arguments)
        return facts.depends_on if facts else ()

    def value(self, call: Call) -> Array:
        value: Array = self.process.run("value", call)
        return value

    def judge(self, call: Call, precision: str, result_dtype: str, allowances: Sequence[Allowance]) -> Grader:
        usual = (name for name in self.inputs(call.arguments) if name not in call.tied[1:])
        differentiable = () if call.cotangent is None else tuple(dict.fromkeys((*usual, *call.wanted)))
        return _RemoteJudge(
            self.process, call, self.process.run("open", call, differentiable, precision, result_dtype)
        )

    def allows_dtype(self, call: Call, dtype: str) -> bool:
        """What the reference itself returns for inputs of these dtypes, unless one is declared."""
        declared = self.process.signature.result(call.arguments.get(OUTPUT)).dtype
        usual = self.result_dtype(next(iter(call.dtypes.values())), call.arguments)
        if not declared and usual in FORMATS and dtype in FORMATS:
            example = self.process.signature.example.get(self.process.signature.lead.name)
            if example and dtype == example.dtype == "float32" and FORMATS[usual].is_half:
                return True  # the example does not say whether a loss, say, follows its inputs into halves
            with contextlib.suppress(NoAnswer, Raised):
                return bool(dtype == self.process.run("native_dtype", call))
        return False

    def objection(self, call: Call) -> str | None:
        try:
            if self.process.signature.example:
                self.value(call)
        except NoAnswer as reason:
            return str(reason)
        return None

    def refuses(self, case: Case) -> bool:
        try:
            self.value(case.call)
        except (NoAnswer, Raised) as error:
            return isinstance(error, Raised)
        return False


def _most_cases(signature: Signature) -> int | None:
    """Fewer than usual, if even the smallest call is large or if all have the same shapes."""
    least = {name: levels[0] for name, levels in (*signature.options.items(), *signature.lengths.items())}
    size = sum(
        math.prod(x.shape((), dict.fromkeys(signature.dimensions, 1) | least)) for x in signature.inputs
    )
    if size > 3 * MOST_DISTINCT:
        return max(_LEAST_CASES, _MOST_ELEMENTS // size)
    return _CASES_OF_ONE_SHAPE if signature.example and not signature.dimensions else None


def declared_op(process: ReferenceProcess, declared: Declared) -> Op:
    """Tries the reference first. Raises UsageError."""
    signature = declared.signature
    process.declare(signature, declared.reference)
    study = ReferenceStudy(process)
    study.check()
    if study.sees_strides:
        inputs = tuple(replace(each, words=each.words | {CONTIGUOUS}) for each in signature.inputs)
        signature = replace(signature, inputs=inputs)

    def result_dtype(dtype: str, arguments: Arguments) -> str:
        facts = study.facts(arguments)
        return signature.result(arguments.get(OUTPUT)).dtype or (facts and facts.dtype) or dtype

    reference = UserReference(
        process,
        study,
        differentiable=tuple(each.name for each in signature.inputs if each.has_gradient),
        result_dtype=result_dtype,
        along=lambda arguments: arguments.get(
            "axis", -1 if np.ndim(arguments[signature.lead.name]) else None
        ),
        outputs=(lambda arguments: signature.labels) if signature.labels else None,
        plain_indices=not any(each.dtype == "int64" for each in signature.results),
    )
    form = named_lengths(Filler(signature, process.make), study.costs(), reference.refuses)
    return Op(
        signature.name,
        reference,
        form,
        signature.dtypes,
        signature=signature,
        call=declared.function,
        example=signature.example,
        most_cases=_most_cases(signature),
    )
