"""Signatures of failures that announce themselves: exceptions, crashes, warnings, hangs and exit codes."""

import re
from collections.abc import Sequence

from torchbisect.judge.judgement import BAD, GOOD, Judgement, Signature, skip
from torchbisect.judge.obstacles import obstacle, other_failure, summary
from torchbisect.judge.wording import ALIKE, RELATED, alike, likeness, same_failure
from torchbisect.probe import SCRIPT, Ending, Run
from torchbisect.values import Raised

# One corruption of memory ends in any of these, from run to run.
_CORRUPTION = frozenset({"SIGSEGV", "SIGABRT", "SIGBUS"})
CRASHES = _CORRUPTION | {"SIGFPE", "SIGILL", "SIGTRAP"}
_NATIVE_MESSAGE = re.compile(
    r"^\s*what\(\):\s*(.*)|^(.*Assertion .* failed.*|LLVM ERROR.*|OMP: Error.*)", re.M
)


class Raises(Signature):
    chain: tuple[Raised, ...]
    tolerated: tuple[Raised, ...] | None = None
    """Set when the script catches the failure itself: the other exceptions that it caught in that run."""

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if same_failure(self.chain, run.raised) or any(
            same_failure(self.chain, (each,)) for each in run.caught
        ):
            return BAD
        if self.tolerated is not None:
            for caught in run.caught:
                if not any(alike(known, caught) for known in self.tolerated):
                    return other_failure((caught,))
        return obstacle(run) or GOOD


class Crashes(Signature):
    signal: str
    last_words: str = ""
    importing: bool = False

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if not run.signal or not same_crash(self.signal, run.signal) or run.ending != "signal":
            return obstacle(run) or GOOD
        if while_importing(run) != self.importing:
            return skip(f"it dies of {run.signal} {'while' if while_importing(run) else 'after'} importing")
        if likeness(self.last_words, native_message(run)) < RELATED:
            return skip(f"it dies of {run.signal} in another way ({native_message(run) or 'silently'})")
        return BAD


class Warns(Signature):
    warning: Raised
    others: tuple[Raised, ...] = ()
    """The other warnings of the run that reproduced it."""

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        shown = warnings_of(run)
        if any(likeness(self.warning.message, each.message) >= ALIKE for each in shown):
            return BAD
        for each in shown:
            is_new = not any(alike(other, each) for other in self.others)
            if is_new and likeness(self.warning.message, each.message) >= RELATED:
                return skip(f"it gives what may be the same warning reworded ({summary(each)})")
        return obstacle(run) or GOOD


class HitsLimit(Signature):
    """A hang, or growth until the sandbox kills it."""

    ending: Ending
    printed: bool = False
    importing: bool = False

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if run.ending != self.ending:
            return obstacle(run) or GOOD
        if (self.printed and not run.stdout.strip()) or (while_importing(run) and not self.importing):
            return skip("it is stopped before it gets as far as the reported failure")
        return BAD


class Exits(Signature):
    """A script or command that signals its failure by status alone."""

    code: int
    last_words: str = ""

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        same = run.ending == "exit" and run.exit_code == self.code and not run.raised
        return (
            BAD if same and likeness(self.last_words, last_words(run)) >= RELATED else obstacle(run) or GOOD
        )


class Matches(Signature):
    pattern: str

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        shown = any(re.search(self.pattern, text, re.M) for text in (run.stdout, run.stderr))
        return BAD if shown else obstacle(run) or GOOD


def same_crash(one: str, other: str) -> bool:
    return one == other or {one, other} <= _CORRUPTION


def while_importing(run: Run) -> bool:
    """Whether a crash or hang came in one of the script's imports, as it does when binaries do not match."""
    own = [frame for frame in run.stack if frame.file == SCRIPT]
    called = run.stack[run.stack.index(own[-1]) + 1 :] if own else ()
    return bool(called) and ("importlib" in called[0].file or called[0].function == "<module>")


def native_message(run: Run) -> str:
    """What native code said as it aborted on purpose. The allocator's complaints vary, and do not count."""
    found = _NATIVE_MESSAGE.search(run.stderr[-8000:])
    text = found[found.lastindex or 0][:300] if found else ""
    return "" if "malloc" in text else text


def last_words(run: Run) -> str:
    lines = [line for line in run.stdout.splitlines() if line.strip()]
    return lines[-1][:300] if lines else ""


def warnings_of(run: Run) -> list[Raised]:
    """Python's warnings, then the lines that native code and loggers write as warnings."""
    lines = re.findall(
        r"^(?:\[W[^\]]*\]|W\d{4} [^\]]*\]|WARNING\b[:\w.]*)(?: Warning:)?(.+)", run.stderr, re.M
    )
    return [*run.warnings, *(Raised(type="Warning", message=line.strip()) for line in lines)]
