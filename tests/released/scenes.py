"""The toy worlds that the samples were recorded in. Their commits are the same on every machine."""

from support.toy import FAILS, REPORT, WORKS
from torchbisect.engine import Control, try_on
from torchbisect.profiles import Profiles
from torchbisect.report import read_text

# The Python version is part of a run's key. No interpreter is needed while the journal has every run.
PYTHON = "3.11"
CULPRIT, FIX = 13, 27


def python_culprit(world):
    return world.library(broken=range(CULPRIT, FIX))


def native_culprit(world):
    """The fault comes with a change to C++ sources, so without builds there are only suspects."""
    return world.library(
        core=lambda commit: "from toylib.made import halve\n",
        more=lambda commit: {"csrc/halve.cpp": f"// split into equal parts, take {(commit + 2) // 3}\n"},
        generated=lambda commit: {
            "toylib/made.py": FAILS if commit >= CULPRIT else WORKS,
            "toylib/_C.so": str(commit),
        },
    )


def try_once(world, spec, entries=(), **options):
    options = world.options(python=PYTHON, **options)
    return try_on(read_text(REPORT, Profiles(())), options, [spec], Control(entries=entries), "report.md")
