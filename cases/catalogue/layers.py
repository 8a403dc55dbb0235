"""The layers of a network that are neither elementwise nor a loss."""

from opconform.cases.builders import channels as channel_forms
from opconform.cases.builders import layers as forms
from opconform.cases.builders.attention import ATTENTION
from opconform.cases.builders.embedding import EMBEDDING
from opconform.cases.declare import family
from opconform.cases.op import Op
from opconform.reference.allowances.kinds import in_float32
from opconform.reference.allowances.layers import (
    FUSED_ATTENTION,
    ROUNDED_MOMENTUM,
    SHUT_GATE,
    norm_overflows,
    of_a_centred_norm,
)
from opconform.reference.conventions.layers import (
    BIASED_VARIANCE,
    BLANK_PADDING,
    CLAMPED_NORM,
    EMPTY_ROW,
    OF_ATTENTION,
    ONE_IN_THE_BATCH,
    ONE_PIXEL,
    VECTOR_WEIGHT,
)
from opconform.reference.conventions.losses import BROADCASTING
from opconform.reference.conventions.reductions import SCALAR_AXIS
from opconform.reference.formulas.layers import attention, channels, embedding, rows
from opconform.reference.formulas.linalg.contractions import LINEAR

_EPS = in_float32("eps")

OPS = family(
    "layer",
    Op("layer_norm", rows.LAYER_NORM, forms.LAYER_NORM, allow=of_a_centred_norm(rows.LAYER_NORM)),
    Op("rms_norm", rows.RMS_NORM, forms.RMS_NORM, allow=[_EPS]),
    Op("group_norm", rows.GROUP_NORM, forms.GROUP_NORM, allow=of_a_centred_norm(rows.GROUP_NORM)),
    Op(
        "instance_norm",
        channels.INSTANCE_NORM,
        channel_forms.INSTANCE_NORM,
        allow=of_a_centred_norm(channels.INSTANCE_NORM, channels.channel_deviations),
        conventions=[ONE_PIXEL],
    ),
    Op(
        "batch_norm",
        channels.BATCH_NORM,
        channel_forms.BATCH_NORM,
        allow=[*of_a_centred_norm(channels.BATCH_NORM, channels.channel_deviations), ROUNDED_MOMENTUM],
        conventions=[ONE_IN_THE_BATCH, BIASED_VARIANCE],
    ),
    Op("linear", LINEAR, forms.LINEAR, conventions=[VECTOR_WEIGHT]),
    Op(
        "scaled_dot_product_attention",
        attention.ATTENTION,
        ATTENTION,
        allow=FUSED_ATTENTION,
        conventions=OF_ATTENTION,
    ),
    Op(
        "cosine_similarity",
        rows.COSINE_SIMILARITY,
        forms.COSINE_SIMILARITY,
        allow=[_EPS, norm_overflows("x1", "x2")],
        conventions=[CLAMPED_NORM, SCALAR_AXIS, *BROADCASTING],
    ),
    Op(
        "normalize",
        rows.NORMALIZE,
        forms.NORMALIZE,
        allow=[_EPS, norm_overflows("input")],
        conventions=[SCALAR_AXIS, EMPTY_ROW],
    ),
    Op("glu", rows.GLU, forms.GLU, allow=[SHUT_GATE]),
    Op("prelu", channels.PRELU, channel_forms.PRELU),
    Op("embedding", embedding.EMBEDDING, EMBEDDING, conventions=[BLANK_PADDING]),
)
