"""Single files out of remote wheels, without downloading the wheels."""

import json
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from email.parser import HeaderParser

import requests
import urllib3
from packaging.requirements import InvalidRequirement, Requirement
from remotezip import RangeNotSupported, RemoteIOError, RemoteZip, RemoteZipError

from torchbisect.cache.cache import Cache
from torchbisect.catalog.apis import WheelNames
from torchbisect.catalog.http import TIMEOUT, TRIES, HttpSession, fetch, unreachable
from torchbisect.catalog.memos import remembered
from torchbisect.catalog.release import Wheel
from torchbisect.catalog.tags import markers
from torchbisect.core.errors import Stopped, Unavailable
from torchbisect.core.stopping import unless_stopped

LARGEST_FILE = 8 * 2**20
_BROKEN_TRANSFER = (requests.RequestException, urllib3.exceptions.HTTPError, zipfile.BadZipFile, EOFError)


class Contents:
    def __init__(self, session: HttpSession, cache: Cache) -> None:
        self.session, self.cache = session, cache

    def metadata(self, wheel: Wheel) -> str:
        return remembered(self.cache, "metadata", (wheel.url, wheel.sha256), lambda: self._metadata(wheel))

    def requirements(self, wheel: Wheel, python: str) -> list[Requirement]:
        """What the wheel declares for this Python, less its extras."""
        found = []
        for line in HeaderParser().parsestr(self.metadata(wheel)).get_all("Requires-Dist", []):
            try:
                requirement = Requirement(line)
            except InvalidRequirement:
                continue
            if not requirement.url and (
                not requirement.marker or requirement.marker.evaluate(markers(python))
            ):
                requirement.marker = None
                found.append(requirement)
        return found

    def files(self, wheel: Wheel, paths: Sequence[str]) -> dict[str, str]:
        """The text of those `paths` that the wheel has."""
        text = self.cache.memo(
            "files",
            (wheel.url, wheel.sha256, sorted(paths)),
            lambda: json.dumps(self._read(wheel, paths.__contains__)),
        )
        return dict(json.loads(text))

    def presence(self, wheel: Wheel, dotted: Sequence[str]) -> str:
        """A `Presence`. It is `unknown` if the server does not serve parts of the wheel."""

        def read() -> str:
            with RemoteZip(wheel.url, session=self.session, timeout=TIMEOUT) as archive:
                return WheelNames(archive).presence(dotted)

        try:
            key = (wheel.url, wheel.sha256, dotted)
            return self.cache.memo("apis", key, lambda: unless_stopped(self.session.stop, read))
        except (RemoteZipError, *_BROKEN_TRANSFER):
            return "unknown"

    def serves_parts(self, wheel: Wheel) -> bool:
        """If not, `files` downloads the whole wheel."""
        try:
            unless_stopped(
                self.session.stop, lambda: RemoteZip(wheel.url, session=self.session, timeout=TIMEOUT).close()
            )
        except (RemoteZipError, *_BROKEN_TRANSFER):
            return False
        return True

    def size(self, wheel: Wheel) -> int | None:
        def ask() -> str:
            response = fetch(self.session, wheel.url, "HEAD")
            if response is None:
                raise _gone(wheel)
            return response.headers.get("Content-Length", "")

        text = str(wheel.size or self.cache.memo("sizes", wheel.url, ask))
        return int(text) if text.isdigit() else None

    def _metadata(self, wheel: Wheel) -> str:
        if wheel.has_metadata and (sidecar := fetch(self.session, f"{wheel.url}.metadata")) is not None:
            text = sidecar.content.decode(errors="replace")
        else:
            found = self._read(wheel, lambda path: bool(re.fullmatch(r"[^/]+\.dist-info/METADATA", path)))
            text = "".join(found.values())
        return text.partition("\n\n")[0]

    def _read(self, wheel: Wheel, wanted: Callable[[str], bool]) -> dict[str, str]:
        def attempt() -> dict[str, str]:
            with self._open(wheel) as archive:
                return {
                    member.filename: archive.read(member).decode(errors="replace")
                    for member in archive.infolist()
                    if wanted(member.filename) and member.file_size <= LARGEST_FILE
                }

        failure: Exception | None = None
        for _ in range(TRIES):
            try:
                # These bodies are streamed, so they arrive after the session has stopped watching.
                return unless_stopped(self.session.stop, attempt)
            except (RemoteIOError, *_BROKEN_TRANSFER) as error:
                failure = error
        assert failure
        raise unreachable(wheel.url, failure)

    @contextmanager
    def _open(self, wheel: Wheel) -> Iterator[zipfile.ZipFile]:
        try:
            remote = RemoteZip(wheel.url, session=self.session, timeout=TIMEOUT)
        except (RangeNotSupported, RemoteIOError):
            remote = None
        if remote:
            with remote:
                yield remote
            return
        if (response := fetch(self.session, wheel.url, stream=True)) is None:
            raise _gone(wheel)
        with response, tempfile.TemporaryFile(dir=self.cache.root) as whole:
            for chunk in response.iter_content(2**20):
                if self.session.stop.is_set():
                    raise Stopped
                whole.write(chunk)
            with zipfile.ZipFile(whole) as archive:
                yield archive


def _gone(wheel: Wheel) -> Unavailable:
    return Unavailable(f"The index lists {wheel.filename} but no longer serves it.")
