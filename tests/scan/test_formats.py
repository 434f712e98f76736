import re
import struct
from collections import Counter

import pytest

from cuspect import list_device_code
from cuspect.fatbin import layout
from cuspect.fs.disk import HostTree
from cuspect.verdicts.device_code import read_library
from tests.scan.reading import counts, saved
from tests.support import CUOBJDUMP, cuspect, cuspect_json, run

THREE = {("sm_80", "loadable"): 1, ("sm_90a", "loadable"): 1, ("compute_90", "loadable"): 1}


@pytest.mark.parametrize("mode", ["-c", "-shared", "-fatbin"])
def test_objects_libraries_and_fatbins(cuda, mode):
    assert counts(cuda.compile("80 90a ptx90", mode=mode)) == THREE


@pytest.mark.parametrize("number", [16, 18, 21, 28, 29, 38, 48, 49, 51, 53, 62, 68, 71, 80, 84])
def test_counts_equal_cuobjdump(cuda, number):
    path = cuda.h100_case(number)
    dump = re.findall(
        r"Fatbin (elf|ptx|nvvm) code:\s+=+\s+(?:.*\n)*?\s*arch = \w+?_(\w+)", run(CUOBJDUMP, "-all", path)
    )
    prefixes = {"elf": "sm", "ptx": "compute", "nvvm": "lto"}
    ours = Counter()
    for (target, _), count in counts(path).items():
        ours[target] += count
    assert ours == Counter(f"{prefixes[kind]}_{arch}" for kind, arch in dump)


@pytest.mark.parametrize("target", ["80", "90a", "100", "100a", "100f", "120f"])
def test_a_bare_cubin_keeps_its_suffix(cuda, target):
    assert counts(cuda.compile(target, mode="-cubin")) == {(f"sm_{target}", "loadable"): 1}


def test_a_bare_cubin_of_the_old_abi(cuda, tmp_path):
    data = cuda.h100_case(33).read_bytes()
    cubin = data[data.index(b"\x7fELF", data.index(layout.MAGIC)) :]
    assert counts(saved(tmp_path / "old.cubin", cubin)) == {("sm_90", "loadable"): 1}


@pytest.mark.parametrize("name", ["k.ptx", "no-suffix"])
@pytest.mark.parametrize(
    "change", [lambda text: text, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")]
)
def test_bare_ptx(cuda, tmp_path, name, change):
    text = change(cuda.compile("ptx90a", mode="-ptx").read_bytes())
    assert counts(saved(tmp_path / name, text)) == {("compute_90a", "loadable"): 1}


def test_text_that_only_mentions_ptx_is_not_ptx(tmp_path):
    assert counts(saved(tmp_path / "notes", b"Write\n.version 8.0\n.target sm_80\n").parent) == {}


def test_relocatable_code_and_lto(cuda):
    assert counts(cuda.h100_case(71)) == {("lto_90", "relocatable"): 1, ("sm_90", "loadable"): 1}


def test_groups_with_source_names(cuda):
    found = counts(cuda.compile("80 90 100f ptx80 ptx90 --concat -lineinfo"))
    assert {target for target, _ in found} == {"sm_80", "sm_90", "sm_100f", "compute_80", "compute_90"}


def test_tile_ir(cuda):
    source = "__tile_global__ void tiled() {}"
    path = cuda.compile("ptx100 --enable-tile -std=c++20", source=source)
    assert ("tile_100", "loadable") in counts(path)


def test_an_unknown_kind_is_listed_as_unknown(cuda, tmp_path):
    data = bytearray(cuda.compile("80", mode="-fatbin").read_bytes())
    data[layout.HEADER_SIZE] = 0x40
    assert counts(saved(tmp_path / "k.fatbin", data)) == {("unknown_80", "loadable"): 1}


@pytest.mark.parametrize("number", [3, 68])
def test_stripping_and_losing_the_section_table_change_nothing(cuda, tmp_path, number):
    original = cuda.h100_case(number)
    run("strip", original, "-o", tmp_path / "stripped.so")
    data = bytearray((tmp_path / "stripped.so").read_bytes())
    data[40:48], data[60:64] = bytes(8), bytes(4)
    assert counts(saved(tmp_path / "bare.so", data)) == counts(tmp_path / "stripped.so") == counts(original)


def test_a_debug_only_file_has_nothing(cuda, tmp_path):
    run("objcopy", "--only-keep-debug", cuda.h100_case(3), tmp_path / "k.debug")
    assert counts(tmp_path / "k.debug") == {}


def test_containers_in_data_sections_but_not_their_magic_alone(cuda, tmp_path):
    data = layout.MAGIC + b"decoy" + cuda.compile("80 90a ptx90", mode="-fatbin").read_bytes() + layout.MAGIC
    (tmp_path / "e.c").write_text(f"const unsigned char blob[] = {{{', '.join(map(str, data))}}};")
    run("gcc", "-shared", "-fPIC", tmp_path / "e.c", "-o", tmp_path / "e.so")
    assert counts(tmp_path / "e.so") == {(target, "data"): 1 for target, _ in THREE}


@pytest.mark.parametrize("flags", ["rcs", "rcsT"])
def test_static_and_thin_archives(cuda, flags):
    objects = cuda.compile("80 90a ptx90"), cuda.compile("80", "a_member_with_a_long_name")
    [file] = list_device_code(cuda.archive(*objects, flags=flags)).files
    assert [name.rpartition("/")[2] for name in sorted(file.members, key=len)] == [
        path.name for path in objects
    ]
    assert counts(file.path) == THREE | {("sm_80", "loadable"): 2}


def as_dll(path, content):
    head = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I4sHH12xHH", 0x40, b"PE\0\0", 0x8664, 1, 0, 0)
    section = struct.pack("<8s8xII12xI", b".nv_fatb", len(content), 512, 0x40000040)
    return saved(path, (head + section).ljust(512, b"\0") + content)


def test_a_windows_dll(cuda, tmp_path):
    content = cuda.compile("80 90a ptx90", mode="-fatbin").read_bytes() + bytes(300)
    assert counts(as_dll(tmp_path / "k.dll", content)) == THREE


@pytest.mark.parametrize(("share", "codes"), [(0.2, []), (1.4, ["corrupt-input"])])
def test_the_room_of_an_incremental_link_is_no_damage_and_a_zeroed_fatbin_is(cuda, tmp_path, share, codes):
    """catboost 1.2.10 for Windows has a fifth of each fatbin's size behind it."""
    source = "__device__ char table[1 << 20] = {1}; __global__ void kernel() { table[1]++; }"
    fatbin = cuda.compile("80", mode="-fatbin", source=source).read_bytes()
    assert len(fatbin) > 1 << 20
    dll = as_dll(tmp_path / "k.dll", (fatbin + bytes(int(len(fatbin) * share) // 8 * 8 + 8)) * 2)
    assert [one.code for one in list_device_code(dll).findings] == codes


@pytest.mark.parametrize("target", ["pe-x86-64", "pe-bigobj-x86-64"])
def test_a_windows_library_of_plain_and_big_objects(cuda, tmp_path, target):
    source = saved(tmp_path / "k.fatbin", cuda.compile("80 90a ptx90", mode="-fatbin").read_bytes())
    rename = ["-B", "i386:x86-64", "--rename-section", ".data=.nv_fatbin"]
    run("objcopy", "-I", "binary", "-O", target, *rename, source, tmp_path / "k.obj")
    run("ar", "rc", "k.lib", "k.obj", cwd=tmp_path)
    assert counts(tmp_path / "k.lib") == counts(tmp_path / "k.obj") == THREE


def test_cubins_in_a_static_library(cuda):
    assert counts(cuda.archive(cuda.compile("80", mode="-cubin"))) == {("sm_80", "data"): 1}


def test_the_json_has_the_documented_fields(cuda):
    path = cuda.compile("80")
    [file] = cuspect_json("ls", path)["files"]
    assert file["path"] == str(path)
    assert file["images"] == [{"kind": "sass", "target": "sm_80", "origin": "loadable", "count": 1}]


def test_thousands_of_cubins_fit_one_screen(cuda, tmp_path):
    for number in range(2000):
        saved(
            tmp_path / f"{number}.cubin", cuda.compile(("80", "90a")[number % 2], mode="-cubin").read_bytes()
        )
    for command in (["ls"], ["check"], ["check", "--gpu", "T4"]):
        screen = cuspect(*command, tmp_path).stdout
        assert "1,000 cubin files" in screen
        assert len(screen.splitlines()) < 20


@pytest.mark.parametrize("sample", [1, 3])
def test_long_ptx_is_read_until_it_names_its_unit(cuda, sample):
    steps = "".join(f"x[{n}] = sinf(x[{n + 1}]);" for n in range(40))
    source = "".join(f'extern "C" __global__ void k{n}(float *x) {{ {steps} }}\n' for n in range(6))
    path = cuda.compile("ptx80", mode="-shared", source=source)
    in_order = re.findall(r"\.entry (\w+)", run(CUOBJDUMP, "-ptx", path))
    [unit] = read_library(HostTree(), str(path), [], sample)[0].units
    assert list(unit.kernels) == in_order[:sample]
