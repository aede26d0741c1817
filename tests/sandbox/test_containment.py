"""What a repro cannot do in a real engine. Everything that it aims at is made by the test."""

import contextlib
import os
import select
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.environments import probe_of
from torchbisect.core.errors import Fault
from torchbisect.sandbox import engine

pytestmark = pytest.mark.engine


@pytest.fixture
def kind():
    return "docker"


@pytest.fixture
def containers(environment):
    with contextlib.closing(engine.connect()) as client:
        yield lambda **more: client.api.containers(
            all=True, filters={"volume": str(environment.root), **more}
        )


@pytest.fixture
def run(opened, environment, containers):
    def run(script, memory=None, **fields):
        result = opened("docker", memory=memory).run(probe_of(script, **fields), [environment])
        assert not containers()
        return result

    return run


def started(containers):
    deadline = time.monotonic() + 60
    while not (found := containers(status="running")):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found[0]["Id"]


def test_host_files_and_the_token_are_out_of_reach(run, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "made-up-token")
    (tmp_path / "secret").write_text("private")
    result = run(f"""
        import glob, os
        for path in glob.glob("/proc/[0-9]*/environ"):
            if os.access(path, os.R_OK):
                print(open(path).read())
        open({str(tmp_path / "secret")!r})
    """)
    assert result.raised[0].type == "FileNotFoundError"
    assert "HOME=" in result.stdout and "made-up-token" not in result.stdout


def test_a_listener_on_the_hosts_loopback_is_out_of_reach(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run(f"""
            import socket
            print([name for _, name in socket.if_nameindex()], socket.gethostbyname(socket.gethostname()))
            socket.create_connection({listener.getsockname()!r}, 5)
        """)
        assert not select.select([listener], [], [], 0)[0]
    assert result.raised[0].type == "ConnectionRefusedError"
    assert "eth" not in result.stdout and result.stdout.endswith(" 127.0.0.1\n")


def test_the_cache_and_the_image_cannot_be_written(run, environment):
    environment.site_packages.chmod(0o777)
    result = run(f"""
        for folder in ({str(environment.site_packages)!r}, "/var/tmp"):
            try:
                open(folder + "/planted.pth", "w")
            except OSError as error:
                print(error.strerror)
    """)
    assert result.stdout == "Read-only file system\n" * 2
    assert not list(environment.site_packages.iterdir())


def test_it_has_no_privileges(run):
    lines = run("print(open('/proc/self/status').read())").stdout.strip().splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    assert "0" not in status["Uid"] + status["Gid"]
    assert (int(status["CapBnd"][0], 16), status["NoNewPrivs"]) == (0, ["1"])


def test_it_can_neither_stop_its_supervisor_nor_speak_for_it(run):
    result = run("""
        import os, signal
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGSTOP, signal.SIGKILL):
            os.kill(os.getppid(), number)
        open("/proc/%d/fd/1" % os.getppid(), "w")
    """)
    assert (result.ending, result.raised[0].type) == ("exit", "PermissionError")


def test_endless_forking_ends_at_its_limit(run):
    result = run("while :; do sleep 600 & done", command=("sh", "repro.py"))
    assert result.ending == "processes" and "processes and threads" in result.detail


def test_endless_threads_end_at_the_limit_though_the_error_is_swallowed(run):
    script = """
        import _thread, time
        while True:
            try:
                _thread.start_new_thread(time.sleep, (600,))
            except RuntimeError:
                time.sleep(0.01)
    """
    assert run(script).ending == "processes"


@pytest.mark.parametrize(
    "script",
    [
        "file = open('big', 'wb')\nwhile True: file.write(bytes(2**20))",
        "file = open('/dev/shm/big', 'wb')\nwhile True: file.write(bytes(2**20))",
        "import tempfile\nwith tempfile.TemporaryFile() as file:\n    while True: file.write(bytes(2**20))",
        "import os\nwhile True: os.system('cat /dev/zero >> big')",
    ],
)
def test_endless_writing_ends_at_its_limit(run, script):
    assert run(script, memory=200 << 20).ending == "disk"


def test_what_data_loaders_and_inductor_need_is_there(run):
    result = run("""
        import ctypes, multiprocessing, subprocess, tempfile
        open("/dev/shm/batch", "wb").write(bytes(100 << 20))
        with multiprocessing.Pool(4) as pool, multiprocessing.Manager() as manager:
            print(manager.list(pool.map(abs, [-1, -2])))
        kernel = tempfile.mkdtemp() + "/kernel.so"
        source = b'extern "C" int answer() { return 42; }'
        subprocess.run(["g++", "-shared", "-fPIC", "-fopenmp", "-xc++", "-", "-o", kernel], input=source)
        print(ctypes.CDLL(kernel).answer())
        for command in ("openssl version", "ninja --version", "c++ --version", "objcopy -V", "make -v"):
            subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)
    """)
    assert (result.exit_code, result.stdout) == (0, "[1, 2]\n42\n")


def test_a_container_killed_from_outside_is_not_a_crash(opened, environment, containers):
    sandbox = opened("docker")
    with ThreadPoolExecutor() as pool:
        result = pool.submit(sandbox.run, probe_of("import time; time.sleep(600)"), [environment])
        sandbox.images.client.api.kill(started(containers))
    assert (result.result().ending, result.result().signal) == ("memory", None)
    assert "killed" in result.result().detail


def test_an_environment_that_cannot_start_is_a_fault(run, environment, containers):
    (environment.root / "bin" / "python").unlink()
    with pytest.raises(Fault, match="bin/python"):
        run("")
    assert not containers()


def test_only_containers_of_dead_runs_are_reaped(opened):
    sandbox = opened("docker")
    client, image = sandbox.images.client, sandbox.images.ensure("run")
    ask = "from torchbisect.sandbox.engine import *; print(labels(600)[OWNER_LABEL], end='')"
    dead = subprocess.check_output([sys.executable, "-c", ask], text=True)
    marks = {
        "live": engine.labels(600),
        "elsewhere": engine.labels(600) | {engine.OWNER_LABEL: "another-machine/1/1"},
        "dead": engine.labels(600) | {engine.OWNER_LABEL: dead},
        "expired": engine.labels(-10) | {engine.OWNER_LABEL: "another-machine/1/1"},
    }
    made = {name: client.api.create_container(image, "true", labels=marks[name])["Id"] for name in marks}

    def left():
        return [name for name in made if client.api.containers(all=True, filters={"id": made[name]})]

    try:
        opened("docker")
        # Another run may have been first to begin the removal.
        deadline = time.monotonic() + 30
        while len(left()) > 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        assert left() == ["live", "elsewhere"]
    finally:
        for name in left():
            client.api.remove_container(made[name], force=True)


class Relay:
    """Stands between the product and the engine, so that the engine can seem to go away."""

    def __init__(self, path, engine_path):
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(path)
        self.listener.listen()
        self.sockets = [self.listener]
        threading.Thread(target=self.accept, args=(engine_path,), daemon=True).start()

    def accept(self, engine_path):
        with contextlib.suppress(OSError):
            while True:
                near, far = self.listener.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(engine_path)
                self.sockets += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self.copy, args=pair, daemon=True).start()

    def copy(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def cut(self):
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


def test_an_engine_that_goes_away_is_a_fault(opened, environment, containers, monkeypatch, tmp_path_factory):
    address = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
    if not address.startswith("unix://"):
        pytest.skip("the engine is not behind a Unix socket")
    path = str(tmp_path_factory.mktemp("s") / "s")
    relay = Relay(path, address.removeprefix("unix://"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
    with ThreadPoolExecutor() as pool:
        result = pool.submit(opened("docker").run, probe_of("import time; time.sleep(600)"), [environment])
        started(containers)
        relay.cut()
        with pytest.raises(Fault, match="stopped answering"):
            result.result(30)
    deadline = time.monotonic() + 30
    while containers():
        assert time.monotonic() < deadline
        time.sleep(0.05)
