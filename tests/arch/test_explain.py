"""`arch explain`, mostly on lists that public bug reports were about."""

import pytest

from cuspect.arch.explain import explain_targets
from tests.support import cuspect, cuspect_json


def flags(sass="", ptx=""):
    codes = [(name, "sm") for name in sass.split()] + [(name, "compute") for name in ptx.split()]
    return " ".join(f"-gencode arch=compute_{name},code={kind}_{name}" for name, kind in codes)


@pytest.mark.parametrize(
    ("text", "toolkit", "gpu", "verdict", "driver"),
    [
        (flags("80 86 90"), "12.4", "12.0", "fails", None),
        (flags("80 86 90", "90"), "12.4", "12.0", "jit", 570),
        (flags("86", "90a"), "12.8", "12.0", "fails", None),
        (flags("80 90"), "12.9", "8.7", "fails", None),
        (flags("80 90"), "13.2", "8.7", "native", 595),
        (flags("75 80", "80"), "12.9", "9.0", "jit", 575),
        (flags("75 80", "80"), "12.9", "8.0", "native", 525),
        (flags("100f"), "12.9", "10.7", "native", 615),
        (flags("101a"), "12.9", "11.0", "native", 570),
    ],
)
def test_which_gpus_are_served_and_from_which_driver(text, toolkit, gpu, verdict, driver):
    [served] = [each for each in explain_targets(text, toolkit=toolkit).gpus if str(each.capability) == gpu]
    assert (served.verdict, served.oldest_driver) == (verdict, driver)


@pytest.mark.parametrize(
    ("text", "toolkit", "code", "severity", "words"),
    [
        (flags("86", "90a"), "12.8", "arch-specific-fallback", "warning", ["code=compute_90"]),
        (flags("70"), "13.0", "arch-unbuildable-target", "error", ["sm_75", "CUDA 12.9"]),
        (flags("103"), "12.8", "arch-unbuildable-target", "error", ["needs CUDA 12.9", "write sm_100,"]),
        (flags("110"), "12.9", "arch-unbuildable-target", "error", ["write sm_101"]),
        (flags("101a"), "13.0", "arch-unbuildable-target", "error", ["write sm_110a"]),
        (flags("120"), "12.4", "arch-unbuildable-target", "error", ["compute_90 PTX"]),
        ("TORCH_CUDA_ARCH_LIST=10.1", "12.8", "arch-fragile-spelling", "warning", ["CUDA 13", "code=sm_101"]),
        ("TORCH_CUDA_ARCH_LIST=11.0", "12.8", "arch-unbuildable-target", "error", ["write 10.1"]),
        ("-arch=sm_100f", "12.9", "arch-extra-ptx", "note", ["plain compute_100", "code=sm_100f"]),
        ("11.0f", "13.0", "arch-lone-family", "warning", ["write 11.0a"]),
        ("10.0 10.0f", "13.0", "arch-rejected-pair", "error", ["sm_100 and sm_100f"]),
        ("8.0", "14.0", "arch-beyond-table", "note", ["facts of 13.5"]),
    ],
)
def test_findings(text, toolkit, code, severity, words):
    [finding] = explain_targets(text, toolkit=toolkit).findings
    assert (finding.code, finding.severity) == (code, severity)
    assert all(word in f"{finding.message} {finding.fix}" for word in words), finding


@pytest.mark.parametrize(
    "text", ["8.0 9.0a 10.0f 12.0+PTX", "90a;100a-real;120", "all", flags("90a 90", "90")]
)
def test_healthy_lists_get_no_finding(text):
    assert explain_targets(text, toolkit="13.0").findings == ()


@pytest.mark.parametrize(("toolkit", "best"), [("12.9", "sm_101a"), ("13.0", "sm_110a")])
def test_a_gpu_is_explained_for_the_toolkit(toolkit, best):
    gpu = cuspect_json("arch", "explain", "jetson", "thor", "--toolkit", toolkit)["gpu"]
    assert (gpu["native"][0], gpu["first_toolkit"]) == (best, "12.8")


def test_a_dropped_gpu_names_its_last_toolkit():
    done = cuspect("arch", "explain", "V100", "--toolkit", "13.0")
    assert done.returncode == 1
    assert "CUDA 12.9 or older" in done.stdout


def test_an_unknown_product_is_not_taken_for_a_list():
    assert "did you mean H100?" in cuspect("arch", "explain", "H1000").stderr


def test_the_toolkit_comes_from_the_settings(tmp_path):
    (tmp_path / "cuspect.toml").write_text('toolkit = "12.6"\n')
    result = cuspect_json("arch", "explain", "7.0+PTX", cwd=tmp_path)
    assert result["toolkit"] == {"version": "12.6", "origin": "settings"}
    assert (result["oldest_driver"], result["oldest_driver_for_jit"]) == (525, 555)


def test_no_stand_in_is_offered_that_the_dialect_would_turn_into_something_else():
    [finding] = explain_targets("10.3", source="flashinfer", toolkit="12.8").findings
    assert finding.fix == "use a newer toolkit"
