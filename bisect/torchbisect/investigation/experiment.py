"""A repro made ready to run on any candidate."""

import re

from torchbisect.probe import SCRIPT, Candidate, Probe, Step
from torchbisect.report.model import Repro
from torchbisect.values import Device, Raised, Value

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
_SEVERAL_GPUS = re.compile(r"cuda:[1-9]|nccl|DataParallel|device_count|set_device|init_device_mesh", re.I)


class Experiment(Value):
    repro: Repro
    extra_files: dict[str, str] = {}
    before: Step | None = None
    device: Device = "cpu"
    timeout: float
    watch_handlers: bool = False
    exclusive: bool = False
    stated: Raised | None = None
    """The error that the report quotes. It is the bug even if it looks like a fault of the set-up."""
    backend: str | None = None
    """Forced on every call of `torch.compile`."""

    @property
    def files(self) -> dict[str, str]:
        return {SCRIPT: self.repro.script} | self.extra_files

    def probe(self, candidate: Candidate, attempt: int, seed: int, *, trace: bool = False) -> Probe:
        command, files = self.repro.command, self.files
        if self.backend:
            command = ("python", LAUNCHER, *command[1:])
            files |= {LAUNCHER: _LAUNCH.format(backend=self.backend)}
        step = Step(candidate=candidate, command=command, variables=self.repro.variables)
        return Probe(
            steps=(self.before, step) if self.before else (step,),
            files=files,
            device=self.device,
            every_gpu=self.device == "cuda" and bool(_SEVERAL_GPUS.search(self.repro.script)),
            seed=seed,
            attempt=attempt,
            timeout=self.timeout,
            watch_handlers=self.watch_handlers,
            trace=trace,
            exclusive=self.exclusive and not trace,
        )
