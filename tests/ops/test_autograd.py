"""The wrapper that every op runs through, and the ops in ordinary training code."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from opconform import ops
from opconform.ops.autograd import Operator, ShapeRuleError, apply, apply_several

DOUBLE = Operator("double", lambda shape: shape, lambda x: 2 * x, lambda grad, wanted, x: [2 * grad])


def test_an_output_of_shape_1_is_not_0d():
    faulty = replace(DOUBLE, forward=lambda x: 2 * x[None])
    with pytest.raises(ShapeRuleError, match=r"double: the output has shape \[1\], the shape rule says \[\]"):
        apply(faulty, {"x": torch.tensor(1.0)})


@pytest.mark.parametrize(("gradient", "problem"), [(torch.ones(1), r"has shape \[1\]"), (None, "is missing")])
def test_a_gradient_that_torch_would_accept_is_refused(gradient, problem):
    faulty = replace(DOUBLE, backward=lambda grad, wanted, x: [gradient])
    output = apply(faulty, {"x": torch.tensor(1.0, requires_grad=True)})
    with pytest.raises(ShapeRuleError, match=f"double: the gradient of x {problem}"):
        output.backward()


def test_an_op_with_a_list_of_inputs_and_several_outputs():
    winner = Operator(
        "winner",
        lambda *shapes: [shapes[0], shapes[0]],
        lambda *tensors: torch.stack(tensors).max(0),
        lambda grads, wanted, *tensors: [grads[0] * (x == torch.stack(tensors).amax(0)) for x in tensors],
    )
    tensors = [torch.tensor(row, dtype=torch.float16, requires_grad=True) for row in ([1, 5], [2, 3], [0, 0])]
    values, indices = apply_several(winner, {f"tensors[{i}]": x for i, x in enumerate(tensors)})
    values.sum().backward()
    assert_close([values, indices], [torch.tensor([2, 5], dtype=torch.float16), torch.tensor([1, 0])])
    assert [x.grad.tolist() for x in tensors] == [[0, 1], [1, 0], [0, 0]]


def test_mixed_dtypes_promote_and_each_gradient_keeps_its_own():
    x = torch.tensor([1.0, 2.0], dtype=torch.bfloat16, requires_grad=True)
    y = torch.tensor([0.0, 4.0], requires_grad=True)
    loss = ops.mse_loss(x, y)
    loss.backward()
    assert_close([loss, x.grad, y.grad], [torch.tensor(2.5), x.new_tensor([1, -2]), y.new_tensor([-1, 2])])


def test_changing_an_input_matters_only_where_backward_reads_it():
    x = torch.tensor([1.0, 3.0], requires_grad=True)
    hidden = x.clone()
    spread = ops.var(hidden)
    hidden -= ops.mean(hidden)
    assert torch.autograd.grad(hidden[0], x)[0].tolist() == [0.5, -0.5]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        spread.backward()


def test_compiled_code_follows_changing_shapes_and_axes():
    compiled = torch.compile(ops.mean, backend="aot_eager", fullgraph=True)
    for shape, axis in [((2, 3), 0), ((4, 5), 1)]:
        x = torch.arange(float(shape[0] * shape[1])).reshape(shape).requires_grad_()
        output = compiled(x, axis)
        output.sum().backward()
        assert_close([output, x.grad], [x.mean(axis), torch.full(shape, 1 / shape[axis])])


def train(matmul, mean, std, cross_entropy):
    random = torch.Generator().manual_seed(0)
    points = torch.randn(64, 2, generator=random, dtype=torch.float64)
    labels = (points[:, 0] * points[:, 1] > 0).long()
    layers = [
        torch.randn(shape, generator=random, dtype=torch.float64, requires_grad=True)
        for shape in [(2, 16), (16, 2)]
    ]
    losses = []
    for _ in range(60):
        hidden = matmul(points, layers[0]).relu()
        loss = cross_entropy(
            matmul((hidden - mean(hidden, 0)) / std(hidden, 0, correction=0), layers[1]), labels
        )
        for layer, gradient in zip(layers, torch.autograd.grad(loss, layers), strict=True):
            layer.detach().sub_(0.5 * gradient)
        losses.append(loss.item())
    return losses


def test_a_network_learns_exactly_as_with_torch():
    losses = train(ops.matmul, ops.mean, ops.std, ops.cross_entropy)
    assert losses == pytest.approx(train(torch.matmul, torch.mean, torch.std, F.cross_entropy), rel=1e-9)
    assert losses[-1] < losses[0] / 5
