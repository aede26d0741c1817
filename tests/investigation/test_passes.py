"""A toy torch whose compiler bisector is steered as the real one is."""

from support.toy import report_of

BISECTOR = """\
import os
BisectSubsystem = str
BACKENDS = {
    "aot_eager_decomp_partition": [BisectSubsystem("decomposition")],
    "inductor": [BisectSubsystem("post_grad_passes"), BisectSubsystem("lowerings")],
}

class CompilerBisector:
    bisection_enabled, count = False, 0

    @classmethod
    def disable_subsystem(cls, backend, subsystem, debug_info=None):
        asked = os.environ.get("TORCH_BISECT_BACKEND"), os.environ.get("TORCH_BISECT_SUBSYSTEM")
        if not cls.bisection_enabled or asked != (backend, subsystem):
            return False
        cls.count += 1
        return cls.count - 1 > int(os.environ["TORCH_BISECT_MAX"])
"""
COMPILE = """\
from torch._inductor.compiler_bisector import CompilerBisector

def compile(function, backend="inductor"):
    for subsystem in ("post_grad_passes", "lowerings") if backend == "inductor" else ():
        for step in range(12):
            name = f"{subsystem}.step{step}"
            if not CompilerBisector.disable_subsystem(backend, subsystem, lambda: name) and name == BROKEN:
                raise ValueError("cannot split 7 into equal parts")
    return function
"""


def test_the_application_of_the_pass_that_brings_the_bug_is_named(world):
    for name in ("numpy", "setuptools"):
        world.module(name, "1.0", -5)
    world.library(
        "torch",
        core=lambda commit: COMPILE + f"BROKEN = {'lowerings.step7' if commit >= 13 else None!r}\n",
        more=lambda _: {"torch/_inductor/__init__.py": "", "torch/_inductor/compiler_bisector.py": BISECTOR},
    )
    verdict = world.run(report_of("import torch\nprint(torch.compile(abs)(-7))\n", versions="torch==1.2.0"))
    assert (verdict.backend, verdict.compiler_subsystem) == ("inductor", "lowerings")
    assert verdict.compiler_pass == "lowerings.step7"
    assert "It appears with application 8 of the compiler's lowerings: `lowerings.step7`." in verdict.notes
    assert {each.result for each in verdict.tried if each.version == "1.2.0"} == {"bad"}
