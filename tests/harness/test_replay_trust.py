"""A report runs nothing that the user has not named."""

import contextlib
import datetime
import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import opconform
from opconform.cases import fixed
from opconform.cases.case import OUTPUT
from opconform.cases.catalogue import CATALOGUE
from opconform.harness import adapters
from opconform.harness.adapters.framework import Unsupported, translate
from opconform.harness.judging import stored

FORMATS = Path(__file__).parent.parent / "formats"
MARK = "open('ran', 'w').close()\n"
CODE = "open('ran', 'w').close()"


@pytest.fixture
def report(project):
    """As the first release wrote it, beside a target that leaves a mark."""
    project.environment["XDG_STATE_HOME"] = str(project.folder / "state")
    (project.folder / "target.py").write_text(MARK + (FORMATS / "target.py").read_text())
    return json.loads((FORMATS / "report-1.json").read_text())


def save(project, report, **run):
    (project.folder / "given.json").write_text(json.dumps(report | {"run": report["run"] | run}))


def replay(project, report, *flags):
    return project.cli("replay", "given.json", report["findings"][0]["id"], *flags)


def now():
    return {"started": datetime.datetime.now(datetime.UTC).isoformat(), "seconds": 0}


@pytest.mark.parametrize(
    ("run", "flags"),
    [
        ({"target": "target"}, "--target target"),
        ({"target": "array-api:target"}, "--target array-api:target"),
        ({"target": "numpy", "python": "my venv"}, "--python 'my venv'"),
        ({"python": "my venv/bin/python"}, "--target target.py --python 'my venv/bin/python'"),
        ({"target": "tinygrad", "device": "disk:ran"}, "--device disk:ran"),
    ],
)
def test_what_only_the_report_names_is_refused(project, report, run, flags):
    python = project.folder / "my venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text("#!/bin/sh\ntouch ran\n")
    python.chmod(0o755)
    save(project, report, **run, **now())
    result = replay(project, report)
    assert result.status == 2 and result.stderr.endswith(f"add: {flags}\n")
    assert not (project.folder / "ran").exists()


def test_the_flags_of_the_refusal_work_and_a_built_in_target_needs_none(project, report):
    save(project, report)
    flags = shlex.split(replay(project, report).stderr.partition("add: ")[2])
    assert replay(project, report, *flags).status == 1
    save(project, report, target="numpy")
    assert replay(project, report).status == 0


def test_a_run_vouches_for_its_target_and_not_for_a_namesake(project, report):
    assert project.run("target.py", "--op", "max", "--dtype", "int8").status == 1
    save(project, report)
    assert replay(project, report).status == 1
    shipped = project.folder / "shipped"
    shipped.mkdir()
    (shipped / "target.py").symlink_to(project.folder / "target.py")
    project.folder = shipped
    save(project, report)
    assert replay(project, report).status == 2 and not (shipped / "ran").exists()


def test_a_state_folder_that_cannot_be_written_fails_no_run(project):
    target = project.target("operators = {'numel': np.size}")
    project.environment["XDG_STATE_HOME"] = str(project.folder / target)
    assert project.run(target, "--op", "numel", "--dtype", "int8").status == 0


def test_a_report_written_here_before_the_upgrade_is_the_users_own(project, report):
    def upgrade():
        shutil.copytree(Path(opconform.__file__).parent, project.folder / "new/opconform", dirs_exist_ok=True)
        project.environment["PYTHONPATH"] = str(project.folder / "new")

    save(project, report, **now())
    upgrade()
    assert replay(project, report).status == 1
    save(project, report)  # it arrives long after its run
    upgrade()
    assert replay(project, report).status == 2


def test_an_option_that_would_be_code_is_refused(project, report):
    baseline = json.loads((FORMATS / "baseline-1.json").read_text())
    for finding in (report["findings"][0], baseline["findings"][0]):
        finding["op"] = "getitem"
        finding["case"] |= {"op": "getitem", "options": {"index": CODE, "axis": 0}, "invalid": "unjudged"}
    save(project, report, target="numpy")
    (project.folder / "known.json").write_text(json.dumps(baseline))
    (project.folder / "target.py").write_text(
        'framework = "numpy"\noperators = {"getitem": lambda x, index: x}'
    )
    for result in (replay(project, report), project.run("target.py", "--baseline", "known.json")):
        assert result.status == 2 and "is no value for the option" in result.stdout + result.stderr
    assert not (project.folder / "ran").exists()


def cases_with_each_word(op):
    recipes = [fixed.ordinary(op, op.dtypes[0], f, level) for f in op.form.factors for level in f.levels]
    by_words = {
        tuple(value for value in case.options.values() if isinstance(value, str)): case
        for case in map(op.build, recipes)
        if case
    }
    return by_words.values()


def is_accepted(case):
    try:
        stored.check(stored.store(case), case.op)
    except ValueError:
        return False
    return True


def test_real_options_are_accepted_and_no_adapter_writes_an_accepted_word_as_code():
    frameworks = [adapters.adapter(name, {"paddle": "3.3.1"}) for name in (*adapters.MODULES, "array-api:m")]
    sources = []
    for op in CATALOGUE.values():
        for case in cases_with_each_word(op):
            assert is_accepted(case), case.options
            for name in case.options.keys() - {OUTPUT}:
                word, *others = (
                    replace(case.with_options(**{name: value}), invalid="unjudged")
                    for value in ("canary", ["canary"], "' + canary + '")
                )
                assert not any(map(is_accepted, others)), (op.name, name)
                for framework in frameworks if is_accepted(word) else ():
                    with contextlib.suppress(Unsupported, KeyError):
                        sources.append(translate(framework.calls[op.name], op, word))
    assert any("'canary'" in source for source in sources)
    assert [source for source in sources if "canary" in source.replace("'canary'", "")] == []
