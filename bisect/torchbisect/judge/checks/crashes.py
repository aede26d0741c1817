"""`crashes`: a signal ends the run."""

import re
import signal
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import BeforeValidator

from torchbisect.core.probe import SCRIPT, Run
from torchbisect.judge.check import Check, LiteralCheck
from torchbisect.judge.exceptions import script_lines, while_importing
from torchbisect.judge.handlers import as_pass
from torchbisect.judge.judgement import BAD, GOOD, Judgement, Signature, skip
from torchbisect.judge.messages import (
    name_replaced,
)
from torchbisect.judge.obstacles import other_failure
from torchbisect.judge.wording import RELATED, likeness

# One corruption of memory ends in any of these, from run to run.
_CORRUPTION = frozenset({"SIGSEGV", "SIGABRT", "SIGBUS"})
CRASHES = _CORRUPTION | {"SIGFPE", "SIGILL", "SIGTRAP"}
_NATIVE_MESSAGE = re.compile(
    r"^\s*what\(\):\s*(.*)|^(.*Assertion .* failed.*|LLVM ERROR.*|OMP: Error.*)", re.M
)
# These say that the call is broken or never got to its work, not that it checked its input.
_NO_CHECK = re.compile(
    r"^(?:Name|Attribute|Import|Syntax|UnboundLocal|Key|Assertion|NotImplemented|System|InternalTorchDynamo)Error"
    r"|INTERNAL ASSERT|not (?:yet )?implemented|invalid combination of arguments|positional argument",
    re.I,
)


def _signal_name(value: object) -> object:
    name = f"SIG{value.upper().removeprefix('SIG')}" if isinstance(value, str) else ""
    if value is not True and name not in signal.Signals.__members__:
        raise ValueError('give a signal such as "SIGSEGV", or true for any crash')
    return name or True


class CrashesCheck(LiteralCheck):
    crashes: Annotated[str | bool, BeforeValidator(_signal_name)]

    @classmethod
    def matching(cls, run: Run) -> Self | None:
        return cls(crashes=run.signal) if run.ending == "signal" and run.signal in CRASHES else None

    def signature(self, run: Run) -> Signature:
        return Crashes.of(run)

    def judge(self, run: Run, first: Signature) -> Judgement:
        is_it = run.signal in CRASHES if self.crashes is True else run.signal == self.crashes
        if run.ending != "signal" or not is_it:
            return as_pass(first, run)
        assert isinstance(first, Crashes)
        return first.at_another_time(run) or BAD


class Crashes(Signature):
    signal: str
    last_words: str = ""
    importing: bool = False
    lines: tuple[int, ...] = ()
    """The script's lines that led to it, outermost first."""

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(
            description=f"a crash by {run.signal}",
            signal=run.signal or "",
            last_words=native_message(run),
            importing=while_importing(run),
            lines=script_lines(run.stack),
        )

    def compare(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if self.lines and self.lines == refused_at(run):
            return GOOD
        if not run.signal or not same_crash(self.signal, run.signal) or run.ending != "signal":
            return as_pass(self, run)
        if other := self.at_another_time(run):
            return other
        said = native_message(run)
        if likeness(self.last_words, said) < RELATED or name_replaced(self.last_words, said, self.script):
            return skip("other-failure", f"it dies of {run.signal} in another way ({said or 'silently'})")
        return BAD

    def at_another_time(self, run: Run) -> Judgement | None:
        """Binaries that do not match crash as they are imported, whatever the script goes on to do."""
        if while_importing(run) == self.importing:
            return None
        when = "while" if while_importing(run) else "after"
        return skip("other-failure", f"it dies of {run.signal} {when} importing")

    def written(self) -> Check:
        return CrashesCheck(crashes=self.signal)


def same_crash(one: str, other: str) -> bool:
    return one == other or {one, other} <= _CORRUPTION


def refused_at(run: Run) -> tuple[int, ...]:
    """The script's lines whose call a library turned down with a proper error, which is how most crashes are cured."""
    if run.ending != "exit" or not run.raised or other_failure(run.raised).code != "other-failure":
        return ()
    raised = run.raised[0]
    last = raised.frames[-1] if raised.frames else None
    own = last and last.file == SCRIPT and last.source.startswith(("raise", "assert"))
    return () if own or _NO_CHECK.search(f"{raised.type}: {raised.message}") else script_lines(raised.frames)


def native_message(run: Run) -> str:
    """What native code said as it aborted on purpose. The allocator's complaints vary, and do not count."""
    found = _NATIVE_MESSAGE.search(run.stderr[-8000:])
    text = found[found.lastindex or 0][:300] if found else ""
    return "" if "malloc" in text else text
