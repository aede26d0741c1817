"""A repro made ready to run on any candidate."""

import re

from torchbisect.probe import SCRIPT, Candidate, Probe, Step
from torchbisect.report.model import Repro
from torchbisect.values import Device, Value

_SEVERAL_GPUS = re.compile(r"cuda:[1-9]|nccl|DataParallel|device_count|set_device|init_device_mesh", re.I)


class Experiment(Value):
    repro: Repro
    extra_files: dict[str, str] = {}
    before: Step | None = None
    device: Device = "cpu"
    timeout: float
    watch_handlers: bool = False
    exclusive: bool = False

    @property
    def files(self) -> dict[str, str]:
        return {SCRIPT: self.repro.script} | self.extra_files

    def probe(self, candidate: Candidate, attempt: int, seed: int, *, trace: bool = False) -> Probe:
        step = Step(candidate=candidate, command=self.repro.command, variables=self.repro.variables)
        return Probe(
            steps=(self.before, step) if self.before else (step,),
            files=self.files,
            device=self.device,
            every_gpu=self.device == "cuda" and bool(_SEVERAL_GPUS.search(self.repro.script)),
            seed=seed,
            attempt=attempt,
            timeout=self.timeout,
            watch_handlers=self.watch_handlers,
            trace=trace,
            exclusive=self.exclusive and not trace,
        )
