"""Each tree against the kernel, which resolves paths inside a root for `openat2`."""

import ctypes
import errno
import glob
import os
import random
import struct

import pytest

from cuspect.fs.archive import ArchiveTree, Member
from cuspect.fs.disk import HostTree, RootTree
from cuspect.fs.location import Location
from cuspect.fs.overlay import OverlayTree
from cuspect.fs.source import Source

OPENAT2, RESOLVE_IN_ROOT = 437, 0x10
NAMES = ["a", "b", "c"]


def kernel_resolves(root, path):
    directory = os.open(root, os.O_PATH)
    how = struct.pack("QQQ", os.O_PATH, 0, RESOLVE_IN_ROOT)
    libc = ctypes.CDLL(None, use_errno=True)
    while (found := libc.syscall(OPENAT2, directory, path.encode(), how, ctypes.c_size_t(len(how)))) < 0:
        if ctypes.get_errno() != errno.EAGAIN:  # a rename elsewhere on the machine
            os.close(directory)
            return ctypes.get_errno()
    real = os.readlink(f"/proc/self/fd/{found}").removeprefix(os.path.realpath(root))
    os.close(found)
    os.close(directory)
    return real or "/"


def tree_resolves(tree, path):
    try:
        tree.stat(path)
    except OSError as error:
        return error.errno
    return tree.resolve(path)


def some_path(rng):
    return rng.choice(["", "/"]) + "/".join(rng.choices([*NAMES, *NAMES, "..", "."], k=rng.randint(1, 3)))


def file(text):
    return Member("file", len(text), lambda: Source.of_bytes(text.encode()))


def grow(rng, root, directory="/", depth=3):
    for name in NAMES:
        path = os.path.join(directory, name)
        kind = rng.choice(["file", "link", "link", *["directory"] * depth])
        if kind == "directory":
            os.mkdir(f"{root}{path}")
            yield path, Member("directory")
            yield from grow(rng, root, path, depth - 1)
        elif kind == "link":
            os.symlink(target := some_path(rng), f"{root}{path}")
            yield path, Member("link", target=target)
        else:
            (root / path[1:]).write_text(path)
            yield path, file(path)


@pytest.mark.parametrize("seed", range(25))
def test_links_resolve_inside_the_tree_as_the_kernel_resolves_them(tmp_path, seed):
    rng = random.Random(seed)
    members = list(grow(rng, tmp_path))
    upper = [member for member in members if rng.random() < 0.5]
    lower = [member for member in members if member not in upper]
    here = Location("a.tar")
    trees = [
        RootTree(str(tmp_path)),
        ArchiveTree(here, members),
        OverlayTree(ArchiveTree(here, upper), ArchiveTree(here, lower)),
    ]
    for path in (some_path(rng) for _ in range(60)):
        real = kernel_resolves(tmp_path, path)
        for tree in trees:
            assert tree_resolves(tree, path) == real, (tree, path)
            if tree.is_file(path):
                assert tree.read_text(path) == real
            elif tree.is_dir(path):
                assert tree.list(path) == sorted(os.listdir(f"{tmp_path}{real}"))


def test_a_wheel_lies_over_an_environment(tmp_path):
    (tmp_path / "lib/pkg").mkdir(parents=True)
    (tmp_path / "lib64").symlink_to("lib")
    (tmp_path / "lib/pkg/old.so").write_text("old")
    (tmp_path / "lib/pkg/both.so").write_text("installed")
    wheel = ArchiveTree(Location("pkg.whl"), [("pkg/both.so", file("wheel")), ("pkg/new.so", file("new"))])
    tree = OverlayTree(wheel, HostTree(), f"{tmp_path}/lib64")
    assert tree.list(f"{tmp_path}/lib/pkg") == ["both.so", "new.so", "old.so"]
    assert tree.read_text(f"{tmp_path}/lib64/pkg/../pkg/both.so") == "wheel"
    assert str(tree.locate(f"{tmp_path}/lib/pkg/new.so")) == "pkg.whl!pkg/new.so"
    assert tree.locate(f"{tmp_path}/lib/pkg/old.so") == Location(f"{tmp_path}/lib/pkg/old.so")


@pytest.mark.parametrize("pattern", ["*", "*/lib*.so*", ".*", "x/lib[ab].so", "x/none", "*/*/*"])
def test_glob_finds_what_the_standard_library_finds(tmp_path, pattern):
    root = tmp_path / "odd[1]"
    for name in ("x/liba.so", "x/libb.so.1", "y/libc.so", ".hidden/libd.so"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    assert HostTree().glob(str(root), pattern) == sorted(glob.glob(f"{glob.escape(str(root))}/{pattern}"))


def test_the_host_reads_files_that_tell_no_size_and_does_not_wait_for_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "Name:" in HostTree().read_text("/proc/self/status")
    assert HostTree().read_text(str(tmp_path / "pipe")) == ""


@pytest.mark.parametrize("seed", range(25))
def test_this_machines_paths_resolve_as_realpath_does(tmp_path, seed):
    rng, tree = random.Random(seed), HostTree()
    list(grow(rng, tmp_path))
    for path in filter(os.path.exists, (f"{tmp_path}/{some_path(rng)}" for _ in range(60))):
        assert tree.resolve(path) == os.path.realpath(path)
