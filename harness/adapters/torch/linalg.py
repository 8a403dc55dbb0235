"""torch's rows for linear algebra."""

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Row
from opconform.harness.adapters.rows import named, unless


def _solve(given: Given) -> str:
    """torch documents an x2 of x1's shape without the last axis as a batch of vectors."""
    is_ambiguous = given.x2.ndim > 1 and given.x2.shape == given.x1.shape[:-1]
    return "torch.linalg.solve({x1}, {x2}[None])" if is_ambiguous else "torch.linalg.solve({x1}, {x2})"


CALLS: dict[str, Row] = {
    "matmul": "torch.matmul({x}, {y})",
    "bmm": "torch.bmm({input}, {mat2})",
    "addmm": "torch.addmm({input}, {mat1}, {mat2}, beta={beta}, alpha={alpha})",
    "einsum": "torch.einsum({equation}, {operands})",
    "solve": _solve,
    "solve_triangular": "torch.linalg.solve_triangular("
    "{A}, {B}, upper={upper}, left={left}, unitriangular={unitriangular})",
    "inv": "torch.linalg.inv({x})",
    "cholesky": "torch.linalg.cholesky({x}, upper={upper})",
    "qr": "torch.linalg.qr({x}, mode={mode})",
    "svd": "torch.linalg.svd({x}, full_matrices={full_matrices})",
    "eigh": "torch.linalg.eigh({x}, UPLO={UPLO})",
    **named("torch.$({input}, {other})", "dot inner"),
    "vecdot": "torch.linalg.vecdot({x1}, {x2}, dim={axis})",
    "outer": "torch.outer({x1}, {x2})",
    "tensordot": "torch.tensordot({x1}, {x2}, dims={axes})",
    "trace": unless(lambda given: given.x.ndim > 2, "documented for one matrix only", "torch.trace({x})"),
    **{
        name: unless(rows.is_half, "documented for no half dtype", f"torch.linalg.{name}({{x}})")
        for name in ("det", "slogdet")
    },
    "matrix_norm": unless(
        lambda given: rows.is_half(given) and given.ord in rows.SPECTRAL,
        "documented for no half dtype",
        "torch.linalg.matrix_norm({x}, ord={ord}, keepdim={keepdims})",
    ),
    "dist": "torch.dist({input}, {other}, p={p})",
}
