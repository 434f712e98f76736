"""The CUDA release that a file ties a list to."""

import re
from bisect import bisect_right

from cuspect.arch.versions import Version
from cuspect.lint.blocks import enclosing_lines, is_branch, sibling_keys
from cuspect.lint.source import Site, Source

_RELEASE = r"(1[0-9]\.[0-9])"
_BASE_IMAGE = re.compile(rf"(?im)^FROM (?:--\S+ )*(?:\S*?cuda[:-]?{_RELEASE}\S*devel)?")
_EASYCONFIG_DEPENDENCY = re.compile(rf"""\(["']CUDA["'], *["']{_RELEASE}""")
_YAML_KEY = re.compile(rf"""(?i)[ -]*(?:cuda|ctk)(?:[_-]?ver(?:sion)?)?: *["']?{_RELEASE}""")

_VARIABLE = r"\w*(?:cuda(?:toolkit|_compiler)?_ver(?:sion)?|desired_cuda)\b"
_EQUALS = r"""["}]* +(?:==?|\w*EQUAL) +\W?"""
_IF_EQUAL = re.compile(rf"(?i)\s*(?:el(?:se)?)?if[^\w!]+{_VARIABLE}{_EQUALS}{_RELEASE}\W*(?:then)?")
_CASE = re.compile(rf"(?i)\s*case \W*{_VARIABLE}")
_CASE_LABEL = re.compile(rf"""\s*"?{_RELEASE}[.*"]*\)""")

_MENTION = re.compile(
    r"(?i)\b(?:cuda|ctk|nvcc|cu)(?:[ _-]?(?:toolkit|version|ver))?\W{0,6}(1\d)\.?(\d)?(?!\d)"
)
_NEARBY_ROWS = 4


class Releases:
    def __init__(self, source: Source) -> None:
        self._source = source
        # From each of these places on, the file builds with that release, or with an unknown one.
        self._stages: list[tuple[int, str | None]] = [(-1, None)]
        if source.language == "docker":
            self._stages += ((stage.start(), stage[1]) for stage in _BASE_IMAGE.finditer(source.text))
        elif source.language == "easyconfig" and (match := _EASYCONFIG_DEPENDENCY.search(source.text)):
            self._stages = [(-1, match[1])]

    def pinned(self, site: Site) -> Version | None:
        """That of a Dockerfile's stage, an easyconfig's dependency, or a YAML key beside the list."""
        if self._source.language == "yaml":
            keys = map(_YAML_KEY.match, sibling_keys(self._source, self._source.row_of(site.span[0])))
            release = next((key[1] for key in keys if key), None)
        else:
            _, release = self._stages[
                bisect_right(self._stages, site.span[0], key=lambda stage: stage[0]) - 1
            ]
        return Version.parse(release) if release else None

    def of_branch(self, site: Site) -> Version | None:
        """The one release that the branch around the list is taken for, as under `12.8)`."""
        row = self._source.row_of(site.span[0])
        lines = (self._source.row(row), *enclosing_lines(self._source, row))
        innermost, outer, *_ = [*filter(is_branch, lines), "", ""]
        match = _IF_EQUAL.fullmatch(innermost) or (_CASE.match(outer) and _CASE_LABEL.match(innermost))
        return Version.parse(match[1]) if match else None

    def mentions_other_than(self, release: Version, site: Site) -> bool:
        """Whether the file's name or the lines nearby, as in a job matrix or a guide, speak of another."""
        source = self._source
        if source.language == "yaml" and (pinned := self.pinned(site)):
            return pinned != release
        first, last = source.first_row_of_command(site.span[0]), source.row_of(site.span[1])
        below = _NEARBY_ROWS if source.language in ("yaml", "config") else 0
        rows = map(source.row, range(first - _NEARBY_ROWS, last + below + 1))
        nearby = "\n".join([source.path, *(row for row in rows if not row.startswith("FROM"))])
        return any(
            not str(release).startswith(f"{major}.{minor}") for major, minor in _MENTION.findall(nearby)
        )
