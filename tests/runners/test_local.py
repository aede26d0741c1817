"""What the local runner makes of a probe's settings."""

import platform
import threading
from contextlib import ExitStack

import pytest

from support.toy import PYTHON, day_of
from torchbisect.core.probe import Candidate, Probe, Source, Step
from torchbisect.core.values import digest
from torchbisect.options import with_environment
from torchbisect.runners.local import LocalRunner
from torchbisect.session.services import Services

TOYLIB = Candidate(python=PYTHON, sources=(Source(package="toylib", version="1.1.0"),), as_of=day_of(10))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 installs are lean")
def test_a_probe_may_ask_for_the_full_install_without_changing_that_of_others(world):
    world.module("kernels", "1", 0)
    world.library(releases={"1.1.0": 0}, requires=lambda _: ["kernels"])
    profile = world.file("toylib.yaml", "name: toylib\ngpu_only: {packages: [kernels], modules: [kernels]}")
    script = "import importlib.util as u\nprint(bool(u.find_spec('ker' + 'nels')))"
    probe = Probe(steps=(Step(candidate=TOYLIB),), files={"repro.py": script})
    with ExitStack() as held:
        options = with_environment(world.options(profile=[profile]))
        runner = LocalRunner(
            Services(options, held, fetched=False, stop=threading.Event(), notify=print, note=print)
        )
        full, lean = runner.run_one(probe.but(full=True)), runner.run_one(probe)
    assert (full.lean, full.stdout, lean.lean, lean.stdout) == (False, "True\n", True, "False\n")


def test_settings_at_their_default_leave_a_probes_key_as_it_was():
    probe = Probe(steps=(), files={"repro.py": ""})
    assert digest(probe) == digest({"steps": [], "files": {"repro.py": ""}})
    assert len({digest(each) for each in (probe, probe.but(full=True), probe.but(cold=True))}) == 3
