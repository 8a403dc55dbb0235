"""The start of a repro whose call cannot run in the script's own process."""

# The call runs in a child, since it may hang, or end the process with status 0.
IN_A_CHILD = """\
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
ON_TWO_RANKS = """\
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
RANK_REPORTS = """
open(os.path.join(os.environ["OPCONFORM_RANKS"], "%s-%d" % ("right" if ok else "wrong", rank)), "w").close()
sys.stdin.read()"""
