"""The ops that resample an image."""

from opconform.cases.builders import resampling as forms
from opconform.cases.declare import family
from opconform.cases.op import Op
from opconform.reference.allowances.resampling import ROUNDED_POINTS, ROUNDED_POSITIONS
from opconform.reference.conventions.resampling import KEPT_LENGTH
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reference.formulas.layers import grids, resizing

OPS = family(
    "resampling",
    Op(
        "interpolate",
        resizing.INTERPOLATE,
        forms.INTERPOLATE,
        allow=ROUNDED_POSITIONS,
        conventions=KEPT_LENGTH,
    ),
    Op("grid_sample", grids.GRID_SAMPLE, forms.GRID_SAMPLE, allow=ROUNDED_POINTS),
    Op("pixel_shuffle", resizing.PIXEL_SHUFFLE, forms.PIXEL_SHUFFLE, ALL_DTYPES),
)
