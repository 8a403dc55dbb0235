"""Statistics that skip NaN, norms, differences and integrals, sorting and searching."""

from opconform.ops.statistics.differences import cumulative_trapezoid, diff, trapezoid
from opconform.ops.statistics.magnitudes import count_nonzero, ptp, vector_norm
from opconform.ops.statistics.ordering import argsort, cummax, cummin, kthvalue, mode, sort, topk
from opconform.ops.statistics.searching import argwhere, nonzero, searchsorted, unique
from opconform.ops.statistics.skipping_nan import nanmax, nanmean, nanmedian, nanmin, nanquantile, nansum

__all__ = [
    "argsort",
    "argwhere",
    "count_nonzero",
    "cummax",
    "cummin",
    "cumulative_trapezoid",
    "diff",
    "kthvalue",
    "mode",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanquantile",
    "nansum",
    "nonzero",
    "ptp",
    "searchsorted",
    "sort",
    "topk",
    "trapezoid",
    "unique",
    "vector_norm",
]
