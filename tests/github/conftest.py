import json
import os

import pytest

from tests.github.server import FakeGitHub


@pytest.fixture(autouse=True)
def outside_any_workflow(monkeypatch, tmp_path):
    """The tests may themselves run on GitHub, whose address and token they must never see."""
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "GH_"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def github(monkeypatch, outside_any_workflow):
    with FakeGitHub() as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def event(tmp_path, monkeypatch, outside_any_workflow):
    """Call it with the event's keys, to start a run."""

    def write(**keys):
        path = tmp_path / "event.json"
        path.write_text(json.dumps(keys))
        monkeypatch.setenv("GITHUB_EVENT_PATH", str(path))
        return path

    return write
