"""A script for an accelerator, moved to the CPU where the device is only a name."""

import ast
import re

from torchbisect.core.values import Hardware
from torchbisect.pycode.script import Script
from torchbisect.report.model import Repro
from torchbisect.report.script.device import device_of_script
from torchbisect.report.script.observing import reference_in

EDIT = "moved it to the CPU"
_NAME = re.compile(r"""(["'])(?:cuda|mps|xpu|hpu|npu)(?::0)?\1""")
_METHOD = re.compile(r"\.(?:cuda|xpu)\(0?\)")
_WAIT = re.compile(r"torch\.(?:cuda|mps|xpu)\.synchronize\(\)")


def on_cpu(repro: Repro) -> Repro | None:
    """None if the script uses more of the device than its name, or compares it with the CPU."""
    text = _WAIT.sub("None", _METHOD.sub(".cpu()", _NAME.sub(r"\1cpu\1", repro.script)))
    if reference_in(repro.script) == "cpu" or not (code := Script.of(text)):
        return None
    has_kernel = any(isinstance(each, ast.Name) and each.id == "triton" for each in code.nodes)
    if has_kernel or device_of_script(text, Hardware(), None, had_cuda=False) != "cpu":
        return None
    return repro.but(script=text, edits=(*repro.edits, *[EDIT] * (text != repro.script)))
