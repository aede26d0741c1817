import contextlib
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from support.environments import make_environment
from torchbisect.cache.cache import Cache
from torchbisect.environments.conda import conda_prefix, python_spec
from torchbisect.options import Options
from torchbisect.sandbox import open_sandbox


@pytest.fixture(scope="session")
def interpreter(tmp_path_factory):
    """A conda-forge Python by version. The host's may need libraries that the image lacks."""
    base = tmp_path_factory.getbasetemp()
    cache = Cache((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "interpreters")
    with contextlib.ExitStack() as held:
        yield lambda version: held.enter_context(conda_prefix(cache, [python_spec(version)]))


@pytest.fixture
def options():
    return Options(no_upstream=True, base_image=os.environ.get("BISECT_BASE_IMAGE"))


@pytest.fixture
def stop():
    return threading.Event()


@pytest.fixture
def opened(options, tmp_path, stop):
    with contextlib.ExitStack() as stack:

        def opened(kind, **changes):
            chosen = options.but(sandbox=kind, **changes)
            manager = open_sandbox(chosen, fetched=False, scratch=tmp_path, stop=stop, notify=pytest.fail)
            return stack.enter_context(manager)

        yield opened


@pytest.fixture(params=["none", pytest.param("docker", marks=pytest.mark.engine)])
def kind(request):
    return request.param


@pytest.fixture
def environment(kind, interpreter, tmp_path):
    return make_environment(tmp_path / "env", prefix=interpreter("3.7") if kind == "docker" else None)


@pytest.fixture
def running():
    """The host's processes, containers' included, whose command line holds a word."""

    def running(word):
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                found += [path.parent.name] if word.encode() in path.read_bytes() else []
        return found

    return running


class FakeEngine(BaseHTTPRequestHandler):
    """Enough of Docker's API to see what is asked of it. It holds images, and starts no container."""

    def answer(self):
        state, url = self.server.state, urlsplit(self.path)
        path = re.sub(r"^/v[\d.]+", "", unquote(url.path))
        query = dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = 200, {"ApiVersion": "1.47", **state.info}
        state.before_answer(path)
        if path == "/containers/json":
            reply = []
        elif path == "/containers/create":
            state.created.append(json.loads(body))
            status, reply = 500, {"message": state.refusal}
        elif path == "/images/create":
            state.pulled.append(f"{query['fromImage']}:{query['tag']}")
            if state.pulled[-1] in state.registry:
                state.images[state.pulled[-1]] = "pulled"
            else:
                status, reply = 404, {"message": "manifest unknown"}
        elif path == "/build":
            state.built.append(json.loads(query["buildargs"])["BASE"])
            state.images |= {query["t"]: "abc", "abc": "abc"}
            reply = state.build_log
        elif path.startswith("/images/"):
            name = path.removeprefix("/images/").removesuffix("/json")
            found = name in state.images
            status, reply = (
                (200, {"Id": state.images[name]}) if found else (404, {"message": "No such image"})
            )
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def fake_engine(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeEngine) as server:
        server.state = SimpleNamespace(
            info={"MemTotal": 16 << 30, "NCPU": 4, "MemoryLimit": True, "PidsLimit": True},
            images={"base:1": "one"},
            before_answer=lambda path: None,
            registry=[],
            pulled=[],
            built=[],
            created=[],
            build_log={"stream": "Successfully built abc\n"},
            refusal='could not select device driver "" with capabilities: [[gpu]]',
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH", "BISECT_IMAGE_REGISTRY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        # It starts no container, so no interpreter is worth fetching.
        monkeypatch.setenv("BISECT_CONDA_CHANNEL", (tmp_path / "no-channel").as_uri())
        yield server.state
        server.shutdown()


@pytest.fixture
def no_engine(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")


@pytest.fixture
def program(monkeypatch, tmp_path):
    """Puts a shell script on a PATH that holds nothing else."""
    (tmp_path / "programs").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "programs"))

    def program(name, script):
        (tmp_path / "programs" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "programs" / name).chmod(0o755)

    return program
