"""torch's rows for ops that resample an image."""

from opconform.harness.adapters.framework import Given, Row

_OPTIONS = ("size", "scale_factor", "align_corners", "recompute_scale_factor", "antialias")


def _interpolate(given: Given) -> str:
    """Without the options that are not set, which would only lengthen a repro."""
    options = [f"{name}={{{name}}}" for name in _OPTIONS if getattr(given, name) not in (None, False)]
    return f"torch.nn.functional.interpolate({', '.join(['{input}', 'mode={mode}', *options])})"


CALLS: dict[str, Row] = {
    "interpolate": _interpolate,
    "grid_sample": "torch.nn.functional.grid_sample("
    "{input}, {grid}, mode={mode}, padding_mode={padding_mode}, align_corners={align_corners})",
    "pixel_shuffle": "torch.nn.functional.pixel_shuffle({input}, {upscale_factor})",
}
