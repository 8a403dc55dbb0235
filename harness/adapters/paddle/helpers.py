"""What the manners of calling need from Paddle 2 and 3."""

from opconform.harness.adapters.framework import Forms

HELPERS = {
    "leaf": """\
def _leaf(tensor):
    leaf = tensor.detach()
    leaf.stop_gradient = False
    return leaf
""",
    "grad": """\
def _grad(result, leaves, cotangent, keep=False):
    if result.stop_gradient:
        return [None] * len(leaves)
    return paddle.grad([result], leaves, [cotangent], retain_graph=keep, allow_unused=True)
""",
    "no_grad": "_no_grad = paddle.no_grad\n",
    "assign": """\
def _assign(tensor, source):
    paddle.assign(source, tensor)
""",
    "join": """\
def _join(results, like):
    return paddle.concat([each.reshape([-1]).astype(like.dtype) for each in results])
""",
    "second": """\
def _second(function, inputs, cotangent, tangents):
    leaves = [each.detach() for each in (*inputs, cotangent)]
    for leaf in leaves:
        leaf.stop_gradient = False
    gradients = paddle.grad([function(*leaves[:-1])], leaves[:-1], leaves[-1:], create_graph=True)
    total = sum((gradient * tangent).sum() for gradient, tangent in zip(gradients, tangents))
    if not total.stop_gradient:
        total.backward()
    return [paddle.zeros_like(each) if each.grad is None else each.grad for each in leaves]
""",
    "tile": """\
def _tile(tensor, count):
    return paddle.tile(tensor, [count] + [1] * (tensor.ndim - 1))
""",
}

FORMS = Forms(out=r"paddle\.\w+", suffixed=r"paddle\.[\w.]+", numbers=r"paddle\.\w+")
