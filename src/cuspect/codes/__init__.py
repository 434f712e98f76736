"""What each finding means. The TOML files here feed `cuspect explain`, SARIF and the manual."""

from functools import cache
from importlib.resources import files

import msgspec


class Explanation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    summary: str
    detail: str
    fix: str


@cache
def explanations_by_area() -> dict[str, dict[str, Explanation]]:
    sources = sorted((path for path in files(__name__).iterdir() if path.name.endswith(".toml")), key=str)
    return {
        path.name.removesuffix(".toml"): msgspec.toml.decode(path.read_bytes(), type=dict[str, Explanation])
        for path in sources
    }


def explanations() -> dict[str, Explanation]:
    return {code: entry for area in explanations_by_area().values() for code, entry in area.items()}
