"""One wheel, from its address to a folder of its files. Nothing in it is ever run here."""

import errno
import hashlib
import shutil
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests
import urllib3
from remotezip import RemoteZip, RemoteZipError

from torchbisect.cache.cache import DISK_FULL, remove_tree
from torchbisect.catalog.http import TIMEOUT, TRIES, fetch
from torchbisect.core.errors import Fault, NoRoom, Stopped, Unavailable
from torchbisect.core.stopping import unless_stopped
from torchbisect.environments.hollow import NotGpuCode
from torchbisect.environments.stream import Stream, Tail
from torchbisect.environments.unpack import CHUNK_BYTES, Member, members_of, size_on_disk, unpack
from torchbisect.environments.uv import Locked

# A smaller wheel is kept in memory until it is whole. A larger one is unpacked as it arrives.
LARGE_WHEEL_BYTES = 8 * 2**20
LONGEST_DIRECTORY = 64 * 2**20
_BROKEN_TRANSFER = (requests.RequestException, urllib3.exceptions.HTTPError)


class _Garbled(Exception):
    """The bytes that came are not the wheel's. Another try may bring the right ones."""


class Transfer:
    """How far one wheel has come. `hold_back` is called between chunks, and may block or raise `Stopped`."""

    def __init__(self, stop: threading.Event, hold_back: Callable[[], None] = lambda: None) -> None:
        self.stop, self.received = stop, 0
        self._hold_back = hold_back

    def checkpoint(self) -> None:
        self._hold_back()
        if self.stop.is_set():
            raise Stopped


@dataclass(frozen=True)
class Target:
    """An empty folder for a wheel's files."""

    folder: Path
    reserve: Callable[[int], None]
    """Makes room for that many bytes in all."""
    hollow: tuple[str, ...] = ()
    """How the names of the libraries begin whose GPU code is left out."""

    def fill(
        self, wheel: IO[bytes] | Stream, members: Sequence[Member], transfer: Transfer, beside: int = 0
    ) -> None:
        self.reserve(size_on_disk(members, self.hollow) + beside)
        unpack(wheel, members, self.folder, transfer.checkpoint, self.hollow)

    def empty(self) -> None:
        remove_tree(self.folder)
        self.folder.mkdir()


def install(
    wheel: Locked, target: Target, session: requests.Session, index_url: str, transfer: Transfer
) -> None:
    """If this raises, what is in the target must not be used."""
    name, url = f"{wheel.name} {wheel.version}", _with_password(wheel.url, index_url)
    try:
        if url.startswith("file:"):
            with open(url2pathname(urlsplit(url).path), "rb") as file:
                return target.fill(file, _listed(file), transfer)
        for _ in range(TRIES - 1):
            with suppress(_Garbled):
                return _download(wheel, url, target, session, transfer)
            target.empty()
        _download(wheel, url, target, session, transfer)
    except NotGpuCode:
        target.empty()
        install(wheel, replace(target, hollow=()), session, index_url, transfer)
    except NoRoom:
        raise
    except _Garbled as error:
        raise Fault(f"{name} could not be downloaded: {error}.") from None
    except Fault as error:
        raise Fault(f"{name} could not be downloaded. {error}") from None
    except zipfile.BadZipFile as error:
        raise Fault(f"{name} could not be unpacked: {str(error).lower()}.") from None
    except (ValueError, TypeError, AttributeError):
        raise Fault(f"{name} could not be unpacked: its metadata is malformed.") from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise NoRoom(DISK_FULL) from None
        raise Fault(f"{name} could not be unpacked: {error.strerror}.") from None


def _download(wheel: Locked, url: str, target: Target, session: requests.Session, transfer: Transfer) -> None:
    transfer.received = 0
    transfer.checkpoint()
    members = None
    if (wheel.size or 0) >= LARGE_WHEEL_BYTES:
        members = unless_stopped(transfer.stop, partial(_listed_remotely, url, session))
    with Stream(_receive(wheel, url, session, transfer), transfer.checkpoint) as stream:
        if members:
            return _unpack_as_it_arrives(stream, members, target, transfer)
        with tempfile.SpooledTemporaryFile(LARGE_WHEEL_BYTES, dir=str(target.folder)) as file:
            shutil.copyfileobj(stream, file, CHUNK_BYTES)
            on_disk = stream.tell() if stream.tell() > LARGE_WHEEL_BYTES else 0
            return target.fill(file, _listed(file), transfer, beside=on_disk)


def _unpack_as_it_arrives(
    stream: Stream, members: Sequence[Member], target: Target, transfer: Transfer
) -> None:
    try:
        target.fill(stream, members, transfer)
    except zipfile.BadZipFile:
        # Only the hash, which is checked at the end, tells a bad wheel from a bad transfer.
        stream.seek(2**63)
        raise
    skipped = stream.tell()
    tail = Tail(stream.read(LONGEST_DIRECTORY), skipped)
    if stream.read(1):
        raise zipfile.BadZipFile("its list of files is too long")
    # The hash covers only the list that came with the whole wheel.
    with suppress(zipfile.BadZipFile, ValueError):
        if members == _listed(tail):
            return
    raise _Garbled("it changed while it was being read")


def _receive(wheel: Locked, url: str, session: requests.Session, transfer: Transfer) -> Iterator[bytes]:
    response = fetch(session, url, stream=True, headers={"Accept-Encoding": "identity"})
    if response is None:
        raise Unavailable(f"The index lists {wheel.name} {wheel.version} but no longer serves it.")
    checksum = hashlib.sha256()
    with response:
        try:
            for chunk in response.iter_content(CHUNK_BYTES):
                checksum.update(chunk)
                transfer.received += len(chunk)
                yield chunk
        except _BROKEN_TRANSFER:
            raise _Garbled("the transfer was cut short") from None
    if wheel.sha256 and checksum.hexdigest() != wheel.sha256.lower():
        raise _Garbled("its hash does not match the index's")


def _listed(file: IO[bytes]) -> list[Member]:
    with zipfile.ZipFile(file) as archive:
        return members_of(archive)


def _listed_remotely(url: str, session: requests.Session) -> list[Member] | None:
    """None if the server does not answer requests for a range."""
    with (
        suppress(RemoteZipError, zipfile.BadZipFile, *_BROKEN_TRANSFER),
        RemoteZip(url, session=session, timeout=TIMEOUT) as archive,
    ):
        return members_of(archive)
    return None


def _with_password(url: str, index_url: str) -> str:
    """uv leaves the index's password out of the addresses that it resolves. It is for that host alone."""
    parts, index = urlsplit(url), urlsplit(index_url)
    same_host = (parts.scheme, parts.netloc) == (index.scheme, index.netloc.rpartition("@")[2])
    return parts._replace(netloc=index.netloc).geturl() if same_host else url
