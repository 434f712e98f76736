"""Each plan is held against the real installer and a real import."""

import re
import shutil
import subprocess
import zipfile

import pytest
from packaging import markers

from cuspect import fix_environment
from tests.env.libraries import library
from tests.fix.places import SERIES, moves, problems, torch_files, torch_index
from tests.index.server import make_wheel
from tests.index.stock import BAD, GOOD, TAG
from tests.support import REPOSITORY

INSTALLERS = ("pip", "uv", "uv project", "poetry")


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_plan_works_survives_a_sync_and_is_undone(place, broken, installer):
    before = place.make(installer, broken).state()
    assert not place.runs("import fast")
    plan = place.apply()
    assert moves(plan) == {"fast": ("2.0", "1.1")}
    assert {step["verified"] for step in plan["steps"]} == {"binaries"}
    assert {one["subject"]["name"] for step in plan["steps"] for one in step["settles"]} == {"fast"}
    place.sync()
    assert place.runs("import fast")
    assert place.fix("--undo").returncode == 0
    assert place.state() == before
    assert "nothing to undo" in place.fix("--undo").stderr


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_alone_it_changes_nothing_and_its_commands_run_as_printed(place, broken, installer):
    before = place.make(installer, broken).state()
    plan = place.plan()
    assert (plan["outcome"], problems(plan), place.state()) == ("planned", [], before)
    for step in plan["steps"]:
        subprocess.run(step["command"], shell=True, check=True)
    assert place.runs("import fast")
    assert "Nothing to fix" in place.fix().stdout


@pytest.mark.parametrize("installer", INSTALLERS)
def test_torch_comes_from_its_makers_index_and_nothing_else_does(place, stock, tmp_path, installer):
    stock.plain("helper", "1.0")
    make_wheel(stock.directory, "torch", "2.7.0", torch_files(tmp_path, "2.7.0", None), tag=TAG)
    with torch_index(tmp_path / "makers") as makers:
        for tag, cuda in (("cu118", "11.8"), ("cu128", "12.8")):
            makers.publish("torch", f"2.7.0+{tag}", torch_files(tmp_path, f"2.7.0+{tag}", cuda), ["helper"])
        makers.publish("helper", "9.0")
        place.make(installer, ["torch"])
        plan = place.apply("--torch-index", makers.url)
        place.sync()
    assert moves(plan) == {"torch": ("2.7.0", "2.7.0+cu128"), "helper": (None, "1.0")}
    assert place.runs("import torch.version; assert torch.version.cuda == '12.8'")
    assert not [path for path in makers.asked if "helper" in path]


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_gpu_build_takes_the_place_of_one_that_shares_its_files(place, stock, tmp_path, installer):
    shared = {"onnxruntime/__init__.py": ""}
    provider = library(tmp_path / "libonnxruntime_providers_cuda.so", needs=["libcuda.so.1"])
    make_wheel(stock.directory, "onnxruntime", "1.27.0", shared)
    make_wheel(
        stock.directory, "onnxruntime-gpu", "1.27.0", shared | {f"onnxruntime/capi/{provider.name}": provider}
    )
    plan = place.make(installer, ["onnxruntime"]).apply()
    assert moves(plan) == {"onnxruntime": ("1.27.0", None), "onnxruntime-gpu": (None, "1.27.0")}
    place.sync()
    assert (place.site / "onnxruntime/__init__.py").exists()
    assert not list(place.site.glob("onnxruntime-*"))
    if place.manifest.exists():
        text = place.manifest.read_text()
        assert text.startswith("# Mine.") and "onnxruntime ; sys_platform != 'linux'" in text


def test_what_cannot_be_fixed_is_said_with_the_reason(place, stock):
    stock.torch()
    stock.extension("1.0", BAD, requires=["torch==2.2.0"])
    stock.source("fast", "3.0")
    before = place.make("uv", ["torch"]).install("--no-deps", "fast==1.0").state()
    done = place.fix("--apply", "--yes")
    assert done.returncode == 1
    assert "no release of fast works with torch 2.7.0" in " ".join(done.stdout.split())
    assert place.state() == before


def test_torch_moves_only_if_no_release_of_the_extension_will_do(place, stock):
    stock.torch("2.7.0", GOOD), stock.torch("2.6.0", BAD)
    stock.extension("1.0", BAD, requires=["torch==2.6.0"])
    place.make("uv", ["torch"]).install("--no-deps", "fast")
    assert moves(place.plan()) == {"torch": ("2.7.0", "2.6.0")}
    stock.extension("0.9", GOOD)
    assert moves(place.plan()) == {"fast": ("1.0", "0.9")}


def test_a_plan_never_breaks_what_works(place, stock):
    stock.torch("2.7.0", GOOD), stock.torch("2.6.0", BAD)
    stock.extension("1.0", BAD, requires=["torch==2.6.0"])
    stock.extension("1.0", GOOD, name="other")
    plan = place.make("uv", ["torch", "other"]).install("--no-deps", "fast").plan()
    assert not plan["moves"]
    assert problems(plan) == ["fast"]


def test_a_pin_that_would_break_is_named_unless_its_holder_can_move(place, stock, broken):
    stock.plain("app", "2.0", ["fast>=2"])
    place.make("uv", [*broken, "app"])
    assert place.plan()["broken_pins"] == [{"package": "app", "requirement": "fast>=2"}]
    stock.plain("app", "1.9", ["fast>=1"])
    plan = place.plan()
    assert (moves(plan), plan["broken_pins"]) == ({"app": ("2.0", "1.9"), "fast": ("2.0", "1.1")}, [])


def test_a_package_that_came_from_no_index_is_not_replaced_by_a_namesake(place, stock, broken):
    plan = place.make("uv", ["torch", next(stock.directory.glob("fast-2.0*"))]).plan()
    assert not plan["moves"]
    assert "did not come from an index" in plan["findings"][0]["message"]


def test_a_variable_comes_before_a_package_and_is_only_printed(place, broken, tmp_path, monkeypatch):
    before = place.make("uv", ["torch", "fast==1.1"]).state()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    library(tmp_path / "old" / "libc10.so")
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "old" / "libc10.so"))
    assert not place.runs("import fast")
    plan = place.plan("--apply", "--yes")
    assert "unset LD_PRELOAD" in [step["command"] for step in plan["steps"]]
    assert not any(step["automatic"] for step in plan["steps"])
    assert (plan["outcome"], place.state()) == ("planned", before)
    assert place.fix("--apply", "--yes").returncode == 1


def test_a_release_that_would_leave_its_kernels_out_is_passed_over(place, stock):
    stock.torch()
    listing = 'PAIRS = [(parse("0.15.0"), parse("2.9.1")), (parse("0.13.0"), parse("2.7.0"))]\n'
    for version, symbol in (("0.13.0", GOOD), ("0.15.0", GOOD), ("0.18.0", BAD)):
        with zipfile.ZipFile(stock.extension(version, symbol, name="torchao")) as wheel:
            files = {name: wheel.read(name) for name in wheel.namelist() if name.endswith(".so")}
        make_wheel(stock.directory, "torchao", version, files | {"torchao/__init__.py": listing}, tag=TAG)
    assert moves(place.make("uv", ["torch", "torchao"]).plan()) == {"torchao": ("0.18.0", "0.13.0")}


def test_the_parts_of_a_project_get_one_release(place, stock):
    for name, version in (("", "2.22.0"), ("", "2.21.0"), ("-cu12", "2.21.0")):
        stock.plain(f"transformer-engine{name}", version)
    place.make("uv", ["transformer-engine", "transformer-engine-cu12"])
    assert moves(place.plan()) == {"transformer-engine": ("2.22.0", "2.21.0")}
    stock.plain("transformer-engine-cu12", "2.22.0")
    assert moves(place.plan()) == {"transformer-engine-cu12": ("2.21.0", "2.22.0")}


def test_the_manual_names_every_option(place):
    options = set(re.findall(r"--[a-z-]+", place.fix("--help").stdout)) - {"--help", "--json", "--format"}
    page = (REPOSITORY / "docs" / "fix.md").read_text()
    assert [option for option in options if f"`{option}" not in page] == []


def test_a_project_with_source_among_its_requirements_and_an_extra(place, stock, broken, tmp_path):
    wheel = make_wheel(tmp_path / "legacy-1.0", "legacy", "1.0")
    (wheel.parent / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    (wheel.parent / "backend.py").write_text(
        "import shutil\ndef build_wheel(to, *_, **__):\n"
        f" shutil.copy({wheel.name!r}, to)\n return {wheel.name!r}"
    )
    shutil.make_archive(stock.directory / "legacy-1.0", "gztar", tmp_path, "legacy-1.0")
    place.make("uv project", ["torch", "legacy"], '[project.optional-dependencies]\nspeed = ["fast"]\n')
    assert moves(place.install("fast").apply()) == {"fast": ("2.0", "1.1")}
    assert 'speed = ["fast==1.1"]' in place.manifest.read_text()
    assert place.runs("import fast, legacy")


def test_what_only_the_installer_refuses_is_not_blamed_on_the_releases(place, stock, broken):
    stock.plain("app", "1.0", ["fast>=2"])
    plan = place.make("uv project", [*broken, "app"]).plan()
    assert not plan["moves"] and "fast==1.1 does not do: uv says" in plan["findings"][0]["message"]


def test_a_login_is_used_and_never_printed(place, broken, index):
    place.make("pip", broken)
    index.login = "me:s3cret"
    done = place.fix("--apply", "--yes", "--index-url", index.url.replace("//", "//me:s3cret@"))
    assert place.runs("import fast")
    assert "s3cret" not in done.stdout + done.stderr


def test_an_index_that_fails_gives_no_plan(place, broken, index):
    place.make("uv", broken)
    index.status = 403
    done = place.fix()
    assert (done.returncode, done.stdout) == (2, "")


def test_a_project_takes_no_index_that_its_next_sync_would_not_know(place, broken, index):
    done = place.make("uv project", broken).fix("--index-url", index.url)
    assert done.returncode == 2 and "pyproject.toml" in done.stderr


def thing_for_two_majors(stock, maker_of_12):
    """`thing` stands on `libthing`, whose build for CUDA 13 has no code for an A100."""
    torch = torch_files(stock.directory.parent, "2.7.0", "12.8")
    make_wheel(stock.directory, "torch", "2.7.0", torch, tag=TAG)
    for major, targets, maker in ((13, "100", "Acme"), (12, "80", maker_of_12)):
        headers = f"Author: {maker}\n"
        part = stock.extension("1.0", name="libthing", targets=targets)
        with zipfile.ZipFile(part) as archive:
            files = {name: archive.read(name) for name in archive.namelist() if "-info/" not in name}
        part.unlink()
        make_wheel(stock.directory, f"libthing-cu{major}", "1.0", files, ["torch"], TAG, headers)
        stock.plain("bindings", f"{major}.0")
        requires = [f"libthing-cu{major}==1.0", f"bindings=={major}.*"]
        stock.plain(f"thing-cu{major}", "1.0", requires, headers=headers)
    return ["torch==2.7.0", "thing-cu13"]


@pytest.mark.parametrize("installer", INSTALLERS)
def test_packages_that_are_named_for_a_major_move_together(place, stock, installer):
    plan = place.make(installer, thing_for_two_majors(stock, "Acme")).apply()
    old, new = ("1.0", None), (None, "1.0")
    renamed = {"thing-cu13": old, "libthing-cu13": old, "thing-cu12": new, "libthing-cu12": new}
    assert moves(plan) == renamed | {"bindings": ("13.0", "12.0")}
    place.sync()
    assert place.runs("import thing_cu12, libthing")


def test_a_stranger_under_the_other_majors_name_is_not_taken(place, stock):
    plan = place.make("pip", thing_for_two_majors(stock, "Mallory")).plan()
    assert (moves(plan), problems(plan)) == ({}, ["libthing-cu13"])


@pytest.mark.parametrize("installer", ["uv project", "poetry"])
def test_markers_are_read_for_the_projects_python_and_not_for_ours(place, broken, monkeypatch, installer):
    lines = [f"fast ; python_version == '{SERIES}'", "fast==1.0 ; python_version == '3.99'"]
    place.make(installer, [broken[0], *lines])
    ours = markers.default_environment() | {"python_version": "3.99", "python_full_version": "3.99.0"}
    monkeypatch.setattr(markers, "default_environment", ours.copy)
    plan = fix_environment(place.prefix, gpus="A100", driver="580", torch_index=None, apply=True)
    assert (plan.outcome, place.runs("import fast")) == ("applied", True)
    assert lines[1] in place.manifest.read_text()


def test_a_pip_without_a_dry_run_is_named(place, broken):
    [record] = place.make("pip", broken).site.glob("pip-*.dist-info")
    (record.rename(record.with_name("pip-22.0.2.dist-info")) / "METADATA").write_text(
        "Name: pip\nVersion: 22.0.2\n"
    )
    assert "-m pip install --upgrade pip" in place.plan()["findings"][0]["message"]


def test_an_installer_that_prints_more_than_its_answer(place, broken):
    place.make("pip", broken)
    spoil = "open(sys.argv[sys.argv.index('--report') + 1], 'a').write('Hello')"
    (place.site / "hook.pth").write_text(
        f"import atexit, sys; '--report' in sys.orig_argv and atexit.register(lambda: {spoil})\n"
    )
    assert "pip gave an answer that is not JSON" in place.plan()["findings"][0]["message"]


@pytest.mark.parametrize(("installer", "own"), [("uv", "UV_DEFAULT_INDEX"), ("pip", "PIP_INDEX_URL")])
def test_the_installer_is_told_of_an_index_that_only_the_other_one_has(
    place, broken, index, monkeypatch, installer, own
):
    place.make(installer, broken)
    monkeypatch.delenv(own)
    monkeypatch.setenv("HTTPS_PROXY", f"http://{index.host}")  # The public index is out of reach.
    plan = place.apply()
    assert place.runs("import fast")
    assert f"--index-url {index.url}" in plan["steps"][0]["command"]


def test_an_installed_package_with_a_bound_that_is_no_longer_valid(place, stock):
    stock.torch()
    stock.extension("2.0", BAD)
    [metadata] = place.make("uv", ["fast"]).site.glob("fast-*/METADATA")
    metadata.write_text(metadata.read_text().replace("Dist: torch", "Dist: torch (>=1.9.*)"))
    assert problems(place.plan()) == ["fast"]


def test_uv_goes_past_an_extra_index_of_pips_as_pip_would(place, broken, monkeypatch, tmp_path):
    place.make("uv", broken)
    (tmp_path / "extra/fast").mkdir(parents=True)
    (tmp_path / "extra/fast/index.html").write_text('<a href="fast-0.1-py3-none-any.whl">old</a>')
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", (tmp_path / "extra").as_uri())
    place.apply()
    assert place.runs("import torch, fast")
