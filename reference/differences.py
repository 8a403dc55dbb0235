"""The second witness of a gradient: a directional finite difference of the NumPy reference."""

from collections.abc import Callable, Mapping

import numpy as np

from opconform.reference.dtypes import Array

_STEPS = (1e-6, 1e-4, 1e-9)
_AGREEMENT = 1e-5


def confirms(
    function: Callable[[Mapping[str, Array]], Array],
    inputs: Mapping[str, Array],
    cotangent: Array,
    gradients: Mapping[str, Array],
) -> bool:
    """Whether some step size, absolute or relative, reproduces `gradients` along one direction."""
    # The direction is a function of the value, so that tied elements move together.
    directions = {
        name: np.where(np.isfinite(gradients[name]) & np.isfinite(x), np.sin(x * 1234.5678 + 1), 0)
        for name, x in inputs.items()
    }
    for relative in (False, True):
        for step in _STEPS:
            moves = {
                name: step * directions[name] * (np.nan_to_num(np.abs(x), posinf=0) if relative else 1)
                for name, x in inputs.items()
            }
            ahead = {name: np.asarray(x + moves[name]) for name, x in inputs.items()}
            behind = {name: np.asarray(x - moves[name]) for name, x in inputs.items()}
            terms = np.concatenate([(gradients[n] * (ahead[n] - behind[n])).ravel() for n in inputs])
            terms = terms[np.isfinite(terms)]
            above, below = function(ahead), function(behind)
            counted = (cotangent != 0) & (above != below)
            measured = np.sum(cotangent * (above - below), where=counted)
            noise = 2.0**-46 * np.sum(np.abs(cotangent) * (np.abs(above) + 1), where=np.isfinite(above))
            if abs(measured - terms.sum()) <= _AGREEMENT * np.abs(terms).sum() + noise:
                return True
    return False
