"""Products, linear systems and decompositions: known values, refusals, and torch's own samples."""

import math

import pytest
import torch
from torch.testing import assert_close

from opconform import ops
from opconform.cases.catalogue import CATALOGUE
from opconform.reference.formulas.linalg import decompositions

NAN = math.nan


def floats(values):
    return torch.tensor(values, dtype=torch.float64)


M = floats([[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (lambda: ops.bmm(M[None], M[None]), [[[7, 10], [15, 22]]]),
        (lambda: ops.addmm(floats([1, -1]), M, M, beta=2, alpha=-1), [[-5, -12], [-13, -24]]),
        (lambda: ops.addmm(floats(NAN), M, M, beta=0), [[7, 10], [15, 22]]),
        (lambda: ops.addmm(M, M[:, :0], M[:0], beta=3), [[3, 6], [9, 12]]),
        (lambda: ops.einsum("ii", [M]), 5),
        (lambda: ops.einsum("aB", [M]), [[1, 3], [2, 4]]),
        (lambda: ops.einsum("...i,i->i", [M, floats([2])]), [8, 12]),
        (lambda: ops.solve(floats([[0, 2], [4, 0]]), floats([2, 8])), [2, 1]),
        (lambda: ops.solve(torch.stack([M, 2 * M]), M), [[[1, 0], [0, 1]], [[0.5, 0], [0, 0.5]]]),
        (lambda: ops.solve_triangular(floats([[2, 1], [NAN, 4]]), floats([[4], [8]])), [[1], [2]]),
        (lambda: ops.solve_triangular(M, floats([[7, 2]]), False, False, True), [[1, 2]]),
        (lambda: ops.inv(M), [[-2, 1], [1.5, -0.5]]),
        (lambda: ops.cholesky(floats([[4, NAN], [2, 10]])), [[2, 0], [1, 3]]),
        (lambda: ops.cholesky(floats([[4, 2], [NAN, 10]]), upper=True), [[2, 1], [0, 3]]),
        (lambda: ops.qr(floats([[3], [4]]), "complete").R.abs(), [[5], [0]]),
        (lambda: ops.svd(floats([[0, 2, 0], [-3, 0, 0]])).S, [3, 2]),
        (lambda: ops.eigh(floats([[2, 1], [NAN, 2]]), "U").eigenvalues, [1, 3]),
    ],
)
def test_values(found, expected):
    assert_close(found(), floats(expected))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.inv(floats([[1, 2], [2, 4]])), "inv: a matrix is singular"),
        (lambda: ops.solve(torch.stack([M, 0 * M]), M[0]), "solve: a matrix is singular"),
        (lambda: ops.cholesky(floats([[1, 2], [2, 1]])), "not positive definite"),
        (lambda: ops.svd(M * NAN), "svd: x must be finite"),
        (lambda: ops.einsum("i.j", [M]), "letters and one ellipsis at most"),
        (lambda: ops.einsum("...i...", [M]), "letters and one ellipsis at most"),
        (lambda: ops.einsum("ij", M), "a non-empty list"),
        (lambda: ops.addmm(M.long(), M.long(), M.long(), alpha=0.5), "alpha must be an integer"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(("op", "place"), [(ops.eigh, 0), (ops.svd, 1)])
def test_equal_values_have_a_gradient_and_their_vectors_none(op, place):
    x = torch.eye(3, dtype=torch.float64, requires_grad=True)
    assert_close(torch.autograd.grad(op(x)[place].sum(), x)[0], x.detach())
    assert not torch.autograd.grad(op(x)[1 - place].sum(), x)[0].isfinite().all()


@pytest.mark.parametrize("basis", [lambda x: ops.qr(x, "complete").Q, lambda x: ops.svd(x).U])
def test_the_projection_on_the_further_columns_has_its_gradient(basis):
    x = floats([[1, 2], [3, -1], [0.5, 4], [2, 2]]).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: basis(x)[:, 2:] @ basis(x)[:, 2:].mT, x)


def test_an_einsum_that_moves_nothing_is_no_view():
    assert ops.einsum("ij->ij", [M]).data_ptr() != M.data_ptr()


def torch_samples(name):
    from torch.testing._internal.common_methods_invocations import op_db

    entries = [each for each in op_db if each.name.removeprefix("linalg.") == name]
    entry = max(entries, key=lambda each: each.name.startswith("linalg."))
    return entry, entry.sample_inputs("cpu", torch.float64, requires_grad=True)


def unique_parts(name, arguments, results):
    if name not in ("qr", "svd", "eigh"):
        return [results]
    labels = getattr(decompositions, f"{name.upper()}_LABELS")
    given = CATALOGUE[name].defaults | arguments
    return [CATALOGUE[name].reference.quantity(given | {"output": each}).of(results) for each in labels]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["einsum", "addmm", "bmm", "solve", "solve_triangular", "inv", "cholesky", "qr", "svd", "eigh"]
)
def test_agrees_with_torch_on_its_samples(name):
    torch.manual_seed(0)
    (entry, samples), op, compared = torch_samples(name), CATALOGUE[name], 0
    for sample in samples:
        given = [*sample.args, sample.input] if name == "einsum" else [sample.input, *sample.args]
        arguments = dict(zip(op.reference.parameters, given, strict=False)) | sample.kwargs
        leaves = sample.input if name == "einsum" else [each for each in given if torch.is_tensor(each)]
        leaves = [each for each in leaves if each.requires_grad]
        if arguments.get("mode") == "r":  # the array API has no such mode
            continue
        if name == "solve" and given[1].ndim > 1 and given[1].shape == given[0].shape[:-1]:
            found = [ops.solve(given[0], given[1][..., None])[..., 0]]  # to torch, a batch of vectors
        else:
            found = unique_parts(name, arguments, getattr(ops, name)(**arguments))
        expected = unique_parts(name, arguments, entry(sample.input, *sample.args, **sample.kwargs))
        assert_close(found, expected)
        compared += 1
        if name == "qr" and op.reference.is_flat(op.defaults | arguments):  # torch refuses that gradient
            continue
        for place, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            if name == "svd" and decompositions.SVD_LABELS[place] in decompositions.IDENTITIES:
                continue  # torch documents that it ignores the gradient of the further vectors
            cotangent = torch.randn_like(theirs)
            assert_close(*(torch.autograd.grad(each, leaves, cotangent, True) for each in (ours, theirs)))
    assert compared
