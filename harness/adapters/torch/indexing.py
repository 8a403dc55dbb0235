"""torch's rows for ops that read or write by an index."""

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.rows import named, unless


def _take(given: Given) -> str:
    if given.axis is None:
        if given.dtypes["indices"] != "int64":
            raise Unsupported("take is documented for int64 indices only")
        return "torch.take({x}, {indices})"
    if given.indices.ndim != 1:
        raise Unsupported("index_select is documented for a vector of indices")
    return "torch.index_select({x}, {axis}, {indices})"


CALLS: dict[str, Row] = {
    **rows.subscripts(),
    "take": rows.from_the_front_along_an_axis(_take),
    "gather": "torch.gather({x}, {axis}, {index})",
    **named("torch.$({x}, {axis}, {index}, {src})", "scatter scatter_add"),
    "scatter_reduce": "torch.scatter_reduce({x}, {axis}, {index}, {src}, {reduce}, "
    "include_self={include_self})",
    "index_add": "torch.index_add({x}, {axis}, {index}, {source}, alpha={alpha})",
    "index_put": "torch.index_put({x}, {indices}, {values}, accumulate={accumulate})",
    "masked_select": "torch.masked_select({x}, {mask})",
    "masked_fill": "{x}.masked_fill({mask}, {value})",
    "one_hot": unless(
        lambda given: given.input_dtype != "int64",
        "documented for int64 only",
        "torch.nn.functional.one_hot({x}, {num_classes})",
    ),
}
