"""For a bug that only Inductor shows: the compiler pass that brings it, by way of PyTorch's compiler bisector."""

import re
from bisect import bisect_left

from torchbisect.core.probe import Symbol
from torchbisect.investigation.environments import Environments
from torchbisect.investigation.events import CompilerPass, Emit, Entered, note
from torchbisect.investigation.experiment import PASS_MARK, Passes
from torchbisect.investigation.points import Point, fixed_point
from torchbisect.investigation.runs import Runs
from torchbisect.investigation.stages.backends import run_as

BACKENDS = Symbol("torch/_inductor/compiler_bisector.py", "BACKENDS")
# Inductor's decompositions without Inductor itself.
DECOMPOSING = "aot_eager_decomp_partition"
EVERY_PASS = 10**6


def name_pass(runs: Runs, bad: Point, environments: Environments, emit: Emit) -> None:
    # As a point of the release, a run with a pass turned off would be listed as that release passing.
    point = fixed_point(candidate := runs.chosen(bad), bad.package)
    if not candidate.source("torch") or not (listed := environments.code("torch", candidate).get(BACKENDS)):
        return
    emit(Entered("passes"))

    def run(backend: str, passes: Passes | None = None) -> Runs:
        return run_as(runs.experiment.but(backend=backend, passes=passes), point, runs)

    backend = DECOMPOSING if run(DECOMPOSING).state(point) == "bad" else "inductor"
    # Versions differ in their subsystems, so each wheel's own list is read.
    section = listed.text.decode(errors="replace").partition(f'"{backend}": [')[2].partition('": [')[0]
    for subsystem in re.findall(r'BisectSubsystem\(\s*"(\w+)"', section):
        if subsystem == "cudagraphs" and runs.experiment.device == "cpu":
            continue
        if run(backend, Passes(subsystem=subsystem, first=0)).state(point) != "good":
            continue
        # The bisector also turns caches off, so the failure must be seen again with nothing disabled.
        if not (failure := run(backend, Passes(subsystem=subsystem, first=EVERY_PASS)).failure(point)):
            break
        names = re.findall(rf"^{PASS_MARK} (.*)", failure.run.stderr, re.MULTILINE)

        def fails(count: int, subsystem: str = subsystem) -> bool:
            return run(backend, Passes(subsystem=subsystem, first=count)).state(point) == "bad"

        count, name = bisect_left(range(len(names)), True, lo=1, key=fails), ""
        # Long output loses its middle, so the name is taken from the run that ends with that pass.
        if run(backend, Passes(subsystem=subsystem, first=count - 1)).state(point) == "good" and (
            failure := run(backend, Passes(subsystem=subsystem, first=count)).failure(point)
        ):
            name = "".join(re.findall(rf"^{PASS_MARK} (.*)", failure.run.stderr, re.MULTILINE)[-1:])
        emit(CompilerPass(subsystem, name))
        facts = {"subsystem": subsystem, "name": name, "count": count}
        emit(note("compiler-pass", **facts) if name else note("compiler-subsystem", subsystem=subsystem))
        return
    emit(note("no-compiler-pass", backend=backend))
