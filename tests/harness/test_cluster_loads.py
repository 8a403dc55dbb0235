"""A cluster loads the target for the ops that it calls, and once for all the others."""

from distributed import LocalCluster


def test_the_ops_that_a_target_lacks_cost_no_load_each(project):
    loads = project.folder / "loads"
    source = "operators = {'abs': lambda x: np.abs(x), 'gelu': abs}"
    project.target(f"print(file=open({str(loads)!r}, 'a'))\n{source}")
    flags = ("target.py", "--dtype", "int64", "--max-cases", 10, "--baseline", "b.json")
    local = project.run(*flags, "--update-baseline")
    loads.unlink()
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = project.run(*flags, "--cluster", cluster.scheduler_address, out="remote")
    assert len(loads.read_text()) == 3  # to learn its ops, for the idle ones, and for abs
    assert remote.status == 0 and remote.report["ops"] == local.report["ops"]
