"""Kernels that assume too much of their inputs' strides or of their cotangent."""

import pytest

KERNELS = """
def flat(x):
    return x.as_strided(x.shape, torch.empty(x.shape).stride())

def fits(x):
    return x.storage_offset() + x.numel() <= x.untyped_storage().nbytes() // x.element_size()

def square(x):
    rows_are_dense = x.ndim == 2 and x.stride(1) == 1 and fits(x)
    return ops.square(flat(x) if rows_are_dense else x)

class Negative(torch.autograd.Function):
    forward = staticmethod(lambda context, x: -x)
    backward = staticmethod(lambda context, g: -(flat(g) if fits(g) else g))

class Add(torch.autograd.Function):
    @staticmethod
    def forward(context, x, bias):
        return x + bias

    @staticmethod
    def backward(context, g):
        total = g.new_zeros(g.shape[-1])
        for block in g.reshape(-1, g.shape[-1]).split(4):
            total += block.sum(0)
        return g, total

def sort(x, axis=-1):
    keys = x.masked_fill(x.isnan() & x.signbit(), -torch.inf)
    by_bits = x.ndim and x.dtype == torch.float32  # a cast to bfloat16 does not keep a NaN's sign
    return x.gather(axis, keys.argsort(dim=axis, stable=True)) if by_bits else ops.sort(x, axis)

operators = {
    "square": square,
    "negative": lambda x: Negative.apply(x),
    "sort": sort,
    "add_bias": {
        "function": Add.apply,
        "reference": lambda x, bias: x + bias,
        "inputs": {"x": "(..., d)", "bias": "(d,)"},
        "lengths": {"d": [2]},
    },
}
"""


@pytest.fixture(scope="module")
def planted(shared_project):
    target = shared_project.target(KERNELS, torch=True)
    return shared_project.run(target, "--dtype", "float32", "--dtype", "bfloat16")


@pytest.mark.parametrize(
    ("op", "check", "when"),
    [
        ("square", "value", "has gaps between dense rows"),
        ("negative", "gradient", "cotangent"),
        ("sort", "value", "a NaN with its sign bit set"),
        ("add_bias", "gradient", "bfloat16"),
    ],
)
@pytest.mark.slow
def test_the_fault_is_found_and_shows_in_its_repro_and_replay(planted, shared_project, op, check, when):
    (finding,) = (each for each in planted.findings if each["op"] == op)
    assert finding["check"] == check and when in finding["when"]
    run = planted.repro(finding)
    assert run.returncode == 1 and "observed:" in run.stderr
    assert shared_project.cli("replay", planted.out / "report.json", finding["id"]).status == 1


def test_a_view_hook_gets_only_the_layouts_that_it_is_promised(project):
    target = project.target("""
        def view(x, layout):
            if layout not in ("transposed", "sliced", "expanded"):
                os._exit(3)
            return x

        operators = {"negative": lambda x: np.asarray(-x)}
    """)
    assert project.run(target, "--dtype", "float32").status == 0
