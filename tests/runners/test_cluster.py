"""A real Ray cluster of two nodes on loopback, each with a cache of its own."""

import os
import socket

import pytest

from support.native_index import native_world
from support.toy import FAILS, WORKS, report_of
from torchbisect.core.errors import BadInput, Fault
from torchbisect.engine import Control
from torchbisect.report import read_text
from torchbisect.sweep import sweep

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# Off, this keeps Ray to the loopback address on Linux too. It is read on import.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
cluster_utils = pytest.importorskip("ray.cluster_utils", reason="Ray is not installed (the extra `ray`)")


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    # With no such file, Ray's head asks cloud metadata services where it runs, even with reporting off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    made = cluster_utils.Cluster()
    try:
        for name in ("first", "second"):
            monkeypatch.setenv("BISECT_CACHE_DIR", str(tmp_path / name))
            head = {"include_dashboard": False} if name == "first" else {}
            made.add_node(num_cpus=1, node_ip_address="127.0.0.1", object_store_memory=80 * 2**20, **head)
        monkeypatch.delenv("BISECT_CACHE_DIR")
        yield made
    finally:
        made.shutdown()


def test_a_node_killed_in_mid_search_costs_nothing(world, cluster):
    toy = world.library(
        core=lambda commit: "import time; time.sleep(0.3)\n" + (FAILS if commit >= 13 else WORKS)
    )
    notices = []

    def kill_the_second_once_it_works(verdict):
        if cluster.worker_nodes and list((world.folder / "second").glob("v1/environments/*")):
            cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)

    control = Control(on_progress=kill_the_second_once_it_works, notify=notices.append)
    data = world.file("number.txt", "7")
    report = report_of("import toylib\n\nprint(toylib.halve(int(open('number.txt').read())))\n")
    outcome = world.outcome(report, control, repo=[toy.repo_flag], ray=cluster.address, data=[data])
    assert (outcome.verdict.findings[0].commit, outcome.verdict.stopped) == (toy.commits[13], None)
    assert notices == ["A node of the cluster was lost, so its probes run on the others."]
    assert len(outcome.entries) == len(outcome.verdict.probes)
    assert "skip" not in {probe.result for probe in outcome.verdict.probes}


def test_a_sweep_spreads_one_environments_runs_over_the_nodes(world, cluster):
    world.library(broken=range(13, 25))
    reports = {
        name: read_text(report_of(f"import toylib\n{name} = 7\ntoylib.halve({name})\n")) for name in "ab"
    }
    rows = sweep(reports, world.options(ray=cluster.address, until="releases"), Control(), lambda _: None)
    assert [row.state for row in rows] == ["fixed", "fixed"]
    assert all(list((world.folder / name).glob("v1/wheels/*")) for name in ("first", "second"))


@pytest.mark.real
def test_finished_builds_travel_as_wheels(world, cluster):
    package, report, options = native_world(world, commits=6, culprit=3)
    verdict = world.run(report, ray=cluster.address, **options)
    assert verdict.findings[0].commit == package.culprit
    commits = {probe.packages[package.name] for probe in verdict.probes if probe.via == "build"}
    logs = [
        log for name in ("first", "second") for log in (world.folder / name).glob("v1/builds/*/build.log")
    ]
    assert len(logs) == len(commits) == len(list(world.cache_dir.glob("v1/builds/*/*.whl")))
    assert not list(world.cache_dir.glob("v1/trees/*"))


def test_a_wrong_address_is_one_sentence(world):
    world.library()
    with pytest.raises(BadInput, match="give HOST:PORT"):
        world.run(ray="somewhere")
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        with pytest.raises(Fault, match="cannot be reached"):
            world.run(ray=f"127.0.0.1:{unlistening.getsockname()[1]}")
