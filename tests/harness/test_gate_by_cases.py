"""The gate holds each recorded case to what it did before, whatever an entry's condition says."""

import json
import shutil
import time

import pytest

TARGET = """
def on(switch):
    return switch in os.environ.get("SWITCHES", "").split()

def negative(x):
    if on("no-0d") and x.ndim == 0:
        raise NotImplementedError("no 0-D")
    wrong = x.ndim == 2 or (on("wider") and x.ndim == 3) or (x.ndim == 5 and x.shape[0] == 12)
    return -x + wrong

def positive(x):
    while on("wait") and not os.path.exists("go"):
        open("waiting", "w").close()
        time.sleep(0.05)
    scale = 1.01 if on("worse") else 1.0003 if on("a-bit-worse") else 1.0001
    return x * x.dtype.type(scale)

def square(x):
    is_fixed = on("fixed") and x.dtype == "float32"
    return np.square(x) if is_fixed else np.square(x).reshape(x.shape or 1)

def sign(x):
    garbage = np.random.default_rng().random() < 0.8 and x.ndim == 4
    return np.sign(x) + garbage * x.dtype.type(10.0 ** np.random.default_rng().integers(9))

operators = {"negative": negative, "positive": positive, "square": square, "sign": sign}
"""
BOTH = ("--dtype", "float32", "--dtype", "float64")


@pytest.fixture(scope="module")
def recorded(shared_project):
    shared_project.target(TARGET)
    assert shared_project.run("target.py", *BOTH, "--baseline", "b.json", "--update-baseline").status == 0
    baseline = json.loads((shared_project.folder / "b.json").read_text())
    for entry in baseline["findings"]:
        entry["reason"] = "ticket 7"
    return baseline


class Gate:
    def __init__(self, project, recorded):
        self.project, self.path = project, project.folder / "b.json"
        project.target(TARGET)
        self.path.write_text(json.dumps(recorded))

    def __call__(self, switches, op, *arguments, **options):
        self.project.environment["SWITCHES"] = switches
        return self.project.run("target.py", "--baseline", "b.json", "--op", op, *arguments, **options)

    def start_update(self, switches, op, *arguments, out="out"):
        self.project.environment["SWITCHES"] = switches
        flags = ("--baseline", "b.json", "--update-baseline", "--examples", 0, "--jobs", 1, "--out", out)
        return self.project.start("run", "target.py", "--op", op, *flags, *arguments)

    def wait_until_running(self):
        for _ in range(1200):
            if (self.project.folder / "waiting").exists():
                return
            time.sleep(0.1)
        raise AssertionError("the run never reached the op")

    def read(self):
        return json.loads(self.path.read_text())

    def entry(self, op):
        [entry] = [each for each in self.read()["findings"] if each["op"] == op]
        return entry

    def edit(self, op, **fields):
        baseline = self.read()
        for entry in baseline["findings"]:
            entry.update(fields if entry["op"] == op else {})
        self.path.write_text(json.dumps(baseline))


@pytest.fixture
def gate(project, recorded):
    return Gate(project, recorded)


def new(result):
    return [finding for finding in result.findings if not finding["known"]]


@pytest.mark.parametrize("dtypes", [BOTH, BOTH[2:]])
def test_a_case_that_passed_and_fails_is_new_even_inside_the_condition(gate, dtypes):
    gate.edit("negative", condition=[[]])
    result = gate("wider", "negative", *dtypes)
    assert result.status == 1 and "that passed now fail" in new(result)[0]["since_baseline"]
    assert len(new(result)[0]["case"]["arrays"]["x"]["shape"]) == 3


def test_a_case_that_passed_and_is_refused_is_lost(gate):
    result = gate("no-0d", "negative", *BOTH)
    [lost] = result.report["gate"]["lost"]
    assert result.status == 1 and "that passed, when the input is 0-D (NotImplementedError: no 0-D)" in lost


def test_an_error_may_grow_but_not_tenfold(gate):
    assert gate("a-bit-worse", "positive", *BOTH).status == 0
    result = gate("worse", "positive", *BOTH)
    [finding] = new(result)
    assert result.status == 1 and "grew from 0.0001 to 0.01" in finding["since_baseline"]
    assert gate("worse", "positive", *BOTH, "--update-baseline").status == 0
    assert (gate.entry("positive")["reason"], gate.entry("positive")["error"]) == ("ticket 7", 0.01)


def test_more_of_an_old_fault_in_a_random_case_is_a_note(gate):
    gate.edit("negative", condition=[[["rank", "==", 2], ["length", "<=", 1]]])
    result = gate("", "negative", *BOTH, "--seed", 9, examples=300)
    assert result.status == 0 and "may be wider than its entry says" in result.stdout


def test_a_fault_that_differs_from_run_to_run_stays_known(gate):
    entries = [each for each in gate.read()["findings"] if each["op"] == "sign"]
    assert entries and all(each.get("unsteady") or each.get("intermittent") for each in entries)
    assert gate("", "sign", *BOTH, "--seed", 2, examples=100).status == 0


def test_a_deleted_entry_excuses_nothing(gate):
    baseline = gate.read()
    gate.path.write_text(json.dumps(baseline | {"findings": []}))
    assert [each["symptom"] for each in new(gate("", "square", *BOTH))] == ["0-D as [1]"]


@pytest.mark.slow
def test_an_update_of_one_dtype_keeps_the_others(gate):
    assert gate("fixed", "square", *BOTH[:2], "--update-baseline").status == 0
    assert (gate.entry("square")["dtypes"], gate.entry("square")["reason"]) == (["float64"], "ticket 7")
    assert gate("fixed", "square", *BOTH).status == 0
    back = gate("", "square", *BOTH)
    assert back.status == 1 and new(back)[0]["dtypes"] == ["float32"]


def test_a_baseline_without_cases_says_that_conditions_decide(gate):
    baseline = gate.read() | {"format": 1}
    for judged in baseline["judged"].values():
        del judged["cases"]
    gate.path.write_text(json.dumps(baseline))
    result = gate("wider", "negative", *BOTH)
    assert result.status == 1 and "its conditions decide" in result.stdout
    assert "predates" in new(result)[0]["since_baseline"]


def test_damaged_cases_are_named(gate):
    baseline = gate.read()
    baseline["judged"]["square"]["cases"][0]["fixed"]["untested"] = "AAAA"
    gate.path.write_text(json.dumps(baseline))
    result = gate("", "square", *BOTH)
    assert result.status == 2 and '"cases" of square are damaged' in result.stderr


@pytest.mark.slow
def test_an_edit_and_another_update_during_an_update_are_kept(gate, project):
    with gate.start_update("wait worse", "positive", *BOTH) as slow:
        gate.wait_until_running()
        gate.edit("positive", reason="edited meanwhile")
        assert gate("fixed", "square", *BOTH[:2], "--update-baseline").status == 0
        (project.folder / "go").touch()
        assert slow.wait(200) == 0
    assert (gate.entry("positive")["reason"], gate.entry("positive")["error"]) == ("edited meanwhile", 0.01)
    assert gate.entry("square")["dtypes"] == ["float64"]


@pytest.mark.slow
def test_two_updates_of_one_op_at_once_keep_both_dtypes(gate, project):
    gate.path.unlink()
    with (
        gate.start_update("wait", "positive", *BOTH[:2], out="a") as first,
        gate.start_update("wait", "positive", *BOTH[2:], out="b") as second,
    ):
        gate.wait_until_running()
        (project.folder / "go").touch()
        assert (first.wait(200), second.wait(200)) == (0, 0)
    assert gate.entry("positive")["dtypes"] == gate.read()["judged"]["positive"]["dtypes"] == list(BOTH[1::2])
    assert gate("", "positive", *BOTH).status == 0


def test_reports_are_written_though_the_baseline_cannot_be(gate, project):
    with gate.start_update("wait", "positive", *BOTH) as run:
        gate.wait_until_running()
        gate.path.write_text('{"half": ')
        (project.folder / "go").touch()
        stdout, _ = run.communicate(timeout=200)
    assert run.returncode == 2 and "The baseline was not updated" in stdout
    assert gate.path.read_text() == '{"half": '
    assert json.loads((project.folder / "out" / "report.json").read_text())["findings"]


@pytest.mark.slow
def test_text_that_is_not_unicode_leaves_the_baseline_readable(project):
    project.target("""
        def numel(x):
            if x.ndim == 1:
                raise OSError(os.fsdecode(b"/lib/\\xff.so"))
            return x.size
        operators = {"numel": numel}
    """)
    arguments = ("target.py", "--dtype", "int8", "--baseline", "b.json")
    assert project.run(*arguments, "--update-baseline").status == 0
    shutil.rmtree(project.folder / "opconform-report")
    assert [finding["known"] for finding in project.run(*arguments).findings] == [True]


def test_a_fault_that_only_random_cases_show_is_red_only_if_they_were_recorded(project):
    target = project.target("""
        def negative(x):
            if "NOTE" in os.environ:
                print(x.shape, file=open("fixed shapes", "a"))
            return -x + ("BROKEN" in os.environ and f"{x.shape}\\n" not in open("fixed shapes"))
        operators = {"negative": negative}
    """)
    gate = (target, "--dtype", "float64", "--baseline", "b.json")
    project.environment["NOTE"] = "1"
    assert project.run(*gate, "--update-baseline").status == 0
    del project.environment["NOTE"]
    assert project.run(*gate, "--update-baseline", examples=60).status == 0
    project.environment["BROKEN"] = "1"
    assert project.run(*gate, examples=60).status == 1

    other = project.run(*gate, "--seed", 4, examples=60)
    assert other.status == 0 and other.stdout.startswith("PARTIAL") and "may be older" in other.stdout
    assert other.findings[0]["unrecorded"] and other.repro(other.findings[0]).returncode == 1
    assert project.run(*gate, "--seed", 4, "--strict", examples=60).status == 1
