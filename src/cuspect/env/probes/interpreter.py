"""Finds the Python whose environment the user means, and asks it for its import path."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from cuspect.env.guard import ProbeError
from cuspect.env.report import Python, PythonKind
from cuspect.env.system import System, bundled_text, names_in, read_if_present
from cuspect.errors import UsageError

_FRAMEWORK_RECORD = re.compile(r"(torch|jaxlib|cupy\w*|flashinfer\w*|vllm|sglang|tensorflow)-.*-info")


class Choice(NamedTuple):
    executable: str
    reason: str


class Interpreter(NamedTuple):
    python: Python
    path: tuple[str, ...]


def named_python(text: str) -> Choice:
    """An interpreter, the directory of an environment, or a command on PATH."""
    path = os.path.expanduser(text)
    executable = python_in(path) or shutil.which(path)
    if not executable:
        raise UsageError(f"'{text}' is neither a Python interpreter nor an environment that holds one")
    return Choice(os.path.abspath(executable), "asked for")


def python_in(prefix: str) -> str | None:
    candidates = (os.path.join(prefix, name) for name in ("bin/python", "bin/python3", "Scripts/python.exe"))
    return next((path for path in candidates if os.path.isfile(path)), None)


def active_python(system: System) -> Choice:
    return next(_candidates(system))


def _candidates(system: System) -> Iterator[Choice]:
    """Most deliberate first. Conda's base is active in every shell, so it says little."""
    on_path = _python_on_path(system)
    activated = [
        Choice(python, f"from {variable}")
        for variable in ("VIRTUAL_ENV", "CONDA_PREFIX")
        if (prefix := system.variables.get(variable))
        and (python := python_in(prefix))
        and not (_is_conda_base(prefix) or _is_tool_environment(prefix))
    ]
    yield from sorted(activated, key=lambda choice: _prefix(choice.executable) != _prefix(on_path or ""))
    if on_path and _kind(_prefix(on_path)) != "system" and not _is_conda_base(_prefix(on_path)):
        yield Choice(on_path, "first on PATH")
    own = Choice(sys.executable, "runs cuspect")
    if any(_FRAMEWORK_RECORD.fullmatch(name) for entry in sys.path if entry for name in names_in(entry)):
        yield own
    with suppress(FileNotFoundError):  # The current directory may have been deleted.
        if project := _project_python(os.path.abspath(system.directory)):
            yield Choice(project, "the project's .venv")
    if on_path:
        yield Choice(on_path, "first on PATH")
    yield own


def _python_on_path(system: System) -> str | None:
    """uvx puts the environment that it made for cuspect first on PATH, so that one is passed over."""
    for directory in system.variables.get("PATH", "").split(os.pathsep):
        found = shutil.which("python", path=directory) or shutil.which("python3", path=directory)
        if found and not _is_tool_environment(_prefix(found)):
            return os.path.abspath(found)
    return None


def _project_python(directory: str) -> str | None:
    """As `uv run` finds it. It has to link to a Python elsewhere: a download could hold any program."""
    while not any(os.path.exists(os.path.join(directory, name)) for name in (".venv", "pyproject.toml")):
        if directory == os.path.dirname(directory):
            return None
        directory = os.path.dirname(directory)
    python = python_in(os.path.join(directory, ".venv"))
    if python is None or (os.name == "posix" and os.lstat(python).st_uid != os.getuid()):
        return None
    return None if os.path.realpath(python).startswith(os.path.realpath(directory) + os.sep) else python


def _prefix(executable: str) -> str:
    return os.path.dirname(os.path.dirname(os.path.abspath(executable)))


def _is_conda_base(prefix: str) -> bool:
    return os.path.isdir(os.path.join(prefix, "condabin"))


def _is_tool_environment(prefix: str) -> bool:
    """Made by pipx or uv to hold one tool."""
    in_cache = re.search(r"[/\\](archive-v\d+|environments-v\d+)[/\\]", os.path.realpath(prefix))
    markers = (os.path.join(prefix, name) for name in ("pipx_metadata.json", "uv-receipt.toml"))
    return bool(in_cache) or any(map(os.path.exists, markers))


def _kind(prefix: str) -> PythonKind:
    if settings := read_if_present(os.path.join(prefix, "pyvenv.cfg")):
        return "uv" if re.search(r"^uv *=", settings, re.MULTILINE) else "venv"
    return "conda" if os.path.isdir(os.path.join(prefix, "conda-meta")) else "system"


def describe_python(system: System, choice: Choice) -> Interpreter:
    script = bundled_text("children/describe_python.py")
    printed = system.run(choice.executable, "-S", "-B", "-c", script).checked(choice.executable)
    fields = printed.partition("\0cuspect\0")[2].split("\0")[:-1]
    if len(fields) < 3:
        raise ProbeError(f"{choice.executable} did not answer as Python does")
    executable, version, prefix, *path = fields
    python = Python(executable or choice.executable, version, prefix, _kind(prefix), choice.reason)
    return Interpreter(python, tuple(filter(os.path.isdir, path)))
