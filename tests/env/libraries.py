"""Small shared libraries, made by the real compiler and linker."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from tests.support import DATA, run

_BUILT = Path(tempfile.mkdtemp(prefix="cuspect-libraries-"))
atexit.register(shutil.rmtree, _BUILT)
_VARIABLES = dict(os.environ)  # Tests change PATH and LD_PRELOAD, which the compiler must not see.

# Opens a part as cuDNN 9 does: the longest name first.
OPEN_PART = """
void *dlopen(const char *, int);
int sprintf(char *, const char *, ...);
static void part(const char *stem) {
    const char *forms[] = {"%s.so.9." RELEASE ".0", "%s.so.9." RELEASE, "%s.so.9", "%s.so"};
    char name[99];
    for (int i = 0; i < 4 && (sprintf(name, forms[i], stem), !dlopen(name, 1)); i++) {}
}
"""


@cache
def _compile(source, soname, needs, options):
    directory = Path(tempfile.mkdtemp(dir=_BUILT))
    stand_ins = [_compile("", name, (), ()) if isinstance(name, str) else name for name in needs]
    command = ["gcc", "-shared", "-fPIC", "-w", "-xc", "-", "-xnone", "-o", directory / "out.so", "-nostdlib"]
    run(
        *command,
        f"-Wl,-soname,{soname}",
        "-Wl,--no-as-needed",
        *stand_ins,
        *options,
        input=source,
        env=_VARIABLES,
    )
    return directory / "out.so"


def library(path, *, needs=(), defines=(), uses=(), rpath=None, runpath=None, source="", options=()):
    """Write a library at `path`. `needs` are names, or paths of libraries whose symbol versions count."""
    stem, _, version = path.name.partition(".so")
    soname = f"{stem}.so" + "".join(f".{major}" for major in version.split(".")[1:2])
    source += "".join(f"int {name}(void) {{ return 0; }}\n" for name in defines)
    source += "".join(f"int {name}(void); int (*use_{name})(void) = {name};\n" for name in uses)
    for search, tags in ((rpath, "--disable-new-dtags"), (runpath, "--enable-new-dtags")):
        if search is not None:
            options = (*options, f"-Wl,{tags},-rpath={search}")
    return _install(_compile(source, soname, tuple(needs), tuple(options)), path, soname)


def driver(directory, version="580.178.04", cuda=13000):
    source = (DATA / "env" / "fake_driver.c").read_text()
    built = _compile(source, "libcuda.so.1", (), (f"-DCUDA={cuda}",))
    return _install(built, directory / f"libcuda.so.{version}", "libcuda.so.1")


def stub(directory):
    source = "int cuInit() { return 34; } int cuDriverGetVersion() { return 34; }"
    return _install(_compile(source, "libcuda.so.1", (), ()), directory / "libcuda.so", "libcuda.so")


def _install(built, path, soname):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    shutil.copyfile(built, path)
    if soname != path.name:
        (path.parent / soname).unlink(missing_ok=True)
        (path.parent / soname).symlink_to(path.name)
    return path
