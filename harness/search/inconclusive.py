"""A declared op must not pass on its empty cases while its reference decides none of the ordinary ones."""

from collections import Counter
from collections.abc import Sequence

from opconform.cases.case import OUTPUT
from opconform.cases.recipe import Recipe
from opconform.harness.judging.verdict import Aspect
from opconform.harness.trials.case_runner import Trial

_ASPECTS = {"value": Aspect.VALUE, "gradient": Aspect.GRADIENT_VALUE}


def why_inconclusive(trials: Sequence[Trial]) -> str:
    """Empty if most ordinary cases of each result were judged."""
    lead: Counter[tuple[str, str]] = Counter()  # of the unjudged over the judged
    for trial in trials:
        recipe, verdict = trial.source, trial.verdict
        if not isinstance(recipe, Recipe) or 0 in recipe.shape or verdict.unsupported or trial.outline.group:
            continue
        if (recipe.choices["values"], recipe.choices["special"]) == ("plain", "none"):
            for check, aspect in _ASPECTS.items():
                key = check, recipe.choices.get(OUTPUT, "")
                lead[key] += (verdict.outcomes.get(check) == "unjudged") - (aspect in verdict.cleared)
    for (check, label), count in lead.items():
        if count > 0:
            subject = f"{check} of {label}" if label else check
            return (
                f"in most ordinary cases the reference cannot decide the {subject}, "
                "as when a step is NaN or infinite because an input is not declared positive"
            )
    return ""
