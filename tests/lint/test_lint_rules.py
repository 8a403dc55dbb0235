"""What is flagged. In each sample, a trailing `# ZD00n` marks the only lines that may be."""

import re

import pytest

from opconform.harness.lint.findings import check
from opconform.harness.lint.source import Source

IMPORTS = """\
import functools, operator, paddle, torch
import numpy as np
import paddle.nn.functional as F
from paddle import fluid
from functools import reduce
"""

ZERO_D = """\
paddle.mean(x)
paddle.sum(x, axis=None, keepdim=False)
paddle.sum(x, None)
paddle.tensor.math.max(x)
paddle.linalg.norm(x, 2)
paddle.metric.accuracy(x, y)
fluid.layers.mean(x)
fluid.layers.nn.reduce_sum(x)
fluid.layers.mse_loss(x, y)
F.cross_entropy(x, y)
F.mse_loss(x, y, "sum")
F.kl_div(x, y, reduction="batchmean")
paddle.nn.CrossEntropyLoss()(x, y)
torch.nn.MSELoss(reduction="sum")(x, y)
torch.max(x)
x.mean()
x.reshape([-1]).sum().detach().cpu()
-paddle.mean(x) * 2 + x.sum()
paddle.sqrt(paddle.sum(x))
sum([paddle.mean(x), paddle.mean(y)])
paddle.mean(x) if y else paddle.sum(x)
""".splitlines()

NOT_ZERO_D = """\
paddle.mean(x, axis=0)
paddle.mean(x, 0)
paddle.mean(x, keepdim=True)
paddle.mean(x, keepdim=flag)
paddle.mean(x, **options)
paddle.mean(*arguments)
torch.max(x, y)
torch.max(x, other=y)
x.sum(dim=1)
x.sum(-1)
x.norm(2, 1)
x.mean().reshape([1])
x.mean().unsqueeze(0)
x.mean()[None]
paddle.mean(x) * paddle.ones([3])
paddle.pow(paddle.mean(x), paddle.ones([3]))
paddle.mean(x) if y else paddle.ones([3])
fluid.layers.cross_entropy(x, y)
fluid.layers.softmax_with_cross_entropy(x, y)
fluid.layers.square_error_cost(x, y)
fluid.layers.sum(x)
fluid.layers.argmax(x)
fluid.layers.reduce_sum(x, dim=1)
fluid.layers.reduce_sum(x, keep_dim=True)
F.cross_entropy(x, y, reduction="none")
F.cross_entropy(x, y, reduction=mode)
F.mse_loss(x, y, "none")
paddle.nn.MSELoss("none")(x, y)
torch.nn.MSELoss(reduce=False)(x, y)
criterion(x, y, reduction="none")
MyLoss(reduction="none")(x, y)
sum(x)
sum([paddle.mean(x), paddle.ones([3])])
max(x)
min(x, y)
np.sum(x)
np.ones((2, 2)).sum(0)
x.groupby("day").sum()
""".splitlines()

SAMPLES = {
    "uses": """
t = paddle.mean(x)
t.numpy()[-1]  # ZD001
np.array(t)[0]  # ZD001
t[0]  # ZD002
t.data[0]  # ZD002
t[:1]  # ZD002
t.numpy().tolist()[0]  # ZD002
len(t)  # ZD003
t.shape[0]  # ZD004
t.size()[0]  # ZD004
for v in t: pass  # ZD005
[v for v in t.numpy()]  # ZD005
(v,) = t  # ZD005
print(*t)  # ZD005
sum(t)  # ZD005
history.extend(t.numpy())  # ZD005
paddle.concat([t, t])  # ZD006
fluid.layers.concat(input=[t, x])  # ZD006
torch.cat([part.sum() for part in x])  # ZD006
t[None], t[...], t[()], len(t.shape), max(t, 1), paddle.stack([t, t]), np.hstack([t, t])
paddle.concat([t.reshape([1]), x])
""",
    "names alone": """
def log(loss, batch, losses, per_sample_loss, loss_weight, out):
    loss.numpy()[0]  # ZD001
    out["avg_cost"].detach().numpy()[0]  # ZD001
    batch.numpy()[0], losses.numpy()[0], per_sample_loss.numpy()[0], loss_weight.numpy()[0]
    loss[0], len(loss), loss.numpy()[0][1]
def averaged_later(loss):
    loss.numpy()[0]
    return paddle.mean(loss)
""",
    "reassignment": """
t = paddle.mean(x)
t = t.reshape([1])
t[0]
t, u = x, paddle.mean(x)
t[0]
u[0]  # ZD002
u.unsqueeze_(0)
u[0]
t = paddle.mean(x)
t += x
t[0]
t = paddle.mean(x)
with open(x) as t:
    t[0]
t = paddle.mean(x)
if (t := x) is not None:
    t[0]
""",
    "branches": """
def f(x, a):
    t = u = v = x
    if a:
        t = u = paddle.mean(x)
        t[0]  # ZD002
    else:
        u = paddle.sum(x)
        t[0]
    t[0]
    u[0]  # ZD002
    if a:
        v = paddle.mean(x)
    else:
        return v[0]
    v[0]  # ZD002
    match a:
        case [v]:
            v[0]
""",
    "loops": """
t = u = paddle.mean(x)
total, parts = 0, []
for batch in x:
    t[0]
    t = batch
    total += paddle.mean(batch)
    parts.append(paddle.mean(batch))
total[0]  # ZD002
paddle.concat(parts)  # ZD006
parts[0], len(parts)
parts[0] = x
paddle.concat(parts)
while x:
    u = x
    if y:
        break
    u = paddle.mean(x)
u[0]
""",
    "handlers": """
t = paddle.mean(x)
try:
    t = x
    t = paddle.mean(x)
except ValueError:
    t[0]
else:
    t[0]  # ZD002
t = paddle.mean(x)
try:
    work()
finally:
    t = x
t[0]
""",
    "scopes": """
t = paddle.mean(x)
shared = paddle.mean(x)
criterion = paddle.nn.L1Loss()
def shadows(t, paddle, len):
    return t[0], paddle.mean(x, y)[0], len(x.mean())
def reads():
    return criterion(x, y)[0]  # ZD002
def rebinds():
    global shared
    shared = x
shared[0]
[t[0] for t in x]
first = lambda t: t[0]
t[0]  # ZD002
""",
    "functions and layers": """
def score(x):
    return x, paddle.mean(x)
class Net(paddle.nn.Layer):
    def __init__(self):
        self.reduced = paddle.nn.MSELoss()
        self.unreduced = paddle.nn.MSELoss(reduction="none")
    def forward(self, x):
        loss = self.unreduced(x, x)
        loss.numpy()[0]
        return self.reduced(x, x)
rows, value = score(x)
rows[0]
value[0]  # ZD002
Net()(x)[0]  # ZD002
""",
    "static graph": """
cost = fluid.layers.cross_entropy(x, y)
each, average = exe.run(program, fetch_list=[cost, fluid.layers.mean(cost)])
each[0]
average[0]  # ZD001
results = exe.run(program, fetch_list=[fluid.layers.mean(cost)])
results[0]
results[0][0]  # ZD001
""",
    "guards": """
def tested(x):
    t = x.sum()
    return t[0] if t.ndim else t
def caught(x):
    try:
        return x.sum()[0]
    except IndexError:
        return x.sum()
def size(x, shape):
    if not shape or len(x.shape) == 0:
        return 1
    return reduce(operator.mul, shape) + reduce(operator.mul, x.shape)
def unrelated(x):
    t = x.sum()
    if t > 0 and x.ndim:
        return t[0]  # ZD002
""",
    "reduce": """
reduce(operator.mul, x.shape)  # ZD007
functools.reduce(lambda a, b: a * b, list(x.shape))  # ZD007
sizes = x.size()
reduce(f, sizes)  # ZD007
reduce(f, input_shape)  # ZD007
reduce(f, x.shape, 1), reduce(f, x.shape[1:]), reduce(f, shapes), reduce(f, np.ones(3).shape)
other.reduce(f, x.shape), reduce(f, block_shape)
shape = [2, 3]
reduce(f, shape)
""",
    "data frames": """
import pandas as pd
def f(table):
    return table.sum()[0], len(table.mean()), pd.read_csv(x).max()[0]
paddle.mean(x)[0]  # ZD002
""",
}


def flagged(text):
    return [(finding.line, finding.code) for finding in check(Source(text.encode()))]


@pytest.mark.parametrize("expression", ZERO_D)
def test_a_full_reduction_is_known(expression):
    assert flagged(f"{IMPORTS}t = {expression}\nt.numpy()[0]\nt[0]") == [(7, "ZD001"), (8, "ZD002")]


@pytest.mark.parametrize("expression", NOT_ZERO_D)
def test_evidence_of_axes_outranks_the_name(expression):
    assert flagged(f"{IMPORTS}loss = {expression}\nloss.numpy()[0]\nloss[0]\nlen(loss)") == []


@pytest.mark.parametrize("name", SAMPLES)
def test_only_the_marked_lines_are_flagged(name):
    text = IMPORTS + SAMPLES[name]
    lines = enumerate(text.splitlines(), 1)
    assert flagged(text) == [(number, code) for number, line in lines for code in re.findall(r"ZD\d+", line)]


def test_a_method_needs_some_sign_of_a_tensor():
    text = "x.sum()[0]\nx.sum().numpy()[0]\nloss = x.sum()\nloss[0]"
    assert flagged(text) == [(2, "ZD001"), (4, "ZD002")]


@pytest.mark.parametrize(
    ("text", "silenced"),
    [
        ("loss.numpy()[0]  # noqa", True),
        ("loss.numpy()[0]  # type: ignore # NOQA:E501, ZD001 on purpose", True),
        ("(loss\n  .numpy()[0])  # noqa: ZD001", True),
        ('f"""\n{loss.numpy()[0]}\n"""  # noqa', True),
        ("loss.numpy()[0]  # noqa: E501", False),
        ("loss.numpy()[0], '# noqa'", False),
        ("# noqa\nloss.numpy()[0]", False),
    ],
)
def test_noqa(text, silenced):
    assert len(flagged(text)) == (0 if silenced else 1)
