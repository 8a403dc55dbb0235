"""torch's rows for linear algebra."""

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Row
from opconform.harness.adapters.linalg_rows import solve_taking_vectors
from opconform.harness.adapters.rows import named, unless

CALLS: dict[str, Row] = {
    "matmul": "torch.matmul({x}, {y})",
    "bmm": "torch.bmm({input}, {mat2})",
    "addmm": "torch.addmm({input}, {mat1}, {mat2}, beta={beta}, alpha={alpha})",
    "einsum": "torch.einsum({equation}, {operands})",
    "solve": solve_taking_vectors("torch.linalg.solve"),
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
