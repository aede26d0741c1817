"""One wheel, from its address to a folder of its files. Nothing in it is ever run here."""

import errno
import hashlib
import tempfile
import threading
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests
import urllib3
from remotezip import RemoteZip, RemoteZipError

from torchbisect.cache import remove_tree
from torchbisect.catalog.http import TIMEOUT, TRIES, fetch
from torchbisect.environments.unpack import CHUNK_BYTES, Member, members_of, unpack
from torchbisect.environments.uv import Locked
from torchbisect.errors import Fault, NoRoom, Stopped, Unavailable
from torchbisect.stopping import unless_stopped

# From this size on, unpacking during the download saves more than asking for the list of files costs.
LARGE_WHEEL_BYTES = 32 * 2**20
_BROKEN_TRANSFER = (requests.RequestException, urllib3.exceptions.HTTPError)


class _Garbled(Exception):
    """The bytes that came are not the wheel's. Another try may bring the right ones."""


class Transfer:
    """How far one wheel has come. `hold_back` is called between chunks, and may block or raise `Stopped`."""

    def __init__(self, stop: threading.Event, hold_back: Callable[[], None] = lambda: None) -> None:
        self.stop, self.received = stop, 0
        self._hold_back, self._changed, self._ended = hold_back, threading.Condition(), False

    def checkpoint(self) -> None:
        self._hold_back()
        if self.stop.is_set():
            raise Stopped

    def update(self, received: int, *, ended: bool = False) -> None:
        with self._changed:
            self.received, self._ended = received, ended
            self._changed.notify_all()

    def wait_for(self, size: int) -> None:
        self.checkpoint()
        if self.received < size:
            with self._changed:
                self._changed.wait_for(lambda: self.received >= size or self._ended or self.stop.is_set())


def install(
    wheel: Locked, target: Path, session: requests.Session, index_url: str, transfer: Transfer
) -> None:
    """Fill the empty folder `target`. If this raises, what is in it must not be used."""
    name = f"{wheel.name} {wheel.version}"
    try:
        if wheel.url.startswith("file:"):
            path = Path(url2pathname(urlsplit(wheel.url).path))
            return unpack(path, _listed(path), target, lambda _: transfer.checkpoint())
        for _ in range(TRIES - 1):
            with suppress(_Garbled):
                return _download(wheel, _with_password(wheel.url, index_url), target, session, transfer)
            remove_tree(target)
            target.mkdir()
        _download(wheel, _with_password(wheel.url, index_url), target, session, transfer)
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
            raise NoRoom(
                "The disk that holds the cache is full: free some space or move it with --cache-dir."
            ) from None
        raise Fault(f"{name} could not be unpacked: {error.strerror}.") from None


def _download(wheel: Locked, url: str, target: Path, session: requests.Session, transfer: Transfer) -> None:
    transfer.update(0)
    transfer.checkpoint()
    early = None
    if (wheel.size or 0) >= LARGE_WHEEL_BYTES:
        early = unless_stopped(transfer.stop, partial(_listed_remotely, url, session))
    with tempfile.NamedTemporaryFile(dir=target) as file, ThreadPoolExecutor(1) as meanwhile:
        path = Path(file.name)
        unpacking = meanwhile.submit(unpack, path, early, target, transfer.wait_for) if early else None
        try:
            unless_stopped(transfer.stop, partial(_receive, wheel, url, path, session, transfer))
        finally:
            transfer.update(transfer.received, ended=True)
        if not unpacking:
            return unpack(path, _listed(path), target, transfer.wait_for)
        # The hash covers only the list that came with the whole wheel.
        if early != _listed(path):
            raise _Garbled("it changed while it was being read")
        return unpacking.result()


def _receive(wheel: Locked, url: str, path: Path, session: requests.Session, transfer: Transfer) -> None:
    response = fetch(session, url, stream=True, headers={"Accept-Encoding": "identity"})
    if response is None:
        raise Unavailable(f"The index lists {wheel.name} {wheel.version} but no longer serves it.")
    checksum = hashlib.sha256()
    with response, path.open("r+b") as file:
        try:
            for chunk in response.iter_content(CHUNK_BYTES):
                transfer.checkpoint()
                checksum.update(chunk)
                file.write(chunk)
                file.flush()
                transfer.update(file.tell())
        except _BROKEN_TRANSFER:
            raise _Garbled("the transfer was cut short") from None
    if wheel.sha256 and checksum.hexdigest() != wheel.sha256.lower():
        raise _Garbled("its hash does not match the index's")


def _listed(path: Path) -> list[Member]:
    with zipfile.ZipFile(path) as archive:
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
