"""nvcc, CUDA_HOME, headers, host compilers and target lists."""

import os

import pytest

from tests.env.machines import finding, problems
from tests.support import CUDA_HOME


def on_path(machine, home):
    return f"{home / 'bin'}:{machine.bin}"


def test_the_real_compilers_are_read(machine):
    toolchain = machine.report(CUDA_HOME=CUDA_HOME, PATH=os.environ["PATH"]).toolchain
    assert (toolchain.home_nvcc.version, toolchain.headers) == ("13.5.79", "13.5")
    assert toolchain.host_compiler.name == "gcc" and toolchain.host_compiler.version


def test_cuda_home_against_path(torch_machine):
    home, old = torch_machine.toolkit("13.0"), torch_machine.toolkit("11.8")
    assert problems(torch_machine.report(CUDA_HOME=home, PATH=on_path(torch_machine, home))) == {}
    report = torch_machine.report(CUDA_HOME=home, PATH=on_path(torch_machine, old))
    assert problems(report) == {"nvcc-mismatch": "warning"}
    assert all(
        text in finding(report, "nvcc-mismatch").message for text in ("11.8.1", "13.0.1", "for CUDA 13.0")
    )
    assert finding(report, "nvcc-mismatch").fix.startswith(f"export CUDA_HOME={home}\n")


@pytest.mark.parametrize(
    ("release", "expected"), [("12.8", {"toolkit-torch-mismatch": "warning"}), ("13.2", {})]
)
def test_toolkit_against_torch(torch_machine, release, expected):
    assert (
        problems(torch_machine.report(PATH=on_path(torch_machine, torch_machine.toolkit(release))))
        == expected
    )


def test_an_unused_system_toolkit_is_a_note(torch_machine):
    (torch_machine.root / "usr/local").mkdir(parents=True)
    (torch_machine.root / "usr/local/cuda").symlink_to(torch_machine.toolkit("12.8"))
    assert finding(torch_machine.report(), "toolkit-torch-mismatch").severity == "note"


def test_the_usual_toolkit_on_path_is_a_warning_only_for_someone_who_builds(torch_machine):
    (torch_machine.root / "usr/local").mkdir(parents=True)
    (torch_machine.root / "usr/local/cuda").symlink_to(torch_machine.toolkit("12.8"))
    path = f"/usr/local/cuda/bin:{torch_machine.bin}"
    assert finding(torch_machine.report(PATH=path), "toolkit-torch-mismatch").severity == "note"
    torch_machine.package("ninja", "1.11")
    assert problems(torch_machine.report(PATH=path)) == {"toolkit-torch-mismatch": "warning"}


def test_cuda_home_without_a_compiler(machine):
    assert problems(machine.report(CUDA_HOME=machine.directory / "gone")) == {"cuda-home-invalid": "warning"}
    assert problems(machine.report(CUDA_HOME=machine.directory)) == {}


def test_cuda_home_that_was_extended_like_a_search_path(machine):
    (machine.root / "usr/local").mkdir(parents=True)
    (machine.root / "usr/local/cuda").symlink_to(machine.toolkit("12.8"))
    report = machine.report(CUDA_HOME=":/usr/local/cuda", PATH=on_path(machine, machine.toolkit("13.0")))
    assert finding(report, "cuda-home-invalid").fix == "export CUDA_HOME=/usr/local/cuda"


def test_headers(machine):
    assert problems(machine.report(CUDA_HOME=machine.toolkit("13.2", "13.0"))) == {
        "headers-mismatch": "warning"
    }
    assert problems(machine.report(CUDA_HOME=machine.toolkit("13.2"))) == {}


@pytest.mark.parametrize(
    ("front_end", "expected"), [("13.5.79", {"toolkit-wheels-mismatch": "warning"}), ("13.0.48", {})]
)
def test_compiler_wheels(torch_machine, front_end, expected):
    torch_machine.package("nvidia-cuda-nvcc", "13.0.88")
    torch_machine.package("nvidia-nvvm", front_end)
    assert problems(torch_machine.report()) == expected


@pytest.mark.parametrize(
    ("release", "expected"), [("13.2", {"toolkit-newer-than-driver": "warning"}), ("13.0", {})]
)
def test_toolkit_against_driver(machine, release, expected):
    machine.install_driver()
    assert problems(machine.report(CUDA_HOME=machine.toolkit(release))) == expected


@pytest.mark.parametrize(
    ("banner", "variables", "fires"),
    [
        ("gcc (Ubuntu 14.2.0-4ubuntu2~24.04) 14.2.0", {}, True),
        ("gcc (GCC) 13.3.1 20240611 (Red Hat 13.3.1-2)", {}, False),
        ("Ubuntu clang version 18.1.3 (1ubuntu1)", {}, True),
        ("clang version 17.0.6", {}, False),
        ("gcc (GCC) 14.2.0", {"CC": "ccache gcc-12 -O2"}, False),
        ("gcc (GCC) 14.2.0", {"NVCC_APPEND_FLAGS": "-ccbin gcc-12"}, False),
        ("gcc (GCC) 14.2.0", {"NVCC_PREPEND_FLAGS": "-allow-unsupported-compiler"}, False),
    ],
)
def test_host_compiler(machine, banner, variables, fires):
    machine.program(machine.bin / "gcc", f"echo '{banner}'")
    machine.program(machine.bin / "gcc-12", "echo 'gcc-12 (Debian 12.2.0-14) 12.2.0'")
    report = machine.report(CUDA_HOME=machine.toolkit("12.4"), **variables)
    assert problems(report) == ({"host-compiler-too-new": "warning"} if fires else {})


def test_a_compiler_that_hangs_costs_only_its_version(machine):
    machine.program(machine.bin / "gcc", "sleep 100")
    report = machine.report(seconds=2, CUDA_HOME=machine.toolkit("13.0"))
    assert (report.toolchain.home_nvcc.version, report.toolchain.host_compiler.version) == ("13.0.1", None)
    assert problems(report) == {"probe-failed": "warning"}


@pytest.mark.parametrize(
    ("value", "code"),
    [
        ("8.0;9.0a", None),
        ("7.5+PTX", None),
        ("8.0 8.6", "target-variable-misses-gpu"),
        ("8.0,9.0", "target-variable-invalid"),
        ("fast", "target-variable-invalid"),
    ],
)
def test_target_variable(torch_machine, value, code):
    torch_machine.install_driver()
    assert problems(torch_machine.report(TORCH_CUDA_ARCH_LIST=value)) == ({code: "warning"} if code else {})


def test_no_fix_puts_another_python_first_on_path(machine):
    old, base = machine.toolkit("12.8"), machine.directory / "miniforge3"
    machine.toolkit("13.0").rename(base)
    report = machine.report(CUDA_HOME="/nowhere", PATH=f"{machine.bin}:{base}/bin")
    assert finding(report, "cuda-home-invalid").fix == f"export CUDA_HOME={base}"
    fix = finding(machine.report(CUDA_HOME=base, PATH=on_path(machine, old)), "nvcc-mismatch").fix
    assert "export PATH" not in fix and "take the other nvcc off PATH" in fix


def test_a_compiler_cache_is_no_toolkit(machine):
    home = machine.toolkit("13.0")
    link = machine.program(machine.directory / "usr/lib/ccache/nvcc", f'exec {home}/bin/nvcc "$@"')
    report = machine.report(CUDA_HOME="/nowhere", PATH=f"{link.parent}:{home}/bin")
    assert finding(report, "cuda-home-invalid").fix.startswith(f"export CUDA_HOME={home}\n")
