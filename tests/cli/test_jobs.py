"""Without --jobs the machine decides, and that changes no result."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from support.environments import make_environment, probe_of
from support.toy import claims
from torchbisect.options import with_environment
from torchbisect.session import services
from torchbisect.session.jobs import jobs_for

GB = 2**30


@pytest.fixture
def three_jobs(monkeypatch):
    monkeypatch.delenv("BISECT_JOBS", raising=False)
    monkeypatch.setattr(services, "default_jobs", lambda *_: 3)


def opened(world, held, **options):
    options = with_environment(world.options(**options))
    return services.Services(options, held, fetched=False, stop=threading.Event(), notify=print, note=print)


@pytest.mark.parametrize(
    ("cores", "memory", "disk", "each", "jobs"),
    [
        (2, 16, 100, None, 2),
        (8, 16, 100, None, 3),
        (4, 16, 7, None, 2),
        (8, 16, 100, 8 * GB, 1),
        (64, 512, 1000, None, 4),
        (1, 1, 1, None, 1),
    ],
)
def test_the_scarcest_of_cores_memory_and_disk_decides(cores, memory, disk, each, jobs):
    assert jobs_for(cores, memory * GB, disk * GB, each) == jobs


def test_a_number_that_is_given_is_kept(world, three_jobs, monkeypatch):
    with ExitStack() as held:
        assert opened(world, held).options.jobs == 3
        assert opened(world, held, jobs=1).options.jobs == 1
        assert opened(world, held, ray="auto").options.jobs == 1
        monkeypatch.setenv("BISECT_JOBS", "2")
        assert opened(world, held).options.jobs == 2
        assert opened(world, held, jobs=1).options.jobs == 1


def test_the_journal_of_one_job_serves_several(world, three_jobs):
    world.library(broken=range(13, 40), releases={"1.1.0": 10, "1.2.0": 20})
    alone, several = world.outcome(until="releases", jobs=1), world.outcome(until="releases")
    assert claims(several.verdict) == claims(alone.verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert set(alone.entries) <= set(several.entries)


def test_a_run_that_is_killed_beside_another_is_repeated_alone(world, three_jobs, tmp_path):
    # The first two wait for each other, and are then killed as the kernel does when memory runs out.
    script = f"""
        import os, tempfile, time
        tempfile.mkstemp(dir={str(tmp_path)!r}, prefix="run-")
        count = lambda: sum(name.startswith("run-") for name in os.listdir({str(tmp_path)!r}))
        while count() < 2:
            time.sleep(0.01)
        if count() == 2:
            os.kill(os.getpid(), 9)
    """
    environments = [make_environment(tmp_path / "environment")]
    with ExitStack() as held, ThreadPoolExecutor() as pool:
        sandbox = opened(world, held).sandbox
        runs = list(pool.map(lambda _: sandbox.run(probe_of(script), environments), range(2)))
        assert [(run.ending, run.exit_code) for run in runs] == [("exit", 0)] * 2
        assert sandbox.run(probe_of("import os; os.kill(os.getpid(), 9)"), environments).ending == "memory"
