"""For a `torch.compile` bug: the first backend that shows it, which names the part at fault."""

from torchbisect.investigation.lab import Lab
from torchbisect.investigation.points import Survey, fixed_point
from torchbisect.investigation.reproduce import Anchor
from torchbisect.probe import SCRIPT
from torchbisect.search import passes_needed

PARTS = {"eager": "Dynamo", "aot_eager": "AOTAutograd", "inductor": "Inductor"}
LAUNCHER = "with_backend.py"
# A file of its own, so that the script keeps its line numbers.
_LAUNCH = """\
import runpy, sys, torch

def compile_with(model=None, _compile=torch.compile, **options):
    if {backend!r} != "inductor":
        options.pop("mode", None), options.pop("options", None)
    return _compile(model, **dict(options, backend={backend!r}))

torch.compile = compile_with
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def name_backend(anchor: Anchor) -> None:
    case = anchor.lead.case
    experiment = case.lab.experiment
    repro = experiment.repro
    if "torch.compile" not in repro.script or repro.command[:2] != ("python", SCRIPT) or experiment.exclusive:
        return
    case.notebook.enter("backends")
    failures, runs = case.survey.failure_rate()
    passes = 1 if failures == runs else passes_needed(failures, runs)
    results: list[str] = []
    for backend, part in PARTS.items():
        forced = experiment.but(
            repro=repro.but(command=("python", LAUNCHER, *repro.command[1:])),
            extra_files=experiment.extra_files | {LAUNCHER: _LAUNCH.format(backend=backend)},
        )
        survey = Survey(
            Lab(
                forced,
                case.lab.planner,
                case.lab.runner,
                case.lab.journal,
                case.lab.record,
                case.lab.signature,
            )
        )
        point = fixed_point(
            anchor.point.package, f"{anchor.point.label} with backend {backend}", anchor.candidate
        )
        case.announce([point])
        while survey.state(point) in (None, "good") and len(survey.judgements(point)) < passes:
            survey.observe([point])
        if survey.state(point) == "bad":
            earlier = f" ({', '.join(results)})" if results else ""
            case.notebook.write(backend=backend)
            case.notebook.note(
                f"The first torch.compile backend to show it is {backend}{earlier}, which points to {part}."
            )
            return
        results.append(f"{backend} {'passes' if survey.state(point) == 'good' else 'could not be tested'}")
    case.notebook.note(f"No torch.compile backend shows it when forced ({', '.join(results)}).")
