"""The file that `opconform init` writes."""

from pathlib import Path

from opconform.harness.errors import UsageError

_TEXT = '''\
"""A target for opconform. Check it with: opconform run THIS_FILE"""

import torch

# Whose tensors the functions take: torch, numpy, jax, paddle, mlx, tinygrad or "array-api:MODULE".
framework = "torch"


# Declare the options that you support, under the names that `opconform list` shows.
# Raise NotImplementedError for a call that you leave out on purpose.
def softmax(x, axis=-1):
    return torch.softmax(x, dim=axis)  # put your kernel here


def mean(x, axis=None, keepdims=False):
    return torch.mean(x, dim=axis, keepdim=keepdims)


# Catalogue name to function. Every other op is reported as absent. An op of your own is a dict:
#   "scale": {"function": kernel, "reference": lambda x, w: x * w, "inputs": {"x": "(..., d)", "w": "(d,)"}}
operators = {"softmax": softmax, "mean": mean}
'''


def write_starter(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(_TEXT)
    except OSError as error:
        raise UsageError(f"{path}: {'already exists' if path.exists() else error.strerror}") from None
