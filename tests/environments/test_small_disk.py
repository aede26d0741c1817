"""Searches on a real file system that is too small for all their environments."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from support.toy import PYTHON, day_of, report_of
from torchbisect.core.probe import Candidate, Source
from torchbisect.session.services import Services

MB = 2**20
PRIVATE_MOUNTS = ("unshare", "--mount", "--map-root-user", "sh", "-c")
MOUNT = "mount -t tmpfs -o size=16m small cache"
# A wheel takes a quarter of the disk. For the first search, another program has left no room for one.
SEARCHES = f"""
{MOUNT} || exit
head -c 13m /dev/zero > cache/ballast
"$@" > full.json 2> full.txt; echo $?
rm cache/ballast
"$@" > verdict.json 2> log.txt; echo $?
"""


def library(world):
    releases = {f"1.{minor}.0": minor for minor in range(8)}
    world.library(broken=range(1, 8), releases=releases, generated=lambda _: {"toylib/big": "x" * 4 * MB})


def test_a_full_disk_is_one_message_and_a_small_one_is_enough(world):
    world.cache_dir.mkdir()
    if subprocess.run([*PRIVATE_MOUNTS, MOUNT], cwd=world.folder, capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs in a namespace of its own")
    library(world)
    report = world.file("report.md", report_of(versions="toylib==1.7.0"))
    search = [sys.executable, "-m", "torchbisect", "run", report, "--until=releases", "--json", "--jobs=4"]
    done = subprocess.run(
        [*PRIVATE_MOUNTS, SEARCHES, "sh", *search, *world.flags()], cwd=world.folder, capture_output=True
    )
    said = (world.folder / "full.txt").read_text()
    assert said.count("The disk that holds the cache is full") == 1 and "Traceback" not in said
    assert done.stdout.split() == [b"2", b"0"], (world.folder / "log.txt").read_text()
    verdict = json.loads((world.folder / "verdict.json").read_text())
    assert verdict["findings"][0]["releases"] == ["1.0.0", "1.1.0"]
    assert len({probe["packages"]["toylib"] for probe in verdict["probes"]}) > 4


def test_probes_take_turns_when_only_one_environment_fits(world):
    library(world)
    with ExitStack() as held, ThreadPoolExecutor(3) as pool:
        options, stop = world.options(cache_size="7M"), threading.Event()
        store = Services(options, held, fetched=False, stop=stop, notify=print, note=print).store

        def use(version):
            sources = (Source(package="toylib", version=version),)
            with store.hold(Candidate(python=PYTHON, sources=sources, as_of=day_of(10))) as each:
                stop.wait(0.1)
                return (each.environment.site_packages / f"toylib-{version}.dist-info").exists()

        assert all(pool.map(use, ("1.1.0", "1.2.0", "1.3.0")))
