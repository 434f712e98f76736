import lzma
import tarfile

import pytest

from tests.trace.made import TRACES


@pytest.fixture(scope="session")
def golden(tmp_path_factory):
    """Plain copies of the real traces. Tests must not change them."""
    directory = tmp_path_factory.mktemp("golden")
    for packed in TRACES.glob("*/**/*.json.xz"):
        path = directory / packed.relative_to(TRACES).with_suffix("")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(lzma.decompress(packed.read_bytes()))
    with tarfile.open(TRACES / "repeats.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (directory / member.name).parent.mkdir(exist_ok=True)
            (directory / member.name).write_bytes(archive.extractfile(member).read())
    return directory
