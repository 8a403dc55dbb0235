"""examples/workflow.yml, as it runs for a pull request from a fork."""

import re
import shlex


def test_the_workflow_gates_with_no_variable_secret_or_write_access(project, root):
    lines = (root / "examples/workflow.yml").read_text().splitlines()
    assert not re.search(r"\$|: write", "\n".join(line for line in lines if not line.startswith("#")))
    record, gate = (
        shlex.split(found[1]) for line in lines if (found := re.search("opconform (run .*)", line))
    )
    (project.folder / "pyproject.toml").write_text("[tool.opconform]\ndtype = 'int8'\nexamples = 0\n")
    project.target("operators = {'numel': np.size}", "my_target.py")
    assert project.cli(*record).status == 0
    summary = project.folder / "summary.md"
    project.environment |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    project.target("operators = {'numel': lambda x: x.size + 1}", "my_target.py")
    assert project.cli(*gate).status == 1 and "numel" in summary.read_text()
