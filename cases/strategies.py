"""The random part of the search: hypothesis draws the structure, and a seed fills in the values."""

import contextlib
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import hypothesis
from hypothesis import configuration
from hypothesis import strategies as st

from opconform.cases.op import Op
from opconform.cases.recipe import Factor, Recipe
from opconform.cases.steering import MAX_RANK, fit

# Only small integers are drawn. Hypothesis mixes constants from whatever modules happen to be imported
# into any wider draw, and the same seed would then give other cases.
_LENGTHS = (2, 3, 1, 4, 5, 2, 3, 6, 7, 1, 9, 12, 2, 3, 0)
_SHORT = st.integers(0, len(_LENGTHS) - 1).map(_LENGTHS.__getitem__)
_LONG = st.tuples(st.integers(0, 64), st.integers(0, 64), st.integers(0, MAX_RANK - 1))


def _levels(factor: Factor) -> st.SearchStrategy[Any]:
    repeated = [level for level in factor.levels for _ in range(1 + int(factor.weights.get(level, 1) * 2))]
    return st.integers(0, len(repeated) - 1).map(repeated.__getitem__)


class _Enough(BaseException):
    """Ends the draws. Hypothesis would take an Exception for a failure, and shrink it."""


def random_recipes(
    op: Op,
    factors: Sequence[Factor],
    count: int,
    seed: int,
    is_last: Callable[[Recipe], bool] = lambda recipe: False,
) -> list[Recipe]:
    drawn: list[Recipe] = []

    # Every setting is spelled out, since hypothesis has other defaults under CI.
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=max(count, 1),
        database=None,
        deadline=None,
        derandomize=False,
        backend="hypothesis",
        phases=[hypothesis.Phase.generate],
        verbosity=hypothesis.Verbosity.quiet,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(
        st.lists(_SHORT, min_size=op.form.min_rank, max_size=MAX_RANK),
        st.none() | _LONG,
        st.tuples(*map(_levels, factors)),
    )
    def collect(lengths: list[int], long: tuple[int, int, int] | None, levels: tuple[Any, ...]) -> None:
        axis = 0
        if long and lengths:
            axis = long[2] % len(lengths)
            lengths[axis] = long[0] * long[1] + long[2] % 2
        choices = {factor.name: level for factor, level in zip(factors, levels, strict=True)}
        drawn.append(op.recipe(fit(lengths, axis), choices, seed + len(drawn)))
        if is_last(drawn[-1]):
            raise _Enough

    home = configuration.storage_directory(intent_to_write=False)
    with tempfile.TemporaryDirectory() as scratch:  # or it leaves .hypothesis/ in the user's folder
        configuration.set_hypothesis_home_dir(scratch)
        try:
            with contextlib.suppress(_Enough):
                collect()
        finally:
            configuration.set_hypothesis_home_dir(getattr(home, "path", home))  # type: ignore[arg-type]
    return drawn[:count]
