"""What tests share: the real compilers, optional reference data and the command line."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
DATA = REPOSITORY / "tests" / "data"
CUDA_HOME = Path(sysconfig.get_path("purelib"), "nvidia", "cu13")
NVCC = CUDA_HOME / "bin" / "nvcc"
CUOBJDUMP = CUDA_HOME / "bin" / "cuobjdump"


def require(present, what):
    """Skip without something optional, but fail in CI, where nothing may skip unnoticed."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def shared(relative):
    """A path in the reference data that lies beside the checkout and is not part of it."""
    path = REPOSITORY.parent / "shared" / relative
    require(path.exists(), f"../shared/{relative}")
    return path


def run(*command, **options):
    """Run a tool that must succeed, and return what it printed."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def nvcc(*arguments, **options):
    return run(NVCC, f"-L{CUDA_HOME / 'lib'}", *arguments, **options)


def cuspect(*arguments, **options):
    """Run the command as a user would. No input may ever end in a traceback."""
    command = [sys.executable, "-m", "cuspect", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done


def cuspect_json(*arguments, **options):
    done = cuspect(*arguments, "--json", **options)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)
