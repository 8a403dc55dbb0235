"""What the rows of the elementwise ops are built from."""

from collections.abc import Callable, Mapping

from opconform.harness.adapters.framework import Given, Row, Unsupported

OPERATORS = (
    {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//"}
    | {"remainder": "%", "pow": "**", "equal": "==", "not_equal": "!="}
    | {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
    | {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
    | {"bitwise_left_shift": "<<", "bitwise_right_shift": ">>"}
)
COMPARISONS = "equal not_equal less less_equal greater greater_equal"
LOGICAL = "logical_and logical_or logical_xor"
BITWISE = "bitwise_and bitwise_or bitwise_xor"
SHIFTS = "bitwise_left_shift bitwise_right_shift"
TRIGONOMETRIC = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
CLOSENESS = "rtol={rtol}, atol={atol}, equal_nan={equal_nan}"
STAND_INS = "nan={nan}, posinf={posinf}, neginf={neginf}"


def _spelled(names: str) -> list[tuple[str, str]]:
    """Each word is an op, or `op=native` where the framework has another name for it."""
    return [(word.partition("=")[0], word.rpartition("=")[2]) for word in names.split()]


def rows(template: str, names: str) -> dict[str, Row]:
    """`template` has $ where the function's name goes."""
    return {op: template.replace("$", native) for op, native in _spelled(names)}


def text_of(row: Row, given: Given) -> str:
    return row if isinstance(row, str) else row(given)


def scalars(given: Given) -> list[str]:
    return [name for name in ("x1", "x2") if name not in given.dtypes]


def infix(op: str, given: Given) -> str:
    first = "({x1})" if "x1" in scalars(given) and given.x1 < 0 else "{x1}"
    return f"{first} {OPERATORS[op]} {{x2}}"


def of_tensors(calls: Mapping[str, Row], taking_scalars: tuple[str, ...] = ()) -> dict[str, Row]:
    """For functions that take a Python scalar only as the operands named. Else an operator may serve."""

    def limited(op: str, row: Row) -> Row:
        def choose(given: Given) -> str:
            if all(name in taking_scalars for name in scalars(given)):
                return text_of(row, given)
            if op not in OPERATORS:
                raise Unsupported(f"no Python scalar as {scalars(given)[0]}")
            return infix(op, given)

        return choose

    return {op: limited(op, row) for op, row in calls.items()}


def only_if(holds: Callable[[Given], bool], reason: str, calls: Mapping[str, Row]) -> dict[str, Row]:
    def limited(row: Row) -> Row:
        def choose(given: Given) -> str:
            if not holds(given):
                raise Unsupported(reason)
            return text_of(row, given)

        return choose

    return {op: limited(row) for op, row in calls.items()}


def operand_dtypes(given: Given) -> set[str]:
    return {dtype for name, dtype in given.dtypes.items() if name != "condition"}


def documented_for(calls: Mapping[str, Row], documented: Mapping[tuple[str, ...], str]) -> dict[str, Row]:
    """`documented` names the ops that take each set of dtypes. Any other op is left to its kernels."""

    def limited(dtypes: tuple[str, ...], names: str) -> dict[str, Row]:
        return only_if(
            lambda given: operand_dtypes(given) <= set(dtypes),
            f"documented for {', '.join(dtypes)} only",
            {op: calls[op] for op in names.split()},
        )

    return {**calls, **{op: row for each in documented.items() for op, row in limited(*each).items()}}
