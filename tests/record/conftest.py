import os

import pytest

from tests.support import CUDA_HOME


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty working directory, with the pinned nvcc first on PATH."""
    directory = tmp_path / "project"
    directory.mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.setenv("COLUMNS", "1000")
    monkeypatch.setenv("PATH", f"{CUDA_HOME / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return directory
