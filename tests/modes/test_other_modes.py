"""JAX's and Paddle's modes."""

import pytest

pytestmark = pytest.mark.frameworks

JAX = """
    import jax, jax.numpy as jnp
    framework = "jax"

    def traced(x):
        return isinstance(x, jax.core.Tracer)

    operators = {
        "sum": lambda x: x.sum().reshape(1) if traced(x) else x.sum(),
        "prod": lambda x: x.prod() if traced(x) else x.prod() + 1,
        "max": lambda x: x.max() if x.sum() > 0 else -(-x).min(),
    }
"""


def symptoms(verdict):
    return [failure.symptom for failure in verdict.failures]


def test_jit(load):
    jit = load(JAX, "others", mode="jit")
    assert symptoms(jit.verdict("sum", (3,), dtype="int64")) == ["0-D as [1]"]
    verdict = jit.verdict("max", (3,), dtype="int64")
    assert "jit cannot trace it" in verdict.unsupported and not verdict.judged


def test_jax_without_jit(load):
    eager = load(JAX, "others")
    assert symptoms(eager.verdict("prod", (3,), dtype="int64")) == ["wrong"]
    assert symptoms(eager.verdict("sum", (3,), dtype="int64")) == ["0-D inferred as [1]"]


PADDLE = """
    import math, paddle
    framework = "paddle"

    def in_mode():
        return not paddle.in_dynamic_mode() and {planted}

    def total(x):
        return paddle.sum(x).reshape([1]) if in_mode() else paddle.sum(x)

    def through_python(x):
        return paddle.to_tensor(math.prod(x.tolist()))

    def mean(x):
        return paddle.mean(x)

    def running_total(x):
        return paddle.logcumsumexp(x, -1)

    operators = dict(sum=total, prod=through_python, mean=mean, logcumsumexp=running_total)
"""


@pytest.mark.parametrize(
    ("environment", "mode", "planted", "note", "fallback"),
    [
        ("paddle3", "static", "True", "CINN was not used", ""),
        ("paddle3", "decomposed", "paddle.base.core._is_fwd_prim_enabled()", "CINN", "no composite rule"),
        ("paddle3", "onednn", "paddle.base.core.globals()['FLAGS_use_onednn']", "oneDNN", "no oneDNN kernel"),
        ("paddle2", "decomposed", "paddle.base.core._is_fwd_prim_enabled()", "CINN", "no composite rule"),
    ],
)
@pytest.mark.slow
def test_paddle(load, environment, mode, planted, note, fallback):
    paddle = load(PADDLE.format(planted=planted), environment, mode=mode)
    assert note in paddle.target.notes[0].text

    finding = paddle.finding(paddle.trial("sum", (2, 3)), "shape")
    assert (finding.symptom, finding.in_eager) == ("0-D as [1]", "passes")
    if environment == "paddle3" and mode != "static":  # its script is the decomposed one, less a line
        assert paddle.repro(finding)[0] == 1

    mean = paddle.verdict("mean", (2, 3))
    assert mean.outcomes["value"] == mean.outcomes["gradient"] == "pass" and "inferred shape" in mean.cleared
    assert "in a static graph" in paddle.verdict("prod", (3,)).unsupported
    plain = paddle.verdict("logcumsumexp", (3,))
    assert fallback in plain.unsupported and plain.outcomes["value"] == (
        "unsupported" if fallback else "pass"
    )
