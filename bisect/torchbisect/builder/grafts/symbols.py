"""What a library's full symbol table says of its functions and their source files. Nothing is loaded here."""

import mmap
import re
import struct
from array import array
from bisect import bisect_right
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from torchbisect.core.errors import Unavailable

SYMBOL = struct.Struct("<IBBHQQ")
FUNCTION, FILE, THREAD_LOCAL = 2, 4, 6
LOCAL, GLOBAL, WEAK = 0, 1, 2
_FILE_BITS = 20
# The pages of that many are let go together, or a large library would fill this process.
_SYMBOLS_HELD = 20_000
_OUTERMOST = re.compile(r"_ZZ*(?:N[rVKRO]*)?")
_COMPONENT = re.compile(r"L?(\d+)")


class TableSymbol(NamedTuple):
    number: int
    name: bytes
    kind: int
    binding: int
    """`LOCAL` also for a hidden symbol, which other files of the same library can use."""
    defined: bool
    address: int
    size: int
    file: str
    """The source's name without its folder. The table has it only for what is private to that source."""


class NativeFunction(NamedTuple):
    """A function that a run entered."""

    names: frozenset[str]
    """What the source may call it: its own name, and that of its class."""
    files: frozenset[str]
    """Its source if it is private, or else those of the private functions on either side of it."""
    private: bool


class EnteredFunctions(NamedTuple):
    functions: frozenset[NativeFunction] = frozenset()
    unplaced: frozenset[str] = frozenset()
    """Sources with no private function, which any public one may come from."""


def symbols(path: Path, table: str = ".symtab") -> Iterator[TableSymbol]:
    """pyelftools would take a minute over a million symbols, so they are unpacked in bulk."""
    with opened(path) as (elf, image):
        if not (section := elf.get_section_by_name(table)):
            raise Unavailable(f"{path.name} is stripped of its symbol table, which a graft needs.")
        start = section["sh_offset"]
        names, file = elf.get_section(section["sh_link"])["sh_offset"], ""
        for number in range(section["sh_size"] // SYMBOL.size):
            if not number % _SYMBOLS_HELD:
                image.madvise(mmap.MADV_DONTNEED)
            at, info, hidden, where, address, size = SYMBOL.unpack_from(image, start + number * SYMBOL.size)
            name = image[names + at : image.find(b"\0", names + at)]
            if info == FILE:
                file = name.decode(errors="replace").rpartition("/")[2]
            private = file if info >> 4 == LOCAL and not hidden & 3 else ""
            yield TableSymbol(number, name, info & 15, info >> 4, bool(where), address, size, private)


@contextmanager
def opened(path: Path) -> Iterator[tuple[ELFFile, mmap.mmap]]:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
            yield ELFFile(file), image
    except (ELFError, ValueError, struct.error):
        raise Unavailable(f"{path.name} is not a well-formed library.") from None


def is_watched(symbol: TableSymbol) -> bool:
    """Only C++ functions: hand-written assembly may keep data where its symbols point."""
    return symbol.kind == FUNCTION and symbol.defined and symbol.name.startswith(b"_Z")


def watch_table(labels: dict[int, int]) -> bytes:
    """Addresses and what to record for each, as watch.c reads them."""
    return array("Q", (part for address in sorted(labels) for part in (address, labels[address]))).tobytes()


def entered(path: Path, numbers: Collection[int]) -> EnteredFunctions:
    """The functions with these numbers in the table. A linker keeps each source's code together."""
    files: dict[str, int] = {}
    places, wanted = array("Q"), []
    for symbol in symbols(path):
        if symbol.file:
            index = files.setdefault(symbol.file, len(files))
            # The compiler moves these away from the rest of the source's code.
            if symbol.kind == FUNCTION and not re.search(rb"\.cold|^_GLOBAL__sub|__static_init", symbol.name):
                places.append(symbol.address << _FILE_BITS | index)
        if symbol.number in numbers:
            wanted.append(symbol)
    ordered, names, mask = sorted(places), list(files), (1 << _FILE_BITS) - 1
    found = set()
    for symbol in wanted:
        at = bisect_right(ordered, symbol.address << _FILE_BITS)
        near = (
            {symbol.file}
            if symbol.file
            else {names[each & mask] for each in ordered[max(at - 1, 0) : at + 1]}
        )
        found.add(
            NativeFunction(_names(symbol.name.decode(errors="replace")), frozenset(near), bool(symbol.file))
        )
    return EnteredFunctions(frozenset(found), frozenset(names) - {names[each & mask] for each in places})


def _names(mangled: str) -> frozenset[str]:
    """A lambda goes by the function that it is written in."""
    start = _OUTERMOST.match(mangled)
    at, parts = start.end() if start else len(mangled), []
    while component := _COMPONENT.match(mangled, at):
        at = component.end() + int(component[1])
        parts.append(mangled[component.end() : at])
        if start and "N" not in start[0]:
            break
    # A macro may put a word before the name that it is given, as `structured_` before a kernel's.
    return frozenset([*parts[-2:], *(each.partition("_")[2] for each in parts[-2:-1])]) - {""}
