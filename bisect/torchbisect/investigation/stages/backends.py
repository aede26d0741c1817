"""For a `torch.compile` bug: the first backend that shows it, which names the part at fault."""

from torchbisect.core.probe import SCRIPT
from torchbisect.investigation.events import Backend, Entered, note
from torchbisect.investigation.experiment import Experiment
from torchbisect.investigation.points import Point, fixed_point
from torchbisect.investigation.runs import Evidence
from torchbisect.search import passes_needed

PARTS = {"eager": "Dynamo", "aot_eager": "AOTAutograd", "inductor": "Inductor"}


def name_backend(evidence: Evidence, bad: Point) -> str | None:
    experiment, repro = evidence.experiment, evidence.experiment.repro
    if "torch.compile" not in repro.script or repro.command[:2] != ("python", SCRIPT) or experiment.exclusive:
        return None
    evidence.emit(Entered("backends"))
    point = fixed_point(evidence.chosen(bad), bad.package)
    for backend, part in PARTS.items():
        forced = run_as(experiment.but(backend=backend), point, evidence)
        if forced.state(point) == "bad":
            evidence.emit(Backend(backend))
            evidence.emit(note("backend", backend=backend, part=part))
            return backend
        if forced.state(point) == "skip":
            evidence.emit(note("backend-untestable", backend=backend, why=forced.why_skipped(point).reason))
    evidence.emit(note("no-backend"))
    return None


def run_as(experiment: Experiment, point: Point, evidence: Evidence) -> Evidence:
    """Runs of a variant of the evidence's experiment, until it fails or has passed often enough."""
    failures, runs = evidence.failure_rate()
    passes, variant = 1 if failures == runs else passes_needed(failures, runs), evidence.of(experiment)
    variant.announce([point])
    while variant.state(point) in (None, "good") and len(variant.judgements(point)) < passes:
        variant.observe([point])
    return variant
