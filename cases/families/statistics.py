"""The statistics, the running extremes and differences, and sorting and searching."""

from opconform.cases.forms import axes, ordering, statistics
from opconform.cases.forms.statistics import skipping_nan
from opconform.cases.op import Op
from opconform.cases.recipe import Form
from opconform.reference.dtypes import ALL_DTYPES, FLOATS, INTEGERS
from opconform.reference.statistics import REFERENCES

_NUMBERS = FLOATS + INTEGERS
_REDUCTION = skipping_nan(axes.reduction())
_EXTREME = skipping_nan(axes.reduction(needs_elements=True))

_ROWS: tuple[tuple[str, str, Form, tuple[str, ...]], ...] = (
    ("nansum", "statistics", _REDUCTION, ALL_DTYPES),
    ("nanmean", "statistics", _REDUCTION, _NUMBERS),
    ("nanmin", "statistics", _EXTREME, _NUMBERS),
    ("nanmax", "statistics", _EXTREME, _NUMBERS),
    ("nanmedian", "statistics", _REDUCTION, _NUMBERS),
    ("nanquantile", "statistics", skipping_nan(axes.QUANTILE), _NUMBERS),
    ("count_nonzero", "statistics", statistics.COUNT, ALL_DTYPES),
    ("vector_norm", "statistics", statistics.NORM, FLOATS),
    ("ptp", "statistics", statistics.RANGE, _NUMBERS),
    ("trapezoid", "statistics", statistics.integral(running=False), FLOATS),
    ("cummax", "scan", ordering.RUNNING_EXTREME, ALL_DTYPES),
    ("cummin", "scan", ordering.RUNNING_EXTREME, ALL_DTYPES),
    ("cumulative_trapezoid", "scan", statistics.integral(running=True), FLOATS),
    ("diff", "scan", statistics.DIFF, ALL_DTYPES),
    ("sort", "order", ordering.SORT, ALL_DTYPES),
    ("argsort", "order", ordering.SORT, ALL_DTYPES),
    ("topk", "order", ordering.TOPK, _NUMBERS),
    ("kthvalue", "order", ordering.KTHVALUE, _NUMBERS),
    ("mode", "order", ordering.MODE, _NUMBERS),
    ("searchsorted", "order", ordering.SEARCHSORTED, _NUMBERS),
    ("unique", "order", ordering.UNIQUE, ALL_DTYPES),
    ("nonzero", "order", ordering.NONZERO, ALL_DTYPES),
    ("argwhere", "order", ordering.ARGWHERE, ALL_DTYPES),
)

OPS = [Op(name, family, REFERENCES[name], form, dtypes) for name, family, form, dtypes in _ROWS]
