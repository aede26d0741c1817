"""Builds that lie off the plain line of a package's releases: a later companion, another CUDA variant."""

import pytest

from support.index import TorchIndex, make_wheel, serve
from support.toy import FAILS, WORKS, claims, day_of, report_of
from torchbisect.core.values import Hardware

# Enough of CUDA for the check that comes before each probe.
CUDA = """\
class cuda:
    is_available = lambda: True
class ones(int):
    __new__ = lambda cls, size, device: int.__new__(cls, 2 * size)
    __add__ = sum = lambda self, *_: self
    item = int.__int__
def manual_seed(seed):
    pass
"""


@pytest.fixture(autouse=True)
def what_torch_needs(world):
    for name in ("numpy", "setuptools"):
        world.index.add(make_wheel(name, "1.0", {}, day_of(-9)))


def vision_on(world, accepted, **options):
    """The last torchvision came out beside torch 2.14.0, whose bug torch 2.16.0 has fixed."""
    for version, day in (("2.14.0", 0), ("2.15.0", 30), ("2.16.0", 60)):
        world.module("torch", version, day, WORKS if version == "2.16.0" else FAILS)
    world.module("torchvision", "0.29.2", 1, "from torch import halve\n", requires=[f"torch{accepted}"])
    text = report_of("import torchvision\ntorchvision.halve(7)\n", versions="torchvision==0.29.2")
    return world.run(text, until="releases", **options)


def test_a_last_release_that_accepts_a_later_torch_is_tried_with_the_newest(world):
    verdict = vision_on(world, ">=2.14.0")
    assert verdict.reported == {"torchvision": "0.29.2", "torch": "2.14.0"}
    assert (verdict.newest[-1].package, verdict.newest[-1].version) == ("torch", "2.16.0")
    assert verdict.newest[-1].result == "good"
    assert ("torch", "fixed", "2.15.0", "2.16.0") in claims(verdict)


@pytest.mark.parametrize(
    ("accepted", "held", "tried"),
    [
        ("==2.14.0", [], {"2.14.0"}),
        (">=2.14.0,<2.16", [], {"2.14.0", "2.15.0"}),
        (">=2.14.0", ["torch==2.14.0"], {"2.14.0"}),
    ],
)
def test_no_torch_is_tried_that_the_release_or_a_flag_rules_out(world, accepted, held, tried):
    verdict = vision_on(world, accepted, with_=held)
    assert {probe.packages["torch"] for probe in verdict.probes} == tried


def test_where_a_cuda_variants_nightlies_ended_the_nearest_that_runs_here_takes_over(world, monkeypatch):
    # This driver is too old for CUDA 13.
    machine = Hardware(gpus=("A100",), driver="570.86", compute_capability="8.0")
    monkeypatch.setattr("torchbisect.session.services.this_machine", lambda: machine)

    def torch(version, variant, day):
        files = {"torch/__init__.py": CUDA + (FAILS if day < 30 else WORKS)}
        return make_wheel("torch", f"{version}+{variant}", files, day_of(day))

    def nightly(day):
        return f"2.12.0.dev{day_of(day):%Y%m%d}"

    with serve(TorchIndex()) as index:
        world.index.add(make_wheel("torch", "2.11.0", {}, day_of(0)))
        index.add("whl", "cu128", torch("2.11.0", "cu128", 0))
        for variant, days in (("cu128", [1, 2]), ("cu126", [1, 2, 29, 30]), ("cu130", [1, 2, 29, 30])):
            for day in days:
                index.add("whl/nightly", variant, torch(nightly(day), variant, day))
        verdict = world.run(
            report_of("import torch\ntorch.halve(7)\n", versions="torch==2.11.0+cu128"),
            device="cuda",
            release_index_url=f"{index.host}/whl",
            nightly_index_url=f"{index.host}/whl/nightly",
            until="nightlies",
        )
    assert "There are no current cu128 nightlies, so those for cu126 were used." in verdict.notes
    assert (verdict.newest[-1].version, verdict.newest[-1].result) == (nightly(30), "good")
    assert [each.nightlies for each in verdict.findings if each.change == "fixed"] == [
        (nightly(29), nightly(30))
    ]
    ran = {(each.packages["torch"], each.variant) for each in verdict.probes if each.result != "skip"}
    # The reporter's own variant serves for as long as it was built.
    assert ran - {(nightly(1), "cu128"), (nightly(2), "cu128")} == {
        ("2.11.0", "cu128"),
        (nightly(29), "cu126"),
        (nightly(30), "cu126"),
    }
