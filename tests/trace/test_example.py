"""The worked example of docs/trace.md, run as it is written there."""

import os
import re
import shutil

from cuspect.trace.diff import diff_traces
from tests.support import NVCC, REPOSITORY, run

CONSTRUCTOR = "demo::tuple::tuple_like_constructor"


def test_the_tuple_like_constructor_is_found_and_its_early_exit_confirmed(tmp_path):
    example = (
        (REPOSITORY / "docs/trace.md").read_text().partition("## Worked example")[2].partition("\n## ")[0]
    )
    commands = re.findall(r"^\$ (cuspect .*)", example, re.MULTILINE)
    shutil.copytree(REPOSITORY / "examples/tuple", tmp_path, dirs_exist_ok=True)
    variables = {**os.environ, "PATH": f"{NVCC.parent}{os.pathsep}{os.environ['PATH']}"}
    _, report, why, _, diff = (run("sh", "-c", command, cwd=tmp_path, env=variables) for command in commands)
    assert CONSTRUCTOR in report
    assert f"> handlers::handle_all\n    > {CONSTRUCTOR}" in why
    assert diff.startswith("No confirmed regression, 1 improvement")
    [gain] = diff_traces(tmp_path / "before", tmp_path / "after").improvements
    assert (gain.unit, gain.cause, gain.causes[0].current_count) == ("events.cu", CONSTRUCTOR, 1)
    assert gain.percent < -25
