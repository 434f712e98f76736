"""Download the pinned public packages that the corpus tests read: `fetch_corpus.py CORPUS.json DIRECTORY`.

Wheels come through pip and conda packages through micromamba. Files that are there already are kept.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


def download(package: dict[str, str], scratch: str) -> None:
    if package["ecosystem"] == "pypi":
        platforms = [f"--platform={tag}" for tag in package["platform"].split(".")]
        options = [
            "--no-deps",
            "--only-binary=:all:",
            "--python-version=3.11",
            f"--dest={scratch}",
            *platforms,
        ]
        command = [sys.executable, "-m", "pip", "download", *options]
    else:
        options = [
            "--no-deps",
            "--download-only",
            "--channel=conda-forge",
            f"--platform={package['platform']}",
        ]
        command = ["micromamba", "create", "--yes", f"--root-prefix={scratch}", "--name=corpus", *options]
    subprocess.run([*command, "--quiet", package["requirement"]], check=True)


def main() -> None:
    corpus, directory = map(Path, sys.argv[1:])
    directory.mkdir(parents=True, exist_ok=True)
    for package in json.loads(corpus.read_text())["packages"]:
        if not (directory / package["file"]).exists():
            with TemporaryDirectory(dir=directory) as scratch:
                download(package, scratch)
                shutil.move(next(Path(scratch).rglob(package["file"])), directory)


if __name__ == "__main__":
    main()
