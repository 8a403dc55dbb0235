"""One call that checks a function from an ordinary test."""

import base64
import functools
import inspect
import pickle
import sysconfig
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cloudpickle

from opconform.cases.catalogue import CATALOGUE
from opconform.cases.signature import FAMILY
from opconform.harness.errors import UsageError, unknown
from opconform.harness.run import runner
from opconform.harness.settings import Settings
from opconform.reports.accounts import gap_sentences
from opconform.reports.record import Report
from opconform.reports.terminal import describe_finding
from opconform.reports.text import log_line


def _pickled(names: dict[str, Any], functions: Sequence[Any]) -> str:
    """A test module travels by value: the worker may not find it, and would miss what fixtures changed."""
    libraries = tuple(sysconfig.get_path(name) for name in ("purelib", "platlib", "stdlib"))
    unwrapped = (f.func if isinstance(f, functools.partial) else getattr(f, "__self__", f) for f in functions)
    modules = dict.fromkeys(map(inspect.getmodule, unwrapped))
    local = [m for m in modules if not (getattr(m, "__file__", None) or libraries[0]).startswith(libraries)]
    problem = None
    for first in range(len(local) + 1):  # a compiled kernel may only travel by name
        for module in local[first:]:
            cloudpickle.register_pickle_by_value(module)
        try:
            return base64.b64encode(cloudpickle.dumps(names)).decode()
        except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
            problem = error
        finally:
            for module in local[first:]:
                cloudpickle.unregister_pickle_by_value(module)
    raise UsageError(f"the function cannot be sent to a worker process ({problem}); use a target file")


def _own_name(function: Callable[..., Any]) -> str:
    """For a declared op: the function's, where that will do."""
    name = getattr(getattr(function, "__self__", function), "__name__", "").strip("_")
    return name if name.isascii() and name.isidentifier() and name != FAMILY else "kernel"


def failure_message(report: Report) -> str:
    """Everything that fails the run; empty if it passes."""
    sentences = [*report.run.problems, *(report.gate.lost if report.gate else [])]
    sentences += gap_sentences(report, known=False) if report.run.strict else []
    findings = [describe_finding(finding) for finding in report.findings_in("fail")]
    return "\n\n".join([*map(log_line, sentences), *findings])


def warning_message(report: Report) -> str:
    """What a run that passes has not shown; empty if there is nothing."""
    sentences = [f"PARTIAL {each}" for each in gap_sentences(report, known=False)]
    sentences += [note.text for note in report.notes if note.kind == "warning"]
    minor = [describe_finding(finding, state="minor") for finding in report.findings_in("minor")]
    return "\n".join([*map(log_line, sentences), *minor])


def assert_conforms(
    function: Callable[..., Any],
    op: str | Mapping[str, Any],
    *,
    framework: str = "torch",
    dtypes: Sequence[str] = (),
    device: str = "cpu",
    examples: int = Settings.examples,
    seed: int = 0,
    timeout: float = Settings.timeout,
    follow: str | None = None,
    strict: bool = False,
    higher_order: bool = False,
    huge: bool = False,
    fail_on: str = Settings.fail_on,
) -> None:
    """Checks `function` as the catalogue's `op`, in a worker process.

    For an op of your own, `op` is its declaration: a dict with its "reference" and "inputs".

    Raises AssertionError, with the smallest case and the condition of each finding, if it does not
    conform or if no case could be judged. Raises ValueError for a bad argument. If a real part was not
    judged, such as all inputs of some rank, it warns, or with `strict` raises AssertionError. A finding
    that is less severe than `fail_on` ("high", "medium" or "low") only warns.
    """
    __tracebackhide__ = True
    operator: Any = function
    functions = [function]
    if not isinstance(op, str):
        if not isinstance(op, Mapping):
            raise UsageError('op is a name from the catalogue, or a dict with a "reference" and "inputs"')
        operator = {**op, "function": function}
        op = _own_name(function)
        functions += filter(callable, [operator.get("reference")])
    elif op not in CATALOGUE:
        raise unknown("op", op, CATALOGUE)
    settings = Settings(
        target=getattr(function, "__name__", type(function).__name__),
        ops=(op,),
        dtypes=(dtypes,) if isinstance(dtypes, str) else tuple(dtypes),
        device=device,
        examples=examples,
        seed=seed,
        timeout=timeout,
        follow=follow,
        strict=strict,
        higher_order=higher_order,
        huge=huge,
        fail_on=fail_on,
        pickled=_pickled({"framework": framework, "operators": {op: operator}}, functions),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the references' own, which a suite may turn into errors
        report = runner.run(settings)
    if message := failure_message(report):
        raise AssertionError(f"{settings.target} does not conform as {op}:\n\n{message}")
    if message := warning_message(report):
        warnings.warn(message, stacklevel=2)
