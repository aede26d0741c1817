"""Wheels on their way into the cache: where they come from, their progress, and their unpacking."""

import io
import os
import subprocess
import threading
import time
import zipfile
from contextlib import ExitStack
from dataclasses import replace

import pytest

from support.index import TorchIndex, make_wheel, serve
from support.toy import PYTHON, day_of
from torchbisect.core.errors import Fault, Stopped, Unavailable
from torchbisect.core.probe import Candidate, Probe, Source, Step
from torchbisect.environments import download, traffic
from torchbisect.runners.local import LocalRunner
from torchbisect.session.services import Services


@pytest.fixture
def reports():
    return []


@pytest.fixture
def open_services(world, reports):
    with ExitStack() as held:
        yield lambda **options: Services(
            world.options(**options),
            held,
            fetched=False,
            stop=threading.Event(),
            notify=print,
            note=print,
            on_download=reports.append,
        )


def candidate(package="toylib", version="1", *requirements):
    sources = (Source(package=package, version=version),)
    return Candidate(python=PYTHON, sources=sources, as_of=day_of(10), requirements=requirements)


def compressed(upload, executable=()):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(upload.data)) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            info = zipfile.ZipInfo(name)
            info.external_attr = (0o755 if name in executable else 0o644) << 16
            target.writestr(info, source.read(name), zipfile.ZIP_DEFLATED)
    return replace(upload, data=buffer.getvalue())


PROBE = Probe(steps=(Step(candidate=candidate()),), files={"repro.py": "import toylib"})


@pytest.mark.parametrize("ranges", [True, False])
def test_a_large_wheel_is_unpacked_whole_even_after_a_cut(world, open_services, monkeypatch, ranges):
    monkeypatch.setattr(download, "LARGE_WHEEL_BYTES", 0)
    large = os.urandom(10**6) + bytes(10**7)
    files = {
        "toylib/large.bin": large,
        "toylib/tool": "#!/bin/sh\necho tool",
        "toylib-1.data/purelib/moved.py": "NAME = 'moved'",
        "toylib-1.data/scripts/old": "#!python\nimport moved; print(moved.NAME)",
        "toylib-1.dist-info/entry_points.txt": "[console_scripts]\nnew = moved:NAME.upper [extra]\n",
    }
    world.index.add(compressed(make_wheel("toylib", "1", files, day_of(1)), executable=["toylib/tool"]))
    services = open_services()
    services.planner.plan(candidate())
    world.index.ranges = ranges
    world.index.fail(r"\.whl", "cut", times=2)
    with services.store.hold(candidate()) as held:
        root, site = held.environment.root, held.environment.site_packages
        words = ["/bin/sh", "-c", f"{site}/toylib/tool; old; new 2>&1"]
        variables = {"PATH": str(root / "bin"), "PYTHONDONTWRITEBYTECODE": "1"}
        assert subprocess.run(words, env=variables, capture_output=True).stdout == b"tool\nmoved\nMOVED\n"
        assert (site / "toylib/large.bin").read_bytes() == large
        assert sorted(os.listdir(site)) == ["moved.py", "toylib", "toylib-1.dist-info"]


def test_a_wheel_writes_nothing_outside_its_folder(world, open_services):
    world.index.add(make_wheel("toylib", "1", {"toylib/../../escaped.py": ""}, day_of(1)))
    with pytest.raises(Fault, match="outside its own folder"), open_services().store.hold(candidate()):
        pass
    assert not list(world.folder.rglob("escaped.py"))


def test_a_download_is_reported_from_start_to_end_and_a_cached_wheel_is_not(world, open_services, reports):
    world.module("toylib", "1", 1)
    (size,) = (len(upload.data) for upload in world.index.uploads.values())
    runner = LocalRunner(open_services())
    for _ in range(2):
        assert runner.run_one(PROBE).exit_code == 0
    assert {(each.name, each.size) for each in reports} == {("toylib 1", size)}
    assert (reports[0].received, reports[-1].received) == (0, size)
    assert [each for each in reports if each.done] == reports[-1:]


@pytest.mark.parametrize("fault", ["stall", "drip"])
def test_a_stop_ends_a_download_that_is_not_reported_as_done(
    world, open_services, reports, monkeypatch, fault
):
    monkeypatch.setattr(traffic, "REPORT_SECONDS", 0.05)
    monkeypatch.setattr(download, "CHUNK_BYTES", 1)
    world.module("toylib", "1", 1)
    services = open_services()
    services.planner.plan(candidate())
    world.index.fail(r"\.whl", fault)
    runner, start = LocalRunner(services), time.monotonic()
    threading.Timer(1, services.stop.set).start()
    with pytest.raises(Stopped):
        runner.run_one(PROBE)
    assert time.monotonic() - start < 4
    assert len(reports) > 2 and not any(each.done for each in reports)
    assert any(each.received for each in reports) == (fault == "drip")
    assert not list(services.cache.root.glob("wheels/*"))


def test_extras_come_from_the_variant_and_channel_of_torch(world, open_services):
    nightly = f"2.3.0.dev{day_of(30):%Y%m%d}"
    for name in ("numpy", "setuptools"):
        world.module(name, "1", 0)
    world.module("models", "1", 0, requires=["torchvision"])
    with serve(TorchIndex()) as own:
        for channel, version, day in (("whl", "2.1.0", 1), ("whl", "2.2.0", 2), ("whl/nightly", nightly, 30)):
            for name in ("torch", "torchvision", "torchaudio"):
                requires = [] if name == "torch" else [f"torch=={version}"]
                if channel == "whl":
                    world.module(name, version, day, requires=requires)
                for variant in ("cpu", "cu126"):
                    own.add(
                        channel, variant, make_wheel(name, f"{version}+{variant}", {}, day, requires=requires)
                    )
        planner = open_services(
            release_index_url=f"{own.host}/whl", nightly_index_url=f"{own.host}/whl/nightly"
        ).planner
        for version, variant in (("2.1.0", "cpu"), ("2.2.0", "cu126"), (nightly, "cpu")):
            plan = planner.plan(candidate("torch", version, "torchaudio", "models").but(variant=variant))
            files = {wheel.url.rpartition("/")[2] for wheel in plan.wheels if wheel.name.startswith("torch")}
            assert files == {
                f"{name}-{version}%2B{variant}-py3-none-any.whl"
                for name in ("torch", "torchvision", "torchaudio")
            }
        with pytest.raises(Unavailable, match="no torchaudio that fits its cpu build"):
            planner.plan(candidate("torch", "2.1.0", "torchaudio>3"))
    general = open_services().planner.plan(candidate("torch", "2.2.0", "torchaudio"))
    assert all(wheel.url.startswith(world.index.host) for wheel in general.wheels)


def test_the_password_of_an_index_goes_to_its_host_alone():
    index = "https://me:secret@index.example/simple/"
    assert (
        download._with_password("https://index.example/a.whl", index)
        == "https://me:secret@index.example/a.whl"
    )
    for elsewhere in ("https://files.example/a.whl", "http://index.example/a.whl"):
        assert download._with_password(elsewhere, index) == elsewhere
