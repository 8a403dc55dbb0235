"""Numbers and arrays as Python source."""

from typing import Any

import numpy as np

from opconform.cases.array_text import exact_text, pieces
from opconform.reference.dtypes import Array, carrier

_MOST_LISTED = 24  # elements


def number(value: float, dtype: str) -> str:
    text = exact_text(value, dtype)
    return f"float({text!r})" if text.endswith(("nan", "inf")) else text


def nested_lists(values: Array, dtype: str) -> str:
    """A NumPy expression where lists would be long, or would lose the shape."""

    def text(part: Any) -> str:
        if isinstance(part, list):
            return f"[{', '.join(map(text, part))}]"
        return number(part, carrier(dtype))

    return text(values.tolist()) if 0 < values.size <= _MOST_LISTED else array(values, dtype)


def array(values: Array, dtype: str) -> str:
    name, shape, parts = carrier(dtype), values.shape, list(pieces(values))

    def literal(numbers: Array) -> str:
        # bfloat16 travels as float32, so its numbers need all of their digits.
        return f"[{', '.join(number(each, name) for each in numbers.ravel().tolist())}]"

    if values.ndim == 0:
        return f"np.array({literal(values)[1:-1]}, {name!r})"
    if any(pattern.size > 1 for pattern, _ in parts):
        repeats = (f"np.resize(np.array({literal(each)}, {name!r}), {count})" for each, count in parts)
        text = f"np.concatenate([{', '.join(repeats)}])"
    elif len(parts) <= 1 and values.size != 1:
        return f"np.full({shape}, {literal(parts[0][0])[1:-1] if parts else 0}, {name!r})"
    elif values.size > 12 and 3 * len(parts) < values.size:
        firsts, counts = np.concatenate([each for each, _ in parts]), [count for _, count in parts]
        text = f"np.array({literal(firsts)}, {name!r}).repeat({counts})"
    else:
        text = f"np.array({literal(values)}, {name!r})"
    return text if values.ndim == 1 else f"{text}.reshape({shape})"
