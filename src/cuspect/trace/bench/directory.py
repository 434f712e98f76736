"""The directory of one benchmark's files, which each run takes over from the one before."""

import re
from pathlib import Path

from cuspect.errors import InputError, UsageError
from cuspect.trace.bench.saved import RESULT_NAME, load_result
from cuspect.trace.slices.spec import SUMMARY_NAME

SLICES_FOLDER = "slices"

_SIDE_FILE = re.compile(r"(baseline|current)(-\d{1,4})?\.(digest|log)")


def check_directory(directory: Path) -> None:
    """With `-o .`, an id such as `tests` would name a directory of the project."""
    names = {path.name for path in directory.glob("*")} - {SLICES_FOLDER}
    if all(map(_SIDE_FILE.fullmatch, names)):  # new, or left by an interrupted run
        return
    try:
        load_result(directory / RESULT_NAME)
    except InputError as error:
        raise UsageError(
            f"{directory} holds files that are not a benchmark's results; remove it, or choose another -o"
        ) from error


def clear_directory(directory: Path) -> None:
    """Remove an earlier run's files, and only those, so that none can pass for this run's."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / RESULT_NAME).write_bytes(b"")  # fails now, not after the builds
    except OSError as error:
        raise InputError(f"cannot write results to {directory}: {error.strerror}") from error
    slices = directory / SLICES_FOLDER
    sides = [path for path in directory.iterdir() if _SIDE_FILE.fullmatch(path.name)]
    for path in [directory / RESULT_NAME, *sides, *slices.glob(SUMMARY_NAME), *slices.rglob("top-*.csv")]:
        path.unlink()
