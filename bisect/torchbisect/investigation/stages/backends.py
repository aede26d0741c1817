"""For a `torch.compile` bug: the first backend that shows it, which names the part at fault."""

from torchbisect.core.probe import SCRIPT
from torchbisect.investigation.events import Backend, Emit, Entered, note
from torchbisect.investigation.experiment import Experiment
from torchbisect.investigation.points import Point, fixed_point
from torchbisect.investigation.runs import Runs
from torchbisect.search import passes_needed

PARTS = {"eager": "Dynamo", "aot_eager": "AOTAutograd", "inductor": "Inductor"}


def name_backend(runs: Runs, bad: Point, emit: Emit) -> str | None:
    experiment, repro = runs.experiment, runs.experiment.repro
    if "torch.compile" not in repro.script or repro.command[:2] != ("python", SCRIPT) or experiment.exclusive:
        return None
    emit(Entered("backends"))
    point = fixed_point(runs.chosen(bad), bad.package)
    follows_a_skip = False
    for backend, part in PARTS.items():
        # Inductor is the default, so a script that names no backend has run on it already.
        is_as_written = backend == "inductor" and "backend" not in repro.script
        forced = runs if is_as_written else run_as(experiment.but(backend=backend), point, runs)
        if forced.state(point) == "bad" and follows_a_skip:
            return None  # Each backend runs those before it, so the fault may lie in the untested one.
        if forced.state(point) == "bad":
            emit(Backend(backend))
            emit(note("backend", backend=backend, part=part))
            return backend
        if follows_a_skip := forced.state(point) == "skip":
            emit(note("backend-untestable", backend=backend, why=forced.why_skipped(point).reason))
    emit(note("no-backend"))
    return None


def run_as(experiment: Experiment, point: Point, runs: Runs) -> Runs:
    """Runs of a variant of the experiment, until it fails or has passed often enough."""
    failures, total = runs.failure_rate()
    passes, variant = 1 if failures == total else passes_needed(failures, total), runs.of(experiment)
    variant.announce([point])
    while variant.state(point) in (None, "good") and len(variant.judgements(point)) < passes:
        variant.observe([point])
    return variant
