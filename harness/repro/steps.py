"""The lines of a repro that make its tensors and call the op."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opconform.cases.case import LIKE, OUTPUT, Case, Manner, Tensor
from opconform.harness.adapters import manners
from opconform.harness.adapters.framework import Idiom
from opconform.harness.repro import literals
from opconform.harness.trials.target import Target
from opconform.reference.axes import Shape
from opconform.reference.dtypes import Array, repeated

# These need nothing but the call, and the right inputs wanting a gradient.
_WRITTEN_OUT = (
    Manner.PLAIN,
    Manner.RECORDED,
    Manner.FROZEN,
    Manner.WEIGHTS,
    Manner.TWICE,
    Manner.OUT,
    Manner.IN_PLACE,
)


@dataclass(frozen=True)
class Steps:
    """Without an idiom, these are the very lines that the worker ran."""

    target: Target
    case: Case
    has_backward: bool
    idiom: Idiom | None = None
    expression: str = ""  # in place of the adapter's
    overwritten: Sequence[str] = ()  # by the forward pass, which autograd forbids for a leaf

    @property
    def _direct(self) -> Idiom | None:
        """The idiom, if the call needs no function around it."""
        case = self.case
        is_wrapped = (
            self.target.mode.wrap or self.target.framework.wrap or self.target.spelling.stands_for_more(case)
        )
        is_simple = case.manner in _WRITTEN_OUT and not (case.op.on_ranks or is_wrapped)
        return self.idiom if is_simple and not (self.has_backward and self.overwritten) else None

    def read(self, hook: str, tensor: str) -> str:
        return str(getattr(self.target.framework, hook)).format(t=tensor)

    def lists(self, tensor: str) -> str:
        """Its values, nested."""
        if self.idiom and not self.case.op.is_metadata:
            return self.idiom.to_list.format(t=tensor)
        return f"{self.array(tensor)}.tolist()"

    def array(self, tensor: str) -> str:
        array = self.idiom.to_list.format(t=tensor) if self.idiom else self.read("to_numpy", tensor)
        if self.case.op.is_metadata:
            array = f"{tensor} if isinstance({tensor}, (int, tuple, list)) else {array}"
        return f"np.array({array})"

    def gradient(self, name: str) -> str:
        if self._direct:
            return self._direct.gradient.format(t=name, place=self.case.derivatives.index(name))
        return f"grad_{name}"

    def inputs(self) -> list[str]:
        case, idiom = self.case, self._direct
        tensors = {**case.tensors, **manners.extras(case)}
        if idiom is None:
            source = self.target.spelling.call_source(case)
            if self.expression:
                source = source.replace(self.target.spelling.expression(case), self.expression, 1)
            return [source, *self.tensors(tensors)]
        is_recorded = self.has_backward or case.manner in (Manner.RECORDED, Manner.FROZEN)
        copies = case.operands[1:] if case.manner is Manner.TWICE else ()
        made = {name: tensor for name, tensor in tensors.items() if name not in (*copies, LIKE)}
        lines = self.tensors(made, case.differentiated if is_recorded and idiom.leaf else ())
        return lines + [f"{name} = {case.operands[0]}" for name in copies]

    def tensors(self, tensors: Mapping[str, Tensor], leaves: Sequence[str] = ()) -> list[str]:
        lines = []
        for name, tensor in tensors.items():
            view = self._view(name, tensor, tensor.values.ndim)
            is_asked = bool(name in leaves and not view and self.idiom and self.idiom.wanting)
            lines += [f"{name} = {self._made(tensor.values, tensor.dtype, is_asked)}", *view]
            lines += (
                [self.idiom.leaf.format(t=name)] if self.idiom and name in leaves and not is_asked else []
            )
        return lines

    def _made(self, values: Array, dtype: str, wants_gradient: bool = False) -> str:
        idiom, device = self.idiom, self.target.settings.device
        if idiom is None:
            return self.target.spelling.maker(dtype, literals.array(values, dtype))
        more = [idiom.wanting] * wants_gradient + [idiom.placing.format(device=device)] * (device != "cpu")
        array = (literals.nested_lists if idiom.takes_lists else literals.array)(values, dtype)
        return idiom.tensor.format(array=array, dtype=dtype, more="".join(f", {each}" for each in more))

    def _view(self, name: str, tensor: Tensor, rank: int) -> list[str]:
        view = self.target.spelling.view(tensor, name, rank)
        return [f"{name} = {view}  # {tensor.layout}"] if view else []

    def _defines(self, function: str) -> bool:
        return bool(self.case.manner) and f"def {function}(" in self.target.spelling.call_source(self.case)

    def _call(self) -> str:
        case, expression = self.case, self.expression or self.target.spelling.expression(self.case)
        if not case.op.reference.has_several(case.options) or case.invalid:
            return expression
        return f"{expression}[{list(case.op.reference.labels(case.arguments)).index(case.options[OUTPUT])}]"

    def forward(self) -> list[str]:
        case = self.case
        if not self._direct:
            start = "_forward(call, " if self._defines("_forward") else "call("
            return [f"result = {start}{', '.join(case.tensors)})"]
        if case.manner in (Manner.OUT, Manner.IN_PLACE):
            return [self._call(), f"result = {(*case.operands, manners.OUT)[0]}"]
        return [f"result = {self._call()}"]

    def cotangent(self, shape: Shape, dtype: str) -> tuple[list[str], str]:
        """The lines that make it for a result of this shape, and then the expression for it."""
        case, direct = self.case, self._direct
        assert case.cotangent is not None
        pattern = case.cotangent[:1] if len(set(case.cotangent.tolist())) == 1 else case.cotangent
        view = self._view("cotangent", Tensor(pattern, dtype, case.cotangent_layout), len(shape))
        if self.idiom and self.idiom.ones and pattern.tolist() == [1]:
            is_implied = direct and direct.backward.startswith("result.") and not shape
            made = "" if is_implied else self.idiom.ones.format(t="result")
        elif self.idiom:
            made = self._made(np.asarray(repeated(pattern, shape)), dtype)
        else:  # the result's own shape, so that a wrong one hides nothing
            own = f"tuple({self.read('shape_of', 'result')})"
            own = f"getattr(result, 'shape', {shape})" if self.target.may_lack_shapes else own
            made = self.target.spelling.maker(dtype, f"np.resize({literals.array(pattern, dtype)}, {own})")
        return ([f"cotangent = {made}", *view], "cotangent") if view else ([], made)

    def backward(self, cotangent: str) -> list[str]:
        case, names = self.case, ", ".join(self.case.differentiated)
        if self._direct:
            function = f"lambda {names}: {self._call()}"
            return [self._direct.backward.format(function=function, inputs=names, cotangent=cotangent)]
        copied = set(self.overwritten) & set(case.differentiated)
        given = ", ".join(f"{name} * 1" if name in copied else name for name in case.tensors)
        function = "call" if names == given else f"lambda {names}: call({given})"
        gradients = ", ".join(map(self.gradient, case.derivatives))
        vjp = "_backward" if self._defines("_backward") else "vjp"
        return [f"[{gradients}] = {vjp}({function}, [{names}], [{cotangent}])"]
