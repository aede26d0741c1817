"""What a shared library imports, and stand-ins that export it. No library is ever loaded here."""

import struct
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection
from elftools.elf.hash import ELFHashTable

from torchbisect.core.probe import STAND_IN_THREAD

ARCHITECTURE = "x86_64"
PAGE = 4096
# An imported variable's size is not recorded, so each gets more zeroes than it is likely to need.
VARIABLE_BYTES = 2**16
_HEADER, _SEGMENT, _SYMBOL = map(struct.Struct, ("<16sHHIQQQIHHHHHH", "<IIQQQQQQ", "<IBBHQQ"))
_STT_OBJECT, _STT_FUNC, _STB_GLOBAL = 1, 2, 1
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_READ, _WRITE, _EXECUTE = 4, 2, 1
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT, _DT_SONAME = 4, 5, 6, 10, 11, 14
_DT_VERSYM, _DT_VERDEF, _DT_VERDEFNUM = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFD
# The body of every function. It names its thread and stops its process, for the supervisor to find.
# Unlike an exit status, a message or a file named by a variable, no parent process can hide that.
_TRAP = (
    bytes.fromhex(
        "b8 9d000000"  # mov eax, SYS_prctl
        "bf 0f000000"  # mov edi, PR_SET_NAME
        "48 8d35 19000000"  # lea rsi, [the name, which follows the code]
        "0f05"  # syscall
        "b8 27000000"  # again: mov eax, SYS_getpid
        "0f05"  # syscall
        "89c7"  # mov edi, eax
        "be 13000000"  # mov esi, SIGSTOP
        "b8 3e000000"  # mov eax, SYS_kill
        "0f05"  # syscall
        "eb e9"  # jmp again
    )
    + STAND_IN_THREAD.encode()
    + b"\0"
)


class ImportedSymbol(NamedTuple):
    name: str
    library: str
    """Empty for a symbol without a version, as only its version says where a symbol comes from."""
    version: str
    is_variable: bool


@dataclass(frozen=True)
class LibraryImports:
    libraries: tuple[str, ...] = ()
    search_path: tuple[str, ...] = ()
    symbols: tuple[ImportedSymbol, ...] = ()


def read_imports(path: Path) -> LibraryImports:
    """Nothing, for a file that is not a well-formed library of this architecture."""
    with path.open("rb") as file:
        try:
            elf = ELFFile(file)
            return (
                _imports(elf) if elf["e_machine"] == "EM_X86_64" and elf.elfclass == 64 else LibraryImports()
            )
        except (ELFError, LookupError, ValueError, OverflowError, AssertionError, struct.error):
            return LibraryImports()


def _imports(elf: ELFFile) -> LibraryImports:
    sections = {section["sh_type"]: section for section in elf.iter_sections()}
    dynamic, needs = sections["SHT_DYNAMIC"], sections.get("SHT_GNU_verneed")
    assert isinstance(dynamic, DynamicSection)
    tags = list(dynamic.iter_tags())
    paths = [getattr(tag, kind) for tag in tags for kind in ("rpath", "runpath") if hasattr(tag, kind)]
    versions = {
        version["vna_other"]: (library.name or "", version.name)
        for library, listed in (needs.iter_versions() if isinstance(needs, GNUVerNeedSection) else ())
        for version in listed
    }
    # pyelftools takes seconds to parse the symbols of a large library one by one, so they are read in bulk.
    table = sections["SHT_DYNSYM"]
    names = elf.get_section(table["sh_link"]).data()
    indices = sections["SHT_GNU_versym"].data() if versions else b""
    symbols = []
    for number, (name, info, _, section, _, _) in enumerate(_SYMBOL.iter_unpack(table.data())):
        if name and not section:
            index = int.from_bytes(indices[2 * number : 2 * number + 2], "little") & 0x7FFF
            text = names[name : names.index(0, name)].decode()
            symbols.append(ImportedSymbol(text, *versions.get(index, ("", "")), info & 0xF == _STT_OBJECT))
    return LibraryImports(
        libraries=tuple(tag.needed for tag in tags if hasattr(tag, "needed")),
        search_path=tuple(folder for path in paths for folder in path.split(":")),
        symbols=tuple(symbols),
    )


def stand_in(soname: str, exported: Collection[ImportedSymbol]) -> bytes:
    """A shared library in which every function is the trap, and every variable is zero."""
    symbols = sorted(exported)
    versions = [soname, *sorted({symbol.version for symbol in symbols} - {""})]
    strings, offsets = bytearray(1), {}
    for text in (*versions, *(symbol.name for symbol in symbols)):
        offsets[text] = len(strings)
        strings += text.encode() + b"\0"

    # The first segment holds the headers, the code and the tables. Addresses equal offsets in the file.
    image = bytearray(_HEADER.size + 4 * _SEGMENT.size)

    def append(data: bytes | bytearray, alignment: int = 8) -> int:
        image.extend(bytes(-len(image) % alignment))
        image.extend(data)
        return len(image) - len(data)

    trap = append(_TRAP)
    indices = [versions.index(symbol.version, 1) + 1 if symbol.version else 1 for symbol in symbols]
    tags = {
        _DT_SONAME: offsets[soname],
        _DT_STRTAB: append(strings),
        _DT_STRSZ: len(strings),
        _DT_HASH: append(_hash_table([symbol.name for symbol in symbols])),
        _DT_VERSYM: append(struct.pack(f"<{len(symbols) + 1}H", 0, *indices)),
        _DT_VERDEF: append(_version_definitions(versions, offsets)),
        _DT_VERDEFNUM: len(versions),
        _DT_SYMENT: _SYMBOL.size,
        _DT_SYMTAB: append(bytes(_SYMBOL.size * (len(symbols) + 1))),
    }
    code_size = len(image)
    # The second is writable. It holds the dynamic section, and then the variables, which take no disk.
    dynamic = append(b"".join(struct.pack("<qQ", *tag) for tag in (*tags.items(), (0, 0))), PAGE)
    dynamic_size, end = len(image) - dynamic, dynamic + PAGE
    for number, symbol in enumerate(symbols, 1):
        kind, address, size = (
            (_STT_OBJECT, end, VARIABLE_BYTES) if symbol.is_variable else (_STT_FUNC, trap, 0)
        )
        entry = offsets[symbol.name], _STB_GLOBAL << 4 | kind, 0, 1, address, size
        _SYMBOL.pack_into(image, tags[_DT_SYMTAB] + number * _SYMBOL.size, *entry)
        end += size
    segments = (
        (_PT_LOAD, _READ | _EXECUTE, 0, 0, 0, code_size, code_size, PAGE),
        (_PT_LOAD, _READ | _WRITE, dynamic, dynamic, dynamic, dynamic_size, end - dynamic, PAGE),
        (_PT_DYNAMIC, _READ | _WRITE, dynamic, dynamic, dynamic, dynamic_size, dynamic_size, 8),
        (_PT_GNU_STACK, _READ | _WRITE, 0, 0, 0, 0, 0, 16),
    )
    # 64 bits, little-endian, a shared object (3) for x86-64 (62), with no entry point and no sections.
    header = b"\x7fELF\2\1\1", 3, 62, 1, 0, _HEADER.size, 0, 0, _HEADER.size, _SEGMENT.size, len(segments)
    headers = _HEADER.pack(*header, 0, 0, 0) + b"".join(_SEGMENT.pack(*segment) for segment in segments)
    return headers + image[len(headers) :]


def _hash_table(names: list[str]) -> bytes:
    # Every symbol of the process is looked up here too, so most buckets are left empty.
    buckets, chain = [0] * (4 * len(names) + 1), [0]
    for number, name in enumerate(names, 1):
        bucket = ELFHashTable.elf_hash(name) % len(buckets)
        chain.append(buckets[bucket])
        buckets[bucket] = number
    return struct.pack(f"<{2 + len(buckets) + len(chain)}I", len(buckets), len(chain), *buckets, *chain)


def _version_definitions(versions: list[str], offsets: dict[str, int]) -> bytes:
    """A `Verdef` and its `Verdaux` for each. The first is flagged as the library's own name."""
    definitions = b""
    for index, name in enumerate(versions, 1):
        following = 28 if index < len(versions) else 0
        definitions += struct.pack(
            "<4H3I", 1, index == 1, index, 1, ELFHashTable.elf_hash(name), 20, following
        )
        definitions += struct.pack("<2I", offsets[name], 0)
    return definitions
