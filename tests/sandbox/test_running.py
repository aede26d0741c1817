"""What holds in a container and for a local process alike."""

import secrets
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.environments import CANDIDATE, make_environment, probe_of
from torchbisect.core.errors import BadInput, Stopped
from torchbisect.core.probe import Probe, Step
from torchbisect.sandbox.limits import Limits
from torchbisect.sandbox.local import LocalSandbox

DAEMON = """
import os, subprocess, sys, time
subprocess.Popen(["sh", "-c", "sh -c 'sleep 600; :' {word} &"], start_new_session=True).wait()
"""
DRIVER = """
import sys, threading
from pathlib import Path
from torchbisect.options import Options
from torchbisect.core.probe import Environment, Probe
from torchbisect.sandbox import open_sandbox
options, probe, environment = (
    shape.model_validate_json(text) for shape, text in zip((Options, Probe, Environment), sys.argv[1:])
)
with open_sandbox(options, fetched=False, scratch=Path.cwd(), stop=threading.Event(), notify=print) as box:
    run = box.run(probe, [environment])
peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
print(run.raised[0].type, len(run.stdout), run.stdout[:5], run.stdout[-4:].strip(), peak)
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def drive(*values):
    command = [sys.executable, "-c", DRIVER, *(value.model_dump_json() for value in values)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=values[2].root.parent)


def test_steps_share_a_folder_but_not_an_environment(opened, kind, environment, tmp_path):
    second = make_environment(tmp_path / "second", {"lib.py": "name = 'new'"}, environment.mounts[1])
    (environment.site_packages / "lib.py").write_text("name = 'old'")
    files = {
        "deep/er/save.py": "import lib\nopen('saved', 'w').write(lib.name)",
        "repro.py": "import lib, os\nprint(open('saved').read(), lib.name, os.environ['X'], 'é')",
    }
    save = Step(candidate=CANDIDATE, command=("python", "deep/er/save.py"))
    probe = Probe(steps=(save, Step(candidate=CANDIDATE, variables={"X": "set"})), files=files)
    sandbox = opened(kind)

    run = sandbox.run(probe, [environment, second])
    assert (run.step, run.exit_code, run.stdout) == (1, 0, "old new set é\n")
    assert not list(tmp_path.rglob("*.pyc"))

    run = sandbox.run(probe.but(files=files | {"deep/er/save.py": "1 / 0"}), [environment, second])
    assert (run.step, run.raised[0].frames[0].file) == (0, "deep/er/save.py")


@pytest.mark.parametrize("name", ["../out.py", "/tmp/out.py", "a/../../out.py", ""])
def test_files_stay_inside_the_working_folder(opened, tmp_path, name):
    with pytest.raises(BadInput, match="does not lie inside"):
        opened("none").run(probe_of("", files={name: ""}), [make_environment(tmp_path / "env")])


def test_the_hosts_variables_are_not_passed_on(opened, kind, environment, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "made-up-token")
    run = opened(kind).run(probe_of("", command=("env",)), [environment])
    assert "PATH=bin:" in run.stdout and "made-up-token" not in run.stdout


def test_probes_run_side_by_side(opened, kind, environment):
    sandbox = opened(kind)
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(
            lambda n: sandbox.run(probe_of(f"open('x', 'x'); print({n})"), [environment]), range(4)
        )
    assert [run.stdout for run in runs] == ["0\n", "1\n", "2\n", "3\n"]


def test_a_daemon_does_not_outlive_its_probe(opened, kind, environment, running):
    word = secrets.token_hex()
    run = opened(kind).run(probe_of(DAEMON.format(word=word) + "print(os.getcwd())"), [environment])
    assert (run.exit_code, run.stdout) == (0, ".\n")
    assert not running(word)


def test_a_hang_ends_at_the_timeout_with_its_place(opened, kind, environment):
    script = "import signal, time\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\ntime.sleep(600)"
    run = opened(kind).run(probe_of(script, timeout=2), [environment])
    assert (run.ending, run.detail, run.signal) == ("timeout", "It was still running after 2 s.", None)
    assert [(frame.file, frame.line) for frame in run.stack] == [("repro.py", 3)]


def test_endless_output_ends_at_its_limit(opened, kind, environment):
    run = opened(kind).run(probe_of("while True: print('x' * 2**20)", timeout=120), [environment])
    assert run.ending == "output" and len(run.stdout) < 33_000


def test_a_flood_too_slow_to_reach_the_limit_is_still_no_hang(tmp_path, stop):
    sandbox = LocalSandbox(Limits(memory=2**30, output=10**6), tmp_path, stop)
    script = "import time\nwhile True:\n    print('x' * 20_000)\n    time.sleep(0.2)"
    assert sandbox.run(probe_of(script, timeout=2), [make_environment(tmp_path / "env")]).ending == "output"


def test_a_local_run_is_ended_by_too_many_processes(tmp_path, stop):
    sandbox = LocalSandbox(Limits(memory=2**30, processes=5), tmp_path, stop)
    probe = probe_of("for n in 1 2 3 4 5 6 7 8; do sleep 600 & done; wait", command=("sh", "repro.py"))
    assert sandbox.run(probe, [make_environment(tmp_path / "env")]).ending == "processes"


def test_growing_memory_ends_at_its_limit(opened, kind, environment):
    script = "import time\nheld = [b'x' * 2**20 for _ in range(600)]\ntime.sleep(600)"
    run = opened(kind, memory=200 << 20).run(probe_of(script), [environment])
    assert (run.ending, run.signal) == ("memory", None) and "0.2 GB" in run.detail


def test_a_gigabyte_of_output_is_judged_by_a_small_process(options, kind, environment):
    script = "print('first')\nfor _ in range(1024): print('x' * 2**20)\nprint('end')\n1 / 0"
    output, _ = drive(options.but(sandbox=kind), probe_of(script), environment).communicate()
    error, size, first, last, kilobytes = output.split()
    assert (error, first, last) == ("ZeroDivisionError", "first", "end")
    assert int(size) < 33_000 and int(kilobytes) < 150_000


def test_stopping_ends_a_running_probe(opened, kind, environment, stop, running):
    word = secrets.token_hex()
    probe = probe_of(DAEMON.format(word=word) + "time.sleep(600)", timeout=600)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(opened(kind).run, probe, [environment])
        try:
            wait_until(lambda: running(word))
        finally:
            stop.set()
        with pytest.raises(Stopped):
            result.result(30)
    assert not running(word)


def test_a_probe_dies_with_a_run_that_is_killed(options, opened, kind, environment, running):
    word = secrets.token_hex()
    note = environment.root.parent / "folder"
    script = f"import os\nopen({str(note)!r}, 'w').write(os.getcwd())" if kind == "none" else ""
    probe = probe_of(script + DAEMON.format(word=word) + "time.sleep(600)", timeout=600)
    with drive(options.but(sandbox=kind), probe, environment) as driver:
        try:
            wait_until(lambda: set(running(word)) - {str(driver.pid)})
        finally:
            driver.kill()
    wait_until(lambda: not running(word))
    if kind == "none":
        wait_until(lambda: not Path(note.read_text()).parent.exists())
    else:
        client = opened(kind).images.client
        wait_until(lambda: not client.api.containers(all=True, filters={"volume": str(environment.root)}))
