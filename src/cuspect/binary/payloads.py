"""Decompresses the payloads of fatbin entries, no further than the caller reads."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from cuspect.binary.fatbin import Entry
from cuspect.binary.limits import MAX_IMAGE_BYTES
from cuspect.binary.source import Source, SourceFile
from cuspect.errors import InputError, LimitError

if TYPE_CHECKING:
    import zstandard

_FIRST_HEAD = 1 << 14
_LZ4_BEST_RATIO = 256
_ZSTD_BEST_RATIO = 1 << 16


class Payloads:
    """Opens the entries of one file."""

    def __init__(self) -> None:
        self._group: tuple[Source, int, bytes] | None = None

    def whole(self, source: Source, entry: Entry) -> bytes:
        if entry.part is None:
            return self._reader(source, entry)(entry.size)
        if self._group is None or self._group[:2] != (source, entry.offset):
            self._group = source, entry.offset, self._reader(source, entry)(entry.size)
        offset, size = entry.part
        return self._group[2][offset : offset + size]

    def heads(self, source: Source, entry: Entry) -> Iterator[bytes]:
        """Ever longer beginnings of the payload, ending with all of it."""
        if entry.part is not None or entry.codec == "lz4":
            yield self.whole(source, entry)
            return
        read = self._reader(source, entry)
        head = b""
        while len(head) < entry.size:
            head += read(min(max(_FIRST_HEAD, len(head)), entry.size - len(head)))
            yield head

    def _reader(self, source: Source, entry: Entry) -> Callable[[int], bytes]:
        place = f"the {entry.image.target} image at byte {entry.offset:,}"
        if entry.size > MAX_IMAGE_BYTES:
            raise LimitError(f"{place} claims {entry.size:,} bytes; the limit is {MAX_IMAGE_BYTES:,}")
        best_ratio = _LZ4_BEST_RATIO if entry.codec == "lz4" else _ZSTD_BEST_RATIO
        if not 0 < entry.size <= entry.packed_size * best_ratio:
            raise InputError(f"{place} has a wrong size, {entry.size:,}")
        file = SourceFile(source.slice(entry.offset, entry.packed_size, place))
        decode = self._decoder(file, entry)

        def read(size: int) -> bytes:
            try:
                data = decode(size)
            except (LimitError, ImportError):
                raise
            except Exception as error:  # each codec has exceptions of its own
                raise InputError(f"{place} does not decompress: {error}") from error
            if len(data) != size:
                raise InputError(f"{place} is shorter than its header says")
            return data

        return read

    def _decoder(self, file: SourceFile, entry: Entry) -> Callable[[int], bytes]:
        if entry.codec == "zstd":
            return self._zstd.stream_reader(file, read_size=1 << 15).read
        if entry.codec == "lz4":
            import lz4.block

            return lambda size: lz4.block.decompress(file.read(), size)
        return file.read

    @cached_property
    def _zstd(self) -> "zstandard.ZstdDecompressor":
        import zstandard

        return zstandard.ZstdDecompressor()
