"""The layers, linear algebra with scalar results, and the later losses."""

from opconform.cases.forms import layers, linalg
from opconform.cases.forms import more_losses as losses
from opconform.cases.forms.attention import ATTENTION
from opconform.cases.op import Op
from opconform.cases.recipe import Form
from opconform.reference.dtypes import FLOATS, INTEGERS
from opconform.reference.layers import REFERENCES

_OF_INTEGERS_TOO = ("dot", "vecdot", "inner", "outer", "tensordot", "trace")
_FAMILIES: dict[str, dict[str, Form]] = {
    "layer": {
        "layer_norm": layers.LAYER_NORM,
        "rms_norm": layers.RMS_NORM,
        "group_norm": layers.GROUP_NORM,
        "linear": layers.LINEAR,
        "scaled_dot_product_attention": ATTENTION,
        "cosine_similarity": layers.COSINE_SIMILARITY,
        "normalize": layers.NORMALIZE,
        "glu": layers.GLU,
    },
    "linalg": {
        "dot": linalg.DOT,
        "vecdot": linalg.VECDOT,
        "inner": linalg.INNER,
        "outer": linalg.OUTER,
        "tensordot": linalg.TENSORDOT,
        "trace": linalg.TRACE,
        "det": linalg.DET,
        "slogdet": linalg.SLOGDET,
        "matrix_norm": linalg.MATRIX_NORM,
        "dist": linalg.DIST,
    },
    "loss": {
        "soft_cross_entropy": losses.SOFT_CROSS_ENTROPY,
        "kl_div": losses.KL_DIV,
        "smooth_l1_loss": losses.SMOOTH_L1,
        "huber_loss": losses.HUBER,
        "hinge_embedding_loss": losses.HINGE_EMBEDDING,
        "soft_margin_loss": losses.SOFT_MARGIN,
        "multi_margin_loss": losses.MULTI_MARGIN,
        "cosine_embedding_loss": losses.COSINE_EMBEDDING,
        "triplet_margin_loss": losses.TRIPLET,
        "ctc_loss": losses.CTC,
    },
}

OPS = [
    Op(name, family, REFERENCES[name], form, FLOATS + INTEGERS * (name in _OF_INTEGERS_TOO))
    for family, forms in _FAMILIES.items()
    for name, form in forms.items()
]
