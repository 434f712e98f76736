import re
import sys

from cuspect.github.init import init_repository
from tests.support import REPOSITORY, run

MANUAL = (REPOSITORY / "docs" / "github.md").read_text()


def examples(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)


def test_the_examples_print_what_the_manual_shows():
    for session in examples("console"):
        commands = "".join(re.findall(r"^[$>] (.*\n)", session, re.MULTILINE))
        assert run("bash", "-c", f"unset COLUMNS\n{commands}true") == re.sub(r"(?m)^[$>] .*\n", "", session)
    [program] = examples("python")
    assert "Please add your environment report" in run(sys.executable, "-c", program)


def test_the_example_settings_are_valid(tmp_path):
    [settings] = examples("toml")
    (tmp_path / "pyproject.toml").write_text(settings)
    assert init_repository().findings == ()
