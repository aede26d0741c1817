"""Real package indexes on loopback: a general one, and one that behaves as PyTorch's does."""

import base64
import hashlib
import io
import json
import re
import threading
import zipfile
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from packaging.version import Version

LISTED_NIGHTLIES = 60
DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


@dataclass
class Upload:
    name: str
    version: str
    filename: str
    data: bytes
    metadata: bytes
    day: date
    requires_python: str | None = None
    yanked: bool = False

    @property
    def sha256(self):
        return hashlib.sha256(self.data).hexdigest()


def _record_line(file):
    path, content = file
    data = content.encode() if isinstance(content, str) else content
    checksum = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"{path},sha256={checksum},{len(data)}\n"


def make_wheel(
    name, version, files, day, *, requires=(), tag="py3-none-any", requires_python=None, yanked=False
):
    stem = f"{name.replace('-', '_')}-{version}"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata = "\n".join([*lines, *(f"Requires-Dist: {each}" for each in requires), ""])
    contents = files | {
        f"{stem}.dist-info/METADATA": metadata,
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    record = f"{stem}.dist-info/RECORD"
    contents[record] = "".join(map(_record_line, contents.items())) + f"{record},,\n"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, text in contents.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return Upload(
        name, version, f"{stem}-{tag}.whl", buffer.getvalue(), metadata.encode(), day, requires_python, yanked
    )


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server.site
        site.requests.append((self.command, self.path, self.headers.get("Range")))
        if (
            site.login
            and self.headers["Authorization"] != f"Basic {base64.b64encode(site.login.encode()).decode()}"
        ):
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        fault = site.next_fault(self.path, self.command)
        if fault == "stall":
            site.closing.wait(20)
            return
        if site.lacks(self.headers["Host"], self.path):
            fault = "gone"
        refusal = {"error": 500, "gone": 404}.get(fault)
        status, kind, body = (refusal, "text/plain", b"") if refusal else site.answer(self.path)
        headers = {"Content-Type": kind}
        if site.ranges and status == 200 and self.path.endswith(".whl"):
            headers["Accept-Ranges"] = "bytes"
            if asked := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", "")):
                first = int(asked[1]) if asked[1] else max(0, len(body) - int(asked[2]))
                last = min(int(asked[2]), len(body) - 1) if asked[1] and asked[2] else len(body) - 1
                headers["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
                status, body = 206, body[first : last + 1]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if fault == "drip":
            for byte in body:
                self.wfile.write(bytes([byte]))
                if site.closing.wait(0.2):
                    return
        elif self.command == "GET":
            site.bytes_sent += len(body)
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class _Site:
    def __init__(self):
        self.requests, self.bytes_sent, self.ranges = [], 0, True
        self.closing = threading.Event()
        self._faults = []
        self.login = None
        """USER:PASSWORD, without which every request is refused."""

    def fail(self, pattern, fault, times=1, method="GET"):
        """Answer requests whose path matches with an `error`, as `gone`, with a `cut` body, a `drip` or a `stall`."""
        self._faults += [(pattern, fault, method)] * times

    def lacks(self, host, path):
        return False

    def mend(self):
        self._faults.clear()

    def next_fault(self, path, method="GET"):
        due = next((each for each in self._faults if each[2] == method and re.search(each[0], path)), None)
        if due:
            self._faults.remove(due)
        return due and due[1]


class GeneralIndex(_Site):
    """JSON pages with upload times, or with `dated` off, a mirror's bare HTML."""

    def __init__(self):
        super().__init__()
        self.uploads, self.dated, self.wrong_hashes = {}, True, set()
        self.query = ""
        """What follows each file's address, such as a signature."""

    @property
    def url(self):
        return f"{self.host}/simple"

    def add(self, upload):
        self.uploads[upload.filename] = upload

    def answer(self, path):
        folder, _, name = unquote(path.partition("?")[0]).strip("/").partition("/")
        if folder == "files" and name in self.uploads:
            return 200, "application/zip", self.uploads[name].data
        files = [
            self._file(each) for each in self.uploads.values() if folder == "simple" and each.name == name
        ]
        if path == "/simple/":
            return 200, "text/html", b"<html></html>"
        if not files:
            return 404, "text/plain", b"Not Found"
        if not self.dated:
            links = (
                f'<a href="{each["url"]}#sha256={each["hashes"]["sha256"]}">{each["filename"]}</a>'
                for each in files
            )
            return 200, "text/html", "\n".join(links).encode()
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
        return 200, "application/vnd.pypi.simple.v1+json", json.dumps(page).encode()

    def _file(self, upload):
        return {
            "filename": upload.filename,
            "url": f"/files/{quote(upload.filename)}{self.query}",
            "hashes": {"sha256": "0" * 64 if upload.filename in self.wrong_hashes else upload.sha256},
            "size": len(upload.data),
            "upload-time": f"{upload.day}T18:00:00Z",
            "requires-python": upload.requires_python,
            "yanked": upload.yanked,
        }


class TorchIndex(_Site):
    """Channels under /whl, with the files on a second host except for /whl/test."""

    def __init__(self):
        super().__init__()
        self.files, self.keeps_unlisted = {}, True
        self.before_file_host = set()
        """The names of files that only the pages' host has."""

    def lacks(self, host, path):
        return self.file_host.endswith(host) and unquote(path).rpartition("/")[2] in self.before_file_host

    def add(self, channel, variant, upload):
        self.files["/".join(filter(None, (f"/{channel}", variant, upload.filename)))] = upload

    def answer(self, path):
        denied = 403, "application/xml", DENIED
        if "+" in path:
            return denied
        path = unquote(path)
        if upload := self.files.get(file := path.removesuffix(".metadata")):
            if (
                not self.keeps_unlisted
                and file not in self._listed("/whl/nightly", upload.name)
                and "/nightly/" in file
            ):
                return denied
            return 200, "binary/octet-stream", upload.data if file == path else upload.metadata
        asked = re.fullmatch(r"(/whl(?:/nightly|/test)?)(?:/(cpu|cu\d+))?/([a-z0-9-]+)/", path)
        if not asked:
            return denied
        channel, variant, name = asked.groups()
        shown = [
            each
            for each in self._listed(channel, name)
            if not variant or each.rpartition("/")[0] in (channel, f"{channel}/{variant}")
        ]
        if not shown:
            return denied
        lines = ["<!DOCTYPE html>", "<html>", "<body>", f"<h1>Links for {name}</h1>"]
        lines += [self._anchor(channel, each) for each in sorted(shown)]
        return (
            200,
            "text/html",
            "\n".join([*lines, "</body>", "</html>", "<!--TIMESTAMP 1700000000-->"]).encode(),
        )

    def _listed(self, channel, name):
        by_version = defaultdict(list)
        for path, upload in self.files.items():
            if upload.name == name and re.fullmatch(rf"{channel}(/cpu|/cu\d+)?/[^/]+", path):
                by_version[Version(Version(upload.version).public)].append(path)
        kept = sorted(by_version)[-LISTED_NIGHTLIES:] if channel.endswith("nightly") else by_version
        return [path for version in kept for path in by_version[version]]

    def _anchor(self, channel, path):
        upload = self.files[path]
        base = "" if channel.endswith("test") else self.file_host
        fragment = "" if channel.endswith("nightly") else f"#sha256={upload.sha256}"
        digest = f"sha256={hashlib.sha256(upload.metadata).hexdigest()}"
        # Back-fills rewrite upload times, so here they are all one late day.
        attributes = f'data-dist-info-metadata="{digest}" data-core-metadata="{digest}"'
        attributes += ' data-upload-time="2026-04-23T00:00:00Z"'
        return f'<a href="{base}{quote(path)}{fragment}" {attributes}>{upload.filename}</a><br/>'


@contextmanager
def _listening(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.site = site
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            site.closing.set()
            server.shutdown()


@contextmanager
def serve(site):
    with ExitStack() as servers:
        site.host = servers.enter_context(_listening(site))
        if isinstance(site, TorchIndex):
            site.file_host = servers.enter_context(_listening(site))
        yield site
