"""Trial calls of a user's reference, before any case is planned."""

import contextlib
import itertools
import math
from dataclasses import replace
from typing import Any

from opconform.cases.builders.filling import Filler
from opconform.cases.builders.named_lengths import Costs, plain_call
from opconform.cases.case import OUTPUT
from opconform.harness.declared.reference_process import ReferenceProcess
from opconform.harness.errors import UsageError
from opconform.reference.declared.call import Facts
from opconform.reference.record import Arguments, Call, NoAnswer

_MOST_STEPS = 300  # of one run of a reference that loops over a dimension


class ReferenceStudy:
    """What ordinary calls of the reference show: the results' dtypes, their gradients, and the cost."""

    def __init__(self, process: ReferenceProcess) -> None:
        self._signature, self._process = process.signature, process
        self._fill = Filler(process.signature, process.make)
        self._facts: dict[str, Facts | None] = {}
        self._plainest = {name: levels[0] for name, levels in process.signature.options.items()}

    def facts(self, arguments: Arguments) -> Facts | None:
        """None if the reference leaves out every call with these options."""
        signature = self._signature
        options = {name: arguments[name] for name in (*signature.options, OUTPUT) if name in arguments}
        absent = [
            each.name for each in signature.inputs if each.optional and arguments.get(each.name, 0) is None
        ]
        key = repr((options, absent))
        if key not in self._facts:
            self._facts[key] = None
            counts = (itertools.count(*each) for each in ((3, 1), (4, 2), (16, 0), (1, 0)))
            trials = [dict(zip(signature.dimensions, each, strict=False)) for each in counts]
            for lengths in (*trials[: 2 if signature.example else None], *signature.cases):
                call = plain_call(self._fill, lengths, options, absent)
                if call and (facts := self._try(call)):
                    if signature.result(options.get(OUTPUT)).no_grad:
                        facts = replace(facts, depends_on=())
                    self._process.run("study_gradient", call, facts.depends_on)
                    self._facts[key] = facts
                    break
        return self._facts[key]

    def check(self) -> None:
        """Finds the mistakes that would otherwise leave something unchecked."""
        signature = self._signature
        changes: list[dict[str, Any]] = [{}]
        changes += [{name: each} for name, levels in signature.options.items() for each in levels[1:]]
        outputs = [{OUTPUT: label} for label in signature.labels] or [{}]
        found = [f for change in changes for o in outputs if (f := self.facts(self._plainest | change | o))]
        if not found and self._process.refusal:
            raise UsageError(f"{self._process.subject} could be tried on no call: {self._process.refusal}")
        if not found:
            raise UsageError(
                f"{self._process.subject} raises NotImplementedError on every trial call that is allowed; "
                'list the lengths that it takes under "lengths"'
            )
        if all(each.dtype for each in found) or all(each.no_grad for each in signature.results):
            return
        for each in signature.inputs:
            if each.has_gradient and not any(each.name in facts.depends_on for facts in found):
                raise UsageError(
                    f"{self._process.subject} gives {each.name} no gradient; "
                    "if it has none, add no_grad to its shape"
                )

    @property
    def sees_strides(self) -> bool:
        return any(each and each.sees_strides for each in self._facts.values())

    def costs(self) -> Costs:
        signature, powers, longest = self._signature, {}, {}
        options = self._plainest | ({OUTPUT: signature.labels[0]} if signature.labels else {})
        for name in (each for each in signature.dimensions if each not in signature.lengths):
            others = dict.fromkeys(signature.dimensions, 2)
            before, after = (
                self._try(plain_call(self._fill, others | {name: n}, options, ())) for n in (16, 32)
            )
            if before and after:
                growth = max(after.most_elements, 1) / max(before.most_elements, 1)
                powers[name] = max(1, round(math.log2(growth)))
                if after.steps > before.steps:
                    longest[name] = max(17, _MOST_STEPS * 16 // (after.steps - before.steps))
        return Costs(powers, longest)

    def _try(self, call: Call | None) -> Facts | None:
        if call is None:
            return None
        names = tuple(
            each.name for each in self._signature.inputs if each.has_gradient and each.name in call.dtypes
        )
        with contextlib.suppress(NoAnswer):
            facts: Facts = self._process.run("study", call, names)
            return facts
        return None
