"""Weights for a repro that has no network. They are fetched here as bytes, and never opened."""

import json
import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from urllib.parse import urljoin

import requests

from torchbisect.cache import Cache, gigabytes
from torchbisect.catalog.http import TIMEOUT, open_session
from torchbisect.errors import NoRoom, Stopped
from torchbisect.options import Options
from torchbisect.sandbox.job import Downloads
from torchbisect.values import digest

DEFAULT_HOSTS = (
    "download.pytorch.org",
    "download-r2.pytorch.org",
    "huggingface.co",
    "*.huggingface.co",
    "*.hf.co",
)
MOST_DOWNLOADS, LARGEST_FILE, LARGEST_TOTAL = 64, 2 * 2**30, 4 * 2**30
MOST_REDIRECTS = 5
# Stricter than any parser, so that no two can disagree on the host.
_ADDRESS = re.compile(r"(https?://[a-z0-9.-]+(?::\d{1,5})?)(?:/[!-\[\]-~]{0,4000})?")
# A client asks the Hub for files that may not exist, and needs to hear that they do not.
_ANSWERS = (200, 401, 403, 404)
_KEPT_HEADERS = ("Content-Type", "X-Repo-Commit", "X-Error-Code")


class _Refused(Exception):
    """Why, as a clause."""


def allowed_origins(options: Options) -> tuple[str, ...]:
    hosts = options.download_host or (() if options.no_upstream else DEFAULT_HOSTS)
    return tuple(
        (host if "://" in host else f"https://{host}").rstrip("/") for host in hosts if host != "none"
    )


class Downloader:
    """The caps hold for all that one of these is asked for."""

    def __init__(self, origins: Sequence[str], cache: Cache, held: ExitStack) -> None:
        self._cache, self._held, self._lock = cache, held, threading.Lock()
        self._bytes = 0
        self.downloads = Downloads(tuple(origins))

    def fetch(self, urls: Iterable[str], known: Downloads) -> bool:
        """Whether a run that was given `known` would now get further. The repro chose `urls`, so all is checked."""
        with self._lock:
            for url in filter(self._is_allowed, urls):
                now = self.downloads
                if url in now.fetched or url in now.refused or now.closed:
                    continue
                if len(now.fetched) + len(now.refused) >= MOST_DOWNLOADS:
                    self.downloads = now._replace(
                        closed=f"a repro may ask for at most {MOST_DOWNLOADS} downloads"
                    )
                    continue
                try:
                    self.downloads = now._replace(fetched=now.fetched | {url: self._entry(url)})
                except (_Refused, NoRoom) as why:
                    self.downloads = now._replace(refused=now.refused | {url: str(why).rstrip(".")})
            return self.downloads != known

    def _is_allowed(self, url: str) -> bool:
        address = _ADDRESS.fullmatch(url)
        return bool(address and any(fnmatchcase(address[1], each) for each in self.downloads.origins))

    def _entry(self, url: str) -> Path:
        name = f"downloads/{digest(url)}"
        with ExitStack() as connection:
            answer = None if self._cache.has(name) else self._open(url, connection)
            if answer is not None and answer.status_code != 200:
                # Tomorrow the file may be there, so this answer is not kept under the address's name.
                name = f"downloads/{digest(url, answer.status_code, answer.headers.get('X-Repo-Commit'))}"
            size = (
                int(length)
                if answer is not None and (length := answer.headers.get("Content-Length", "")).isdecimal()
                else 0
            )
            self._check_size(size)
            make = partial(self._save, url, answer, connection)
            folder = self._held.enter_context(self._cache.entry(name, make, estimate=size))
        self._check_size(size := (folder / "body").stat().st_size)
        self._bytes += size
        return folder

    def _open(self, url: str, connection: ExitStack) -> requests.Response:
        """The last answer, with the commit that the Hub names in an earlier one."""
        # The Hub's client takes a file's commit from a HEAD, and mirrors of the Hub give it only there.
        commit = (
            self._ask("HEAD", url, connection).headers.get("X-Repo-Commit") if "/resolve/" in url else None
        )
        for _ in range(MOST_REDIRECTS + 1):
            answer = self._ask("GET", url, connection)
            commit = commit or answer.headers.get("X-Repo-Commit")
            if not answer.is_redirect:
                if answer.status_code not in _ANSWERS:
                    raise _Refused(f"its host answered {answer.status_code}")
                answer.headers.update({"X-Repo-Commit": commit} if commit else {})
                return answer
            if not self._is_allowed(url := urljoin(url, answer.headers["location"])):
                origin = "/".join(url.split("/")[:3]).rpartition("@")[2][:100]
                raise _Refused(f"it redirects to {origin}, which is not among the hosts of --download-host")
        raise _Refused("it redirects too often")

    def _ask(self, method: str, url: str, connection: ExitStack) -> requests.Response:
        # A new session has no cookies, and an `auth` that adds nothing keeps requests out of ~/.netrc.
        session = connection.enter_context(open_session(self._cache.stop))
        session.headers["Accept-Encoding"] = "identity"
        try:
            answer = session.request(
                method, url, stream=True, allow_redirects=False, timeout=TIMEOUT, auth=lambda each: each
            )
        except (requests.RequestException, ValueError):
            raise _Refused("its host cannot be reached") from None
        return connection.enter_context(answer)

    def _save(self, url: str, answer: requests.Response | None, connection: ExitStack, folder: Path) -> None:
        answer = self._open(url, connection) if answer is None else answer
        try:
            with (folder / "body").open("wb") as file:
                for chunk in answer.iter_content(2**16):
                    file.write(chunk)
                    self._check_size(file.tell())
                    if self._cache.stop.is_set():
                        raise Stopped
                size = file.tell()
        except requests.RequestException:
            raise _Refused("its answer was cut short") from None
        headers = {name: answer.headers[name] for name in _KEPT_HEADERS if name in answer.headers}
        headers |= {"Content-Length": str(size), "ETag": f'"{digest(url, size)}"'}
        (folder / "head").write_text(json.dumps({"status": answer.status_code, "headers": headers}))

    def _check_size(self, size: int) -> None:
        if size > LARGEST_FILE:
            raise _Refused(f"it is larger than {gigabytes(LARGEST_FILE)}")
        if self._bytes + size > LARGEST_TOTAL:
            raise _Refused(f"a repro's downloads may come to at most {gigabytes(LARGEST_TOTAL)}")
