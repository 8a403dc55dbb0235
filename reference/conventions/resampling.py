"""The conventions of the ops that resample an image."""

import math

from opconform.reference.conventions.record import AS_IS, Convention, Outcome
from opconform.reference.formulas.layers.resizing import for_each_axis
from opconform.reference.record import Arguments


def _kept_length(kernel: str, *modes: str, antialias: bool = False) -> Convention:
    """1.25 times 3 pixels are 3 pixels. Within one library too, it is up to each kernel whether they move."""

    def applies(given: Arguments, dtype: str) -> bool:
        lengths = given["input"].shape[2:]
        is_by_scale = given["scale_factor"] and not (
            given["recompute_scale_factor"] or given["align_corners"]
        )
        if not (is_by_scale and given["mode"] in modes and given["antialias"] == antialias):
            return False
        pairs = zip(lengths, for_each_axis(given["scale_factor"], len(lengths)), strict=True)
        return any(scale != 1 and math.floor(length * scale) == length > 1 for length, scale in pairs)

    outcomes = {
        "resampled": AS_IS,
        "that axis is copied": Outcome({"copies": "axis"}),
        "copied if every axis keeps its length": Outcome({"copies": "image"}),
    }
    return Convention(f"a scale_factor that keeps a length, {kernel}", applies, outcomes)


KEPT_LENGTH = (
    _kept_length("nearest", "nearest"),
    _kept_length("nearest-exact", "nearest-exact"),
    _kept_length("linear", "linear", "bilinear", "trilinear"),
    _kept_length("bicubic", "bicubic"),
    _kept_length("antialiased", "bilinear", "bicubic", antialias=True),
)
