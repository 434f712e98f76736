"""Real binaries from nvcc, each built once for a whole test run."""

import tarfile

from tests.support import DATA, nvcc, run

PROBE = DATA / "h100" / "probe.cu"


def gencodes(targets):
    """`80 90a ptx90 lto80` as nvcc flags. Words that start with a dash pass through."""
    flags = []
    for word in targets.split():
        number = word.removeprefix("ptx").removeprefix("lto")
        prefix = {"p": "compute", "l": "lto"}.get(word[0], "sm")
        flags.append(word if word[0] == "-" else f"-gencode=arch=compute_{number},code={prefix}_{number}")
    return flags


class Builder:
    def __init__(self, directory):
        self.directory = directory
        self._made = {}

    def compile(self, targets, kernel="first", mode="-c", source=None):
        """`source` is CUDA text. The default has one kernel, named after `kernel`."""
        key = (targets, kernel, mode, source)
        if key not in self._made:
            suffix = {"-c": ".o", "-dc": ".o", "-shared": ".so", "": ""}.get(mode, f".{mode[1:]}")
            output = self._new(kernel + suffix)
            path = PROBE
            if source is not None:
                path = output.with_name("source.cu")
                path.write_text(source)
            options = ["-Xcompiler=-fPIC", f"-DKERNEL={kernel}", *mode.split(), *gencodes(targets)]
            nvcc(*options, *(["-cudart=none"] if mode == "-shared" else []), path, "-o", output)
            self._made[key] = output
        return self._made[key]

    def library(self, *objects):
        output = self._new("libunits.so")
        run("g++", "-shared", *objects, "-o", output)
        return output

    def device_linked(self, targets, *objects):
        output = self._new("liblinked.so")
        nvcc("-shared", "-cudart=none", "-Xcompiler=-fPIC", *gencodes(targets), *objects, "-o", output)
        return output

    def device_link(self, targets, *objects):
        output = self._new("link.o")
        nvcc("-dlink", "-Xcompiler=-fPIC", *gencodes(targets), *objects, "-o", output)
        return output

    def archive(self, *objects, flags="rcs"):
        output = self._new("libunits.a")
        run("ar", flags, output, *objects)
        return output

    def h100_case(self, number):
        """One of the libraries that were run on a real H100."""
        cases = self.directory / "h100"
        if not cases.exists():
            cases.mkdir()
            with tarfile.open(DATA / "h100" / "cases.tar.xz") as archive:
                for member in archive:
                    (cases / member.name).write_bytes(archive.extractfile(member).read())
        return cases / f"case{number:02}.so"

    def _new(self, name):
        directory = self.directory / str(len(list(self.directory.iterdir())))
        directory.mkdir()
        return directory / name
