"""pip, and uv's interface like pip's."""

import os
import re
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from urllib.parse import unquote
from zipfile import ZipFile

from cuspect.core.files import read_text
from cuspect.fix.installers.base import (
    Installer,
    InstallerError,
    Resolution,
    Setting,
    Wish,
    files_under,
    pin,
    temporary_file,
)
from cuspect.fix.results import PlanStep
from cuspect.index.settings import IndexSettings, configured_indexes, pips_settings
from cuspect.packages.releases import canonical, numbers

ONLY_WHEELS = ("--only-binary", ":all:")
_FIRST_WITH_DRY_RUN = (22, 2)


class WheelInstaller(Installer):
    _directory: str | None = None  # of a project, whose own settings alone count

    @abstractmethod
    def command(self, action: str, *words: str) -> list[str]: ...

    @abstractmethod
    def call(self, action: str, *words: str) -> str: ...

    @abstractmethod
    def dry_run(self, *words: str) -> dict[str, str]:
        """The release of each package that would be installed."""

    def resolve(self, wish: Wish) -> Resolution:
        if wish.conda or wish.conda_again:
            raise InstallerError("neither conda, mamba nor micromamba is on PATH")
        # By its address, so that a maker's index is asked for nothing else.
        lines = [
            f"{re.split('[=<>]', one.requirement)[0]} @ {one.url}" if one.url else one.requirement
            for one in wish.wanted
        ]
        with temporary_file("\n".join(wish.held)) as held:
            new = self.dry_run(*ONLY_WHEELS, "-c", held, *self._own_indexes(), *lines) if lines else {}
        return Resolution(
            tuple(self.move(name, version) for name, version in sorted(new.items())),
            {one.name: one.source for one in wish.wanted if one.source},
        )

    def steps(self, resolution: Resolution) -> Iterator[PlanStep]:
        def installs(part: Resolution) -> Iterator[PlanStep]:
            for words in self._by_source(part, shown=True):
                command = self.command("install", "--force-reinstall", "--no-deps", *words)
                yield PlanStep("install", self.spelled(command))

        yield from installs(resolution)
        if resolution.leaving:
            yield PlanStep("remove", self.spelled(self.command("uninstall", *resolution.leaving)))
            yield from (step._replace(text="again, as they may share files") for step in installs(resolution))

    def uninstall(self, packages: Sequence[str]) -> None:
        if packages:
            self.call("uninstall", *packages)

    @cached_property
    def _places(self) -> IndexSettings:
        """Those that it must be told. Unaware of the other installer's, it would ask the public index."""
        found = configured_indexes(self.python.prefix, self.name == "uv", target=self.setting.target)
        borrowed = found if found.are_borrowed and not self._directory else IndexSettings()
        return borrowed.with_options(self.setting.index_url, self.setting.find_links)

    @property
    def _indexes(self) -> tuple[Sequence[str], Sequence[str]]:
        """The one in place of the public index, if any, and the others."""
        count = 0 if self._places.uses_default else 1
        return self._places.indexes[:count], self._places.indexes[count:]

    def _index_variables(self, *names: str) -> dict[str, str]:
        """An index's address may hold a login, so the installer gets it in a variable."""
        return {name: " ".join(urls) for name, urls in zip(names, self._indexes, strict=True) if urls}

    def _own_indexes(self, *, shown: bool = False) -> list[str]:
        (main, extra), places = self._indexes if shown else ((), ()), self._places
        options = {"--index-url": main, "--extra-index-url": extra, "--find-links": places.find_links}
        words = [word for option, urls in options.items() for url in urls for word in (option, url)]
        return words if places.uses_default or places.indexes else ["--no-index", *words]

    def _by_source(self, resolution: Resolution, *, shown: bool = False) -> Iterator[list[str]]:
        """The words of one command for the user's indexes, and of one for the pages of the others."""
        pins = {one.package: pin(one.package, one.new or "", one.old) for one in resolution.arriving}
        pages = {name: resolution.sources[name].page(name) for name in pins if name in resolution.sources}
        if usual := [line for name, line in pins.items() if name not in pages]:
            yield [*usual, *self._own_indexes(shown=shown)]
        if pages:
            links = (word for page in dict.fromkeys(pages.values()) for word in ("--find-links", page))
            yield [*(pins[name] for name in pages), "--no-index", *links]


class Pip(WheelInstaller):
    name = "pip"

    def command(self, action: str, *words: str) -> list[str]:
        return [self.python.executable, "-m", "pip", action, *["-y"] * (action == "uninstall"), *words]

    def call(self, action: str, *words: str) -> str:
        variables = self._index_variables("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL")
        # `-m` imports from the current directory, which may hold anything.
        directory = os.path.dirname(self.python.executable)
        return self.run(*self.command(action, *words), cwd=directory, PIP_NO_INPUT="1", **variables).stdout

    def dry_run(self, *words: str) -> dict[str, str]:
        if numbers(self.setting.installed["pip"].version) < _FIRST_WITH_DRY_RUN:  # as on Ubuntu 22.04
            upgrade = self.spelled(self.command("install", "--upgrade", "pip"))
            raise InstallerError(f"this pip cannot try an install without making it; first run {upgrade}")
        settings = pips_settings(self.python.prefix, os.environ)
        if name := next(filter(settings.get, ("target", "prefix", "root")), None):
            raise InstallerError(f"pip would install into {settings[name]}; remove its setting '{name}'")
        with temporary_file() as report:
            self.call("install", "--dry-run", "--no-user", "--report", report, *words)
            found = [one["metadata"] for one in self.parsed(read_text(report, 1 << 28))["install"]]
        return {canonical(one["name"]): one["version"] for one in found}

    def fetch(self, resolution: Resolution, scratch: str) -> Collection[str]:
        for words in self._by_source(resolution):
            self.call("download", "--no-deps", *ONLY_WHEELS, "--dest", scratch, *words)
        names = set()
        for wheel in os.listdir(scratch):
            with ZipFile(f"{scratch}/{wheel}") as archive:
                names |= {re.sub(r"^[^/]+\.data/\w+/", "", name) for name in archive.namelist()}
        return names

    def apply(self, resolution: Resolution, scratch: str) -> None:
        self.uninstall(resolution.leaving)
        # The paths of the wheels would be recorded as their origin.
        if pins := [pin(one.package, one.new or "", one.old) for one in resolution.arriving]:
            options = ("--force-reinstall", "--no-deps", "--no-user", "--no-index", "--find-links", scratch)
            self.call("install", *options, *pins)


class Uv(WheelInstaller):
    """It reads its settings from the `directory` in which it runs."""

    name = "uv"

    def __init__(self, setting: Setting, program: str, directory: str | None = None) -> None:
        super().__init__(setting)
        self.program, self._directory = program, directory

    def command(self, action: str, *words: str) -> list[str]:
        # pip goes on to the next index where one lacks a release, and these indexes are set up for pip.
        is_as_pip = action == "install" and self._indexes[1] and not self._places.first_only
        strategy = ["--index-strategy", "unsafe-first-match"] if is_as_pip else []
        return ["uv", "pip", action, *words, *strategy, "--python", self.python.executable]

    def call(self, action: str, *words: str) -> str:
        variables = self._index_variables("UV_DEFAULT_INDEX", "UV_INDEX")
        command = (self.program, *self.command(action, *words)[1:])
        return self.run(*command, cwd=self._directory, UV_NO_CACHE="0", **variables).stderr

    def dry_run(self, *words: str) -> dict[str, str]:
        return uv_additions(self.call("install", "--dry-run", "--break-system-packages", *words))

    def fetch(self, resolution: Resolution, scratch: str) -> Collection[str]:
        """uv has no download, but an install elsewhere fills its cache."""
        for words in self._by_source(resolution):
            self.call("install", "--no-deps", *ONLY_WHEELS, "--target", scratch, *words)
        return files_under(scratch)

    def apply(self, resolution: Resolution, scratch: str) -> None:
        self.uninstall([move.package for move in resolution.moves if move.old and move.manager == "pip"])
        for words in self._by_source(resolution):
            self.call("install", "--offline", "--no-deps", *ONLY_WHEELS, *words)


def uv_additions(printed: str) -> dict[str, str]:
    """A wheel that was named by its address has its release only in its file's name."""
    found = re.findall(
        r"^ [+~] ([\w.-]+)(?:==(\S+)| @ \S*/[^/-]+-([^/-]+)-[^/]+\.whl)", printed, re.MULTILINE
    )
    return {canonical(name): version or unquote(in_name) for name, version, in_name in found}
