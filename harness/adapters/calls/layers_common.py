"""Rows for what a framework has only as a layer object, which owns its weights."""

from opconform.harness.adapters.framework import Given, Row, Unsupported


def holding(layer: str, weights: str) -> str:
    """Calls `layer` on the input, with the case's weights in place of its own."""
    return f"(lambda layer: vars(layer).update({weights}) or layer)({layer})({{input}})"


def is_affine(given: Given) -> bool:
    """For a layer that has a weight and a bias, or neither."""
    if (given.weight is None) != (given.bias is None):
        raise Unsupported("no way to give only a weight or only a bias")
    return given.weight is not None


def affine_or_plain(plain: Row, layer: str) -> Row:
    def choose(given: Given) -> str:
        if is_affine(given):
            return holding(layer, "weight={weight}, bias={bias}")
        return plain if isinstance(plain, str) else plain(given)

    return choose
