"""Finds the lists that are assigned to a build system's variable."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import accumulate

from cuspect.arch.entries import TargetList, refused
from cuspect.arch.syntax.base import NumberedDialect
from cuspect.arch.syntax.torch import generation_named
from cuspect.arch.words import split_word
from cuspect.lint.source import Site, Source
from cuspect.lint.values import Value, bracketed, cmake_arguments, scalar, yaml_items

# What may stand between a name and its value: `=`, `?=`, `:STRING=`, `"] = ` or `": `, or else the
# rest of a declaration up to its default, in JSON, HCL or YAML.
_ASSIGNS = re.compile(
    r"""["']?:? *\{[^{}]{0,400}?\b(?:default|value)"? *[:=] *"""
    r"""|:\n( +)(?:\w+:.{0,400}\n\1){0,5}default: +"""
    r"""|(?:\\?["']\]?|:[A-Z]+)?(?: *[?:]?=(?![=~]) *(?:\\\n *)?|: +(?:&\w+ +)?|:(?=["'\n]))"""
)
_SECOND_ARGUMENT = re.compile(r"""["'],\s*""")
_SETTER = re.compile(r"""\b(?:[gs]etenv|putenv|get|set|setdefault|setvar|define)\(\s*["']$""")
_SPACED = re.compile(r"(?i)(?:^\s*(?:ENV|setenv|set -g?x)\s+|--)$")
_CMAKE_SETTER = re.compile(r"(?i:\bset\s*\(\s*(?:ENV\{)?|\blist\s*\(\s*APPEND\s+)$")
_CMAKE_PROPERTY = re.compile(r"(?i)\bset_(?:target_propert|property)\w*\s*\([^()]*$")
_SPACK_SPEC = re.compile(r"\+cuda\b|\bspack\b")
_SPACK_FILES = ("spack.yaml", "packages.yaml")
_PLACEHOLDER = re.compile(r"""(?i)[${}%@<>*`|/\\=…]|\.\.\.|(?<![a-z])[xyzn?]{1,3}(?![a-z])""")
_PROPERTY = "cuda_architectures"


class AssignmentFinder:
    """`variables` maps lower-case names to their dialects."""

    def __init__(self, variables: Mapping[str, NumberedDialect]) -> None:
        self._variables = {**variables, _PROPERTY: variables[f"cmake_{_PROPERTY}"]}
        self._names = re.compile(
            rf"(?i)(?:(?<!\w)|(?<=-D))(?:{'|'.join(map(re.escape, self._variables))})(?![\w-])", re.A
        )

    def sites(self, source: Source) -> Iterator[Site | None]:
        """None stands for a list that is built at run time."""
        sites, extended = [], set()
        for name in self._names.finditer(source.text):
            dialect = self._variables[name[0].lower()]
            if source.is_inert(name.start()) or not _is_build_variable(name, source):
                continue
            if _extends(name, source):
                extended.add(dialect)
            for value in _values(name, source, dialect):
                if site := _site(name, value, source, dialect):
                    sites.append(site)
                elif not value.pieces or any("$" in piece.text for piece in value.pieces):
                    yield None
        yield from (site._replace(partial=site.dialect in extended) for site in sites)


def _is_build_variable(name: re.Match[str], source: Source) -> bool:
    """Other programs use these names too, with other spellings."""
    if name[0].lower() == _PROPERTY:
        return name[0].isupper() and bool(_CMAKE_PROPERTY.search(_lead(name, source)))
    if name[0].lower() == "cuda_arch":
        is_spec = os.path.basename(source.path) in _SPACK_FILES or _SPACK_SPEC.search(
            source.command_before(name.start())
        )
        # In a recipe, a spec is a condition.
        return name[0].islower() and bool(is_spec) and source.language != "python"
    if name[0].lower() == "cuda_compute_capabilities":
        is_list = re.match(r" *= *\[", source.after(name.end()))
        return name[0].islower() and (
            source.language == "easyconfig" or (source.language == "docs" and bool(is_list))
        )
    return not name[0].startswith(("cmake_", "cudaarchs"))


def _lead(name: re.Match[str], source: Source) -> str:
    """The text before a name, over several lines."""
    return source.text[max(0, name.start() - 400) : name.start()]


def _extends(name: re.Match[str], source: Source) -> bool:
    """Whether this adds to the variable, or takes from it."""
    after = source.after(name.end())
    return bool(
        re.match(r"""(?:["']\])? *\+=""", after)
        or re.search(
            r"(?i)\blist\s*\(\s*(?:APPEND|PREPEND|INSERT|REMOVE_\w+|FILTER)\s+$", _lead(name, source)
        )
        or re.search(rf"[$%]\{{?{name[0]}(?:\}}|%|\b)[ ;]\d|\d(?:\+PTX)?[ ;][$%]\{{?{name[0]}\b", after)
    )


def _values(name: re.Match[str], source: Source, dialect: NumberedDialect) -> Iterator[Value]:
    text, end, before = source.text, name.end(), source.before(name.start())
    if name[0].lower() == _PROPERTY or _CMAKE_SETTER.search(_lead(name, source)):
        yield cmake_arguments(source, end + text.startswith("}", end))
    elif before.endswith(("$", "${", "%")):
        # `: "${NAME:=8.0}"` assigns. After `NAME=`, the default has been read already.
        if before.endswith("${") and not re.search(r"""=["']?\$\{$""", before) and text.startswith(":=", end):
            yield scalar(source, name.start() - 2)
    elif operator := _ASSIGNS.match(text, end) or (
        _SETTER.search(_lead(name, source)) and _SECOND_ARGUMENT.match(text, end)
    ):
        yield from _assigned(source, operator.end(), dialect)
    elif _SPACED.search(before) and (space := re.match(" +", source.after(end))):
        yield scalar(source, end + space.end())


def _assigned(source: Source, place: int, dialect: NumberedDialect) -> Iterator[Value]:
    # In YAML a sequence holds alternatives, as in a job matrix.
    if source.text.startswith("[", place):
        items = bracketed(source, place)
        if source.language == "yaml" and dialect.name != "easybuild":
            yield from (Value((piece,), items.end) for piece in items.pieces)
        else:
            yield items
    elif source.language == "yaml" and source.after(place)[:1] in ("", "#"):
        yield from yaml_items(source, place)
    else:
        yield scalar(source, place)


def _site(name: re.Match[str], value: Value, source: Source, dialect: NumberedDialect) -> Site | None:
    separator = dialect.separator
    texts = [re.sub(r"\\+(?=[; ])", "", piece.text) for piece in value.pieces]
    text = separator.join(texts)
    if not _is_list(text, dialect):
        return None
    found = dialect.read(text)
    if value.is_bare and _is_unquoted_shell(name.start(), source):
        found = _cut_by_shell(found, value.pieces[0].text)
    offsets = accumulate((len(each) + len(separator) for each in texts), initial=0)
    anchors = tuple(zip(offsets, (piece.place for piece in value.pieces), strict=False))
    return Site((name.start(), value.end), dialect, found, anchors)


def _is_list(text: str, dialect: NumberedDialect) -> bool:
    """Not a placeholder, a template, or a word to which a project gives a meaning of its own."""
    if _PLACEHOLDER.search(text):
        return False
    return text in dialect.keywords or any(
        split_word(word)
        or re.match(r"\d\d?\.\d|\d{2,3}\D|[5-9]$", word)
        or (dialect.name == "torch" and generation_named(word))
        for word in re.split(r"[\s,;]+", text)
    )


def _is_unquoted_shell(place: int, source: Source) -> bool:
    is_run_step = source.language == "docker" and source.command_before(place).startswith("RUN ")
    return (source.language == "shell" or is_run_step) and not source.in_quotes(place)


def _cut_by_shell(found: TargetList, written: str) -> TargetList:
    cut = re.search(r"(?<!\\)[; ]", written)
    if cut is None or re.search(r"(?<!\\); ", written):
        return found
    message = f"the list is not quoted, so the shell ends it after '{written[: cut.start()]}'"
    return found._replace(
        flaws=(*found.flaws, refused(cut.span(), message, f'write "{found.text}"', fatal=False))
    )
