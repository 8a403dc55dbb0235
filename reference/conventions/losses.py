"""The conventions of the losses."""

import math

import numpy as np

from opconform.reference.conventions.record import (
    AS_IS,
    Convention,
    Outcome,
    always,
    arrays,
    documented,
    refusable,
)
from opconform.reference.formulas.losses.ctc import has_impossible_target
from opconform.reference.record import Arguments

_LEAST_VARIANCE = 1e-12


def _is_nearly_certain(arguments: Arguments, dtype: str) -> bool:
    variance = arguments["input"] * (1 - arguments["input"])
    return bool(np.any((variance > 0) & (variance < _LEAST_VARIANCE)))


def _distinct(arguments: Arguments, attribute: str) -> int:
    return len({getattr(each, attribute) for each in arrays(arguments)})


BROADCASTING = (
    refusable(
        "operands of different shapes",
        lambda given, _: _distinct(given, "shape") > _distinct(given, "ndim") == 1,
        "broadcast",
    ),
    refusable("operands of different ranks", lambda given, _: _distinct(given, "ndim") > 1, "broadcast"),
)
_MEANS_OF_NOTHING = {"nan": AS_IS, "0": Outcome({"mean_of_nothing": 0.0})}
NO_LABEL = (
    Convention(
        "mean with no label counted",
        lambda given, _: (
            given["reduction"] == "mean" and set(given["target"].flat) == {given["ignore_index"]}
        ),
        _MEANS_OF_NOTHING,
    ),
    Convention(
        "mean over an empty batch",
        lambda given, _: given["reduction"] == "mean" and not given["target"].size,
        _MEANS_OF_NOTHING,
    ),
)
CERTAINTY = (
    Convention(
        "log of a probability of 0",
        lambda given, _: bool(np.any((given["input"] == 0) | (given["input"] == 1))),
        {"clamped at -100": AS_IS, "-inf": Outcome({"log_floor": -math.inf})},
    ),
    Convention(
        "gradient within 1e-12 of a probability of 0 or 1",
        _is_nearly_certain,
        {"exact": AS_IS, "capped": Outcome({"least_variance": _LEAST_VARIANCE})},
    ),
)
PLACE_OF_EPS = Convention(
    "eps",
    lambda given, _: given["eps"] != 0,
    {"added to each difference": AS_IS, "added to the sum of powers": Outcome({"eps_in_sum": True})},
)
WEIGHT_AND_POWER = documented(
    "a weight with p=2",
    lambda given, _: given["p"] == 2 and given["weight"] is not None,
    {"inside the power": Outcome({"weight_inside": True})},
    "outside the power",
)
SMOOTHED_WEIGHTS = documented(
    "weights on smoothed labels",
    lambda given, _: given["label_smoothing"] != 0 and given["weight"] is not None,
    {"each row by its mean weight": Outcome({"weighs_rows": True})},
    "each class by its own",
)
OF_CTC = (
    Convention(
        "a target that no path spells",
        lambda given, _: not given["zero_infinity"] and has_impossible_target(given),
        {"inf": AS_IS, "0": Outcome({"zero_infinity": True})},
    ),
    Convention(
        "the gradient of log_probs",
        always,
        {"the derivative": AS_IS, "that of logits, as if through log_softmax": Outcome({"normalizes": True})},
    ),
)
