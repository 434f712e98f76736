"""GPUs, found by product name or capability."""

import re
from functools import cache
from typing import NamedTuple

from cuspect.arch import catalogue
from cuspect.arch.existence import exists, nearest_target
from cuspect.arch.targets import Capability, Target
from cuspect.errors import UsageError

_OPTIONAL_WORDS = {"nvidia", "geforce", "tesla", "jetson", "dgx"}
_OTHER_MAKERS = {"amd", "apple", "arc", "intel", "radeon"}


class Gpu(NamedTuple):
    """`name` is the product that the user asked about, or else the best-known one."""

    capability: Capability
    name: str

    @property
    def known(self) -> bool:
        """False for a GPU that the table lacks, to which only the general rules apply."""
        return self.capability.canonical in PRODUCTS

    @property
    def label(self) -> str:
        return f"{self.name} ({self.capability})" if self.name else str(self.capability)


PRODUCTS = {Capability.of(number): products for number, _, products in catalogue.GPU_ROWS}
GENERATIONS = {Capability.of(number): generation for number, generation, _ in catalogue.GPU_ROWS}


def gpu_of(capability: Capability) -> Gpu:
    return Gpu(capability, next(iter(PRODUCTS.get(capability.canonical, ())), ""))


def known_gpus() -> list[Gpu]:
    """One GPU for each capability that has a product."""
    return [gpu_of(capability) for capability, products in PRODUCTS.items() if products]


def gpus_in_use_today() -> list[Gpu]:
    return [gpu_of(Capability.of(number)) for number in catalogue.IN_USE_TODAY]


def family_members(capability: Capability) -> list[Capability]:
    """The known GPUs that an `f` image for this capability runs on."""
    image = Target("sass", capability, "f")
    return [member for member in PRODUCTS if image.runs_on(member)]


def parse_gpu(text: str) -> Gpu:
    """Read `h100`, `RTX 5090`, `NVIDIA A100-SXM4-80GB`, `Hopper`, `9.0`, `90` or `sm_90`."""
    try:
        capability = Target.parse(text).capability
    except UsageError:
        return _by_name(text)
    if capability.major == 1 and "." not in text:
        raise UsageError(f"'{text}' is not a GPU; did you mean {capability.number}.0?")
    if not exists(target := Target("sass", capability)):
        raise UsageError(f"no GPU has capability {capability}; did you mean {nearest_target(target).dotted}?")
    return gpu_of(capability)


def gpus_named(text: str) -> list[Gpu]:
    """The GPUs that a product's or a generation's name may stand for."""
    words = _words(text)
    if _OTHER_MAKERS.intersection(words):
        return []
    # The most specific product wins: "Orin Nano" over "Nano", and "RTX 5000 Ada" over "RTX 50xx".
    matches = [
        (_specificity(product), capability, product)
        for capability, product, parts in _products()
        if all(any(_fits(part, word) for word in words) for part in parts)
    ]
    if not matches:
        generation = [gpu for gpu in known_gpus() if words == [GENERATIONS[gpu.capability].lower()]]
        return [gpu for gpu in generation if gpu.capability.number not in catalogue.JETSON]
    best = max(score for score, _, _ in matches)
    found = {capability: product for score, capability, product in matches if score == best}
    return [Gpu(capability, _display_name(product, text)) for capability, product in found.items()]


def _by_name(text: str) -> Gpu:
    found = gpus_named(text)
    if len(found) > 1:
        raise UsageError(f"'{text}' could be several GPUs: {', '.join(gpu.label for gpu in found)}")
    if not found:
        raise UsageError(f"unknown GPU '{text}'; {_suggestion(text)}give its compute capability, such as 9.0")
    return found[0]


@cache
def _products() -> list[tuple[Capability, str, list[str]]]:
    return [
        (capability, name, _words(name))
        for capability, names in PRODUCTS.items()
        for name in (*names, *catalogue.OTHER_NAMES.get(capability.number, ()))
    ]


def _display_name(product: str, text: str) -> str:
    is_series = "xx" in product or product.startswith(("RTX", "Quadro"))
    if not is_series:
        return product
    return " ".join(text.upper().split() if text.islower() else text.split())


def _words(text: str) -> list[str]:
    spaced = re.sub(r"(?<=[rg]tx)|(?<=rtxpro)|(?<=\d)(?=ti\b|ada|super|nvl|sxm|pcie|d\b)", " ", text.lower())
    spaced = re.sub(r"(?<=[rg]tx) +(\d\d)\b", r" \1xx", spaced)  # "RTX 40" is the series
    return [word for word in re.findall(r"[a-z0-9]+", spaced) if word not in _OPTIONAL_WORDS]


def _fits(part: str, word: str) -> bool:
    if "xx" not in part:
        return part == word
    # Workstation cards such as the RTX 5000 share digits with a GeForce series, but no generation.
    series = re.sub("x+$", lambda run: r"\d" * len(run[0]), part)
    is_member = bool(re.fullmatch(series, word)) and not (word.isdigit() and word.endswith("00"))
    return is_member or word == part


def _specificity(product: str) -> tuple[int, bool]:
    return len(_words(product)), "xx" not in product


def _suggestion(text: str) -> str:
    from difflib import get_close_matches

    if card := re.fullmatch(r"rtx (\d[05]00)", " ".join(_words(text))):  # several generations share these
        return f"write its full name, such as RTX {card[1]} Ada or RTX PRO {card[1]}, or "
    names = {product.lower(): product for _, product, _ in _products() if "xx" not in product}
    close = get_close_matches(text.lower(), names, n=1)
    return f"did you mean {names[close[0]]}? Or " if close else ""
