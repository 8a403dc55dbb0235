"""The target that the stored files beside this one were made from."""

import numpy as np

framework = "numpy"


def largest(x, axis=None):
    return np.atleast_1d(np.nanmax(x, axis))


operators = {"max": largest}
