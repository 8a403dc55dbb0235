"""The record that describes an op, and the one autograd function that runs every such record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from opconform.ops import arguments
from opconform.ops.dtypes import DtypeRule, cast, unchanged, widened
from opconform.ops.shapes import Shape

Gradients = Sequence[Tensor | None]
_Function = TypeVar("_Function", bound=Callable[..., Tensor])


class ShapeRuleError(RuntimeError):
    """An op's output or gradient contradicts its shape rule: a fault in the op, not in the call."""


@dataclass(frozen=True)
class Operator:
    """One op. Each rule takes the inputs by position, then the options by keyword.

    shape_rule(*shapes) gives the output's shape, or refuses the call with a ValueError.
    forward(*inputs) gives the output.
    backward(grad, wanted, *inputs) gives one gradient per input, and may give None where not wanted.
    Torch differentiates its steps: by `grad` for forward mode, and by everything for second derivatives.

    With several outputs the shape rule gives a list, forward a sequence, and `grad` is a list.
    """

    name: str
    shape_rule: Callable[..., Shape | list[Shape]]
    forward: Callable[..., Tensor | Sequence[Tensor]]
    backward: Callable[..., Gradients] | None
    dtype_rule: DtypeRule = unchanged
    optional: tuple[str, ...] = ()  # inputs that may be None
    indices: tuple[str, ...] = ()  # int64 inputs, left out of dtype promotion
    # Does no arithmetic: halves stay halves, and the output may be a view. Other ops return new storage.
    structural: bool = False
    # Backward reads only the shapes of floating inputs, so those are not kept; it gets meta tensors.
    linear: bool = False
    # Torch's derivative of backward's steps by the inputs cannot be trusted, so it is refused.
    first_order_only: bool = False


mover = partial(Operator, structural=True, linear=True)  # moves elements, and does no arithmetic


def published(function: _Function, name: str, doc: str) -> _Function:
    """Names a function that a row of a table made, as if it were written out in `opconform.ops`."""
    # The compiler limits how often it compiles one code object, so each op needs its own.
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = doc, "opconform.ops"  # where pickle looks it up
    return function


class _Call(NamedTuple):
    """What forward and backward need to know about one call of an op, besides its tensors."""

    operator: Operator
    options: dict[str, Any]
    names: list[str]
    input_shapes: list[Shape | None]
    output_shapes: list[Shape]
    several_outputs: bool
    working_dtype: torch.dtype
    result_dtype: torch.dtype


def apply(operator: Operator, inputs: dict[str, Tensor | None], /, **options: Any) -> Tensor:
    (output,) = apply_several(operator, inputs, **options)
    return output


def apply_several(
    operator: Operator, inputs: dict[str, Tensor | None], /, **options: Any
) -> tuple[Tensor, ...]:
    if torch.compiler.is_compiling() and forward_ad._current_level >= 0:  # a graph would drop the tangents
        eager: Callable[..., tuple[Tensor, ...]] = torch.compiler.disable(apply_several)  # type: ignore[no-untyped-call]
        return eager(operator, inputs, **options)
    common_dtype = _check_inputs(operator, inputs)
    shapes = [None if x is None else tuple(x.shape) for x in inputs.values()]
    try:
        result_dtype = operator.dtype_rule(common_dtype)
        expected = operator.shape_rule(*shapes, **options)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{operator.name}: {error}") from None
    call = _Call(
        operator,
        options,
        list(inputs),
        shapes,
        expected if isinstance(expected, list) else [expected],
        isinstance(expected, list),
        result_dtype if operator.structural else widened(result_dtype),
        result_dtype,
    )
    # Where no gradient is recorded the compiler inlines `forward`, and miscounts its parameters.
    inlined = torch.compiler.is_compiling() and not (
        torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in inputs.values())
    )
    if operator.backward is None or inlined:
        return _outputs(call, _detached(list(inputs.values())))
    function = _Dual if any(has_tangent(x) for x in inputs.values()) else _Checked
    outputs: tuple[Tensor, ...] = function.apply(call, *inputs.values())  # type: ignore[no-untyped-call]
    return outputs


def has_tangent(x: Tensor | None) -> bool:
    if x is None or torch.compiler.is_compiling():
        return False
    return forward_ad.unpack_dual(x).tangent is not None  # type: ignore[no-untyped-call]


def _check_inputs(operator: Operator, inputs: dict[str, Tensor | None]) -> torch.dtype:
    """Refuse what no op takes, and return the dtype that the operands promote to."""
    common = torch.bool
    device = None
    for name, given in inputs.items():
        if given is None and name in operator.optional:
            continue
        x = arguments.tensor(operator.name, name, given)
        if device is None:
            device = x.device
        elif x.device != device:
            raise ValueError(f"{operator.name}: {name} is on {x.device}, earlier inputs are on {device}")
        if name in operator.indices:
            if x.dtype != torch.int64:
                raise TypeError(f"{operator.name}: {name} must hold int64 indices, got {x.dtype}")
        elif x.dtype != common:
            common = x.dtype if common == torch.bool else torch.promote_types(common, x.dtype)
    return common


def _detached(tensors: Sequence[Tensor | None]) -> list[Tensor | None]:
    return [x if x is None else x.detach() for x in tensors]


def _operands(call: _Call, inputs: Sequence[Tensor | None]) -> list[Tensor | None]:
    return [
        x if x is None or name in call.operator.indices else cast(x, call.working_dtype)
        for name, x in zip(call.names, inputs, strict=True)
    ]


def _check_shape(call: _Call, what: str, found: Tensor | None, expected: Shape) -> Tensor:
    if found is None or found.shape != expected:
        observed = "is missing" if found is None else f"has shape {list(found.shape)}"
        raise ShapeRuleError(f"{call.operator.name}: {what} {observed}, the shape rule says {list(expected)}")
    return found


def _outputs(call: _Call, inputs: Sequence[Tensor | None]) -> tuple[Tensor, ...]:
    computed = call.operator.forward(*_operands(call, inputs), **call.options)
    outputs = []
    for output, shape in zip(
        [computed] if isinstance(computed, Tensor) else computed, call.output_shapes, strict=True
    ):
        _check_shape(call, "the output", output, shape)
        if output.is_floating_point():
            output = cast(output, call.result_dtype)
        # A view of a temporary would make torch refuse `loss /= 2`; detaching ends the view.
        outputs.append(output if call.operator.structural else output.detach())
    return tuple(outputs)


def _gradients(
    ctx: Any, saved: Sequence[Tensor | None], grads: Gradients, wanted: Sequence[bool]
) -> Gradients:
    call: _Call = ctx.call
    assert call.operator.backward is not None
    inputs = [
        torch.empty(shape, dtype=call.working_dtype, device="meta") if x is None and shape is not None else x
        for x, shape in zip(saved, call.input_shapes, strict=True)
    ]
    wide = [cast(g, call.working_dtype) if g is not None and g.is_floating_point() else g for g in grads]
    computed = call.operator.backward(
        wide if call.several_outputs else wide[0], wanted, *_operands(call, inputs), **call.options
    )
    # Checked here because torch's engine would quietly sum a [1] gradient down to 0-D.
    return [
        cast(_check_shape(call, f"the gradient of {name}", gradient, shape), dtype)
        if is_wanted and shape is not None
        else None
        for name, gradient, shape, dtype, is_wanted in zip(
            call.names, computed, call.input_shapes, ctx.input_dtypes, wanted, strict=True
        )
    ]


class _Checked(torch.autograd.Function):
    """Runs an op under autograd, and checks its outputs and gradients against its shape rule."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *inputs: Tensor | None) -> tuple[Tensor, ...]:
        outputs = _outputs(call, inputs)
        ctx.call = call
        ctx.input_dtypes = [None if x is None else x.dtype for x in inputs]
        # Outputs are never kept: a rounded half would spoil the gradient, and callers may change them.
        # The compiler drops unread inputs itself, and needs them here to trace symbolic shapes.
        if call.operator.linear and not torch.compiler.is_compiling():
            ctx.save_for_backward(*[None if x is None or x.is_floating_point() else x for x in inputs])
        else:
            ctx.save_for_backward(*inputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        if not ctx.call.operator.first_order_only or torch.compiler.is_compiling():
            return (None, *_gradients(ctx, saved, grads, wanted))
        return (
            None,
            *_sealed(ctx, _gradients(ctx, _detached(saved), _detached(grads), wanted), *saved, *grads),
        )


class _Dual(_Checked):
    """Adds forward mode. It is apart because the compiler refuses a function that has a `jvp`."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *inputs: Tensor | None) -> tuple[Tensor, ...]:
        outputs = _Checked.forward(ctx, call, *inputs)
        ctx.save_for_forward(*inputs)
        ctx.set_materialize_grads(False)  # zeros for a missing tangent would make NaN of an infinite slope
        ctx.outputs = [(y.shape, {"dtype": y.dtype, "device": y.device}) for y in outputs]
        ctx.gives_views = len(inputs) == 1 and any(y is inputs[0] or y._base is not None for y in outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        pairs = zip(grads, ctx.outputs, strict=True)
        return _Checked.backward(
            ctx, *[torch.zeros(shape, **kind) if g is None else g for g, (shape, kind) in pairs]
        )

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        """Backward is linear in the cotangent, so its derivative by any cotangent is its transpose."""
        if ctx.gives_views:  # torch wants the same view of the tangent
            return _outputs(ctx.call, tangents)
        saved, once = ctx.saved_tensors, ctx.call.operator.first_order_only
        recording = torch.is_grad_enabled() and not once
        # Ones, since a rule may treat a cotangent of 0 apart.
        grads = [
            torch.ones(shape, **kind, requires_grad=kind["dtype"].is_floating_point)
            for shape, kind in ctx.outputs
        ]
        with torch.enable_grad():
            gradients = _gradients(
                ctx, saved if recording else _detached(saved), grads, [t is not None for t in tangents]
            )
        live = [
            (g, t)
            for g, t in zip(gradients, tangents, strict=True)
            if g is not None and t is not None and g.requires_grad
        ]
        leaves = [grad for grad in grads if grad.requires_grad]
        found: Gradients = [None] * len(leaves)
        if live:
            ends, seeds = zip(*live, strict=True)
            found = torch.autograd.grad(ends, leaves, seeds, create_graph=recording, allow_unused=True)
        # Copies, or changing an output in place could change an input's tangent.
        copies = (torch.zeros_like(g) if t is None else t.clone() for g, t in zip(leaves, found, strict=True))
        results = [next(copies) if grad.requires_grad else None for grad in grads]
        return tuple(_sealed(ctx, results, *saved, *tangents) if once else results)


def _sealed(ctx: Any, derivatives: Gradients, *sources: Tensor | None) -> Gradients:
    seal = partial(_NoSecondDerivative.apply, ctx.call.operator.name)
    return [None if each is None else seal(each, *sources) for each in derivatives]


class _NoSecondDerivative(torch.autograd.Function):
    """Ties a gradient to all it was computed from, and raises when differentiated.

    `once_differentiable` ties it to the cotangent alone, and is silent when that is a constant.
    """

    @staticmethod
    def forward(ctx: Any, name: str, gradient: Tensor, *sources: Tensor | None) -> Tensor:
        ctx.operator_name = name
        return gradient.clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> None:
        raise NotImplementedError(f"{ctx.operator_name}: the second derivative is not implemented")

    jvp = backward
