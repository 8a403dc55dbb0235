"""The derivatives of a torch reference's result, of the first order or the second."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array
from opconform.reference.lazy import torch

TANGENT = "result"  # among higher derivatives, the key of the result's own; no input has this name


def first_order(name: str) -> str:
    """Among higher derivatives, the key of an input's ordinary gradient."""
    return f"gradient of {name}"


def _pulled_back(outputs: list[Any], cotangents: list[Any], leaves: list[Any], again: bool = False) -> Any:
    # Straight to the engine: torch.autograd.grad first imports sympy, which takes a second.
    engine = torch.autograd.Variable._execution_engine
    return engine.run_backward(tuple(outputs), tuple(cotangents), again, again, tuple(leaves), True, False)


def derivatives(
    output: Any, leaves: Mapping[str, Any], cotangent: Any, tangents: Mapping[str, Array]
) -> dict[str, Any]:
    """Each leaf's gradient, where the output depends on it.

    With `tangents`, the gradients are differentiated again in that direction. By a leaf that gives a
    Hessian-vector product, and by the cotangent what forward mode gives.
    """
    if not tangents:
        found = dict(zip(leaves, _pulled_back([output], [cotangent], [*leaves.values()]), strict=True))
        return {name: each for name, each in found.items() if each is not None}
    sources = {**leaves, TANGENT: cotangent.requires_grad_()}
    gradients = dict(zip(leaves, _pulled_back([output], [cotangent], [*leaves.values()], True), strict=True))
    live = [name for name in tangents if gradients[name] is not None and gradients[name].requires_grad]
    directions = [torch.from_numpy(np.array(tangents[name])).to(gradients[name].dtype) for name in live]
    try:
        seconds = _pulled_back([gradients[n] for n in live], directions, [*sources.values()]) if live else ()
    except RuntimeError:  # a step has no second derivative in torch, so the case stays undecided
        return {}
    found = dict(zip(sources, seconds, strict=False)) | {first_order(n): g for n, g in gradients.items()}
    zeros = sources | {first_order(name): leaf for name, leaf in leaves.items()}
    return {key: torch.zeros_like(x) if found.get(key) is None else found[key] for key, x in zeros.items()}
