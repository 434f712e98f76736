"""What cuspect says a list embeds, against what the real nvcc and CMake build from it."""

import shlex
import subprocess

import pytest

from cuspect.arch.convert import convert_list
from cuspect.arch.dialects import NVCC as NVCC_DIALECT
from cuspect.arch.explain import explain_targets
from cuspect.arch.plan import plan_targets
from cuspect.arch.review import build_errors
from cuspect.arch.toolkits import parse_toolkit
from tests.support import CUDA_HOME, NVCC, cuspect_json, nvcc, run

CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.24)
project(probe CUDA)
add_library(probe STATIC kernel.cu)
"""


@pytest.fixture
def kernel(tmp_path):
    path = tmp_path / "kernel.cu"
    path.write_text("__global__ void fill(int *out) { *out = 1; }\n")
    return path


def embedded(path):
    [file] = cuspect_json("ls", path)["files"]
    return sorted(image["target"] for image in file["images"])


def compiled(kernel, flags):
    nvcc("-c", kernel, "-o", kernel.with_suffix(".o"), *shlex.split(flags))
    return embedded(kernel.with_suffix(".o"))


def fails_to_compile(kernel, flags):
    command = [NVCC, "-c", kernel, "-o", kernel.with_suffix(".o"), *shlex.split(flags)]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


@pytest.mark.parametrize(
    "flags",
    [
        "-arch=sm_90a",
        "-arch=compute_100f",
        "-arch=compute_80 -code=sm_86,compute_80 -gencode arch=compute_100f,code=[sm_103,compute_100f]",
    ],
)
def test_explain_lists_the_images_that_nvcc_embeds(kernel, flags):
    images = explain_targets(flags, toolkit="13.5").images
    assert compiled(kernel, flags) == sorted(str(image.target) for image in images)


def test_a_converted_list_builds_the_same_with_nvcc_and_cmake(kernel):
    expected = ["compute_80", "sm_120f", "sm_80", "sm_90a"]
    text, folder = "8.0+PTX 9.0a 12.0f", kernel.parent
    assert compiled(kernel, convert_list(text, source="torch", to="nvcc").value) == expected

    (folder / "CMakeLists.txt").write_text(CMAKE_LISTS)
    settings = {
        "ARCHITECTURES": convert_list(text, source="torch", to="cmake").value,
        "COMPILER": NVCC,
        "FLAGS": f"-L{CUDA_HOME / 'lib'}",
        "COMPILER_WORKS": "ON",
    }
    run(
        "cmake",
        "-GNinja",
        "-Bbuild",
        *(f"-DCMAKE_CUDA_{name}={value}" for name, value in settings.items()),
        cwd=folder,
    )
    run("cmake", "--build", "build", cwd=folder)
    assert embedded(folder / "build" / "libprobe.a") == expected


def test_a_plan_builds_and_serves_its_fleet(kernel):
    plan = plan_targets(["A100", "B300", "Thor"], toolkit="13.5")
    assert compiled(kernel, plan.value) == sorted(map(str, plan.images))
    [file] = cuspect_json("check", kernel.with_suffix(".o"), "--gpu=A100", "--gpu=B300", "--gpu=Thor")[
        "files"
    ]
    assert [gpu["verdict"] for gpu in file["gpus"]] == ["native"] * 3


@pytest.mark.parametrize(
    "flags",
    [
        "-gencode arch=compute_70,code=sm_70",
        "-gencode arch=compute_101,code=sm_101",
        "-gencode arch=compute_86,code=sm_80",
        "-gencode arch=compute_80,code=compute_86",
        "-gencode arch=compute_90a,code=sm_100a",
        "-gencode arch=compute_100f,code=sm_120",
        "-gencode arch=compute_100,code=sm_100 -gencode arch=compute_100f,code=sm_100f",
        "-gencode arch=compute_103,code=sm_103 -gencode arch=compute_100f,code=sm_103",
        "-gencode arch=compute_100a,code=sm_100a -gencode arch=compute_100f,code=sm_100f",
        "-arch=all-major -gencode arch=compute_100f,code=sm_100f",
        "-gencode arch=compute_80,code=sm_80,compute_80",
        "-arch=sm_80 -code=sm_80",
        "-code=sm_80",
        "--arch=sm_80",
        "-arch=sm_90f",
    ],
)
def test_errors_are_found_exactly_where_nvcc_stops(kernel, flags):
    toolkit = parse_toolkit("13.5")
    flaws = build_errors(NVCC_DIALECT.read(flags).expanded(toolkit), NVCC_DIALECT, toolkit)
    assert any(flaw.finding.severity == "error" for flaw in flaws) == bool(fails_to_compile(kernel, flags))


def test_the_shorthand_breaks_hopper_instructions_and_the_fix_mends_them(kernel):
    kernel.write_text('__global__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }\n')
    [finding] = explain_targets("-arch=sm_90a", toolkit="13.5").findings
    assert finding.code == "arch-extra-ptx"
    assert "sm_90'" in fails_to_compile(kernel, "-arch=sm_90a")
    assert compiled(kernel, finding.fix) == ["sm_90a"]
