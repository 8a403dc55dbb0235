"""What the frameworks' rows for linear algebra share."""

from opconform.harness.adapters.framework import Given, Row


def solve_taking_vectors(function: str) -> Row:
    """For one that documents an x2 of x1's shape without the last axis as a batch of vectors."""

    def choose(given: Given) -> str:
        is_ambiguous = given.x2.ndim > 1 and given.x2.shape == given.x1.shape[:-1]
        return f"{function}({{x1}}, {{x2}}{'[None]' if is_ambiguous else ''})"

    return choose
