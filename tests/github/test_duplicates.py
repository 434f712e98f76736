import pytest

from cuspect.github.duplicates import find_duplicates
from cuspect.github.event import Issue, Named

NO_IMAGE = "CUDA error: no kernel image is available for execution on the device"
UNOPENED = "ImportError: {}: cannot open shared object file: No such file or directory"


def similar(ours, theirs):
    return bool(find_duplicates(Issue(9, body=ours), (), [Issue(1, body=theirs)]))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (f"RuntimeError: {NO_IMAGE}", f"(Worker pid=71) ERROR 03-04 torch.AcceleratorError: {NO_IMAGE}\r\n"),
        (
            "ImportError: /home/a/venv/lib/x.so: undefined symbol: _ZN3c104cuda9SetDeviceEi",
            "OSError: /opt/conda/y.so: undefined symbol: _ZN3c104cuda9SetDeviceEi",
        ),
        (
            "RuntimeError: head size 96 is unsupported at 0x7f3a in /a/b/run.cu:41",
            "> `RuntimeError: head size 80 is unsupported at 0x55aa in /c/run.cu:57`",
        ),
        ("failed with CUBLAS_STATUS_NOT_SUPPORTED", "error: CUBLAS_STATUS_NOT_SUPPORTED"),
    ],
)
def test_the_same_error_on_another_machine(ours, theirs):
    assert similar(ours, theirs)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (UNOPENED.format("libcudart.so.12"), UNOPENED.format("libcublas.so.12")),
        ("ImportError: x.so: undefined symbol: one", "ImportError: x.so: undefined symbol: two"),
        ("ModuleNotFoundError: No module named 'a'", "ModuleNotFoundError: No module named 'b'"),
        (
            "nvcc fatal   : Unsupported gpu architecture 'compute_120'",
            "nvcc fatal   : Unsupported gpu architecture 'compute_35'",
        ),
        ("CalledProcessError: Command 'ninja' returned non-zero exit status 1.",) * 2,
        ("error: subprocess-exited-with-error\nERROR: Failed building wheel for ours",) * 2,
        ("except RuntimeError: pass\nTraceback (most recent call last):",) * 2,
        ("", ""),
    ],
)
def test_different_or_generic_errors_are_no_match(ours, theirs):
    assert not similar(ours, theirs)


def test_findings_match_and_rank_but_do_not_outweigh_another_error():
    label = [Named("diagnosis:a-code")]
    others = [
        Issue(1, body="error [a-code]"),
        Issue(2, body=NO_IMAGE),
        Issue(3, body=NO_IMAGE, labels=label),
        Issue(4, body=UNOPENED.format("liba.so"), labels=label),
        Issue(9, body=NO_IMAGE),
        Issue(10, body=NO_IMAGE),
    ]
    assert [match.number for match in find_duplicates(others[4], {"a-code"}, others)] == [3, 2, 1]
    assert find_duplicates(others[4], {"a-code"}, [Issue(1, body="a-code-too"), others[3]]) == ()
