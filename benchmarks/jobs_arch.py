"""`arch convert`, `explain`, `plan` and `lint`. The large input is PyTorch's source, as `pytorch-tree`."""

from pathlib import Path

from benchmarks.harness import BARE_PYTHON, CUSPECT, Job, Peer

LIST = "7.5 8.0 8.6 9.0a 10.0 12.0+PTX"
FLEET = ["A100", "B300", "Thor"]
PROJECT = {
    "Dockerfile": f'FROM nvidia/cuda:13.0.1-devel-ubuntu24.04\nENV TORCH_CUDA_ARCH_LIST="{LIST}"\n',
    "CMakeLists.txt": "project(demo CUDA)\nset(CMAKE_CUDA_ARCHITECTURES 80-real 90a-real 120)\n",
    "build.sh": "nvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 a.cu\n",
    "README.md": "Some words about the project.\n" * 200,
    **{f"module_{number}.py": "def work(value):\n    return value + 1\n" * 200 for number in range(16)},
}


def jobs(inputs, scratch):
    for name, text in (("a list", LIST), ("ten times the entries", " ".join([LIST] * 10))):
        yield Job(
            f"`arch convert`, {name}",
            [CUSPECT, "arch", "convert", text, "--from", "torch", "--to", "cmake"],
            f"from cuspect import convert_list\nconvert_list({text!r}, source='torch', to='cmake')",
            [Peer("`python -c pass`", BARE_PYTHON, 0.2)],
        )
    yield Job(
        "`arch explain`, a list",
        [CUSPECT, "arch", "explain", LIST, "--toolkit", "13.0"],
        f"from cuspect import explain_targets; explain_targets({LIST!r}, toolkit='13.0')",
    )
    for name, fleet in (("three GPUs", FLEET), ("thirty GPUs", FLEET * 10), ("a release", [])):
        yield Job(
            f"`arch plan`, {name}",
            [CUSPECT, "arch", "plan", "--toolkit", "13.0", *(f"--gpu={gpu}" for gpu in fleet)],
            f"from cuspect import plan_targets; plan_targets({fleet!r}, toolkit='13.0')",
        )
    for copies in (1, 100, 1000):
        yield _lint(f"{copies * len(PROJECT):,} files", _tree(scratch / str(copies), copies))
    if (inputs / "pytorch-tree").is_dir():
        yield _lint("PyTorch's tree", inputs / "pytorch-tree")


def _lint(name: str, tree: Path) -> Job:
    return Job(
        f"`arch lint`, {name}",
        [CUSPECT, "arch", "lint", "--toolkit", "13.0"],
        "from cuspect import lint_target_lists; lint_target_lists(toolkit='13.0')",
        directory=tree,
    )


def _tree(root: Path, copies: int) -> Path:
    for copy in range(copies):
        (root / str(copy)).mkdir(parents=True)
        for name, text in PROJECT.items():
            (root / str(copy) / name).write_text(text)
    return root
