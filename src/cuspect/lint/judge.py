"""Turns the lists of one file into findings, no harsher than their surroundings bear out."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from cuspect.arch.builds import Build
from cuspect.arch.coverage import number_in
from cuspect.arch.entries import Flaw, TargetList
from cuspect.arch.review import review
from cuspect.arch.targets import Target
from cuspect.arch.toolkits import Toolkit, toolkit_of
from cuspect.arch.versions import Version
from cuspect.findings import Finding, Severity
from cuspect.lint.context import Context, Use
from cuspect.lint.source import Site


class Standard(NamedTuple):
    """What lists are held to. `authority` says where the toolkit comes from."""

    toolkit: Toolkit | None
    authority: Literal["option", "settings", "machine"]
    declared: TargetList | None


def judge(site: Site, context: Context, standard: Standard) -> Iterator[Finding]:
    use = context.use_of(site)
    toolkit, ceiling = _toolkit_for(site, context, standard, use)
    for_any_toolkit = review(site.found, site.dialect, None)
    flaws = for_any_toolkit
    if toolkit:
        general = set(for_any_toolkit)
        found = site.found.expanded(toolkit)
        flaws = [
            flaw if flaw in general else flaw.at_most(ceiling)
            for flaw in review(found, site.dialect, toolkit)
        ]
        if ceiling != "error":  # a doubt about the toolkit does not excuse a list that none builds
            flaws += for_any_toolkit
    if standard.declared and use != "selected" and not context.is_test:
        mismatch = _mismatch(site, _wanted(standard.declared, context.pinned_release(site)))
        flaws += (flaw.at_most("error" if use == "always" else "warning") for flaw in mismatch)

    source, is_ignored = context.source, context.is_ignored(site)
    for flaw in flaws:
        finding = (flaw.at_most("note") if context.is_test else flaw).finding
        finding = finding._replace(path=source.path, line=source.row_of(site.place_of(flaw.span[0])) + 1)
        yield finding.ignore() if is_ignored else finding


def _toolkit_for(
    site: Site, context: Context, standard: Standard, use: Use
) -> tuple[Toolkit | None, Severity]:
    """The toolkit to hold a list to, and the worst that a clash with it can be."""
    if use == "selected":
        return context.branch_toolkit(site), "error"
    certain: Severity = "error" if use == "always" else "warning"
    if standard.authority != "option" and (pinned := context.pinned_release(site)):
        return toolkit_of(pinned), certain
    toolkit = standard.toolkit
    in_doubt = toolkit is not None and context.names_other_toolkit(site, toolkit)
    if standard.authority == "machine":  # the project never said that it builds with this one
        runs_here = context.source.language not in ("docker", "docs", "yaml", "easyconfig")
        return (None if in_doubt or use != "always" else toolkit), "warning" if runs_here else "note"
    return toolkit, "warning" if in_doubt else certain


def _wanted(declared: TargetList, pinned: Version | None) -> list[Build]:
    """The declared list, as far as a file's own toolkit can build it and in that toolkit's numbers."""
    if pinned is None:
        return list(declared.builds)
    toolkit = toolkit_of(pinned)
    if toolkit is None:
        return []
    renumbered = (
        image._replace(capability=number_in(toolkit, image.capability) or image.capability)
        for image in declared.images
    )
    return [Build.of(image) for image in renumbered if toolkit.builds(image)]


def _mismatch(site: Site, wanted: list[Build]) -> Iterator[Flaw]:
    """Machine code must be the same. PTX may be added, but not left out."""
    found, dialect = site.found, site.dialect
    if not wanted or site.partial or found.keywords or any(flaw.fatal for flaw in found.flaws):
        return
    expected, actual = dialect.read(dialect.write(wanted)).images, found.images
    missing = [
        image
        for image in expected
        if image not in actual and (image.kind == "sass" or Build.of(image) in wanted)
    ]
    extra = [image for image in actual if image not in expected and image.kind == "sass"]
    if not missing and not extra:
        return

    def named(images: list[Target]) -> str:
        return ", ".join(map(str, images))

    changes = [f"{verb} {named(images)}" for verb, images in (("lacks", missing), ("adds", extra)) if images]
    message = f"this list differs from the project's `arch`: it {' and '.join(changes)}"
    kept_ptx = [
        Build.of(image) for image in actual if image.kind == "ptx" and image.as_kind("sass") in expected
    ]
    fix = f'write "{dialect.write(list(dict.fromkeys([*wanted, *kept_ptx])))}"'
    span = next(
        (entry.span for entry in found.entries if any(b.image in extra for b in entry.builds)), (0, 0)
    )
    yield Flaw(span, Finding("arch-list-mismatch", "error", message, fix))
