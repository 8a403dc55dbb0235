"""A case as source code for one target, which its worker runs and a repro prints."""

from dataclasses import dataclass

import numpy as np

from opconform.cases.case import Case, Manner, Tensor
from opconform.cases.layouts import LAYOUTS, PERMUTED, exact_strides, memory_order
from opconform.cases.recorded import TILE, RecordedOp
from opconform.harness.adapters import collectives, manners, quantities
from opconform.harness.adapters.framework import Framework, Mode, Row, Unsupported, returning, translate
from opconform.harness.adapters.torch import aten
from opconform.reference.dtypes import FORMATS
from opconform.reports.record import Note

_TRITON_IN_FLOAT32 = 'import os; os.environ["TRITON_F32_DEFAULT"] = "ieee"  # for tl.dot'


class NoViews(Unsupported):
    """The framework has no strides to vary, or no hook that sets them."""


@dataclass(frozen=True)
class Spelling:
    """Writes the code that makes a case's tensors and calls its op, in one mode and on one device."""

    framework: Framework
    mode: Mode
    device: str
    is_builtin: bool

    @property
    def is_on_gpu(self) -> bool:
        return self.device.partition(":")[0] in ("cuda", "gpu")

    @property
    def full_precision(self) -> str:
        """The references' bounds are those of the dtype, and TF32 keeps 10 of float32's 23 bits."""
        parts = [self.framework.full_precision, _TRITON_IN_FLOAT32 * (not self.is_builtin)]
        return "\n".join(filter(None, parts)) if self.is_on_gpu else ""

    def notes(self) -> list[Note]:
        """On the whole run."""
        text = "TF32 was switched off for this run, and is in its repros. By default a GPU may be less exact."
        is_off = self.is_on_gpu and self.framework.full_precision
        return [Note(op="", kind="info", topic="mode precision", text=text)] if is_off else []

    def setup_source(self, on_ranks: bool = False) -> str:
        parts = [self.framework.setup, self.full_precision, self.mode.setup]
        parts += [collectives.OWN_RANK, self.framework.groups.get(self.device, "")] if on_ranks else []
        return "\n".join(part.strip("\n") for part in parts if part).replace("{device!r}", repr(self.device))

    def call_source(self, case: Case) -> str:
        """Defines `call`, a function of the case's tensors, and what its manner needs. Raises Unsupported."""
        source = self._definition("call", case)
        source += f"\ncall = {self.mode.wrap}" if self.mode.wrap else ""
        if self.stands_for_more(case):
            return source + aten.at_real_size(self.framework, case)
        if not case.manner:
            return source
        is_compiled = bool(self.mode.wrap) or self.mode.structures is not None
        parts = [source, self._definition("_other", case.other) if case.other else ""]
        parts.append(manners.source(self.framework, case, source, is_compiled))
        return "\n".join(filter(None, parts)).rstrip()

    @staticmethod
    def stands_for_more(case: Case) -> bool:
        return isinstance(case.op, RecordedOp) and bool(case.options[TILE])

    def _row(self, case: Case) -> Row:
        if isinstance(case.op, RecordedOp):
            return aten.AtenRow(case.op.name)
        row = self.framework.calls[case.op.name]
        is_builtin = self.is_builtin or case.op.name in self.framework.inherited
        return self.mode.calls.get(case.op.name, row) if is_builtin else row

    def expression(self, case: Case) -> str:
        """The call itself, of tensors that have their parameters' names. Not for a collective."""
        call = translate(self._row(case), case.op, case.on(self.device))
        call = manners.rewritten(self.framework, case, call)
        return quantities.around(call, case, self.framework, self.device)

    def _definition(self, name: str, case: Case) -> str:
        op = case.op
        if not op.on_ranks:
            body = returning(self.expression(case), op, case)
        elif self.mode.wrap:
            raise Unsupported("collectives are checked in eager mode only")
        elif self.framework.groups and self.device not in self.framework.groups:
            raise Unsupported(f"collectives need --device {' or '.join(self.framework.groups)}")
        else:
            body = collectives.body(self._row(case), op, case)
        if case.manner is Manner.TWICE:
            body = "{1} = {0}\n    ".format(*case.operands) + body
        if op.signature and op.signature.returned:  # the worker looks there for all that was returned
            body = "global _r\n    " + body
        wrapping = f"\n{name} = {self.framework.wrap}({name}, {op.name!r})" * bool(self.framework.wrap)
        return f"def {name}({', '.join(case.tensors)}):\n    {body}{wrapping}"

    def view(self, tensor: Tensor, name: str, rank: int | None = None) -> str | None:
        """An expression that gives the tensor called `name` its layout. Raises Unsupported."""
        layout, rank = tensor.layout, tensor.values.ndim if rank is None else rank
        if layout == "contiguous":
            return None
        gap = -1.5 if tensor.dtype in FORMATS else 1  # which few ops leave as it is; and a valid index
        if exact := exact_strides(layout):
            return aten.exact_view(name, tensor.values.shape, *exact, gap)
        order = list(memory_order(layout, rank))
        template = self.framework.views.get(PERMUTED if order else layout)
        if template is None:
            raise (NoViews if layout in LAYOUTS else manners.NotOffered)(f"no {layout} view")
        return template.format(t=name, gap=gap, order=order, inverse=np.argsort(order).tolist())

    def maker(self, dtype: str, array: str) -> str:
        return self.framework.from_numpy.format(array=array, dtype=dtype, device=self.device)
