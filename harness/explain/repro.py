"""A standalone script for a finding, in the framework's own calls."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np

from opconform.cases.array_text import exact_text, pieces
from opconform.cases.case import OUTPUT, Case, Manner, Tensor
from opconform.harness.adapters import manners
from opconform.harness.adapters.framework import EAGER
from opconform.harness.adapters.torch import TORCH, WATCHFUL_VJP
from opconform.harness.explain.repro_guards import IN_A_CHILD, ON_TWO_RANKS, RANK_REPORTS
from opconform.harness.judging.checks import OVERRUN
from opconform.harness.judging.verdict import Aspect, Death, Failure, Verdict
from opconform.harness.trials import blame
from opconform.harness.trials.process import LOAD_SECONDS, memory_limit
from opconform.harness.trials.ranks import LOOPBACK
from opconform.harness.trials.target import Target
from opconform.harness.worker.execute import POISON
from opconform.reference.dtypes import FORMATS, Array, carrier
from opconform.reference.formulas.collectives import place
from opconform.reports.record import Finding

_STANDARD = "base64 ctypes importlib os pickle re resource runpy socket subprocess sys tempfile time"
_CHILDREN = 3
_ATTEMPTS = 30  # for a failure that comes and goes

_LOAD = {
    "file": "sys.path.insert(0, os.path.dirname({source!r}))\nuser = runpy.run_path({source!r})",
    "module": "sys.path.extend({path!r})\nuser = vars(importlib.import_module({source!r}))",
    "pickle": "sys.path.extend({path!r})\nuser = pickle.loads(base64.b64decode({source!r}))",
}

_SHOW = 'print("expected:", expected)\nprint("observed:", observed)'


def _number(value: float, dtype: str) -> str:
    text = exact_text(value, dtype)
    return text.replace("nan", "np.nan").replace("inf", "np.inf")


def _array(values: Array, dtype: str) -> str:
    name, shape, parts = carrier(dtype), values.shape, list(pieces(values))

    def literal(numbers: Array) -> str:
        # bfloat16 travels as float32, so its numbers need all of their digits.
        return f"[{', '.join(_number(each, name) for each in numbers.ravel().tolist())}]"

    if values.ndim == 0:
        return f"np.array({literal(values)[1:-1]}, {name!r})"
    if any(pattern.size > 1 for pattern, _ in parts):
        repeats = (f"np.resize(np.array({literal(each)}, {name!r}), {count})" for each, count in parts)
        text = f"np.concatenate([{', '.join(repeats)}])"
    elif len(parts) <= 1 and values.size != 1:
        return f"np.full({shape}, {literal(parts[0][0])[1:-1] if parts else 0}, {name!r})"
    elif values.size > 12 and 3 * len(parts) < values.size:
        firsts, counts = np.concatenate([each for each, _ in parts]), [count for _, count in parts]
        text = f"np.array({literal(firsts)}, {name!r}).repeat({counts})"
    else:
        text = f"np.array({literal(values)}, {name!r})"
    return text if values.ndim == 1 else f"{text}.reshape({shape})"


def _may_be_unwritten(case: Case, failure: Failure) -> bool:
    """Whether it shows what the worker fills fresh memory with: all bits set, which halves lose in a cast."""
    if failure.miss is None:
        return failure.death is Death.CRASH
    observed = failure.miss.observed
    if isinstance(observed, int):
        return observed in (-1, 255, True)
    has_payload = np.float64(observed).view(np.uint64) % 2**51 != 0
    return math.isnan(observed) and bool(has_payload or FORMATS.get(case.dtype, FORMATS["float64"]).is_half)


class _Script:
    """Writes the lines of a repro in one target's calls."""

    def __init__(self, target: Target) -> None:
        self._target, self._framework = target, target.framework

    def read(self, hook: str, tensor: str) -> str:
        return str(getattr(self._framework, hook)).format(t=tensor)

    def values(self, tensor: str, case: Case) -> str:
        array = self.read("to_numpy", tensor)
        if case.op.is_metadata:
            array = f"{tensor} if isinstance({tensor}, (int, tuple, list)) else {array}"
        return f"np.array({array})"

    def inputs(self, case: Case) -> list[str]:
        return [self._target.call_source(case), "", *self.tensors({**case.tensors, **manners.extras(case)})]

    def tensors(self, tensors: Mapping[str, Tensor]) -> list[str]:
        lines = []
        for name, tensor in tensors.items():
            lines.append(f"{name} = {self._target.maker(tensor.dtype, _array(tensor.values, tensor.dtype))}")
            lines += self._view(name, tensor, tensor.values.ndim)
        return lines

    def _view(self, name: str, tensor: Tensor, rank: int) -> list[str]:
        view = self._target.view(tensor, name, rank)
        return [f"{name} = {view}  # {tensor.layout}"] if view else []

    def _defines(self, case: Case, function: str) -> bool:
        return bool(case.manner) and f"def {function}(" in self._target.call_source(case)

    def forward(self, case: Case) -> list[str]:
        start = "_forward(call, " if self._defines(case, "_forward") else "call("
        return [f"result = {start}{', '.join(case.tensors)})"]

    def cotangent(self, case: Case, expected_shape: tuple[int, ...], dtype: str) -> list[str]:
        assert case.cotangent is not None
        shape = f"tuple({self.read('shape_of', 'result')})"
        if self._target.may_lack_shapes:
            shape = f"getattr(result, 'shape', {expected_shape})"
        pattern = case.cotangent[:1] if len(set(case.cotangent.tolist())) == 1 else case.cotangent
        made = self._target.maker(dtype, f"np.resize({_array(pattern, dtype)}, {shape})")
        return [
            f"cotangent = {made}",
            *self._view("cotangent", Tensor(pattern, dtype, case.cotangent_layout), len(expected_shape)),
        ]

    def backward(self, case: Case, overwritten: Sequence[str] = ()) -> list[str]:
        names = case.differentiated
        given = tuple(
            f"{name} * 1" if name in overwritten and name in names else name for name in case.tensors
        )
        function = "call" if names == given else f"lambda {', '.join(names)}: call({', '.join(given)})"
        gradients = ", ".join(f"grad_{name}" for name in case.derivatives)
        vjp = "_backward" if self._defines(case, "_backward") else "vjp"
        return [f"[{gradients}] = {vjp}({function}, [{', '.join(names)}], [cotangent])"]

    def on_each_rank(self, case: Case, failure: Failure, judging: str) -> str:
        """One rank judges its result. The other only takes part, and has to return or refuse likewise."""
        taking_part = f"{self.forward(case)[0]}\nok = {failure.check != 'accepts'}"
        if failure.check in ("accepts", "crash", "timeout"):
            taking_part = f"try:\n{textwrap.indent(taking_part, '    ')}\nexcept Exception:\n    ok = True"
        branches = (textwrap.indent(each, "    ") for each in (f"{judging}\n{_SHOW}", taking_part))
        return "if rank == {}:\n{}\nelse:\n{}".format(place(case.options[OUTPUT])[0], *branches)

    def check(self, case: Case, failure: Failure) -> list[str]:
        """Sets `observed` and `ok`."""
        subject = f"grad_{failure.subject}" if failure.subject else "result"
        if failure.miss is not None:
            return self._check_numbers(case, failure)
        if failure.aspect is Aspect.INFERRED_SHAPE:
            return [
                f"tensors = [{', '.join(case.tensors)}]",
                f"observed = list({self._target.mode.infer})",
                f"ok = len(observed) == {len(failure.shape)} and "
                f"all(a in (b, -1) for a, b in zip(observed, {list(failure.shape)}))",
            ]
        if failure.aspect in (Aspect.TYPE, Aspect.GRADIENT_TYPE):
            ok = f"{subject} is not None and {self.read('is_tensor', subject)}"
            ok += " or isinstance(result, (int, tuple, list))" * (case.op.is_metadata)
            return [f"observed = type({subject}).__name__", f"ok = {ok}"]
        if failure.aspect in (Aspect.SHAPE, Aspect.GRADIENT_SHAPE):
            shape = (
                f"{self.values(subject, case)}.shape"
                if failure.observed.endswith("elements")
                else self.read("shape_of", subject)
            )
            if case.op.is_metadata:
                shape = f"np.shape(result) if isinstance(result, (int, tuple, list)) else {shape}"
            return [f"observed = list({shape})", f"ok = observed == {list(failure.shape)}"]
        if failure.aspect in (Aspect.DTYPE, Aspect.GRADIENT_DTYPE):
            return [
                f"observed = str({self.read('dtype_of', subject)})",
                f"ok = {failure.expected!r} in re.split('[^a-z0-9]', observed.lower())",
            ]
        first = self.read("device_of", next(iter(case.tensors)))
        return [f"observed = str({self.read('device_of', subject)})", f"ok = observed == str({first})"]

    def _check_numbers(self, case: Case, failure: Failure) -> list[str]:
        miss = failure.miss
        assert miss is not None
        parts = []
        for name, indices in miss.elements:
            flat = f"{self.values(f'grad_{name}' if name else 'result', case)}.ravel()"
            whole_run = list(indices) == list(range(indices[0], indices[-1] + 1))
            picked = f"{indices[0]}:{indices[-1] + 1}" if whole_run else list(indices)
            parts.append(
                f"{flat}[{indices[0]}].item()" if len(indices) == 1 else f"{flat}[{picked}].sum(dtype=float)"
            )
        if math.isnan(miss.expected):
            ok = "np.isnan(observed)"
        elif math.isinf(miss.expected) or not miss.bound:
            ok = "observed == expected"
        else:
            ok = f"abs(observed - expected) <= {miss.bound:.6g}"
        return [f"observed = {' + '.join(parts)}", f"ok = {ok}"]

    def body(self, case: Case, failure: Failure, verdict: Verdict) -> list[str]:
        calls = self.forward(case)
        if failure.backward:
            dtype = verdict.observed_dtype if verdict.observed_dtype in FORMATS else case.dtype
            calls += self.cotangent(case, verdict.expected_shape or (), dtype)
            calls += self.tensors({name: case.tensors[name] for name in verdict.changed})
            calls += self.tensors(manners.extras(case) if case.manner is Manner.STALE else {})
        if failure.symptom == OVERRUN:
            return self._overrun(case, failure, verdict, calls)
        if failure.check == "mutation":
            watched = self.values(failure.subject, case)
            calls.insert(len(calls) if failure.backward else 0, f"expected = {watched}")
            calls += self.backward(case, verdict.changed) if failure.backward else []
            return [
                *calls,
                f"observed = {watched}",
                "ok = repr(observed.tolist()) == repr(expected.tolist())",
            ]
        expected = repr(failure.expected)
        if failure.miss is not None:
            wanted = failure.miss.expected
            expected = str(int(wanted)) if isinstance(wanted, int) else _number(wanted, "float64")
        calls += self.backward(case, verdict.changed) if failure.backward else []
        if not failure.aspect.is_about_errors:
            return [*calls, f"expected = {expected}", *self.check(case, failure)]
        # A lazy framework computes, and so raises, only when asked for the numbers.
        results = [f"grad_{name}" for name in case.derivatives] if failure.backward else ["result"]
        calls.append(f"observed = {', '.join(self.values(each, case) for each in results)}")
        return [
            f"expected = {expected}",
            "try:",
            *(f"    {line}" for line in calls),
            f"    ok = {failure.check != 'accepts'}",
            "except MemoryError:\n    raise\nexcept Exception as error:"
            if failure.check == "crash"
            else "except Exception as error:",
            "    observed = repr(error)",
            f"    ok = {failure.check == 'accepts'}",
            *self._device_probe(case, failure),
        ]

    def _overrun(self, case: Case, failure: Failure, verdict: Verdict, calls: list[str]) -> list[str]:
        view = failure.subject
        both = f"[{self.values(self.read('base_of', view), case)}, {self.values(view, case)}]"
        calls.insert(len(calls) if failure.backward else 0, f"_before = {both}")
        return [
            *calls,
            *(self.backward(case, verdict.changed) if failure.backward else []),
            f"_counts = [(~np.isclose(a, b, 0, 0, True)).sum() for a, b in zip(_before, {both})]",
            "expected, observed = 0, int(_counts[0] - _counts[1])  # elements written outside the view",
            "ok = observed == expected",
        ]

    def _device_probe(self, case: Case, failure: Failure) -> list[str]:
        if failure.death is not Death.DEVICE_ERROR:
            return []
        first = next(iter(case.tensors))
        return [
            f"assert not re.search({blame.RUINOUS.pattern!r}, str(observed), re.IGNORECASE), observed",
            "# A ruined device refuses to go on.",
            *self.tensors({first: case.first}),
            self.values(first, case),
        ]


def script(
    target: Target, finding: Finding, case: Case, failure: Failure, after: Sequence[Case], verdict: Verdict
) -> str:
    writer, framework = _Script(target), target.framework
    body: list[str] = []
    needs_vjp = failure.backward
    for earlier in after:
        body += [
            "# An earlier call, without which the fault does not show.",
            *writer.inputs(earlier),
            *writer.forward(earlier),
        ]
        body += [] if earlier.op.on_ranks else [writer.values("result", earlier)]
        if earlier.cotangent is not None and framework.vjp:
            body += [
                *writer.cotangent(earlier, earlier.op.result_shape(earlier), earlier.dtype),
                *writer.backward(earlier),
            ]
            needs_vjp = True
        body.append("")
    judging = "\n".join(writer.body(case, failure, verdict))
    on_ranks, guard = case.op.on_ranks, ""
    body += [*writer.inputs(case), writer.on_each_rank(case, failure, judging) if on_ranks else judging]
    text = "\n".join(body)
    seconds = target.seconds_for([case]) + 10  # the import counts too
    if on_ranks:
        # One rank's refusal is enough, and may leave the other waiting.
        enough = 1 if failure.check == "accepts" else 2
        seconds += 0 if failure.check == "timeout" else LOAD_SECONDS
        guard = ON_TWO_RANKS.format(environment=LOOPBACK, seconds=seconds, enough=enough, too_many=3 - enough)
        text += RANK_REPORTS
    elif failure.check in ("crash", "timeout"):
        guard = IN_A_CHILD.format(attempts=_CHILDREN if failure.death is Death.CRASH else 1, seconds=seconds)
        if failure.death is Death.OUT_OF_MEMORY:
            guard += f"resource.setrlimit(resource.RLIMIT_DATA, ({memory_limit() + (1 << 30)},) * 2)\n"
        text = (
            f"kept = []\nfor attempt in range({_ATTEMPTS}):  # a corrupted heap may take a while to show\n"
            + textwrap.indent(f"{text}\nkept.append(dict(globals()))", "    ")
        )
        text += "\nos._exit(42)"
    else:
        if finding.intermittent:
            text = f"for attempt in range({_ATTEMPTS}):\n" + textwrap.indent(
                f"{text}\nif not ok:\n    break", "    "
            )
        text += f"\n{_SHOW}\nsys.exit(0 if ok else 1)"
    plain = framework.vjp == WATCHFUL_VJP and failure.aspect is not Aspect.GRADIENT_SHAPE
    vjp = target.mode.vjp or (TORCH.vjp if plain else framework.vjp)
    load = _LOAD.get(target.source["kind"], "").format(**target.source)
    poison = f"ctypes.CDLL(None).mallopt{POISON}  # with glibc, memory that is never written reads as NaN"
    setup = [target.setup_source(on_ranks), poison * _may_be_unwritten(case, failure)]
    needs_vjp = needs_vjp and re.search(r"\bvjp\(", text) is not None
    parts = [guard, load, *setup, vjp if needs_vjp else "", text]
    code = "\n\n".join(part.strip("\n") for part in parts if part)
    imports = [f"import {name}" for name in _STANDARD.split() if re.search(rf"(?<![\w.]){name}\.\w", code)]
    imports = [line for line in imports if guard or line not in code.splitlines()]
    versions = ", ".join(f"{name} {version}" for name, version in target.versions.items())
    header = [f"{finding.op}: {finding.summary}", f"when {finding.when}", f"seen with {versions}"]
    if target.mode_name != EAGER:
        header.append(
            f"in mode {target.mode_name}" + "; eager mode is right" * (finding.in_eager == "passes")
        )
    # As ASCII on one line, so that nothing a target says can end the comment or name an encoding.
    comments = ["# Found by opconform.", "# Exits non-zero while the fault is there."]
    comments += ["# " + line.encode("unicode_escape").decode() for line in header]
    return "\n".join([*comments, *imports, "import numpy as np", code, ""])
