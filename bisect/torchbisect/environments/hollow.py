"""Libraries written without their GPU code, which is most of a CUDA wheel.

That code lies in containers called fat binaries, which only NVIDIA's driver opens. Each is left as a hole in a
sparse file. All that a CPU can execute stays at its offset, so the library loads and runs as it always did.
"""

import os
import struct
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

# The magic number, the version and the header's own size.
_MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)
# After those come the size of the contents, and the kind and the version of the first image in them.
_HEADER, _CONTENTS_START, _IMAGE_VERSION = struct.Struct("<8xQ2xH"), 16, 0x0101
# Kernels that were not made by nvcc are embedded among the ordinary constants.
_SECTIONS = (".nv_fatbin", "__nv_relfatbin", ".rodata", ".lrodata")
# The CUDA runtime is told of each container while the library loads, so its first headers are kept.
KEPT_BYTES = 256


class NotGpuCode(Exception):
    """Some bytes that were left out only looked like a fat binary."""


class HollowWriter:
    """The table of sections comes last in a library, so holes are made on sight and checked afterwards."""

    def __init__(self, file: int, size: int) -> None:
        self._file, self._size, self._offset = file, size, 0
        self._holes: list[range] = []

    def write(self, data: bytes) -> None:
        start, end, view = self._offset, self._offset + len(data), memoryview(data)
        while self._offset < end:
            if not self._holes or self._holes[-1].stop <= self._offset:
                self._find_hole(data, start)
            hole = self._holes[-1] if self._holes and self._holes[-1].stop > self._offset else range(end, end)
            while self._offset < min(hole.start, end):
                self._offset += os.pwrite(
                    self._file, view[self._offset - start : hole.start - start], self._offset
                )
            self._offset = min(hole.stop, end)

    def finish(self, path: Path) -> None:
        os.ftruncate(self._file, self._offset)
        sections = _gpu_sections(path) if self._holes else []
        if not all(any(hole.start in each and hole[-1] in each for each in sections) for hole in self._holes):
            raise NotGpuCode

    def _find_hole(self, data: bytes, start: int) -> None:
        """A header that straddles two pieces is missed, and its container is then written whole."""
        at = self._offset - start - 1
        while 0 <= (at := data.find(_MAGIC, at + 1)) <= len(data) - _HEADER.size:
            size, version = _HEADER.unpack_from(data, at)
            hole = range(start + at + KEPT_BYTES, start + at + _CONTENTS_START + size)
            if version == _IMAGE_VERSION and hole.start < hole.stop <= self._size:
                self._holes.append(hole)
                return


def _gpu_sections(path: Path) -> list[range]:
    with path.open("rb") as file:
        try:
            found = (each for each in ELFFile(file).iter_sections() if each.name in _SECTIONS)
            return [range(each["sh_offset"], each["sh_offset"] + each["sh_size"]) for each in found]
        except (ELFError, LookupError, ValueError, OverflowError, AssertionError, struct.error):
            return []
