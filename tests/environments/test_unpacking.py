"""Wheels unpacked as they arrive, and libraries written without their GPU code."""

import os
import platform
import random
import struct
import subprocess
import threading
import zipfile
from contextlib import ExitStack
from dataclasses import replace
from io import BytesIO

import pytest

from support.index import make_wheel
from support.toy import PYTHON, day_of
from torchbisect.core.errors import Fault, NoRoom
from torchbisect.core.probe import Candidate, Probe, Source, Step
from torchbisect.environments import download, store
from torchbisect.environments.hollow import KEPT_BYTES, HollowWriter
from torchbisect.runners.local import LocalRunner
from torchbisect.session.services import Services

MB = 2**20
CANDIDATE = Candidate(python=PYTHON, sources=(Source(package="toylib", version="1"),), as_of=day_of(10))
PROFILE = "name: toylib\ngpu_only: {packages: [kernels], hollow: [libtoy_gpu]}"
LIBRARY = "toylib/libtoy_gpu.so"
LOADS = "import ctypes\nnative = ctypes.CDLL(__path__[0] + '/libtoy_gpu.so')"
only_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 installs are lean")


def fat_binary(size):
    return struct.pack("<IHHQHH", 0xBA55ED50, 1, 16, size + 4, 2, 0x0101) + b"g" * size


def library(folder, section):
    """A real library, in which `section` holds a fat binary."""
    (folder / "code").write_bytes(fat_binary(2 * MB))
    source = f'asm(".section {section},\\"a\\"; .incbin \\"code\\"; .text"); int on_cpu() {{ return 7; }}'
    words = ["g++", "-shared", "-fPIC", "-o", "lib.so", "-xc", "-"]
    subprocess.run(words, input=source, text=True, cwd=folder, check=True)
    return (folder / "lib.so").read_bytes()


def deflated(upload):
    buffer = BytesIO()
    with zipfile.ZipFile(BytesIO(upload.data)) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name), zipfile.ZIP_DEFLATED)
    return replace(upload, data=buffer.getvalue())


@pytest.fixture
def open_services(world, monkeypatch, tmp_path):
    monkeypatch.setattr(download, "LARGE_WHEEL_BYTES", 1)
    monkeypatch.setattr(store, "NVIDIA_DRIVER", tmp_path / "driver")
    world.module("kernels", "1", 0)
    with ExitStack() as held:

        def open_(files, **options):
            world.index.add(deflated(make_wheel("toylib", "1", files, day_of(1), requires=["kernels"])))
            given = world.options(profile=[world.file("toylib.yaml", PROFILE)], **options)
            return Services(given, held, fetched=False, stop=threading.Event(), notify=print, note=print)

        yield open_


def installed(services, **options):
    with services.store.hold(CANDIDATE, **options) as held:
        return held.environment.site_packages / LIBRARY


def run(services, script):
    probe = Probe(steps=(Step(candidate=CANDIDATE),), files={"repro.py": script})
    return LocalRunner(services).run_one(probe)


@only_x86
@pytest.mark.parametrize("section", [".nv_fatbin", ".rodata"])
def test_a_cpu_run_does_without_gpu_code_and_one_that_asks_gets_it(open_services, tmp_path, section):
    whole = library(tmp_path, section)
    services = open_services({LIBRARY: whole, "toylib/__init__.py": LOADS})
    lean = run(services, "import toylib; print(toylib.native.on_cpu())")
    assert (lean.lean, lean.stdout) == (True, "7\n")
    status = installed(services).stat()
    assert status.st_size == len(whole) and status.st_blocks * 512 < MB
    release = services.catalog.find("toylib", "1", "cpu", PYTHON)
    assert services.store.is_cached(release, PYTHON) and not services.store.absent_bytes(CANDIDATE)
    reading = "import toylib; print(b'g' * 9999 in open(toylib.__path__[0] + '/libtoy_gpu.so', 'rb').read())"
    assert run(services, reading).stdout == "True\n"
    assert installed(services, full=True).read_bytes() == whole


@only_x86
@pytest.mark.parametrize("why", ["it is other data", "the run could reach a driver"])
def test_a_library_stays_whole(open_services, tmp_path, why):
    whole = library(tmp_path, ".table" if why == "it is other data" else ".nv_fatbin")
    if why != "it is other data":
        store.NVIDIA_DRIVER.touch()
    assert installed(open_services({LIBRARY: whole})).read_bytes() == whole


@pytest.mark.parametrize("seed", range(20))
def test_nothing_but_fat_binaries_is_left_out_however_the_pieces_fall(tmp_path, seed):
    chance = random.Random(seed)
    parts = [
        fat_binary(chance.randrange(2000)) if chance.random() < 0.6 else b"c" * chance.randrange(300)
        for _ in range(30)
    ]
    data = b"".join(parts) + fat_binary(10**6)[:500]
    with (tmp_path / "file").open("wb") as file:
        writer, source = HollowWriter(file.fileno(), len(data)), BytesIO(data)
        while piece := source.read(chance.randrange(1, 3000)):
            writer.write(piece)
    written = BytesIO((tmp_path / "file").read_bytes())
    hollow = 0
    for part in parts:
        found = written.read(len(part))
        hollow += found != part
        assert found == part or (b"g" in part and found == part[:KEPT_BYTES].ljust(len(part), b"\0"))
    assert hollow and written.read() == data[-500:]


def test_a_large_wheel_is_written_once(open_services, monkeypatch):
    monkeypatch.setattr("tempfile.SpooledTemporaryFile", pytest.fail)
    content = os.urandom(MB) + bytes(20 * MB) + b"end"
    assert installed(open_services({LIBRARY: content})).read_bytes() == content


def test_a_wheel_that_would_unpack_past_the_cap_is_refused_before_it_does(open_services):
    services = open_services({LIBRARY: b"", "toylib/large": bytes(20 * MB)}, cache_size="10M")
    with pytest.raises(NoRoom, match="raise --cache-size"):
        installed(services)


def test_a_list_of_files_that_the_hash_does_not_cover_is_not_trusted(open_services, monkeypatch):
    listed = download._listed_remotely

    def renamed(*given):
        return [each._replace(name=each.name.replace("a.py", "b.py")) for each in listed(*given)]

    monkeypatch.setattr(download, "_listed_remotely", renamed)
    with pytest.raises(Fault, match="changed while it was being read"):
        installed(open_services({"toylib/a.py": ""}))
