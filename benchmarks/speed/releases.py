"""Release searches on real torch, between two given ends."""

import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import requests
from timing import Timed, bisect, faster, overhead, quietly
from uv import find_uv_bin

from torchbisect.cache.cache import Cache
from torchbisect.catalog.indexes import Catalog
from torchbisect.environments.venv import held_interpreter
from torchbisect.options import Options
from torchbisect.profiles import Profiles

# With the import, this makes a probe of two seconds or more.
PAUSE = "import time\ntime.sleep(1.6)\nrepeat = {repeat}\n"


@dataclass(frozen=True)
class Search:
    python: str
    good: str
    bad: str
    repro: str
    answer: tuple[str, str]
    pip_target: float | None = 3
    """With none, the pip loop is not run."""
    uv_target: float = 1.2

    def run(self, script: Path, sandbox: str, cache: Path) -> Timed:
        ends = (f"--good={self.good}", f"--bad={self.bad}", "--only-range", "--until=releases")
        timed = bisect(
            script, *ends, f"--python={self.python}", f"--sandbox={sandbox}", f"--cache-dir={cache}"
        )
        assert tuple(timed.verdict["findings"][0]["releases"]) == self.answer
        return timed


TORCH_1 = Search("3.7", "1.4.0", "1.12.1", "import torch\ntorch.rfft(torch.ones(4), 1)\n", ("1.7.1", "1.8.0"))
LOADS_AN_OBJECT = """\
import argparse, io, torch
file = io.BytesIO()
torch.save(argparse.Namespace(), file)
file.seek(0)
torch.load(file)
"""
TORCH_2 = Search("3.11", "2.0.0", "2.9.1", LOADS_AN_OBJECT, ("2.5.1", "2.6.0"), pip_target=5, uv_target=2.5)
TORCH_2_FEW = replace(TORCH_2, good="2.5.0", bad="2.7.0", pip_target=None)


def rows(search: Search, folder: Path, repeats: int, *, cached: bool = True) -> Iterator[str]:
    tools, cache, script = Cache(folder / "tools"), folder / "cache", folder / "repro.py"
    catalog = Catalog(Options(no_upstream=True), Profiles(), tools, print)
    releases = [each for each in catalog.releases("torch", "cpu") if search.python in each.pythons]
    versions = [each.version for each in releases]
    versions = versions[versions.index(search.good) : versions.index(search.bad) + 1]
    wheel = releases[-1].wheel_for(search.python)
    assert wheel
    bandwidth = _bandwidth(wheel.url)
    script.write_text(search.repro)
    times: dict[str, list[float]] = {"ours": [], "pip": [], "uv": []}
    # The baselines are handed their interpreter. Unless it is the host's, torchbisect fetches it on the clock.
    with held_interpreter(tools, search.python, host_will_do=True) as prefix:
        python = prefix / f"bin/python{search.python}"
        loop = Loop(search, folder / "loop", python, catalog.index_url, script, versions)
        for _ in range(repeats):
            shutil.rmtree(cache, ignore_errors=True)
            if search.pip_target:
                times["pip"].append(loop.time(loop.with_pip))
            timed = search.run(script, "none", cache)
            times["ours"].append(timed.seconds)
            times["uv"].append(loop.time(loop.with_uv, same_runs_as=timed.verdict))
    work = f"{len(versions)} releases, torch {search.good} to {search.bad}, empty cache, {bandwidth:.0f} MB/s"
    if search.pip_target:
        yield faster(f"{work}, against venv and pip", times["ours"], times["pip"], search.pip_target)
    yield faster(
        f"{work}, against uv with the same ends and confirmation",
        times["ours"],
        times["uv"],
        search.uv_target,
    )
    if not cached:
        return
    yield _cached(search, script, cache, "none", 1.3, repeats)
    if shutil.which("docker") and not quietly("docker", "info", check=False):
        yield _cached(search, script, cache, "docker", 1.6, repeats)


@dataclass(frozen=True)
class Loop:
    """A maintainer's own script."""

    search: Search
    folder: Path
    python: Path
    index: str
    script: Path
    versions: list[str]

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
        python = self.search.python
        target = (f"--target={venv}/lib/python{python}/site-packages", f"--python-version={python}")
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
            assert fails(self.search.bad) and not fails(self.search.good)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if fails(self.versions[middle]) else (middle, high)
        assert (self.versions[low], self.versions[high]) == self.search.answer
        for tally in same_runs_as["findings"][0]["counts"] if same_runs_as else ():
            for _ in range(tally["runs"] - 1):
                fails(tally["label"])
        seconds = time.monotonic() - start
        shutil.rmtree(self.folder)
        return seconds


def _cached(search: Search, script: Path, cache: Path, sandbox: str, target: float, repeats: int) -> str:
    ours, bare = [], []
    for repeat in range(-1, repeats):
        script.write_text(PAUSE.format(repeat=repeat) + search.repro)
        timed = search.run(script, sandbox, cache)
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
