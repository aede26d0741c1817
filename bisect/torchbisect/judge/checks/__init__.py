"""The kinds of check that a spec can state."""

from torchbisect.core.probe import Run
from torchbisect.judge.check import Check
from torchbisect.judge.checks.crashes import CrashesCheck
from torchbisect.judge.checks.differs_from import DiffersFromCheck
from torchbisect.judge.checks.exits import ExitsCheck
from torchbisect.judge.checks.hangs import HangsCheck
from torchbisect.judge.checks.logs import LogsCheck
from torchbisect.judge.checks.matches import MatchesCheck
from torchbisect.judge.checks.measures import MeasuresCheck, UsesMoreCheck
from torchbisect.judge.checks.prints import PrintsCheck, ShouldPrintCheck
from torchbisect.judge.checks.raises import RaisesCheck
from torchbisect.judge.checks.should_raise import ShouldRaiseCheck
from torchbisect.judge.checks.warns import WarnsCheck

# Where a run would fail several, the one that says the most comes first.
_KINDS: tuple[type[Check], ...] = (
    RaisesCheck,
    ShouldRaiseCheck,
    CrashesCheck,
    HangsCheck,
    ExitsCheck,
    PrintsCheck,
    WarnsCheck,
    ShouldPrintCheck,
    LogsCheck,
    MatchesCheck,
    DiffersFromCheck,
    MeasuresCheck,
    UsesMoreCheck,
)
CHECKS = {next(iter(kind.model_fields)): kind for kind in _KINDS}


def check_matching(run: Run, like: Check | None = None) -> Check | None:
    """A check that the run would fail, of the same kind as `like` if there is one."""
    kinds = (type(like), *_KINDS) if like else _KINDS
    return next(filter(None, (kind.matching(run) for kind in kinds)), None)
