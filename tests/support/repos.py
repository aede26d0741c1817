"""Real git repositories for tests, written by `git fast-import`, and a server for them on loopback."""

import os
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FIRST_DAY = date(2024, 1, 1)
_VARIABLES = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass(frozen=True)
class Special:
    """A file that is not a plain one."""

    mode: str
    content: str


def symlink(target):
    return Special("120000", target)


def submodule(commit):
    return Special("160000", commit)


def git(folder, *arguments, feed=None):
    command = ["git", "-C", str(folder), *map(str, arguments)]
    done = subprocess.run(command, input=feed, capture_output=True, env=os.environ | _VARIABLES)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


class Repo:
    """A bare repository. Each commit lands at noon on the day after the one before, unless given a day."""

    def __init__(self, path, branch="main"):
        self.path = Path(path)
        self.branch = branch
        self.today = FIRST_DAY - timedelta(days=1)
        self._tips = {}
        self.path.mkdir(parents=True)
        git(self.path, "init", "--quiet", "--bare", "--template=", f"--initial-branch={branch}")
        with (self.path / "config").open("a") as config:
            config.write("[uploadpack]\nallowFilter = true\nallowAnySHA1InWant = true\n")

    def commit(self, files, message="Change", **options):
        """Commit `files` (text by path, None to delete) and return the hash. Options are as in `commits`."""
        return self.commits([(files, message)], **options)[0]

    def commits(self, changes, *, branch=None, start=None, merge=None, day=None, author="Author"):
        """Commit each (files, message) or (files, message, day) to `branch`, which may `start` at a given commit."""
        branch = branch or self.branch
        parent = start or self._tips.get(branch)
        script = []
        for mark, (files, message, *own_day) in enumerate(changes, start=1):
            self.today = next(iter(own_day), day) or self.today + timedelta(days=1)
            when = int(datetime.combine(self.today, time(12), UTC).timestamp())
            script += [f"commit refs/heads/{branch}\nmark :{mark}\n".encode()]
            script += [f"committer {author} <author@example.invalid> {when} +0000\n".encode(), _data(message)]
            if mark == 1:
                script += [f"from {parent}\n".encode()] if parent else []
                script += [f"merge {merge}\n".encode()] if merge else []
            script += [_file(path, content) for path, content in files.items()]
            script += [f"get-mark :{mark}\n".encode()]
        hashes = git(self.path, "fast-import", "--quiet", "--force", feed=b"".join(script)).split()
        self._tips[branch] = hashes[-1]
        return hashes

    def tag(self, name, commit):
        git(self.path, "tag", "--force", name, commit)

    def files(self, commit):
        """Text by path, of every plain file."""
        rows = [row.partition("\t") for row in git(self.path, "ls-tree", "-rz", commit).split("\0")]
        plain = {path: about.split()[2] for about, _, path in rows if about.startswith("100")}
        command = ["git", "-C", self.path, "cat-file", "blob"]
        return {path: subprocess.check_output([*command, blob]).decode() for path, blob in plain.items()}

    def clone(self, path, *flags):
        git(self.path, "clone", "--quiet", *flags, self.url, path)
        return Path(path)

    @property
    def url(self):
        return self.path.as_uri()


def _data(content):
    raw = content if isinstance(content, bytes) else content.encode()
    return b"data %d\n%s\n" % (len(raw), raw)


def _file(path, content):
    if content is None:
        return f"D {path}\n".encode()
    if not isinstance(content, Special):
        return f"M 100644 inline {path}\n".encode() + _data(content)
    if content.mode == "160000":
        return f"M 160000 {content.content} {path}\n".encode()
    return f"M {content.mode} inline {path}\n".encode() + _data(content.content)


def install(site_packages, files, name="pkg"):
    """Write files as an installer would, with a record of them."""
    for path, text in files.items():
        (site_packages / path).parent.mkdir(parents=True, exist_ok=True)
        (site_packages / path).write_text(text)
    (site_packages / f"{name}-1.dist-info").mkdir(parents=True)
    (site_packages / f"{name}-1.dist-info/RECORD").write_text("".join(f"{path},,\n" for path in files))
    return site_packages


def installed(site_packages):
    """Text by path, of every file but the record."""
    paths = (path for path in site_packages.rglob("*") if path.is_file() and path.name != "RECORD")
    return {str(path.relative_to(site_packages)): path.read_text() for path in paths}


class _Backend(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.before_answer(body)
        self.server.authorizations.append(self.headers.get("Authorization"))
        if self.server.down:
            self.send_error(503)
            return
        if refusal := self.server.refusal(self.headers.get("Authorization"), body):
            self.refuse(refusal)
            return
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        command = ["git", "http-backend"]
        done = subprocess.run(command, input=body, capture_output=True, env=os.environ | variables)
        self.server.packs += b"packfile\n" in done.stdout
        self.server.sent += done.stdout
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + done.stdout)

    def refuse(self, how):
        """With a status, a redirect to another server, or an error in git's own protocol."""
        if isinstance(how, int):
            self.send_response(how)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()
        elif how.startswith("http://"):
            self.send_response(301)
            self.send_header("Location", how + self.path)
            self.end_headers()
        else:
            self.send_response(200)
            self.send_header("Content-Type", "application/x-git-upload-pack-result")
            self.end_headers()
            self.wfile.write(f"{len(how) + 8:04x}ERR {how}".encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serve(repo):
    """Git's own HTTP server for `repo`, at `.url`. It counts the `.packs` sent, and can be `.down`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Backend) as server:
        server.root, server.packs, server.down = repo.path.parent, 0, False
        server.before_answer = lambda body: None
        server.refusal = lambda authorization, body: None
        server.authorizations, server.sent = [], b""
        server.origin = f"http://127.0.0.1:{server.server_port}"
        server.url = f"{server.origin}/{repo.path.name}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
