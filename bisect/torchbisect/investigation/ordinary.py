"""For a repro that compiles or exports, a script that does only that. What it executes too is less suspect."""

import re

from torchbisect.investigation.experiment import Experiment
from torchbisect.report.model import Repro

_MODEL = """\
import torch

def scaled(x, by=2):
    return torch.mul(x, by)

class Model(torch.nn.Module):
    def forward(self, x):
        return scaled(x).sin() + 1

x = torch.ones(2, 3, requires_grad={gradients}, device={device!r})
"""


def ordinary(experiment: Experiment) -> Experiment | None:
    script = experiment.repro.script
    gradients = bool(re.search(r"backward\(|autograd\.grad", script))
    if "torch.compile" in script:
        backend = re.search(r"""backend\s*=\s*["'](eager|aot_eager\w*)["']""", script)
        options = [
            f"backend={backend[1] if backend else 'inductor'!r}",
            *_set_in(script, "dynamic", "fullgraph"),
        ]
        lines = [f"y = torch.compile(Model(), {', '.join(options)})(x)", *["y.sum().backward()"] * gradients]
    elif "torch.export" in script:
        options = ["dynamic_shapes=({0: torch.export.Dim('n')},)"] * ("dynamic_shapes" in script)
        lines = [
            f"program = torch.export.export(Model(), (x,), {', '.join(options + _set_in(script, 'strict'))})"
        ]
        lines += ["program = program.run_decompositions()"] * ("run_decompositions" in script)
        lines += ["torch.export.save(program, 'a.pt2')"] * ("save(" in script)
        lines += ["program = torch.export.load('a.pt2')"] * ("save(" in script and "load(" in script)
        lines += ["program.module()(x)"]
    else:
        return None
    text = _MODEL.format(gradients=gradients, device=experiment.device) + "\n".join(lines) + "\n"
    return Experiment(repro=Repro(script=text), device=experiment.device, timeout=experiment.timeout)


def _set_in(script: str, *flags: str) -> list[str]:
    return [f"{each}=True" for each in flags if re.search(rf"\b{each}\s*=\s*True", script)]
