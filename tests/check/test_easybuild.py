"""The hooks, under the real `eb` and Lmod, on a toy CUDA package."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.builds import PROBE
from tests.support import CUDA_HOME, require, run

LMOD = os.environ.get("LMOD_CMD") or shutil.which("lmod") or "/usr/share/lmod/lmod/libexec/lmod"

HEAD = "homepage = 'https://example.com'\ndescription = 'A test'\ntoolchain = SYSTEM\neasyblock = 'Bundle'\n"
CUDA = f"""{HEAD}name = 'CUDA'
version = '13'
postinstallcmds = ['mkdir %(installdir)s/bin && ln -s {CUDA_HOME}/bin/* %(installdir)s/bin']
"""
TOY = f"""{HEAD}name = 'toy'
version = '1'
dependencies = [('CUDA', '13')]
cuda_compute_capabilities = ['8.0']
postinstallcmds = [
    'mkdir -p %(installdir)s/lib/deep && cd %(installdir)s/lib/deep && ln -s libtoy.so.1 libtoy.so && '
    '{CUDA_HOME}/bin/nvcc -shared -cudart=none -Xcompiler=-fPIC -arch=sm_80 {PROBE} -o libtoy.so.1'
]
sanity_check_paths = {{'files': ['lib/deep/libtoy.so'], 'dirs': []}}
"""
ERRORS = "--cuda-sanity-check-error-on-failed-checks"
ACCEPT_PTX = "--cuda-sanity-check-accept-ptx-as-devcode"
ACCEPT_NO_PTX = "--cuda-sanity-check-accept-missing-ptx"
BOTH = "--cuda-compute-capabilities=8.0,9.0"
HOPPER = "--cuda-compute-capabilities=9.0"


@pytest.fixture(scope="module")
def eb(tmp_path_factory):
    require(os.path.exists(LMOD), "Lmod")
    site = tmp_path_factory.mktemp("site")
    hooks = run(sys.executable, "-m", "cuspect.easybuild_hooks").strip()
    variables = os.environ | {"LMOD_CMD": LMOD, "EB_PYTHON": sys.executable, "HOME": str(site)}
    variables["PATH"] += os.pathsep + os.path.dirname(LMOD)

    def call(text, *options):
        (site / "package.eb").write_text(text)
        common = [f"--prefix={site}", f"--tmpdir={site}", "--allow-use-as-root-and-accept-consequences"]
        command = ["eb", "package.eb", f"--hooks={hooks}", "--disable-rpath", *common, *options]
        return subprocess.run(command, cwd=site, env=variables, capture_output=True, text=True)

    for text in (CUDA, TOY):
        done = call(text, ERRORS)
        assert done.returncode == 0, done.stdout + done.stderr
    assert "cuspect: 1 file checked against sm 80: built as asked." in done.stdout
    return lambda *options, extra="": call(TOY + extra, "--sanity-check-only", *options)


@pytest.mark.parametrize(
    ("options", "extra", "passes", "shown"),
    [
        ([BOTH], "", True, "missing-target"),
        ([BOTH, ERRORS], "", False, "missing-target"),
        ([BOTH, ERRORS, ACCEPT_PTX], "", False, "missing-ptx"),
        ([HOPPER, ERRORS, ACCEPT_PTX, ACCEPT_NO_PTX], "", True, "covered-by-ptx"),
        (
            [HOPPER, ERRORS, ACCEPT_PTX, ACCEPT_NO_PTX, "--cuda-sanity-check-strict"],
            "",
            False,
            "additional-target",
        ),
        ([BOTH, ERRORS], "cuda_sanity_ignore_files = ['lib/*/lib*.so']", True, "(ignored)"),
    ],
)
def test_easybuild_options(eb, options, extra, passes, shown):
    done = eb(*options, extra=extra)
    assert (done.returncode == 0) == passes, done.stdout + done.stderr
    assert shown in done.stdout
