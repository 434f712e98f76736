"""HTML pages, each beside the JSON of the same command, which reads and reports as much.

The wheels are those of `corpus/` in the inputs.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import CUSPECT, Job, Peer

TRACES = Path(__file__).parent.parent / "tests" / "data" / "traces"

_ALL_ROWS = ("--top", "1000000")
_WHEELS = {
    "torchvision": ("torchvision-*.whl",),
    "torch": ("torch-*.whl",),
    "16,000 cubins": ("flashinfer_cubin-*.whl",),
    "torch, cuBLAS, cuDNN and cubins": (
        "torch-*.whl",
        "nvidia_cublas-*.whl",
        "nvidia_cudnn*.whl",
        "flashinfer_cubin-*.whl",
    ),
}


def jobs(inputs: Path, scratch: Path) -> Iterator[Job]:
    for name, patterns in _WHEELS.items():
        if wheels := [str(path) for pattern in patterns for path in sorted(inputs.glob(f"corpus/{pattern}"))]:
            yield _job(f"check, {name}", ["check", *wheels], f"check_binaries({wheels})")
            yield _job(f"size, {name}", ["size", *wheels], f"measure_size({wheels})")
    before, after = str(TRACES / "baseline"), str(TRACES / "current")
    for name, path in (("6 units", after), ("a heavy unit", str(TRACES / "heavy.cu.o.json.xz"))):
        words = ["trace", "report", path, "--tree", *_ALL_ROWS]
        yield _job(f"trace report, {name}", words, f"report_traces({path!r}, top=None, tree=True)")
    words = ["trace", "diff", before, after, *_ALL_ROWS]
    yield _job("trace diff, 6 units", words, f"diff_traces({before!r}, {after!r}, top=None)")


def _job(name: str, words: list[str], call: str) -> Job:
    api = f"import cuspect; cuspect.to_html(cuspect.{call})"
    return Job(
        f"HTML of {name}",
        (CUSPECT, *words, "--format", "html"),
        api,
        [Peer("--json", (CUSPECT, *words, "--json"))],
    )
