"""How a graft and the wheel's libraries reach each other where the dynamic linker cannot connect them.

The linker sees only exported symbols. A hidden one is found at its distance from an exported one, the anchor.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchbisect.builder.grafts.symbols import (
    FUNCTION,
    GLOBAL,
    LOCAL,
    THREAD_LOCAL,
    WEAK,
    TableSymbol,
    opened,
    symbols,
)
from torchbisect.core.errors import Unavailable
from torchbisect.environments.elf import read_imports

JUMP_BYTES, POINTER_BYTES, ALIGNMENT = 14, 8, 16
MISSING = b"torchbisect_missing"
_RELOCATION = struct.Struct("<QIIq")
_ABSOLUTE, _JUMP_SLOT = 1, 7
_FROM_PYTHON = (b"Py", b"_Py")
Distance = tuple[bytes, int]
"""An anchor, and how far a symbol lies from it."""


@dataclass(frozen=True)
class Wiring:
    available: frozenset[bytes]
    """What the graft uses and the libraries export, or import themselves."""
    imports: Mapping[bytes, Distance]
    """Hidden symbols that the graft uses."""
    functions: Mapping[bytes, Distance]
    """Hidden functions that it replaces."""
    pointers: Mapping[bytes, Distance]
    """Hidden pointers through which the library dispatches to a kernel that it replaces."""

    def assembly(self) -> bytes:
        """The tables that redirect.c reads. The last lines only bring names into the graft's symbol table."""
        rows = [b'.section .note.GNU-stack,"",@progbits', b".data", b".balign 8"]
        for table, entries in ((b"functions", self.functions), (b"pointers", self.pointers)):
            rows += [b".globl torchbisect_%s" % table, b"torchbisect_%s:" % table]
            rows += [b".quad %s%+d, %s" % (*distance, name) for name, distance in entries.items()]
            rows.append(b".quad 0, 0")
        rows += [b".quad " + name for name in sorted({MISSING, *(each for each, _ in self.imports.values())})]
        return b"\n".join(rows) + b"\n"


def wiring(objects: Mapping[Path, bool], libraries: Sequence[Path]) -> Wiring:
    """`objects` says of each whether it holds dispatched kernels."""
    own = [
        (each, kernel) for path, kernel in objects.items() for each in symbols(path) if each.binding != LOCAL
    ]
    defined = {each.name for each, _ in own if each.defined}
    used = {each.name for each, _ in own} - defined
    functions = {
        each.name for each, _ in own if each.defined and (each.kind, each.binding) == (FUNCTION, GLOBAL)
    }
    pointers = {each.name for each, kernel in own if kernel and _is_pointer(each)}
    available: set[bytes] = set()
    hidden: dict[bytes, tuple[TableSymbol, Distance]] = {}
    wanted = used | functions | pointers
    for library in libraries:
        anchor = None
        for each in symbols(library, ".dynsym"):
            if each.name in wanted and (each.defined or each.name in used):
                available.add(each.name)
            if not anchor and each.defined and (each.kind, each.binding) == (FUNCTION, GLOBAL):
                anchor = each if each.name not in defined else None
        for each in symbols(library) if anchor else ():
            if anchor and each.name in wanted and each.binding == LOCAL and not each.file:
                hidden.setdefault(each.name, (each, (anchor.name, each.address - anchor.address)))

    def among(names: Iterable[bytes]) -> dict[bytes, Distance]:
        return {name: hidden[name][1] for name in sorted(names) if name in hidden and name not in available}

    return Wiring(
        frozenset(available),
        among(name for name in used & hidden.keys() if hidden[name][0].kind != THREAD_LOCAL),
        among(name for name in functions & hidden.keys() if _has_room(hidden[name][0])),
        among(pointers),
    )


def bind(graft: Path, wired: Wiring) -> None:
    """Point the graft's relocations at hidden symbols. Raises `Unavailable` if it could not be loaded."""
    table = list(symbols(graft, ".dynsym"))
    numbers = {each.name: each.number for each in table}
    # Only what comes from the system's libraries has a version.
    known = wired.available | {each.name.encode() for each in read_imports(graft).symbols if each.version}
    with opened(graft) as (elf, mapped):
        image = bytearray(mapped)
        spans = [(each["sh_offset"], each["sh_size"]) for each in elf.iter_sections("SHT_RELA")]
    for at in (at for start, size in spans for at in range(start, start + size, _RELOCATION.size)):
        place, kind, number, addend = _RELOCATION.unpack_from(image, at)
        symbol = table[number]
        if symbol.name in wired.imports:
            anchor, distance = wired.imports[symbol.name]
            _RELOCATION.pack_into(image, at, place, _ABSOLUTE, numbers[anchor], addend + distance)
        elif number and not (symbol.defined or symbol.binding == WEAK or _is_known(symbol, known, wired)):
            if kind != _JUMP_SLOT:
                raise Unavailable(
                    f"The graft needs {symbol.name.decode(errors='replace')}, which the wheel lacks."
                )
            _RELOCATION.pack_into(image, at, place, kind, numbers[MISSING], 0)
    # A container's user may own it.
    graft.unlink()
    graft.write_bytes(image)


def _is_known(symbol: TableSymbol, known: frozenset[bytes], wired: Wiring) -> bool:
    tables = (wired.imports, wired.functions, wired.pointers)
    is_anchor = any(symbol.name == anchor for table in tables for anchor, _ in table.values())
    return symbol.name in known or symbol.name.startswith(_FROM_PYTHON) or is_anchor


def _is_pointer(symbol: TableSymbol) -> bool:
    return (
        symbol.defined
        and symbol.binding == GLOBAL
        and symbol.kind != FUNCTION
        and symbol.size == POINTER_BYTES
    )


def _has_room(function: TableSymbol) -> bool:
    """An optimiser that aligns this function has padded it up to the next."""
    return function.size >= JUMP_BYTES or not function.address % ALIGNMENT
