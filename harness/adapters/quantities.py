"""The source that works out a unique quantity from results that are not unique, such as Q @ R."""

from opconform.cases.case import Case
from opconform.harness.adapters.framework import Framework


def needs_numpy(case: Case, framework: Framework) -> bool:
    """Tensors that only hooks can make need have no operators."""
    quantity = case.op.reference.quantity
    if quantity is None or case.invalid or framework.algebra is not None:
        return False
    return not quantity(case.arguments).expression.isidentifier()


def around(call: str, case: Case, framework: Framework, device: str) -> str:
    """A list of the one tensor that the case judges. For most ops, the call as it is."""
    if case.op.reference.quantity is None or case.invalid:
        return call
    results, expression = case.op.reference.quantity(case.arguments)
    if needs_numpy(case, framework):
        call = f"[np.asarray({framework.to_numpy.format(t='each')}) for each in {call}]"
        expression = framework.from_numpy.format(array=expression, dtype=case.dtype, device=device)
    elif framework.algebra is not None:
        left, at, right = expression.replace(".mT", framework.algebra.transposed).partition(" @ ")
        expression = framework.algebra.product.format(left=left, right=right) if at else left
    return f"[{expression} for {', '.join(results)} in [{call}]]"
