"""A report runs nothing that the user has not named."""

import datetime
import json
import shlex
import shutil
from pathlib import Path

import pytest

import opconform
from opconform.cases import fixed
from opconform.cases.catalogue import CATALOGUE
from opconform.harness import stored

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


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("getitem", {"index": CODE, "axis": 0}),
        ("getitem", {"index": [0, "exit"], "axis": 0}),
        ("getitem_slice", {"start": CODE, "stop": None, "step": 1, "axis": 0}),
        ("pad", {"pad": [1, 1], "mode": "{x}' + '", "value": 0}),
    ],
)
def test_an_option_that_would_be_code_is_refused(project, report, op, options):
    baseline = json.loads((FORMATS / "baseline-1.json").read_text())
    for finding in (report["findings"][0], baseline["findings"][0]):
        finding["op"] = op
        finding["case"] |= {"op": op, "options": options, "invalid": "spares it the reference"}
    save(project, report, target="numpy")
    (project.folder / "known.json").write_text(json.dumps(baseline))
    for result in (replay(project, report), project.run("target.py", "--baseline", "known.json")):
        assert result.status == 2 and "is no value for the option" in result.stderr
    assert not (project.folder / "ran").exists()


def test_every_word_that_the_search_gives_an_option_is_accepted():
    words = set()
    for op in CATALOGUE.values():
        for factor in op.form.factors:
            for level in factor.levels:
                case = op.build(fixed.ordinary(op, op.dtypes[0], factor, level))
                if case and (found := {v for v in case.options.values() if isinstance(v, str)}):
                    stored.check(stored.store(case), op.name)
                    words |= found
    assert {"nuc", "reflect", "int32", "prod"} <= words
