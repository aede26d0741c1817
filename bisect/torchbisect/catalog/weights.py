"""Weights for a repro that has no network. They are fetched here as bytes, and never opened."""

import json
import re
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urljoin
from uuid import uuid4

import requests

from torchbisect.cache.cache import Cache, gigabytes
from torchbisect.catalog.http import TIMEOUT, open_session
from torchbisect.core.errors import NoRoom, Stopped
from torchbisect.core.values import digest
from torchbisect.options import Options
from torchbisect.sandbox.job import Downloads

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
# A file that is served with the same values of these has not changed.
_VALIDATORS = ("ETag", "Last-Modified")
_HUB_FILE = re.compile(r"(?P<repository>.+?)/resolve/(?P<revision>[^/]+)/(?P<path>.+)")
_COMMIT = re.compile(r"[0-9a-f]{40}")
# The Hub's clients ask for many of these in turn, and each new address would cost a run. So they come together.
_SETTINGS = (
    "adapter_config.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "config.json",
    "generation_config.json",
    "merges.txt",
    "preprocessor_config.json",
    "processor_config.json",
    "sentencepiece.bpe.model",
    "special_tokens_map.json",
    "spiece.model",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
    "vocab.txt",
)
LARGEST_UNASKED, PARALLEL_UNASKED = 16 * 2**20, 6


class _Refused(Exception):
    """Why, as a clause."""


class _Unreachable(_Refused):
    """The host gave no answer, or said that it is in trouble."""


def allowed_origins(options: Options) -> tuple[str, ...]:
    hosts = options.download_host or (() if options.no_upstream else DEFAULT_HOSTS)
    return tuple(
        (host if "://" in host else f"https://{host}").rstrip("/") for host in hosts if host != "none"
    )


class Downloader:
    """The caps hold for all that one of these is asked for."""

    def __init__(self, origins: Sequence[str], cache: Cache, held: ExitStack) -> None:
        self._cache, self._held, self._lock = cache, held, threading.Lock()
        self._count = 0
        self._sizes: dict[Path, int] = {}
        self._completed: set[str] = set()
        self.downloads = Downloads(tuple(origins))

    def fetch(self, urls: Iterable[str], known: Downloads) -> bool:
        """Whether a run that was given `known` would now get further. The repro chose `urls`, so all is checked."""
        with self._lock:
            for url in filter(self._is_allowed, urls):
                now = self.downloads
                if url in now.fetched or url in now.refused or now.closed:
                    continue
                if self._count >= MOST_DOWNLOADS:
                    self.downloads = now._replace(
                        closed=f"a repro may ask for at most {MOST_DOWNLOADS} downloads"
                    )
                    continue
                self._count += 1
                try:
                    self._supply(url, self._entry(url, LARGEST_FILE))
                except (_Refused, NoRoom) as why:
                    self.downloads = now._replace(refused=now.refused | {url: str(why).rstrip(".")})
                else:
                    self._supply_settings(url)
            return self.downloads != known

    def _is_allowed(self, url: str) -> bool:
        address = _ADDRESS.fullmatch(url)
        return bool(address and any(fnmatchcase(address[1], each) for each in self.downloads.origins))

    def _supply(self, url: str, folder: Path) -> None:
        """The Hub's client goes on to ask for the same file under the name of its commit."""
        pinned = _pinned(url, _head(folder)["headers"].get("X-Repo-Commit"))
        fetched = {url: folder, pinned or url: folder} | self.downloads.fetched
        self.downloads = self.downloads._replace(fetched=fetched)

    def _supply_settings(self, url: str) -> None:
        """Fetch the usual small files beside a model's first one. Any that fails is left for a run to ask for."""
        beside, _, name = url.rpartition("/")
        if name not in _SETTINGS or not _HUB_FILE.fullmatch(url) or beside in self._completed:
            return
        self._completed.add(beside)
        urls = [each for name in _SETTINGS if (each := f"{beside}/{name}") not in self.downloads.fetched]
        with ThreadPoolExecutor(PARALLEL_UNASKED) as pool:
            for each, entry in [(each, pool.submit(self._entry, each, LARGEST_UNASKED)) for each in urls]:
                with suppress(_Refused, NoRoom):
                    self._supply(each, entry.result())

    def _entry(self, url: str, largest: int) -> Path:
        """The host is asked each time, as a branch may have moved. The body is read only if it is new."""
        with ExitStack() as connection:
            try:
                answer = self._open(url, connection)
            except _Unreachable:
                if not (folder := self._last_fetched(url)):
                    raise
            else:
                length = answer.headers.get("Content-Length", "")
                self._check_size(size := int(length) if length.isdecimal() else 0, largest)
                name, make = _entry_name(url, answer), partial(self._save, url, answer, largest)
                folder = self._held.enter_context(self._cache.entry(name, make, estimate=size))
                self._cache.memo("downloads", digest(url), lambda: name, max_age=0)
        if folder not in self._sizes:
            self._check_size(size := (folder / "body").stat().st_size, largest)
            self._sizes[folder] = size
        return folder

    def _last_fetched(self, url: str) -> Path | None:
        def gone(_: Path) -> None:
            raise _Unreachable

        # Earlier releases named the entry after the address alone.
        name = self._cache.memo("downloads", digest(url), lambda: f"downloads/{digest(url)}")
        with suppress(_Unreachable):
            return self._held.enter_context(self._cache.entry(name, gone))
        return None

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
                    is_passing = answer.status_code == 429 or answer.status_code >= 500
                    raise (_Unreachable if is_passing else _Refused)(
                        f"its host answered {answer.status_code}"
                    )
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
            raise _Unreachable("its host cannot be reached") from None
        return connection.enter_context(answer)

    def _save(self, url: str, answer: requests.Response, largest: int, folder: Path) -> None:
        try:
            with (folder / "body").open("wb") as file:
                for chunk in answer.iter_content(2**16):
                    file.write(chunk)
                    self._check_size(file.tell(), largest)
                    if self._cache.stop.is_set():
                        raise Stopped
                size = file.tell()
        except requests.RequestException:
            raise _Refused("its answer was cut short") from None
        headers = {name: answer.headers[name] for name in _KEPT_HEADERS if name in answer.headers}
        headers |= {"Content-Length": str(size), "ETag": f'"{digest(url, size)}"'}
        (folder / "head").write_text(json.dumps({"status": answer.status_code, "headers": headers}))

    def _check_size(self, size: int, largest: int) -> None:
        if size > largest:
            raise _Refused(f"it is larger than {gigabytes(largest)}")
        if sum([*self._sizes.values(), size]) > LARGEST_TOTAL:
            raise _Refused(f"a repro's downloads may come to at most {gigabytes(LARGEST_TOTAL)}")


def _entry_name(url: str, answer: requests.Response) -> str:
    """It stands for this answer. One that nothing identifies is never used by a later search."""
    pinned = _pinned(url, answer.headers.get("X-Repo-Commit"))
    validators = [] if pinned else [answer.headers.get(name) for name in _VALIDATORS]
    version = validators if pinned or any(validators) or answer.status_code != 200 else uuid4()
    return (
        f"downloads/{digest(pinned or url, answer.status_code, answer.headers.get('X-Error-Code'), version)}"
    )


def _pinned(url: str, commit: str | None) -> str | None:
    """The address of a file on the Hub, with the commit in place of the branch."""
    if (file := _HUB_FILE.fullmatch(url)) and commit and _COMMIT.fullmatch(commit):
        return f"{file['repository']}/resolve/{commit}/{file['path']}"
    return None


def _head(folder: Path) -> Any:
    return json.loads((folder / "head").read_text())
