"""The numbers of a large case. They repeat, so that a report and a repro can spell them out briefly."""

from typing import Any

import numpy as np

from opconform.reference.dtypes import repeated

MOST_ORDINARY = 13_000  # elements in a recipe's shape; any more make a case large
PERIOD = 61  # prime, so that it lines up with no block and no row
_LEAST_REPEATED = 1000


def _repeating(drawn: Any) -> Any:
    is_long = isinstance(drawn, np.ndarray) and drawn.size >= _LEAST_REPEATED
    return repeated(drawn.ravel()[:PERIOD], drawn.shape) if is_long else drawn


class RepeatingGenerator(np.random.Generator):
    """Draws as usual, and then repeats the first numbers of each long array."""

    def standard_normal(self, *arguments: Any, **options: Any) -> Any:
        """The end of a long row differs and holds its extremes, so a kernel that stops early shows."""
        drawn = _repeating(super().standard_normal(*arguments, **options))
        if np.ndim(drawn) and drawn.shape[-1] >= _LEAST_REPEATED:
            drawn[..., -(drawn.shape[-1] // 16) :] += 0.75
            drawn[..., -2:] = -4.5, 4.5
        return drawn

    def random(self, *arguments: Any, **options: Any) -> Any:
        return _repeating(super().random(*arguments, **options))

    def uniform(self, *arguments: Any, **options: Any) -> Any:
        return _repeating(super().uniform(*arguments, **options))

    def integers(self, *arguments: Any, **options: Any) -> Any:
        return _repeating(super().integers(*arguments, **options))
