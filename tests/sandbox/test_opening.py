import threading
import time

import pytest

from torchbisect.core.errors import Fault, Stopped
from torchbisect.options import Options
from torchbisect.sandbox import open_sandbox
from torchbisect.sandbox.engine import connect
from torchbisect.sandbox.images import DEFAULT_BASE, Images, published_tag


@pytest.fixture
def choose(tmp_path, stop):
    def choose(fetched=False, **fields):
        notices = []
        options = Options(no_upstream=True, **fields)
        with open_sandbox(
            options, fetched=fetched, scratch=tmp_path, stop=stop, notify=notices.append
        ) as box:
            return box.kind, notices

    return choose


def test_with_no_engine_a_local_file_runs_locally_after_a_notice(choose, no_engine):
    assert choose() == ("none", ["No Docker engine answers, so the repro runs as a local process."])


def test_fetched_text_runs_locally_only_when_asked(choose, no_engine):
    with pytest.raises(Fault, match=r"No Docker engine answers.*--sandbox none"):
        choose(fetched=True)
    assert choose(fetched=True, sandbox="none") == ("none", [])


def test_docker_when_asked_for_is_never_replaced(choose, no_engine):
    with pytest.raises(Fault, match="No Docker engine answers"):
        choose(sandbox="docker")


def test_an_image_that_cannot_be_had_counts_as_no_engine(choose, fake_engine):
    assert choose(base_image="base:1", fetched=True) == ("docker", [])
    kind, (notice,) = choose()
    assert kind == "none" and DEFAULT_BASE in notice
    with pytest.raises(Fault, match="--base-image"):
        choose(fetched=True)
    assert fake_engine.pulled == []


def test_an_image_is_built_once_for_each_base(fake_engine):
    first = Images(connect(), "base:1", False).ensure("run")
    assert Images(connect(), "base:1", False).ensure("run") == first
    fake_engine.images["base:1"] = "updated"
    assert Images(connect(), "base:1", False).ensure("run") != first
    assert fake_engine.built == ["base:1", "base:1"]


@pytest.mark.parametrize(("base", "pulled"), [("base:1", []), (None, [DEFAULT_BASE])])
def test_a_credential_helper_that_is_missing_is_done_without(
    fake_engine, monkeypatch, tmp_path, base, pulled
):
    (tmp_path / "config.json").write_text('{"credsStore": "absent"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    fake_engine.registry.append(DEFAULT_BASE)
    Images(connect(), base, True).ensure("run")
    assert (fake_engine.pulled, fake_engine.built) == (pulled, [base or DEFAULT_BASE])


def test_a_failed_pull_or_build_is_one_sentence(fake_engine):
    with pytest.raises(Fault, match=r"could not be pulled \(manifest unknown\)"):
        Images(connect(), None, True).ensure("run")
    fake_engine.build_log = {"error": "apt-get\nreturned 100"}
    with pytest.raises(Fault, match=r"^The run image could not be built: apt-get returned 100\.$"):
        Images(connect(), "base:1", False).ensure("run")


@pytest.mark.parametrize(("base", "stalled"), [("base:1", "/build"), (None, "/images/create")])
def test_a_stop_ends_the_wait_for_a_build_or_a_pull(fake_engine, stop, tmp_path, base, stalled):
    over = threading.Event()
    fake_engine.before_answer = lambda path: path == stalled and (stop.set(), over.wait(30))
    started, options = time.monotonic(), Options(base_image=base)
    with (
        pytest.raises(Stopped),
        open_sandbox(options, fetched=False, scratch=tmp_path, stop=stop, notify=print),
    ):
        pass
    over.set()
    assert time.monotonic() - started < 3


def test_an_image_that_is_there_is_found_after_a_stop(fake_engine, stop):
    tag = Images(connect(), "base:1", False).ensure("run")
    stop.set()
    assert Images(connect(), "base:1", False, stop).ensure("run") == tag


def test_a_published_image_is_preferred_and_an_unpublished_one_built(fake_engine, monkeypatch):
    monkeypatch.setenv("BISECT_IMAGE_REGISTRY", "registry.example/Team")
    published = published_tag("registry.example/team", "run")
    fake_engine.registry += [published, DEFAULT_BASE]
    with pytest.raises(Fault):
        Images(connect(), None, False).ensure("run")
    assert fake_engine.pulled == []

    images = Images(connect(), None, True)
    assert (images.ensure("run"), fake_engine.built) == (published, [])
    assert images.ensure("run-gpu").startswith("torchbisect-run-gpu:")
    assert fake_engine.built == [DEFAULT_BASE]
