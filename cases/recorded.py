"""An ATen op whose calls were recorded from a user's script."""

from dataclasses import dataclass, replace

from opconform.cases.case import OUTPUT, Case
from opconform.cases.op import STRIDES, Op
from opconform.cases.recipe import Recipe

FAMILY = "workload"
PREFIX = "aten."
# A call that is too large to judge whole is judged on a few of its rows, which the worker repeats to the real
# length. These options then hold the two lengths, the real strides, and which of the repeats is judged.
TILE, REAL_STRIDES, EXTREME = "tile", "real_strides", "extreme"


@dataclass(frozen=True, eq=False)
class RecordedOp(Op):
    """Its parameters are those of all its overloads, and any that a call does not give is None."""

    recorded_dtypes: frozenset[str] = frozenset()

    @property
    def is_users(self) -> bool:
        return True

    def changed_options(self, case: Case) -> list[str]:
        unsaid = (OUTPUT, REAL_STRIDES, *["overload"] * (case.options["overload"] == "default"))
        return [
            name for name in self.defaults if name not in unsaid and case.options.get(name, ()) is not None
        ]

    def build(self, recipe: Recipe) -> Case | None:
        """Only plain torch can tell which strides an op takes, so none are changed once it has been asked."""
        further = [each.name for each in STRIDES]
        return self._plain(
            replace(recipe, choices={k: v for k, v in recipe.choices.items() if k not in further})
        )
