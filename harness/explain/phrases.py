"""A condition's terms in words."""

import itertools
from collections.abc import Sequence

from opconform.harness.judging.features import MANNER_FEATURE, OPTION_VALUE, is_measure
from opconform.reports.condition import Term

# Yes-or-no features, and the words for each answer.
_PHRASES = {
    "all axes reduced": ("all axes reduced", "not all axes reduced"),
    "no axis left": ("all axes reduced and none kept", "the result should keep an axis"),
    "empty": ("an input is empty", "not empty"),
    "negative axis": ("a negative axis", "no negative axis"),
    "last axis reduced": ("along the last axis", "not along the last axis"),
    "first axis reduced": ("along the first axis", "not along the first axis"),
    "axes in order": ("axes in order", "axes out of order"),
    "axes adjacent": ("adjacent axes", "axes apart"),
    "length-1 axis": ("an axis of length 1", "no axis of length 1"),
    "odd length": ("odd length", "even length"),
    "same shapes": ("inputs of one shape", "inputs of different shapes"),
    "batches broadcast": ("batches that broadcast", "no broadcast of batches"),
    "view": ("an input is a view", "contiguous inputs"),
    "cotangent view": ("the cotangent is a view", "a contiguous cotangent"),
    "nan": ("a NaN", "no NaN"),
    "-nan": ("a NaN with its sign bit set", "no NaN with its sign bit set"),
    "+inf": ("a +inf", "no +inf"),
    "-inf": ("a -inf", "no -inf"),
    "infinity": ("an infinity", "no infinity"),
    "finite": ("finite inputs", "a NaN or an infinity"),
    "zero": ("a zero", "no zero"),
    "two zeros": ("two zeros in a row", "no two zeros in a row"),
    "zero or one": ("a value of exactly 0 or 1", "no value of exactly 0 or 1"),
    "tie": ("equal values in a row", "no equal values in a row"),
    "tied maximum": ("a tied maximum", "no tied maximum"),
    "tied minimum": ("a tied minimum", "no tied minimum"),
    "constant row": ("a constant row", "no constant row"),
    "negative": ("a negative value", "no negative value"),
    "negative row": ("a row of negative values", "no row of negative values"),
    "positive row": ("a row of positive values", "no row of positive values"),
    "operands equal": ("the operands are equal somewhere", "the operands differ everywhere"),
    "soft targets": ("targets between 0 and 1", "targets of 0 or 1"),
    "ignored label": ("an ignored label", "no ignored label"),
    "all labels ignored": ("every label ignored", "a label that counts"),
    "inputs of one rank": ("inputs of one rank", "inputs of different ranks"),
    "ignore_index is a class": ("ignore_index is a class", "ignore_index is no class"),
    "cotangent of one sign": ("a cotangent of one sign", "a cotangent of both signs"),
}
_LAYOUT_PHRASES = {
    "irregular": ("{} is not contiguous", "{} is contiguous"),
    "permuted": ("the axes of {} are permuted in memory", "the axes of {} are not permuted in memory"),
    "strided": ("the last axis of {} is strided", "the last axis of {} is dense"),
    "gapped": ("{} has gaps between dense rows", "{} has no gaps between dense rows"),
    "channels": ("axis 1 of {} is innermost in memory", "axis 1 of {} is not innermost in memory"),
    "offset": ("{} has a storage offset", "{} has no storage offset"),
}


def _negated(phrase: str) -> str:
    if " is " in phrase:
        return phrase.replace(" is ", " is not ", 1)
    article, _, rest = phrase.partition(" ")
    return f"no {rest}" if article in ("a", "an") else f"not {phrase}"


def _phrase(term: Term) -> str:
    feature, relation, value = term.feature, term.relation, term.value
    if feature in _PHRASES:
        return _PHRASES[feature][bool(value) != (relation == "==")]
    layout, _, trait = feature.partition(": ")
    if trait in _LAYOUT_PHRASES:
        subject = layout.partition(" of ")[2] or "the input"
        return _LAYOUT_PHRASES[trait][bool(value) != (relation == "==")].format(subject)
    if isinstance(value, bool):
        return feature if value == (relation == "==") else _negated(feature)
    if feature in ("invalid", MANNER_FEATURE):
        return str(value)
    if feature.endswith("="):
        if value in ("None", "given", "a list"):
            negated = (value == "None") == (relation == "==")
            return f"{feature[:-1]} is {'not ' * negated}{'given' if value == 'None' else value}"
        return f"{feature[:-1]}{'=' if relation == '==' else ' != '}{value}"
    if isinstance(value, str):
        return f"{feature} is {'not ' * (relation == '!=')}{value}"
    if (feature, relation) == ("block", "<="):
        return f"length not a multiple of {2 * int(value)}"
    if feature.startswith("block") and relation == ">=":
        return f"length {'1 more than ' * (feature != 'block')}a multiple of {value:g}"
    if (feature, value) == ("result rank", 0) and relation != ">=":
        return "the result should be 0-D"
    if feature.startswith("rank") and value == 0 and relation in ("==", "<="):
        return f"{feature.partition(' of ')[2] or 'the input'} is 0-D"
    number = f"{value:{'g' if is_measure(feature) else '.10g'}}"
    return f"{feature.removeprefix(OPTION_VALUE)} {'=' if relation == '==' else relation} {number}"


def in_words(terms: Sequence[Term]) -> str:
    phrases = []
    for (feature, relation), group in itertools.groupby(terms, lambda term: (term.feature, term.relation)):
        first, *others = group
        excluded = [str(term.value) for term in (first, *others)]
        if not others:
            phrases.append(_phrase(first))
        elif feature == "axis":
            forms = ("None", "an int", "a tuple", "()")
            phrases.append(f"axis is {' or '.join(form for form in forms if form not in excluded)}")
        elif relation == "!=":
            phrases.append(f"{feature.removesuffix('=')} is not {' or '.join(excluded)}")
        else:
            phrases += map(_phrase, (first, *others))
    return ", ".join(phrases)
