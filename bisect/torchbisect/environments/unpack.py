"""A wheel's files, laid out as `pip install --target` would, while the wheel may still be arriving.

Installers read a wheel only once it is whole on the disk, which writes all of it twice.
"""

import csv
import os
import re
import struct
import zipfile
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import IO, NamedTuple

from isal import isal_zlib

from torchbisect.environments.hollow import HollowWriter
from torchbisect.environments.stream import Stream

CHUNK_BYTES = 2**18
LARGEST_PIECE = 2**22
BLOCK_BYTES = 4096
# How much of a hollow library is expected to be written.
HOLLOW_SHARE = 0.3
_LOCAL_HEADER = struct.Struct("<26xHH")
_SCHEMES = {"purelib": "", "platlib": "", "data": "", "scripts": "bin/", "headers": "include/"}
_DATA = re.compile(rf"[^/]+\.data/({'|'.join(_SCHEMES)})/")
_SCRIPT = (
    "#!python\nimport sys\nfrom {module} import {name}\nif __name__ == '__main__':\n    sys.exit({call}())\n"
)


class Member(NamedTuple):
    name: str
    offset: int
    packed_size: int
    size: int
    crc: int
    deflated: bool
    executable: bool


def members_of(archive: zipfile.ZipFile) -> list[Member]:
    """The files, in the order in which they arrive."""
    members = {}
    for info in archive.infolist():
        name = os.path.normpath(_installed_name(info.filename))
        if name.startswith("/") or ".." in name.split("/"):
            raise zipfile.BadZipFile("it has a file outside its own folder")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile("its compression is not that of a wheel")
        if not info.is_dir():
            deflated = info.compress_type == zipfile.ZIP_DEFLATED
            executable = bool(info.external_attr >> 16 & 0o111) or ".data/scripts/" in info.filename
            members[name] = Member(
                name, info.header_offset, info.compress_size, info.file_size, info.CRC, deflated, executable
            )
    return sorted(members.values(), key=lambda member: member.offset)


def size_on_disk(members: Sequence[Member], hollow: tuple[str, ...]) -> int:
    sizes = (member.size * (HOLLOW_SHARE if _is_hollow(member, hollow) else 1) for member in members)
    return int(sum(sizes)) + BLOCK_BYTES * len(members)


def unpack(
    wheel: IO[bytes] | Stream,
    members: Sequence[Member],
    target: Path,
    checkpoint: Callable[[], None],
    hollow: tuple[str, ...] = (),
) -> None:
    """`wheel` is read once, from front to back. `checkpoint` raises to give up.

    The libraries whose names begin with one of `hollow` are written without their GPU code.
    """
    for folder in {os.path.dirname(member.name) for member in members}:
        (target / folder).mkdir(parents=True, exist_ok=True)
    wheel.seek(0)

    def read(offset: int, size: int) -> bytes:
        checkpoint()
        if offset < wheel.tell():
            raise zipfile.BadZipFile("its files overlap")
        wheel.seek(offset)
        if len(data := wheel.read(size)) < size:
            raise zipfile.BadZipFile("it is cut short")
        return data

    for member in members:
        _extract(member, read, target, hollow=_is_hollow(member, hollow))
    if not (described := list(target.glob("*.dist-info"))):
        raise zipfile.BadZipFile("it has no metadata")
    _write_scripts(described[0], target)
    _update_record(described[0] / "RECORD")


def _is_hollow(member: Member, hollow: tuple[str, ...]) -> bool:
    return member.name.rpartition("/")[2].startswith(hollow)


def _extract(member: Member, read: Callable[[int, int], bytes], target: Path, *, hollow: bool) -> None:
    mode, size, crc = 0o777 if member.executable else 0o666, 0, 0
    with open(os.open(f"{target}/{member.name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        sparse = HollowWriter(file.fileno(), member.size) if hollow else None
        for data in _contents(member, read):
            size, crc = size + len(data), isal_zlib.crc32(data, crc)
            if size > member.size:
                break
            (sparse or file).write(data)
        if (size, crc) != (member.size, member.crc):
            raise zipfile.BadZipFile("a file in it is damaged")
        if sparse:
            sparse.finish(target / member.name)


def _contents(member: Member, read: Callable[[int, int], bytes]) -> Iterator[bytes]:
    name_size, extra_size = _LOCAL_HEADER.unpack(read(member.offset, _LOCAL_HEADER.size))
    start = member.offset + _LOCAL_HEADER.size + name_size + extra_size
    end, inflater = start + member.packed_size, isal_zlib.decompressobj(-isal_zlib.MAX_WBITS)
    for offset in range(start, end, CHUNK_BYTES):
        data = read(offset, min(CHUNK_BYTES, end - offset))
        if not member.deflated:
            yield data
            continue
        try:
            # A chunk may hold a thousand times its size, so it is inflated in pieces.
            while piece := inflater.decompress(data, LARGEST_PIECE):
                yield piece
                data = inflater.unconsumed_tail
        except isal_zlib.error:  # type: ignore[misc]  # Its stub calls the class an instance.
            raise zipfile.BadZipFile("a file in it is damaged") from None


def _installed_name(name: str) -> str:
    data = _DATA.match(name)
    return _SCHEMES[data[1]] + name[data.end() :] if data else name


def _write_scripts(dist_info: Path, target: Path) -> None:
    for point in PathDistribution(dist_info).entry_points:
        if point.group in ("console_scripts", "gui_scripts") and "/" not in point.name and point.attr:
            script = target / "bin" / point.name
            script.parent.mkdir(exist_ok=True)
            name = point.attr.partition(".")[0]
            script.write_text(_SCRIPT.format(module=point.module, name=name, call=point.attr), "utf-8")
            script.chmod(0o755)


def _update_record(record: Path) -> None:
    if record.exists() and ".data/" in (text := record.read_text("utf-8")):
        rows = [(_installed_name(row[0]), *row[1:]) for row in csv.reader(text.splitlines()) if row]
        with record.open("w", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
