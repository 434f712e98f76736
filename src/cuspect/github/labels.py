"""The fixed set of labels that triage applies. No text of an issue ever becomes a label."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from cuspect.arch.gpus import PRODUCTS
from cuspect.arch.targets import Capability
from cuspect.codes import explanations


class Label(NamedTuple):
    name: str
    colour: str
    description: str


class Engine(NamedTuple):
    """`spelling` finds it in any form's options. `packages` betray it in a report."""

    key: str
    title: str
    spelling: str
    packages: tuple[str, ...] = ()


ENGINES = (
    Engine("vllm", "vLLM", "vllm", ("vllm",)),
    Engine("sglang", "SGLang", "sglang", ("sglang",)),
    Engine("tensorrt-llm", "TensorRT-LLM", "t(ensor)?rt.?llm", ("tensorrt-llm",)),
    # These are installed nearly everywhere, so only an answer names them.
    Engine("pytorch", "PyTorch", "pytorch"),
    Engine("jax", "JAX", "jax"),
)

NEEDS_REPORT = Label("needs-environment", "fbca04", "Waiting for the output of cuspect env")


def hardware_options() -> list[str]:
    """One for each GPU of the table, newest first."""
    return [
        f"SM{capability.number} ({', '.join(products[:4])})"
        for capability, products in reversed(PRODUCTS.items())
        if products
    ]


def gpu_labels(capabilities: Iterable[Capability]) -> set[Label]:
    known = {capability.canonical for capability in capabilities} & PRODUCTS.keys()
    return {Label(f"gpu:sm{gpu.number}", "76b900", ", ".join(PRODUCTS[gpu])) for gpu in known}


def choice_labels(choice: str) -> set[Label]:
    """The GPUs and engines that an option of a dropdown names."""
    numbers = re.findall(r"\bsm[_ ]?([0-9]{2,3})[af]?\b", choice, re.IGNORECASE)
    named = (engine for engine in ENGINES if re.search(rf"\b{engine.spelling}\b", choice, re.IGNORECASE))
    return gpu_labels(Capability.of(int(number)) for number in numbers) | set(map(_engine_label, named))


def package_labels(packages: Iterable[str]) -> set[Label]:
    installed = {package.lower().replace("_", "-") for package in packages}
    return {_engine_label(engine) for engine in ENGINES if installed.intersection(engine.packages)}


def diagnosis_label(code: str) -> Label:
    return Label(f"diagnosis:{code}"[:50], "d93f0b", explanations()[code].summary)


def _engine_label(engine: Engine) -> Label:
    return Label(f"engine:{engine.key}", "1d76db", f"Concerns {engine.title}")
