"""A release search on real torch: `torch.rfft` was removed somewhere between two given ends."""

import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import requests
from timing import bisect, faster, overhead, quietly
from uv import find_uv_bin

from torchbisect.cache import Cache
from torchbisect.catalog.indexes import Catalog
from torchbisect.environments.venv import held_interpreter
from torchbisect.options import Options
from torchbisect.profiles import Profiles

PYTHON, GOOD, BAD = "3.7", "1.4.0", "1.12.1"
ANSWER = ["1.7.1", "1.8.0"]
REPRO = "import torch\nprint(torch.rfft(torch.ones(4), 1))\n"
# With the import, this makes a probe of two seconds or more.
SLOW_REPRO = "import time, torch\ntime.sleep(1.6)\nprint(torch.rfft(torch.ones({size}), 1))\n"
FLAGS = (f"--good={GOOD}", f"--bad={BAD}", f"--python={PYTHON}", "--only-range", "--until=releases")


def rows(folder: Path, repeats: int) -> Iterator[str]:
    tools, cache, script = Cache(folder / "tools"), folder / "cache", folder / "repro.py"
    catalog = Catalog(Options(no_upstream=True), Profiles(), tools, print)
    releases = [each for each in catalog.releases("torch", "cpu") if PYTHON in each.pythons]
    versions = [each.version for each in releases]
    versions = versions[versions.index(GOOD) : versions.index(BAD) + 1]
    wheel = releases[-1].wheel_for(PYTHON)
    assert wheel
    bandwidth = _bandwidth(wheel.url)
    script.write_text(REPRO)
    times: dict[str, list[float]] = {"ours": [], "pip": [], "uv": []}
    # The baselines are handed their interpreter. torchbisect fetches its own, on the clock.
    with held_interpreter(tools, PYTHON, host_will_do=False) as prefix:
        loop = Loop(folder / "loop", prefix / "bin/python", catalog.index_url, script, versions)
        for _ in range(repeats):
            shutil.rmtree(cache, ignore_errors=True)
            timed = bisect(script, *FLAGS, "--sandbox=none", f"--cache-dir={cache}")
            assert timed.verdict["findings"][0]["releases"] == ANSWER
            times["ours"].append(timed.seconds)
            times["pip"].append(loop.time(loop.with_pip))
            times["uv"].append(loop.time(loop.with_uv, same_runs_as=timed.verdict))
    work = f"{len(versions)} torch releases, empty cache, {bandwidth:.0f} MB/s"
    yield faster(f"{work}, against venv and pip", times["ours"], times["pip"], 3)
    yield faster("the same, against uv with the same ends and confirmation", times["ours"], times["uv"], 1.2)
    yield _cached(script, cache, "none", 1.3, repeats)
    if shutil.which("docker") and not quietly("docker", "info", check=False):
        yield _cached(script, cache, "docker", 1.6, repeats)


class Loop:
    """A maintainer's own script."""

    def __init__(self, folder: Path, python: Path, index: str, script: Path, versions: list[str]) -> None:
        self.folder, self.python, self.index, self.script, self.versions = (
            folder,
            python,
            index,
            script,
            versions,
        )

    def with_pip(self, venv: Path, version: str) -> None:
        quietly(self.python, "-m", "venv", venv)
        quietly(
            venv / "bin/pip",
            "install",
            "--no-cache-dir",
            f"--index-url={self.index}",
            f"torch=={version}",
            "numpy",
        )

    def with_uv(self, venv: Path, version: str) -> None:
        uv = (find_uv_bin(), f"--cache-dir={self.folder}/uv")
        quietly(self.python, "-m", "venv", "--without-pip", venv)
        target = (f"--target={venv}/lib/python{PYTHON}/site-packages", f"--python-version={PYTHON}")
        quietly(
            *uv,
            "pip",
            "install",
            *target,
            f"--default-index={self.index}",
            f"torch=={version}",
            "numpy",
            "future",
        )

    def time(self, install: Callable[[Path, str], None], same_runs_as: dict | None = None) -> float:
        def fails(version: str) -> bool:
            if not (self.folder / version).exists():
                install(self.folder / version, version)
            return bool(quietly(self.folder / version / "bin/python", self.script, check=False))

        start, low, high = time.monotonic(), 0, len(self.versions) - 1
        if same_runs_as:
            assert fails(BAD) and not fails(GOOD)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if fails(self.versions[middle]) else (middle, high)
        assert [self.versions[low], self.versions[high]] == ANSWER
        for tally in same_runs_as["findings"][0]["counts"] if same_runs_as else ():
            for _ in range(tally["runs"] - 1):
                fails(tally["label"])
        seconds = time.monotonic() - start
        shutil.rmtree(self.folder)
        return seconds


def _cached(script: Path, cache: Path, sandbox: str, target: float, repeats: int) -> str:
    ours, bare = [], []
    for repeat in range(-1, repeats):
        script.write_text(SLOW_REPRO.format(size=10 + repeat))
        timed = bisect(script, *FLAGS, f"--sandbox={sandbox}", f"--cache-dir={cache}")
        assert timed.verdict["findings"][0]["releases"] == ANSWER
        if repeat < 0:
            continue  # This one made sure of the image and the environments.
        ready = [_environment(cache, probe["packages"]["torch"]) for probe in timed.verdict["probes"]]
        start = time.monotonic()
        for environment in ready:
            quietly(environment / "bin/python", "-B", script, check=False)
        ours.append(timed.seconds)
        bare.append(time.monotonic() - start)
    where = "Docker" if sandbox == "docker" else "local"
    return overhead(f"another repro over cached versions, {where}, against bare runs", ours, bare, target)


def _environment(cache: Path, version: str) -> Path:
    found = cache.glob(f"v1/environments/*/lib/*/site-packages/torch-{version}.dist-info")
    return max((path.parents[3] for path in found), key=lambda root: len(list(root.rglob("*.pyc"))))


def _bandwidth(url: str) -> float:
    start = time.monotonic()
    with requests.get(url, stream=True, timeout=60) as response:
        size = sum(map(len, response.iter_content(2**20)))
    return size / 1e6 / (time.monotonic() - start)
