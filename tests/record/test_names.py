"""Reading nvcc's command line, and naming what it compiles."""

import os
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuspect.trace.record.invocation import parse_invocation
from cuspect.trace.record.naming import unit_name, unit_names
from cuspect.trace.record.sidecar import Compile
from tests.record.builds import write


def compile_of(source, output, source_tree="/p", build_tree=None):
    return Compile(
        compiler="nvcc",
        version="13.0",
        arguments=(),
        directory=source_tree,
        root=source_tree,
        exit_code=0,
        sources=(source,),
        output=output,
        source_tree=source_tree,
        build_tree=build_tree,
    )


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("-c src/k.cu", "k.o"),
        ("-c k.cu -odir obj", "obj/k.o"),
        ("-c k.cu -o=x.o", "x.o"),
        ("-c k.cu --output-file x.o", "x.o"),
        ("-MD -MT other.cu -MF k.d -x cu -c k.hip -o x.o", "x.o"),
        ("k.cu -Xlinker -E -Xcompiler -M --linker-options -h -o app", "app"),
        ("--options-file compile.rsp", "with space.o"),
        ("-dlink -dlto a.o -o link.o", "link.o"),
        ("-E k.cu", None),
        ("k.cu --preprocess", None),
        ("-optf=preprocess.rsp k.cu", None),
        ("-optf loop.rsp", None),
        ("-MM k.cu", None),
        ("--dryrun -c k.cu", None),
        ("--version", None),
        ("-dlink a.o -o link.o", None),
        ("a.o -include x.cu -o app", None),
    ],
)
def test_what_is_traced_and_what_it_writes(line, output):
    files = {
        "compile.rsp": '-c k.cu\n-o "with space.o"',
        "preprocess.rsp": "-E",
        "loop.rsp": "-optf loop.rsp",
    }
    write({"k.hip": "", **files})
    invocation = parse_invocation(shlex.split(line))
    assert (os.path.relpath(invocation.output) if invocation.compiles else None) == output


@pytest.mark.parametrize(
    ("source", "is_probe"),
    [
        ("b/CMakeFiles/3.25.1/CompilerIdCUDA/CMakeCUDACompilerId.cu", True),
        ("b/CMakeFiles/CMakeScratch/TryCompile-abc/src.cu", True),
        ("b/meson-private/sanitycheckcuda.cu", True),
        ("conftest.cu", True),
        ("tests/my_conftest.cu", False),
    ],
)
def test_configure_checks_are_recognised(source, is_probe):
    assert parse_invocation(["-c", source]).is_probe == is_probe


@pytest.mark.parametrize(
    ("source", "output", "build_tree", "name"),
    [
        ("/p/src/k.cu", "/p/build-a/k.o", None, "src/k.o"),
        ("/p/src/k.cu", "/elsewhere/k.o", None, "src/k.o"),
        ("/p/k.cu", "/dev/null", None, "k.o"),
        ("/p/k.cu", "/tmp/tmpa1b2c3d4.o", None, "k.o"),
        ("/p/k.cu", "/tmp/tmp.Ab3dEf6hIj", None, "k.o"),
        ("/p/tmpl_kernel.cu", "/p/tmpl_kernel.o", None, "tmpl_kernel.o"),
        ("/p/tmpl_gemm_2.cu", "/p/tmpl_gemm_2.o", None, "tmpl_gemm_2.o"),
        ("/tmp/tmpa1b2c3d4/k.cu", "/tmp/tmpa1b2c3d4/k.o", None, "k.o"),
        ("/p/k.cu", "/b/CMakeFiles/t.dir/k.cu.o", "/b", "CMakeFiles/t.dir/k.cu.o"),
        ("/p/k.cu", "/b/CMakeFiles/t.dir/p/k.cu.o", "/b", "CMakeFiles/t.dir/k.cu.o"),
        ("/p/k.cu", f"/b/CMakeFiles/t.dir/{'0a' * 16}/k.cu.o", "/b", "CMakeFiles/t.dir/k.cu.o"),
        ("/p/k.cu", "/tmp/tmpa1b2c3d4.build-temp/p/k.o", "/tmp/tmpa1b2c3d4.build-temp", "k.o"),
    ],
)
def test_names_hold_nothing_of_the_place(source, output, build_tree, name):
    assert unit_name(compile_of(source, output, build_tree=build_tree)) == name


PATHS = st.lists(st.sampled_from(["a", "b", "k.o", "k.o~2"]), min_size=1, max_size=3).map("/".join)


@given(st.lists(st.tuples(PATHS, PATHS), unique=True, max_size=8), st.randoms())
def test_names_are_distinct_and_depend_on_neither_order_nor_place(pairs, random):
    def named(top, order):
        compiles = [compile_of(f"{top}/{source}.cu", f"{top}/{output}", top) for source, output in order]
        return dict(zip(order, unit_names(compiles), strict=True))

    names = named("/one", pairs)
    assert names == named("/other/place", random.sample(pairs, len(pairs)))
    assert len(set(names.values())) == len(pairs)
    assert not any(name.startswith(("/", "..")) for name in names.values())
