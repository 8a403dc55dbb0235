"""What goes around a repro's case if that may hang, end the process, come and go, or need two ranks."""

from opconform.cases.case import OUTPUT
from opconform.harness.judging.verdict import Death, Failure
from opconform.harness.repro.assertion import indented
from opconform.harness.repro.steps import Steps
from opconform.harness.trials import blame
from opconform.harness.trials.process import LOAD_SECONDS, memory_limit
from opconform.harness.trials.ranks import LOOPBACK
from opconform.reference.formulas.collectives import place

_CHILDREN = 3
_ATTEMPTS = 30  # for a crash
_ATTEMPTS_IF_FLAKY = 300

# The call runs in a child, since it may hang, or end the process with status 0.
_IN_A_CHILD = """\
if sys.argv[1:] != ["child"]:
    print("expected: a result or an error")
    for attempt in range({attempts}):
        try:
            status = subprocess.call([sys.executable, __file__, "child"], timeout={seconds:g})
        except subprocess.TimeoutExpired:
            sys.exit("observed: no answer in {seconds:g} s")
        if status != 42:
            sys.exit("observed: the process ended with status %d" % status)
    print("observed: the same")
    sys.exit(0)
"""


# Each rank runs this script, leaves its verdict in the shared folder, and stays until the other has too.
_ON_TWO_RANKS = """\
if "OPCONFORM_RANKS" not in os.environ:
    with tempfile.TemporaryDirectory() as folder, socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        os.environ.update({environment!r})
        os.environ.update(MASTER_PORT=str(reserved.getsockname()[1]), OPCONFORM_RANKS=folder)
        places = [dict(os.environ, RANK=rank, LOCAL_RANK=rank) for rank in "01"]
        command = [sys.executable, "-u", __file__]
        ranks = [subprocess.Popen(command, env=each, stdin=subprocess.PIPE) for each in places]
        try:
            deadline = time.time() + {seconds:g}
            while time.time() < deadline:
                time.sleep(0.1)
                verdicts = [name.split("-")[0] for name in os.listdir(folder)]
                if verdicts.count("right") >= {enough}:
                    sys.exit(0)
                if verdicts.count("wrong") >= {too_many}:
                    sys.exit(1)
                for rank, process in enumerate(ranks):
                    if process.poll() is not None:
                        sys.exit("observed: rank %d ended with status %d" % (rank, process.returncode))
            sys.exit("observed: no answer in {seconds:g} s")
        finally:
            for process in ranks:
                process.kill()
                process.wait()
"""
_RANK_REPORTS = """
open(os.path.join(os.environ["OPCONFORM_RANKS"], "%s-%d" % ("right" if ok else "wrong", rank)), "w").close()
sys.stdin.read()"""


def _on_two_ranks(
    steps: Steps, failure: Failure, inputs: list[str], judged: list[str], seconds: float
) -> tuple[str, str]:
    """One rank judges its result. The other only takes part, and has to return or refuse likewise."""

    def noting(lines: list[str], if_it_returns: bool, if_it_raises: bool) -> str:
        failed = indented(["print(error)"] * (not if_it_raises) + [f"ok = {if_it_raises}"])
        return indented(
            [f"try:\n{indented([*lines, f'ok = {if_it_returns}'])}\nexcept Exception as error:", failed]
        )

    is_accepted, is_fatal = failure.check == "accepts", failure.aspect.is_fatal
    branches = [f"if rank == {place(steps.case.options[OUTPUT])[0]}:", noting(judged, True, is_fatal)]
    branches += ["else:", noting(steps.forward(), not is_accepted, is_accepted or is_fatal)]
    enough = 1 if is_accepted else 2  # one rank's refusal may leave the other waiting
    seconds += 0 if failure.check == "timeout" else LOAD_SECONDS
    guard = _ON_TWO_RANKS.format(environment=LOOPBACK, seconds=seconds, enough=enough, too_many=3 - enough)
    return guard, "\n".join(inputs + branches) + _RANK_REPORTS


def _in_a_child(
    steps: Steps, failure: Failure, inputs: list[str], judged: list[str], seconds: float
) -> tuple[str, str]:
    guard = _IN_A_CHILD.format(attempts=_CHILDREN if failure.death is Death.CRASH else 1, seconds=seconds)
    on_error, afterwards = ["pass"], []
    if failure.death is Death.OUT_OF_MEMORY:
        guard += f"resource.setrlimit(resource.RLIMIT_DATA, ({memory_limit() + (1 << 30)},) * 2)\n"
    if failure.death is Death.DEVICE_ERROR:
        first = next(iter(steps.case.tensors))
        on_error = [f"assert not re.search({blame.RUINOUS.pattern!r}, str(error), re.IGNORECASE), error"]
        afterwards = [
            "# A ruined device refuses to go on.",
            *steps.tensors({first: steps.case.first}),
            steps.array(first),
        ]
    tried = [
        "try:",
        indented(judged),
        "except MemoryError:\n    raise\nexcept Exception as error:",
        indented(on_error),
    ]
    attempt = indented([*inputs, *tried, *afterwards, "kept.append(dict(globals()))"])
    loop = f"for attempt in range({_ATTEMPTS}):  # a corrupted heap may take a while to show"
    return guard, f"kept = []\n{loop}\n{attempt}\nos._exit(42)"


def around(
    steps: Steps, failure: Failure, inputs: list[str], judged: list[str], is_steady: bool
) -> tuple[str, str]:
    """What comes before the framework's setup, and what comes after it."""
    seconds = steps.target.seconds_for([steps.case]) + 10  # the import counts too
    if steps.case.op.on_ranks:
        return _on_two_ranks(steps, failure, inputs, judged, seconds)
    if failure.aspect.is_fatal:
        return _in_a_child(steps, failure, inputs, judged, seconds)
    if is_steady:
        return "", "\n".join(inputs + judged)
    return (
        "",
        f"for attempt in range({_ATTEMPTS_IF_FLAKY}):  # it comes and goes\n{indented(inputs + judged)}",
    )
