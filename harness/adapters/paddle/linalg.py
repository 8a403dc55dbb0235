"""Paddle's linear algebra."""

from functools import partial

from opconform.harness.adapters.framework import Given
from opconform.harness.adapters.linalg_rows import solve_taking_vectors
from opconform.harness.adapters.paddle.releases import WIDE_FLOATS, WIDE_NUMBERS, CallsSince, DtypesSince
from opconform.harness.adapters.rows import named, unless


def _tensordot(given: Given) -> str:
    if isinstance(given.axes, int):
        return "paddle.tensordot({x1}, {x2}, axes={axes})"
    # Its axes count from the front.
    pairs = [
        [axis % x.ndim for axis in axes] for axes, x in zip(given.axes, (given.x1, given.x2), strict=True)
    ]
    return f"paddle.tensordot({{x1}}, {{x2}}, axes={pairs})"


_not_empty = partial(unless, lambda given: 0 in given.x.shape[-2:], "documented for positive lengths only")

CALLS: CallsSince = {
    (1, 8): {
        "matmul": unless(
            lambda given: max(given.x.ndim, given.y.ndim) > 3 and given.x.ndim != given.y.ndim,
            "documented for equal ranks above 3",
            "fluid.layers.matmul({x}, {y})",
        ),
        "dot": "fluid.layers.dot({input}, {other})",
        "trace": "fluid.layers.trace({x}, offset={offset}, dim1=-2, dim2=-1)",
        "dist": "fluid.layers.dist({input}, {other}, p={p})",
    },
    (2, 6): {
        "matmul": "paddle.matmul({x}, {y})",
        **named("paddle.$({input}, {other})", "dot inner"),
        "outer": "paddle.outer({x1}, {x2})",
        "tensordot": _tensordot,
        "bmm": "paddle.bmm({input}, {mat2})",
        "addmm": "paddle.addmm({input}, {mat1}, {mat2}, beta={beta}, alpha={alpha})",
        "einsum": unless(
            lambda given: given.equation != given.equation.lower(),
            "documents its letters as uncased",
            "paddle.einsum({equation}, *{operands})",
        ),
        "solve": solve_taking_vectors("paddle.linalg.solve"),
        "solve_triangular": "paddle.linalg.triangular_solve("
        "{A}, {B}, upper={upper}, unitriangular={unitriangular})",
        "inv": "paddle.linalg.inv({x})",
        "cholesky": "paddle.linalg.cholesky({x}, upper={upper})",
        "qr": _not_empty("paddle.linalg.qr({x}, mode={mode})"),
        "svd": _not_empty("paddle.linalg.svd({x}, full_matrices={full_matrices})"),
        "eigh": "paddle.linalg.eigh({x}, UPLO={UPLO})",
        "trace": "paddle.trace({x}, offset={offset}, axis1=-2, axis2=-1)",
        "det": "paddle.linalg.det({x})",
        "slogdet": "paddle.unbind(paddle.linalg.slogdet({x}))",  # it stacks the two
        "matrix_norm": "paddle.linalg.norm({x}, p='fro', axis=[-2, -1], keepdim={keepdims})",
        "dist": "paddle.dist({input}, {other}, p={p})",
    },
    (3, 0): {
        "vecdot": "paddle.linalg.vecdot({x1}, {x2}, axis={axis})",
        "matrix_norm": "paddle.linalg.matrix_norm({x}, p={ord}, keepdim={keepdims})",
    },
}
DTYPES: DtypesSince = {
    (1, 8): {"dist": WIDE_FLOATS, "dot trace": WIDE_NUMBERS},
    (2, 6): {
        "matrix_norm": WIDE_FLOATS,
        "tensordot": (*WIDE_FLOATS, "float16"),
        "dot vecdot trace": WIDE_NUMBERS,
    },
    (3, 3): {"trace": (*WIDE_NUMBERS, "float16")},
}
