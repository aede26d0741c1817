"""Runs of an edited script, whose lines no longer have the numbers that the signature knows."""

from collections.abc import Sequence

from torchbisect.core.probe import SCRIPT, Run
from torchbisect.core.values import Frame, Raised
from torchbisect.judge.checks.crashes import Crashes
from torchbisect.judge.checks.hangs import HitsLimit
from torchbisect.judge.checks.raises import Raises
from torchbisect.judge.checks.warns import Warns
from torchbisect.judge.judgement import BAD, GOOD, Signature


def fails_alike(signature: Signature, reference: Run, run: Run, *, exact: bool) -> bool:
    """Stricter than between versions, as the library is the same: an error must come from the same place in it."""
    if _unplaced(signature).judge([_without_lines(run)]) != BAD:
        return False
    if isinstance(signature, Crashes | HitsLimit):
        return _origin(run.stack) == _origin(reference.stack)
    return _marks(run, exact) == _marks(reference, exact) if isinstance(signature, Raises) else True


def passes_edited(signature: Signature, run: Run) -> bool:
    return _unplaced(signature).judge([_without_lines(run)]) == GOOD


def is_own_check(signature: Signature) -> bool:
    """Whether it is the script that calls the result wrong, and not the library that fails."""
    if not isinstance(signature, Raises):
        return not isinstance(signature, Crashes | Warns)
    own = [frame.source for raised in signature.chain[:1] for frame in raised.frames if frame.file == SCRIPT]
    return any("assert" in each or each.startswith("raise") for each in own[-1:])


def _marks(run: Run, exact: bool) -> list[object]:
    chain = run.raised or run.caught[:1]
    return [(each.type, _origin(each.frames), each.message if exact else "") for each in chain]


def _origin(frames: Sequence[Frame]) -> object:
    """The innermost frame. Of the script's own lines only a check counts, since others may be rewritten."""
    if not frames or not (last := frames[-1]).file.startswith("site-packages/"):
        return bool(frames) and frames[-1].source.startswith(("assert", "raise"))
    return last.file, last.line


def _unplaced(signature: Signature) -> Signature:
    if isinstance(signature, Raises):
        signature = signature.but(chain=_chain(signature.chain))
    if isinstance(signature, Crashes):
        signature = signature.but(lines=(0,) * len(signature.lines))
    return signature.but(handled=_chain(signature.handled))


def _without_lines(run: Run) -> Run:
    return run.but(raised=_chain(run.raised), caught=_chain(run.caught))


def _chain(chain: Sequence[Raised]) -> tuple[Raised, ...]:
    return tuple(
        each.but(frames=tuple(frame.but(line=0) if frame.file == SCRIPT else frame for frame in each.frames))
        for each in chain
    )
