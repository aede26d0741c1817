"""Wheels are fetched ahead of the probes that need them, and a wrong guess costs nothing."""

import threading
import time
from contextlib import ExitStack

import pytest

from support.toy import FAILS, PYTHON, WORKS, claims, day_of, report_of
from torchbisect.core.probe import Candidate, Source
from torchbisect.runners.prefetch import Prefetcher
from torchbisect.session.services import Services

RELEASES = {f"1.{number}.0": number for number in range(17)}
ENDS = {"good": ["1.0.0"], "bad": ["1.16.0"], "only_range": True, "until": "releases"}
REPORT = report_of(versions="toylib==1.16.0")
WAITS_FOR = """\
import glob, time
for _ in range(400):
    if glob.glob("{cache}/v1/wheels/*/toylib-1.{number}.0.dist-info"):
        break
    time.sleep(0.05)
else:
    raise OSError("the next wheel did not come")
"""


def test_each_probe_of_a_release_search_runs_while_the_likeliest_next_wheel_comes(world):
    following = {16: 0, 0: 8, 8: 4, 6: 5}

    def core(commit):
        waits = WAITS_FOR.format(cache=world.cache_dir, number=following.get(commit, commit))
        return waits + (FAILS if commit >= 6 else WORKS)

    world.library(core=core, releases=RELEASES)
    verdict = world.run(REPORT, **ENDS)
    assert claims(verdict) == {("toylib", "regression", "1.5.0", "1.6.0")}
    tried = dict.fromkeys(probe.packages["toylib"] for probe in verdict.probes)
    assert list(tried) == [f"1.{number}.0" for number in (16, 0, 8, 4, 6, 5)]


@pytest.mark.parametrize("fault", ["error", "gone", "cut"])
def test_a_guess_that_cannot_be_fetched_leaves_no_trace_in_the_verdict(world, fault):
    world.library(broken=range(11, 17), releases=RELEASES)
    world.index.fail(r"toylib-1\.4\.0", fault, times=100)
    verdict = world.run(REPORT, **ENDS)
    assert claims(verdict) == {("toylib", "regression", "1.10.0", "1.11.0")}
    assert _asked_for(world, "1.4.0")
    assert "1.4.0" not in verdict.model_dump_json()


def test_one_guess_is_fetched_at_a_time_until_it_comes_true(world, stalled):
    prefetcher, store, first, second = stalled
    prefetcher.want([first, second])
    _wait_until(lambda: _asked_for(world, "1.1.0"))
    time.sleep(0.5)
    assert not _asked_for(world, "1.2.0")

    prefetcher.want([second], running=[first])
    _wait_until(lambda: not store.absent_bytes(second))
    assert store.absent_bytes(first)


def test_no_second_guess_is_fetched_however_long_the_probe_runs(world, stalled):
    prefetcher, store, first, second = stalled
    prefetcher.want([second, first])
    _wait_until(lambda: not store.absent_bytes(second))
    prefetcher.want([second, first])
    time.sleep(0.5)
    assert not _asked_for(world, "1.1.0")


def test_holding_back_new_guesses_does_not_cut_off_one_under_way(world, stalled):
    prefetcher, _, first, second = stalled
    prefetcher.want([first])
    _wait_until(lambda: _asked_for(world, "1.1.0"))
    prefetcher.want([first, second], running=[first], start=False)
    time.sleep(0.5)
    prefetcher.want([first], start=False)
    time.sleep(0.5)
    asked = len(world.index.requests)
    prefetcher.want([first])
    time.sleep(1)
    assert len(world.index.requests) == asked
    assert not _asked_for(world, "1.2.0")


def test_a_search_that_the_cache_can_serve_starts_no_guess(world):
    world.library(broken=range(11, 17), releases=RELEASES)
    needed = {probe.packages["toylib"] for probe in world.run(REPORT, **ENDS).probes}
    for path in world.cache_dir.glob("v1/wheels/*/toylib-*.dist-info"):
        if path.name.removeprefix("toylib-").removesuffix(".dist-info") not in needed:
            path.parent.with_suffix(".json").unlink()
    world.index.requests.clear()
    another = report_of("import time, toylib\ntime.sleep(0.1)\ntoylib.halve(7)\n", versions="toylib==1.16.0")
    assert claims(world.run(another, **ENDS)) == {("toylib", "regression", "1.10.0", "1.11.0")}
    assert not [path for method, path, part in world.index.requests if method == "GET" and not part]


def test_a_guess_pauses_while_other_wheels_are_needed_and_goes_on_once_its_own_are(world, stalled):
    _, store, first, second = stalled
    (one,), (other,) = (store._planner.plan(each).wheels for each in (first, second))
    guess = threading.Thread(target=store.download, args=(second, threading.Event()))
    with store.traffic.priority([one]):
        guess.start()
        time.sleep(0.5)
        assert not _asked_for(world, "1.2.0")
        with store.hold(second):
            guess.join()
    assert [path for _, path, _ in world.index.requests] == [other.url.removeprefix(world.index.host)]


@pytest.fixture
def stalled(world):
    """A prefetcher, its store, a candidate whose download never ends, and one whose download does."""
    world.library(releases=RELEASES)
    first, second = (
        Candidate(python=PYTHON, sources=(Source(package="toylib", version=version),), as_of=day_of(20))
        for version in ("1.1.0", "1.2.0")
    )
    with ExitStack() as held:
        services = Services(
            world.options(), held, fetched=False, stop=threading.Event(), notify=print, note=print
        )
        for candidate in (first, second):
            services.planner.plan(candidate)
        world.index.fail(r"toylib-1\.1\.0", "stall", times=100)
        world.index.requests.clear()
        prefetcher = Prefetcher(services)
        held.callback(prefetcher.close)
        yield prefetcher, services.store, first, second


def _asked_for(world, version):
    return any(f"toylib-{version}" in path for _, path, _ in world.index.requests)


def _wait_until(holds):
    deadline = time.monotonic() + 15
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)
