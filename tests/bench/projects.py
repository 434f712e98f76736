"""A small template library in a repository of its own."""

import json
import os
import shutil

from tests.record.builds import write
from tests.support import require, run

# Stopping at PTX leaves the front end's work as it is, and takes a third of the time.
BUILD = "nvcc -ptx -Iinclude k.cu"
SOURCE = "#include <lib/sum.h>\n__global__ void kernel(int* out) { *out = sum<depth>::value; }\n"


def header(depth):
    return (
        "template <int N> struct sum { static constexpr int value = N + sum<N - 1>::value; };\n"
        "template <> struct sum<0> { static constexpr int value = 0; };\n"
        f"constexpr int depth = {depth};\n"
    )


def toml(table="bench", **values):
    lines = (
        f"{key} = {value if isinstance(value, Raw) else json.dumps(value)}" for key, value in values.items()
    )
    return "\n".join([f"[{table}]", *lines, ""])


class Raw(str):
    """TOML source."""


class Repository:
    def __init__(self, top, files=None):
        require(shutil.which("git"), "git")
        self.top = top
        top.mkdir()
        self.git("init", "-q", "-b", "main")
        self.commit(
            files or {"include/lib/sum.h": header(10), "k.cu": SOURCE, "cuspect.toml": toml(build=BUILD)}
        )

    def git(self, *words):
        settings = ("user.name=test", "user.email=test@invalid", "protocol.file.allow=always")
        return run("git", "-C", self.top, *(word for it in settings for word in ("-c", it)), *words).strip()

    def write(self, files):
        write(files, self.top)

    def commit(self, files, message="change"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)

    def configure(self, **values):
        self.write({"cuspect.toml": toml(**values)})

    def slow_down(self):
        self.write({"include/lib/sum.h": header(190)})

    def state(self):
        """Every byte of the working tree and of .git, and when each file of the tree was written."""
        return {
            path: (path.read_bytes(), "objects" in path.parts or os.stat(path).st_mtime_ns)
            for path in self.top.rglob("*")
            if path.is_file()
        }
