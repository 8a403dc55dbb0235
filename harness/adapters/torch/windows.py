"""torch's rows for convolutions and poolings."""

from opconform.harness.adapters.framework import Row
from opconform.harness.adapters.rows import named

_F = "torch.nn.functional.$({input}, "
_CONV = _F + "{weight}, {bias}, stride={stride}, padding={padding}, dilation={dilation}, groups={groups}"
_POOL = _F + "{kernel_size}, stride={stride}, padding={padding}, "
_AVERAGE = _POOL + "ceil_mode={ceil_mode}, count_include_pad={count_include_pad}"

CALLS: dict[str, Row] = {
    **named(_CONV + ")", "conv1d conv2d conv3d"),
    **named(
        _CONV + ", output_padding={output_padding})", "conv_transpose1d conv_transpose2d conv_transpose3d"
    ),
    **named(_POOL + "dilation={dilation})", "unfold"),
    **named(
        _POOL + "dilation={dilation}, ceil_mode={ceil_mode}, return_indices={return_indices})",
        "max_pool1d max_pool2d max_pool3d",
    ),
    **named(_AVERAGE + ")", "avg_pool1d"),
    **named(_AVERAGE + ", divisor_override={divisor_override})", "avg_pool2d avg_pool3d"),
    **named(_F + "{output_size})", "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d"),
}
