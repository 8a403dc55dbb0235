"""What holds for every op of the catalogue, on a few of the calls that a run would make."""

import inspect

import pytest
import torch
from torch.autograd import forward_ad
from torch.testing import assert_close

from opconform import ops
from opconform.cases import fixed
from opconform.cases.case import OUTPUT
from opconform.cases.catalogue import CATALOGUE
from opconform.reference.formulas.linalg.matrices import mirrored
from opconform.reference.record import members

LOCAL = {name: op for name, op in CATALOGUE.items() if not op.on_ranks}
SHAPE_DEPENDS_ON_DATA = {
    "unique",
    "nonzero",
    "argwhere",
    "masked_select",
    "bincount",
    "getitem_tensor",
    "repeat",
    "one_hot",
    "index_put",
}
FIRST_ORDER_ONLY = {"ctc_loss", "det", "slogdet", "matrix_norm", "qr", "svd", "eigh"}
# Structures of a matrix: too fine for a finite difference, and with a gradient that is all rounding.
FINER_THAN_A_STEP = ("ill-conditioned", "two scales in the batch")
NEARLY_SINGULAR = ("rank 1", "equal columns")
every_op = pytest.mark.parametrize("op", LOCAL.values(), ids=LOCAL)
every_differentiable_op = pytest.mark.parametrize(
    "op", [op for op in LOCAL.values() if op.reference.differentiable], ids=lambda op: op.name
)


def cases_of(op, dtype="float64", without=()):
    """The named behaviours, and each choice alone."""
    dtype = dtype if dtype in op.dtypes else op.dtypes[0]
    recipes = [recipe for _, recipe in fixed.named(op, dtype)]
    recipes += [fixed.ordinary(op, dtype, each, level) for each in op.form.factors for level in each.levels]
    unique = {each.key: each for each in recipes if each.choices.get("structure") not in without}.values()
    cases = [case for case in map(op.build, unique) if case and not case.invalid]
    assert cases
    return cases


def inputs_of(op, case, device="cpu"):
    graded = op.reference.inputs(case.arguments) if case.cotangent is not None else ()
    return {
        name: torch.tensor(x.values)
        .to(device, getattr(torch, x.dtype))
        .clone(memory_format=torch.contiguous_format)
        .requires_grad_(name in graded)
        for name, x in case.tensors.items()
    }


def call(op, case, tensors, function=None):
    def argument(name):
        listed = [tensors[each] for each in members(name, tensors)]
        return listed or (tensors[name] if name in tensors else case.options[name])

    function = function or getattr(ops, op.name)
    result = function(*map(argument, op.required), **{n: argument(n) for n in op.defaults})
    if op.reference.quantity:
        result = [op.reference.quantity(case.arguments).of(result)]
    return (
        result[list(op.reference.outputs(case.arguments)).index(case.options[OUTPUT])]
        if op.reference.has_several(case.options)
        else result
    )


def cotangent_of(output):
    return (
        (torch.arange(output.numel(), device=output.device) % 5 - 1.5).reshape(output.shape).to(output.dtype)
    )


def results(op, case, tensors, function=None):
    """The output, then its gradients under a cotangent that every dtype holds exactly."""
    output = call(op, case, tensors, function)
    leaves = [x for x in tensors.values() if x.requires_grad]
    if not leaves:
        return [output]
    return [output, *torch.autograd.grad(output, leaves, cotangent_of(output))]


def accepted(op, dtype="float64", without=()):
    """Without the calls that a convention lets an implementation refuse, and ours does."""
    for case in cases_of(op, dtype, without):
        try:
            yield case, results(op, case, inputs_of(op, case))
        except (ValueError, TypeError):
            conventions = op.conventions
            assert any(c.may_raise and c.applies(case.typed_arguments, case.dtype) for c in conventions)


def test_ops_exports_the_catalogue_and_nothing_else():
    functions = {name for name, value in vars(ops).items() if inspect.isfunction(value)}
    assert set(CATALOGUE) == set(ops.__all__) == functions


@every_op
def test_the_signature_is_the_catalogues(op):
    function = getattr(ops, op.name)
    parameters = inspect.signature(function).parameters
    assert list(parameters) == [*op.required, *op.defaults]
    assert {name: parameters[name].default for name in op.defaults} == op.defaults
    assert function.__doc__


@pytest.mark.parametrize(
    "op", [op for op in LOCAL.values() if op.name not in SHAPE_DEPENDS_ON_DATA], ids=lambda op: op.name
)
def test_forward_and_backward_stay_on_the_meta_device(op):
    for case, on_cpu in accepted(op):
        on_meta = results(op, case.on("meta"), inputs_of(op, case, "meta"))
        assert [(x.device.type, x.shape, x.dtype) for x in on_meta] == [
            ("meta", x.shape, x.dtype) for x in on_cpu
        ]


@every_op
def test_no_tensor_is_made_on_the_default_device(op):
    for case, expected in accepted(op):
        tensors = inputs_of(op, case)
        with torch.device("meta"):
            found = results(op, case, tensors)
        assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


def where_smooth(op, x):
    """Finite differences need a gradient that does not jump at a tie, and a power that is real."""
    if op.name in ("sort", "topk", "kthvalue", "mode", "cummax", "cummin"):
        return x + torch.arange(x.numel()).reshape(x.shape) / 100
    if op.name == "grid_sample":  # off the centres and edges of the pixels
        return x + 0.003
    return x.abs() if op.name == "pow" else x


@every_differentiable_op
def test_a_second_derivative_is_right_or_raises(op):
    for case, (output, *_) in accepted(op, without=FINER_THAN_A_STEP):
        tensors = inputs_of(op, case)
        names = [name for name, x in tensors.items() if x.requires_grad]
        if not names or any(
            x.is_floating_point() and x.dtype != torch.float64 for x in (output, *tensors.values())
        ):
            continue

        def function(*leaves, case=case, tensors=tensors, names=names):
            if op.name == "cholesky":  # its gradient is that among symmetric matrices
                leaves = [mirrored(leaves[0], case.options["upper"])]
            return call(op, case, tensors | dict(zip(names, leaves, strict=True)))

        leaves = [where_smooth(op, tensors[name]) for name in names]
        try:
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(0)
                assert torch.autograd.gradgradcheck(function, leaves, fast_mode=True)
        except NotImplementedError as error:
            assert "the second derivative is not implemented" in str(error)
            assert op.name in FIRST_ORDER_ONLY


@every_differentiable_op
def test_a_tangent_is_the_transpose_of_the_gradient(op):
    random = torch.Generator().manual_seed(0)
    for case, (output, *gradients) in accepted(op, without=NEARLY_SINGULAR):
        tensors = inputs_of(op, case)
        names = [name for name, x in tensors.items() if x.requires_grad]
        if not names or any(x.dtype != torch.float64 or not x.isfinite().all() for x in gradients):
            continue
        if output.dtype != torch.float64:
            continue
        directions = [torch.randn(x.shape, dtype=x.dtype, generator=random) for x in gradients]
        with forward_ad.dual_level():
            for name, direction in zip(names, directions, strict=True):
                tensors[name] = forward_ad.make_dual(tensors[name].detach(), direction)
            tangent = forward_ad.unpack_dual(call(op, case, tensors)).tangent
        assert (tangent.shape, tangent.dtype, tangent.requires_grad) == (output.shape, output.dtype, False)
        if not output.isnan().all():
            expected = sum((x * direction).sum() for x, direction in zip(gradients, directions, strict=True))
            assert_close((tangent * cotangent_of(output)).sum(), expected)


@pytest.mark.parametrize(
    "op",
    {op.family: op for op in LOCAL.values() if op.name not in SHAPE_DEPENDS_ON_DATA}.values(),
    ids=lambda op: op.name,
)
def test_an_op_of_each_family_compiles_to_one_graph(op):
    case, expected = next(accepted(op))
    torch.compiler.reset()
    compiled = torch.compile(getattr(ops, op.name), backend="aot_eager", fullgraph=True)
    assert_close(results(op, case, inputs_of(op, case), compiled), expected, equal_nan=True)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device on this machine")
@every_op
def test_cuda_agrees_with_the_cpu(op):
    for dtype in op.dtypes:
        for case, on_cpu in accepted(op, dtype):
            found = results(op, case.on("cuda"), inputs_of(op, case, "cuda"))
            assert_close(found, [x.cuda() for x in on_cpu], equal_nan=True)
