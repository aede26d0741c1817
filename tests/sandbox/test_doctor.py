import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from torchbisect.cli.doctor import checks


@pytest.fixture
def index(tmp_path):
    for folder in ("simple/torch", "whl/cpu/torch"):
        (tmp_path / folder).mkdir(parents=True)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://user:password@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def examine(options, index, tmp_path):
    usual = options.but(index_url=f"{index}/simple", cache_dir=tmp_path / "cache")
    return lambda **changes: {check.name: check for check in checks(usual.but(**changes))}


@pytest.mark.engine
@pytest.mark.real
def test_a_sound_machine_passes_and_one_where_no_probe_starts_does_not(examine):
    found = examine()
    assert list(found) == ["engine", "image", "probe", "GPU", "disk", "package index", "git"]
    assert all(found[name].ok for name in ("engine", "image", "probe", "package index", "git"))
    assert not found["probe"].remedy

    starved = examine(memory=6 << 20)
    assert starved["image"].ok and not starved["probe"].ok
    assert "memory" in starved["probe"].detail and "--memory" in starved["probe"].remedy


def test_without_a_sandbox_the_probe_is_a_local_process(examine):
    check = examine(sandbox="none")["probe"]
    assert check.ok and "local process" in check.detail


def test_an_interpreter_that_cannot_be_fetched_fails_the_probe(examine, fake_engine):
    check = examine(base_image="base:1")["probe"]
    assert not check.ok and "conda-forge" in check.detail and "BISECT_CONDA_CHANNEL" in check.remedy


def test_each_fault_comes_with_its_remedy(examine, no_engine, program, index):
    program("git", "echo git version 2.7.4")
    found = examine(cache_size=2**30, release_index_url=f"{index}/whl", nightly_index_url=f"{index}/absent")
    assert {name: check.remedy.split()[:2] for name, check in found.items() if not check.ok} == {
        "engine": ["Start", "one,"],
        "disk": ["Raise", "--cache-size:"],
        "nightly index": ["Name", "another"],
        "git": ["Install", "git"],
    }
    assert "404" in found["nightly index"].detail and "password" not in repr(found)


def test_missing_limits_and_a_missing_base_image_are_named(examine, fake_engine):
    fake_engine.info["PidsLimit"] = False
    found = examine(base_image="absent:1")
    assert not found["engine"].ok and "cgroup v2" in found["engine"].remedy
    assert not found["image"].ok and "--base-image" in found["image"].remedy


def test_a_gpu_that_the_engine_cannot_hand_out_fails(examine, fake_engine, program):
    program("nvidia-smi", "echo 'Tesla T4, 15360, 580.65.06, 7.5'")
    check = examine(base_image="base:1")["GPU"]
    assert not check.ok and "could not select device driver" in check.detail and "Toolkit" in check.remedy
