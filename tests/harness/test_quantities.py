"""Decompositions are judged by what is unique in them."""

import pytest

SIGNS = """
def qr(x, mode="reduced"):
    Q, R = np.linalg.qr(x, mode)
    return -Q, {}R

operators = {{"qr": qr}}
"""

HOOKED = """
del framework

class Boxed:
    def __init__(self, array):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

def from_numpy(array, dtype, device):
    return Boxed(np.asarray(array, dtype))

def to_numpy(tensor):
    return tensor.array

def qr(x, mode="reduced"):
    Q, R = np.linalg.qr(x.array, mode)
    return Boxed({}Q), Boxed(R)

operators = {{"qr": qr}}
"""
FEW = ("--dtype", "float64", "--max-cases", 16)


def test_signs_are_free_as_long_as_the_factors_rebuild_the_matrix(project):
    assert project.run(project.target(SIGNS.format("-")), *FEW).status == 0
    result = project.run(project.target(SIGNS.format("")), *FEW)
    finding = result.findings[0]
    assert "Q @ R for Q, R in" in finding["script"] and "[Q @ R]" in result.stdout
    assert "AssertionError: expected" in result.repro(finding).stderr
    project.target(SIGNS.format("-"))
    assert result.repro(finding).returncode == 0


@pytest.mark.slow
def test_tensors_without_operators_are_combined_in_numpy(project):
    assert project.run(project.target(HOOKED.format("")), *FEW).status == 0
    assert "[Q @ R]" in project.run(project.target(HOOKED.format("-")), *FEW).stdout


def test_the_gradients_that_numpy_cuts_off_are_a_gap(project):
    source = HOOKED.format("") + "def vjp(function, inputs, cotangents):\n    return [None]\n"
    result = project.run(project.target(source), *FEW)
    assert result.stdout.startswith("PARTIAL") and "combined in NumPy" in result.stdout


@pytest.mark.slow
def test_cholesky_may_read_any_triangle_but_only_one_way(project):
    source = """
    def cholesky(x, upper=False):
        return np.linalg.cholesky({}, upper=upper)

    operators = {{"cholesky": cholesky}}
    """
    result = project.run(project.target(source.format("(x + x.mT) / 2")), *FEW)
    assert result.status == 0
    assert "the mean of both triangles" in [note.get("choice") for note in result.report["notes"]]
    assert project.run(project.target(source.format("x.mT")), *FEW).status == 1
