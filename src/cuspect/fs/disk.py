"""Trees that lie on this machine's disks."""

import errno
import os
import stat
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager

from cuspect.fs.location import Location
from cuspect.fs.source import Source, open_source
from cuspect.fs.tree import Kind, Status, Tree, error_for

_KINDS: dict[int, Kind] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "link",
    stat.S_IFIFO: "fifo",
}
_TOP_DIRECTORIES = frozenset(
    ("bin", "boot", "dev", "etc", "home", "lib", "lib32", "lib64", "opt", "root", "sbin", "tmp", "usr", "var")
)
_SYSTEM_FILES = ("etc/os-release", "etc/passwd")
_ENVIRONMENT_MARKS = ("conda-meta", "pyvenv.cfg")


class RootTree(Tree):
    """A directory that stands for `/`, such as an unpacked image."""

    def __init__(self, directory: str) -> None:
        super().__init__()
        self._root = directory.rstrip("/")

    def _status(self, path: str) -> Status:
        return _status(os.lstat(self._root + path))

    def _target(self, path: str) -> str:
        return os.readlink(self._root + path)

    def _names(self, path: str) -> Sequence[str]:
        return os.listdir(self._root + path)

    def kinds(self, directory: str) -> dict[str, Kind]:
        # The listing tells most kinds, which saves a system call for each file.
        with os.scandir(self._root + self._follow(directory)) as entries:
            return {
                entry.name: "file"
                if entry.is_file(follow_symlinks=False)
                else _status(entry.stat(follow_symlinks=False)).kind
                for entry in entries
            }

    def _open(self, path: str) -> AbstractContextManager[Source]:
        return open_source(self._root + path)

    def locate(self, path: str) -> Location:
        return Location(self._root + path)


class HostTree(RootTree):
    """This machine, where the kernel follows links, and a relative path starts in the working directory."""

    def __init__(self) -> None:
        super().__init__("")

    def stat(self, path: str, follow: bool = True) -> Status:
        return _status(os.stat(path, follow_symlinks=follow))

    def resolve(self, path: str) -> str:
        if path not in self._resolved:
            self._resolved[path] = self._real_path(path)
        return self._resolved[path]

    def _real_path(self, path: str) -> str:
        """Files share their directories, which are then followed once."""
        directory, _, name = path.rpartition("/")
        if self.is_windows or not (directory and name.strip(".")) or os.path.islink(path):
            return os.path.realpath(path)
        if directory not in self._resolved:
            self._resolved[directory] = os.path.realpath(directory)
        return os.path.join(self._resolved[directory], name)

    def read_bytes(self, path: str) -> bytes:
        # Files under /proc and /sys do not tell their size.
        try:
            if not self.is_file(path):
                return b""
            with open(path, "rb") as file:
                return file.read()
        except OSError as error:
            self.note(path, error)
            return b""

    def _follow(self, path: str) -> str:
        return path

    def _in_real_directory(self, path: str) -> str:
        return path


class WindowsTree(HostTree):
    """This machine on Windows. Links look like what they lead to, and Linux's paths name nothing."""

    is_windows = True

    def stat(self, path: str, follow: bool = True) -> Status:
        found = os.stat(self._follow(path))
        # Some shared and virtual disks do not number their files.
        return (
            _status(found) if found.st_ino else _status(found)._replace(identity=self.resolve(path).lower())
        )

    def resolve(self, path: str) -> str:
        return path if _is_posix(path) else super().resolve(self._follow(path)).replace(os.sep, "/")

    def note(self, path: str, error: Exception) -> None:
        if getattr(error, "errno", None) != errno.EINVAL:  # No file can have a name with a quote in it.
            super().note(path, error)

    def _follow(self, path: str) -> str:
        if _is_posix(path):
            raise error_for(errno.ENOENT, path)
        return f"{path}/" if path.endswith(":") else path  # `C:` alone is a current directory.


def _is_posix(path: str) -> bool:
    return path.startswith("/") and not path.startswith("//")


def is_root(directory: str, names: Collection[str]) -> bool:
    """Whether a directory that holds `names` is an unpacked image or package, and so stands for `/`."""
    if ("usr" not in names and "etc" not in names) or os.path.samefile(directory, "/"):
        return False
    if any(mark in names for mark in _ENVIRONMENT_MARKS):
        return False
    return _is_system(directory) or (
        "usr" in names and ("etc" in names or _TOP_DIRECTORIES.issuperset(names))
    )


def enclosing_root(directory: str) -> str | None:
    """The unpacked system at or above an absolute path. Homes have `usr` too, so this asks for more."""
    while directory.strip("/"):
        if _is_system(directory):
            return None if os.path.samefile(directory, "/") else directory
        directory = os.path.dirname(directory)
    return None


def _is_system(directory: str) -> bool:
    return any(os.path.lexists(os.path.join(directory, name)) for name in _SYSTEM_FILES)


def _status(found: os.stat_result) -> Status:
    kind = _KINDS.get(stat.S_IFMT(found.st_mode), "special")
    return Status(kind, found.st_size, (found.st_dev, found.st_ino), bool(found.st_mode & 0o111))
