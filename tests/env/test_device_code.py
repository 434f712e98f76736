"""Installed device code against this machine's GPUs: an H100 and an A100, with driver 580."""

import shutil

import pytest

from cuspect.arch.drivers import parse_driver
from cuspect.arch.gpus import parse_gpu
from cuspect.check.api import check_binaries
from cuspect.env.diagnoses.gpu_code import device_code
from cuspect.env.diagnoses.readiness import does_not_use_gpu
from cuspect.env.model.report import Device, EnvReport
from cuspect.env.probes.device_code import device_code_gaps
from cuspect.env.probes.screening import screen
from cuspect.fs.archive import ArchiveTree, Member
from cuspect.fs.disk import HostTree
from cuspect.fs.location import Location
from cuspect.fs.source import Source
from cuspect.packages.distributions import Claim, Distribution
from cuspect.packages.inventory import Inventory
from cuspect.packages.profile import Profile
from tests.env.machines import finding, problems
from tests.support import nvcc

APP = Profile("App", ("app",), loads=("app/core.so",))
UNLINKED = ("missing-library", "missing-symbol")
KERNEL = "__global__ void scale(float *x) { *x *= 2; }"
BUILDS = {
    "both": (KERNEL, "-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"),
    "turing": (KERNEL, "-gencode=arch=compute_75,code=sm_75"),
    "hopper": (KERNEL, "-gencode=arch=compute_90a,code=sm_90a"),
    "new ptx": (KERNEL, "-gencode=arch=compute_80,code=[sm_80,compute_80]"),
    "no kernel": ("__device__ int unused;", "-gencode=arch=compute_80,code=sm_80"),
}


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    directory = tmp_path_factory.mktemp("builds")
    for name, (source, *flags) in BUILDS.items():
        (directory / "unit.cu").write_text(source)
        nvcc(
            "-shared",
            "-Xcompiler=-fPIC",
            "--cudart=none",
            *flags,
            "unit.cu",
            "-o",
            name.replace(" ", "-"),
            cwd=directory,
        )
    return {name: directory / name.replace(" ", "-") for name in BUILDS}


@pytest.fixture
def report_on(machine, builds):
    def report(package, visible="0,1", **files):
        (machine.site / package).mkdir(exist_ok=True)
        paths = [machine.site / package / f"{name}.so" for name in files]
        for path, build in zip(paths, files.values(), strict=True):
            shutil.copy(builds[build], path)
        machine.package(package, "1.0", paths)
        found = machine.report(profiles=[APP], CUDA_VISIBLE_DEVICES=visible)
        # This machine has no libc or CUDA runtime for them to link with.
        return found._replace(findings=tuple(f for f in found.findings if f.code not in UNLINKED))

    machine.install_driver()
    return report


def test_what_the_import_loads_must_run(report_on):
    report = report_on("app", core="turing")
    assert problems(report) == {"cannot-run-here": "error"}
    assert all(
        text in finding(report, "cannot-run-here").message
        for text in ("app cannot run here. core.so", "sm_75", "209")
    )


def test_a_hole_beside_code_that_runs_is_a_warning_and_a_special_module_is_nothing(report_on):
    assert problems(report_on("app", core="both", extra="turing")) == {"cannot-run-here": "warning"}
    assert report_on("app", core="both", extra="hopper").findings == ()


def test_a_hole_in_a_package_that_only_came_along_is_a_note(machine, report_on):
    machine.package("tools", "1.0", requires=["app; extra == 'test'"])
    assert problems(report_on("app", core="both", extra="turing")) == {"cannot-run-here": "warning"}
    machine.package("server", "1.0", requires=["app"])
    assert finding(report_on("app", core="both", extra="turing"), "cannot-run-here").severity == "note"
    assert problems(report_on("app", core="turing")) == {"cannot-run-here": "error"}


def test_ptx_that_is_too_new_matters_only_where_no_machine_code_fits(report_on):
    assert "222" in finding(report_on("app", "0", core="new ptx"), "cannot-run-here").message
    assert report_on("app", "1", core="new ptx").findings == ()


def test_the_only_code_of_a_package_is_not_optional(report_on):
    report = report_on("other", old="turing", empty="no kernel")
    assert problems(report) == {"cannot-run-here": "error"}
    assert "ebuild" not in finding(report, "cannot-run-here").fix
    assert does_not_use_gpu("other", "has no code for H100 80GB HBM3 (9.0)") in device_code(report)
    assert report_on("other", old="both", ops_cu118="turing", ops_cu130="both").findings == ()


def test_device_code_is_judged_in_a_tree_that_is_not_on_disk(builds):
    files = {"/site/a/ops.so": builds["turing"].read_bytes()}
    members = [
        (path, Member("file", len(data), lambda data=data: Source.of_bytes(data)))
        for path, data in files.items()
    ]
    package = Distribution("a", "1", "pip", "/site/a-1.dist-info", (), (Claim("/site/a/ops.so", None, ""),))
    inventory = Inventory(ArchiveTree(Location("image.tar"), members), [package], ["/site"])
    [gap] = device_code_gaps(EnvReport(gpus=(Device(0, "H100", "9.0"),)), inventory, [], {}, [])
    assert (gap.path, gap.package, gap.essential, gap.capability) == ("/site/a/ops.so", "a", True, "9.0")


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("gpu", ["7.5", "8.6", "9.0", "12.0"])
@pytest.mark.parametrize("driver", ["570", "580", "620"])
def test_the_screen_passes_only_what_check_passes(builds, build, gpu, driver):
    checked = check_binaries(builds[build], gpus=gpu, driver=driver)
    passes = all(finding.severity != "error" for finding in checked.findings)
    look = screen(HostTree(), str(builds[build]), [parse_gpu(gpu)], parse_driver(driver))
    assert (look not in ("no code", "doubtful")) == passes
