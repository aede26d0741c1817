"""Every wait for a server or a lock ends soon after the stop event is set."""

import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest

from support.index import TorchIndex, make_wheel, serve
from support.toy import PYTHON, day_of
from torchbisect.cache.cache import Cache
from torchbisect.core.errors import Stopped
from torchbisect.environments.conda import conda_prefix
from torchbisect.session.services import Services

STEPS = {
    "page": lambda catalog, wheel: catalog.releases("other", "cpu"),
    "metadata": lambda catalog, wheel: catalog.contents.requirements(wheel, PYTHON),
    "files": lambda catalog, wheel: catalog.contents.files(wheel, ["lib/a.py"]),
    "size": lambda catalog, wheel: catalog.contents.size(wheel),
}


@contextmanager
def stopped_when(stop, condition):
    times = []

    def watch():
        while not condition():
            time.sleep(0.01)
        time.sleep(0.1)
        times.append(time.monotonic())
        stop.set()

    threading.Thread(target=watch, daemon=True).start()
    with pytest.raises(Stopped):
        yield
    assert time.monotonic() - times[0] < 2


@pytest.mark.parametrize(
    ("step", "fault", "method", "ranges"),
    [
        *(
            (step, fault, "GET", True)
            for step in ("page", "metadata", "files")
            for fault in ("stall", "drip")
        ),
        ("files", "drip", "GET", False),
        ("size", "stall", "HEAD", True),
    ],
)
def test_a_slow_index(world, step, fault, method, ranges):
    with serve(TorchIndex()) as index, ExitStack() as held:
        for name in ("lib", "other"):
            index.add("whl", "cpu", make_wheel(name, "1.0+cpu", {"lib/a.py": ""}, day_of(0)))
        options, stop = world.options(release_index_url=f"{index.host}/whl"), threading.Event()
        catalog = Services(options, held, fetched=False, stop=stop, notify=print, note=print).catalog
        wheel = catalog.find("lib", "1.0", "cpu").wheel_for(PYTHON)
        index.ranges = ranges
        index.requests.clear()
        index.fail("", fault, times=9, method=method)
        with stopped_when(stop, lambda: index.requests):
            STEPS[step](catalog, wheel)


def test_a_stalled_conda_channel(world, monkeypatch):
    monkeypatch.setenv("BISECT_CONDA_CHANNEL", f"{world.index.host}/channel")
    for method in ("GET", "HEAD"):
        world.index.fail("/channel", "stall", times=20, method=method)
    cache = Cache(world.cache_dir, stop=threading.Event())
    with stopped_when(cache.stop, lambda: world.index.requests), conda_prefix(cache, ["python"], estimate=1):
        pass
    assert not list(cache.root.glob("conda/*"))


def test_a_lock_that_another_process_holds(tmp_path):
    cache = Cache(tmp_path, stop=threading.Event())
    command = ["flock", cache.root / "locks/things--a.make", "sh", "-c", "echo held; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with stopped_when(cache.stop, lambda: True), cache.entry("things/a", pytest.fail):
            pass
    # What needs no waiting still works, so that a stopped run can tidy up.
    with cache.entry("things/a", lambda _: None):
        assert cache.has("things/a")
