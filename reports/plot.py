"""Where each op's gradient errors lie on one logarithmic scale. The template draws them."""

import math
from dataclasses import dataclass

from opconform.reports.record import Finding
from opconform.reports.tally import OpTally, symptoms

_LOWEST, _HIGHEST = -17, 1  # decades
# In percent of the width. An error of 0 lies left of the scale, and one that is no number right of it.
_EXACT, _START, _END, _NO_NUMBER = 3, 10, 84, 95
_SHORT_NAMES = {"float64": "f64", "float32": "f32", "float16": "f16", "bfloat16": "bf16"}
_SYMPTOM_WORDS = {"nan": "NaN", "inf": "infinite", "lost nan or inf": "misses a NaN or infinity"}


@dataclass(frozen=True)
class Point:
    """One named mark."""

    place: float
    label: str
    title: str
    finding: Finding | None = None


def place_of(error: float) -> float:
    if not 0 < error < math.inf:
        return _EXACT if error == 0 else _NO_NUMBER
    decade = min(max(math.log10(error), _LOWEST), _HIGHEST)
    return round(_START + (decade - _LOWEST) / (_HIGHEST - _LOWEST) * (_END - _START), 1)


TICKS = (
    *(
        (place_of(error), label)
        for error, label in ((0, "0"), (1e-14, "1e-14"), (1e-10, "1e-10"), (1e-6, "1e-6"))
    ),
    *((place_of(error), label) for error, label in ((1e-2, "1%"), (1, "100%"), (math.nan, "none"))),
)


def passing_points(tally: OpTally) -> list[Point]:
    """Dtypes that would be drawn on top of each other share a mark."""
    points: dict[float, Point] = {}
    for each in tally.result.gradient_accuracy:
        place, label = place_of(each.median), _SHORT_NAMES.get(each.dtype, each.dtype)
        title = (
            f"{tally.op}, {each.dtype}: half of {each.cases:,} passing cases are within {each.median:.2g}, "
            f"and nine in ten within {each.ninth_decile:.2g}"
        )
        if other := points.get(place):
            label, title = f"{other.label} {label}", f"{other.title}; {title}"
        points[place] = Point(place, label, title)
    return sorted(points.values(), key=lambda point: point.place)


def _relative_error(finding: Finding) -> float:
    """NaN unless the gradient is a wrong number."""
    if finding.worst is None or (finding.check, finding.symptom) != ("gradient", "wrong"):
        return math.nan
    try:
        texts = finding.worst.expected, finding.worst.observed, finding.worst.bound
        expected, observed, bound = (float(text.partition(" ")[0]) for text in texts)
        return abs(observed - expected) / max(abs(expected), bound)
    except (ValueError, ZeroDivisionError):
        return math.nan


def failing_points(tally: OpTally) -> list[Point]:
    points = []
    for finding in tally.findings:
        symptom = next((symptom for check, symptom in symptoms(finding) if check == "gradient"), None)
        if symptom is not None:
            error = _relative_error(finding)
            label = _SYMPTOM_WORDS.get(symptom, symptom) + f", with the {finding.check}" * (
                finding.check != "gradient"
            )
            if math.isfinite(error):
                label = f"off by {error:,.0%}" if 0.01 <= error < 100 else f"off by {error:.1g}"
            points.append(Point(place_of(error), label, f"{finding.op}: {finding.summary}", finding))
    return points
