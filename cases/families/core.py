"""The reductions, scans, matmul, the ops on shapes and the first losses."""

from opconform.cases import values
from opconform.cases.forms import axes as axis_forms
from opconform.cases.forms import losses as loss_forms
from opconform.cases.forms import shapes as shape_forms
from opconform.cases.forms.axes import reduction, scan
from opconform.cases.op import Op
from opconform.cases.recipe import Factor, Form
from opconform.reference import losses, quantiles, reductions, scans, structure
from opconform.reference.dtypes import ALL_DTYPES, FLOATS, INTEGERS

_REFERENCES = (
    reductions.REFERENCES | quantiles.REFERENCES | scans.REFERENCES | structure.REFERENCES | losses.REFERENCES
)
_NUMBERS = FLOATS + INTEGERS
_EXTREME = reduction(needs_elements=True)
_SOFTMAX = scan(specials=values.specials_without("+inf"))  # at +inf the formula is inf / inf

_FAMILIES: dict[str, list[tuple[str, Form, tuple[str, ...]]]] = {
    "reduction": [
        ("sum", reduction(), ALL_DTYPES),
        ("mean", reduction(), _NUMBERS),
        ("prod", reduction(domain=values.FACTORS), ALL_DTYPES),
        ("min", _EXTREME, ALL_DTYPES),
        ("max", _EXTREME, ALL_DTYPES),
        ("amin", _EXTREME, ALL_DTYPES),
        ("amax", _EXTREME, ALL_DTYPES),
        ("all", reduction(), ALL_DTYPES),
        ("any", reduction(), ALL_DTYPES),
        ("logsumexp", reduction(), FLOATS),
        ("var", axis_forms.MOMENT, _NUMBERS),
        ("std", axis_forms.MOMENT, _NUMBERS),
        ("median", reduction(), _NUMBERS),
        ("quantile", axis_forms.QUANTILE, _NUMBERS),
    ],
    "search": [
        ("argmin", axis_forms.INDEX_OF_EXTREME, _NUMBERS),
        ("argmax", axis_forms.INDEX_OF_EXTREME, _NUMBERS),
    ],
    "scan": [
        ("softmax", _SOFTMAX, FLOATS),
        ("log_softmax", _SOFTMAX, FLOATS),
        ("cumsum", scan(), ALL_DTYPES),
        ("cumprod", scan(values.FACTORS), ALL_DTYPES),
        ("logcumsumexp", scan(), FLOATS),
    ],
    "linalg": [("matmul", shape_forms.MATMUL, _NUMBERS)],
    "structure": [
        ("squeeze", axis_forms.SQUEEZE, ALL_DTYPES),
        ("shape", shape_forms.query("a 0-D input gives an empty vector"), ALL_DTYPES),
        ("numel", shape_forms.query("a 0-D input gives 1"), ALL_DTYPES),
        ("reshape_log_det", shape_forms.RESHAPE_LOG_DET, FLOATS),
    ],
    "loss": [
        ("l1_loss", loss_forms.DISTANCE, FLOATS),
        ("mse_loss", loss_forms.DISTANCE, FLOATS),
        ("binary_cross_entropy", loss_forms.BCE, FLOATS),
        ("binary_cross_entropy_with_logits", loss_forms.BCE_WITH_LOGITS, FLOATS),
        ("margin_ranking_loss", loss_forms.MARGIN_RANKING, FLOATS),
        ("nll_loss", loss_forms.label_loss(), FLOATS),
        ("cross_entropy", loss_forms.label_loss(Factor("label_smoothing", (0.0, 0.125, 0.5))), FLOATS),
        ("sigmoid_focal_loss", loss_forms.FOCAL, FLOATS),
    ],
}

OPS = [
    Op(name, family, _REFERENCES[name], form, dtypes)
    for family, rows in _FAMILIES.items()
    for name, form, dtypes in rows
]
