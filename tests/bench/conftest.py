import os

import pytest

from tests.bench.projects import Repository
from tests.support import CUDA_HOME


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    """The pinned nvcc, and a cache, a temporary directory and git settings of the test's own."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", None)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("COLUMNS", "1000")
    monkeypatch.setenv("PATH", f"{CUDA_HOME / 'bin'}{os.pathsep}{os.environ['PATH']}")
    for variable in ("CUDACXX", "CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    made = Repository(tmp_path / "my 'répo'")
    monkeypatch.chdir(made.top)
    return made
