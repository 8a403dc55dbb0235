"""arange and linspace, which get their dtype and device as arguments."""

import json

SLIPPING = """
    def arange(start, stop=None, step=1, dtype=None):
        start, stop = (0, start) if stop is None else (start, stop)
        count = (stop - start) // step  # rounds down
        return (start + step * np.arange(max(count, 0))).astype(dtype or "int64")

    operators = {"arange": arange}
"""
ON_A_CHIP = """
    class Tensor(np.ndarray):
        pass

    def from_numpy(array, dtype, device):
        tensor = array.astype(dtype).view(Tensor)
        tensor.place = device
        return tensor

    def to_numpy(tensor):
        return np.asarray(tensor)

    def device_of(tensor):
        return tensor.place

    def linspace(start, stop, num, dtype=None, device="cpu"):
        return from_numpy(np.linspace(start, stop, num), dtype or "float32", device if num != 1 else "cpu")

    operators = {"linspace": linspace}
"""


def test_a_fault_is_shrunk_shown_and_replayed(project):
    target = project.target(SLIPPING)
    result = project.run(target, "--dtype", "int32", "--max-cases", 100)
    (finding,) = result.findings
    assert (finding["op"], finding["summary"]) == ("arange", "the result has shape [0], not [1]")
    assert "dtype='int32'" in finding["script"] and "_like" not in finding["script"]
    assert "expected: [1], observed: [0]" in result.repro(finding).stderr
    assert project.cli("replay", result.out / "report.json", finding["id"]).status == 1
    project.target(SLIPPING.replace("(stop - start) // step", "-((start - stop) // step)"))
    assert project.cli("replay", result.out / "report.json", finding["id"]).status == 0


def test_the_device_is_passed_and_checked(project):
    result = project.run(
        project.target(ON_A_CHIP), "--device", "chip", "--dtype", "float32", "--max-cases", 60
    )
    (finding,) = result.findings
    assert finding["summary"] == "the result is on cpu, not chip"
    assert "length = 1" in json.dumps(finding["when"])
    assert "observed: cpu" in result.repro(finding).stderr
