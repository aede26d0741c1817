"""Signatures of failures that announce themselves: exceptions, crashes, warnings, hangs and exit codes."""

import re
from collections.abc import Sequence

from torchbisect.core.probe import SCRIPT, Ending, Run
from torchbisect.core.values import Frame, Raised
from torchbisect.judge.exceptions import own_frames, summary
from torchbisect.judge.handlers import as_pass, handled, look_alike
from torchbisect.judge.judgement import BAD, GOOD, OTHER_NUMBERS, Judgement, Signature, skip
from torchbisect.judge.messages import name_replaced, numbers, only_numbers_differ, without_trailer, words
from torchbisect.judge.obstacles import obstacle, other_failure
from torchbisect.judge.wording import ALIKE, RELATED, alike, likeness, same_failure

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


class Worded(Signature):
    """A failure that is known by its message."""

    numbers_identify: bool = False
    """The report quotes the message with these very numbers, and they are whole."""
    exact: bool = False

    def exactly(self) -> Signature | None:
        return self.but(exact=True) if self.numbers_identify else None

    def _by_numbers(self, pairs: Sequence[tuple[Raised, Raised]]) -> Judgement:
        """Each pair is the reproduced message and a like one of the run that is being judged."""
        by_numbers = all(only_numbers_differ(one.message, other.message) for one, other in pairs)
        if not by_numbers and not all(_asserts_another_value(*pair) for pair in pairs):
            return BAD
        if self.exact:
            return GOOD
        raised = pairs[0][1]
        one_line = raised.but(message=" ".join(without_trailer(raised.message).split()))
        return Judgement(result="bad", code=OTHER_NUMBERS, reason=summary(one_line, 400))


class Raises(Worded):
    chain: tuple[Raised, ...]
    times_printed: int = 0
    """How often the script printed an error that it catches, as it may in a loop."""

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if other := self.another_test(run):
            return other
        chains = (run.raised, *((each,) for each in run.caught))
        pairs = [pair for chain in chains if (pair := same_failure(self.chain, chain, self.script))]
        if not pairs:
            return as_pass(self, run)
        if 0 < times_printed(pairs[0][1], run) < self.times_printed:
            return skip("partly-gone", "the script still catches that error, but for fewer of its cases")
        return self._by_numbers(pairs)


class Crashes(Signature):
    signal: str
    last_words: str = ""
    importing: bool = False
    lines: tuple[int, ...] = ()
    """The script's lines that led to it, outermost first."""

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if self.lines and self.lines == refused_at(run):
            return GOOD
        if not run.signal or not same_crash(self.signal, run.signal) or run.ending != "signal":
            return as_pass(self, run)
        if while_importing(run) != self.importing:
            when = "while" if while_importing(run) else "after"
            return skip("other-failure", f"it dies of {run.signal} {when} importing")
        said = native_message(run)
        if likeness(self.last_words, said) < RELATED or name_replaced(self.last_words, said, self.script):
            return skip("other-failure", f"it dies of {run.signal} in another way ({said or 'silently'})")
        return BAD


class Warns(Worded):
    warning: Raised
    others: tuple[Raised, ...] = ()
    """The other warnings of the run that reproduced it."""

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        shown = warnings_of(run)
        if pairs := [(self.warning, each) for each in shown if same_warning(self.warning, each, self.script)]:
            found = self._by_numbers(pairs)
            return as_pass(self, run) if found == GOOD else found
        for each in shown:
            is_new = not any(alike(other, each) for other in self.others)
            if is_new and likeness(self.warning.message, each.message) >= RELATED:
                return skip(
                    "other-failure", f"it gives what may be the same warning reworded ({summary(each)})"
                )
        return as_pass(self, run)


class HitsLimit(Signature):
    """A hang, or growth until the sandbox kills it."""

    ending: Ending
    printed: bool = False
    importing: bool = False

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if run.ending != self.ending:
            return as_pass(self, run)
        if (self.printed and not run.stdout.strip()) or (while_importing(run) and not self.importing):
            return skip(
                "timeout" if self.ending == "timeout" else "memory",
                "it is stopped before it gets as far as the reported failure",
            )
        return BAD


class Exits(Signature):
    """A script or command that signals its failure by status alone."""

    code: int
    last_words: str = ""

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if other := self.another_test(run):
            return other
        same = run.ending == "exit" and run.exit_code == self.code and not run.raised
        if not same or likeness(self.last_words, last_words(run)) < RELATED:
            return as_pass(self, run)
        blocked = obstacle(run)
        return blocked if blocked and blocked.code != "other-failure" else look_alike(self, run) or BAD


class Matches(Signature):
    pattern: str

    def judge(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        if any(re.search(self.pattern, text, re.M) for text in (run.stdout, run.stderr)):
            return self._unasked(run) or look_alike(self.but(handled=self._known(run)), run) or BAD
        # The error that gave the match is no pass when it comes back in other words.
        others = tuple(each for each in self.handled if not self.quotes(summary(each, 2000)))
        return as_pass(self.but(handled=others), run)

    def quotes(self, error: str) -> bool:
        """Whether the pattern asks for this error, and not just for any error."""
        found = re.finditer(self.pattern, error, re.M)
        return any(each[0].strip(": ").lower() not in ("", "error", "exception") for each in found)

    def _known(self, run: Run) -> tuple[Raised, ...]:
        return (*self.handled, *(each for each in handled(run) if self.quotes(summary(each, 2000))))

    def _unasked(self, run: Run) -> Judgement | None:
        """A broad pattern also matches the complaint about a missing file or an empty test run."""
        blocked = obstacle(run)
        if not blocked or blocked.code not in ("missing-file", "no-tests"):
            return None
        errors = [f"{each.type}: {each.message}" for each in run.raised] or [blocked.reason]
        return None if any(map(self.quotes, errors)) else blocked


def _asserts_another_value(one: Raised, other: Raised) -> bool:
    """One `assert` of the user's is tripped by any wrong value, and only its message tells them apart."""
    is_own = one.type == other.type == "AssertionError" and own_frames(one)[-1:] == list(one.frames[-1:])
    first, second = (summary(each, 400) for each in (one, other))
    return is_own and (words(first), numbers(first)) != (words(second), numbers(second))


def times_printed(raised: Raised, run: Run) -> int:
    first = raised.message.strip().partition("\n")[0]
    return run.stdout.count(first) if first and not run.raised else 0


def same_warning(one: Raised, other: Raised, script: str) -> bool:
    return likeness(one.message, other.message) >= ALIKE and not name_replaced(
        one.message, other.message, script
    )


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


def script_lines(frames: Sequence[Frame]) -> tuple[int, ...]:
    return tuple(frame.line for frame in frames if frame.file == SCRIPT)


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
