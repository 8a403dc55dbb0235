"""ONNX Runtime's rows for layers and losses."""

import numpy as np

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Row, Unsupported, lacks
from opconform.harness.adapters.onnxruntime.nodes import if_given, node
from opconform.harness.adapters.rows import unless

_DOUBLE = 11  # in TensorProto.DataType
REMARKS = dict.fromkeys(
    ("rms_norm", "group_norm"), "stash_type=DOUBLE for float64, since by default the statistics are float32"
)


def _required(given: Given, name: str, neutral: str, shape: object) -> str:
    """For a weight that only the catalogue lets one leave out."""
    return f"np.{neutral}({shape}, {{input}}.dtype)" if getattr(given, name) is None else f"{{{name}}}"


def _stash(given: Given) -> dict[str, int]:
    return {"stash_type": _DOUBLE} if given.input_dtype == "float64" else {}


def _layer_norm(given: Given) -> str:
    axis, weight = rows.normalized_axes(given)[0], _required(given, "weight", "ones", "{normalized_shape}")
    return node("LayerNormalization", "{input}", weight, *if_given(given, "bias"), axis=axis, epsilon="{eps}")


def _rms_norm(given: Given) -> str:
    if given.eps is None:
        raise lacks("eps")
    axis, weight = rows.normalized_axes(given)[0], _required(given, "weight", "ones", "{normalized_shape}")
    return node("RMSNormalization", "{input}", weight, axis=axis, epsilon="{eps}", **_stash(given), opset=23)


def _group_norm(given: Given) -> str:
    channels = given.input.shape[1]
    weights = _required(given, "weight", "ones", channels), _required(given, "bias", "zeros", channels)
    options = {"num_groups": "{num_groups}", "epsilon": "{eps}", **_stash(given)}
    return node("GroupNormalization", "{input}", *weights, **options)


def _normalize(given: Given) -> str:
    if given.p not in (1, 2):
        raise Unsupported("the spec has orders 1 and 2 only")
    eps = given.eps
    if -given.input.ndim <= given.axis < given.input.ndim:
        norms = np.linalg.vector_norm(given.input, axis=given.axis, ord=given.p)
        if np.any((norms > 0) & (norms < eps)):
            raise Unsupported("the spec has no eps to clamp a norm at")
    return node("LpNormalization", "{input}", axis="{axis}", p=int(given.p))


def _attention(given: Given) -> str:
    if given.query.ndim != 4 or given.query.shape[0] != given.key.shape[0]:
        raise Unsupported("the spec asks for an axis of heads, and one batch axis that the keys share")
    given.read.add("enable_gqa")  # heads are grouped wherever there are fewer for the keys
    inputs = ("{query}", "{key}", "{value}", *if_given(given, "attn_mask"))
    return node("Attention", *inputs, is_causal=int(given.is_causal), scale="{scale}", opset=24)


def _of_labels(operator: str) -> Row:
    def choose(given: Given) -> str:
        inputs = ("{input}", "{target}", *if_given(given, "weight"))
        return node(operator, *inputs, ignore_index="{ignore_index}", reduction="{reduction}")

    return unless(lambda given: given.input.ndim < 2, "the spec asks for a batch axis", choose)


CALLS: dict[str, Row] = {
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": _group_norm,
    "normalize": _normalize,
    "linear": unless(
        lambda given: (given.input.ndim, given.weight.ndim) != (2, 2),
        "the spec asks for two matrices",
        lambda given: node("Gemm", "{input}", "{weight}", *if_given(given, "bias"), transB=1),
    ),
    "scaled_dot_product_attention": _attention,
    "nll_loss": _of_labels("NegativeLogLikelihoodLoss"),
    "cross_entropy": _of_labels("SoftmaxCrossEntropyLoss"),
}
