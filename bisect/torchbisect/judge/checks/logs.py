"""`logs`: a line is logged. A report's lines are sought in the compiler's logs, whose wording drifts."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise

from torchbisect.core.probe import SCRIPT, Run
from torchbisect.judge.check import Check, LiteralCheck, Text, holds
from torchbisect.judge.handlers import as_pass
from torchbisect.judge.judgement import BAD, GOOD, Judgement, Signature, skip
from torchbisect.judge.messages import name_replaced, quotable, word_replaced, words
from torchbisect.judge.quoting import shares_a_name, without_echoes
from torchbisect.judge.wording import ALIKE, likeness
from torchbisect.report.model import Logged
from torchbisect.report.structure.logs import COUNT_MARK, COUNTERS, records

# These lines are the same whatever the cause.
_FORMALITY = re.compile(
    r"(?:Graph break\W+(?:skip\W+)?(?:from|in) user code|User code traceback|Recompiling function"
    r"|triggered by|guard \d+ failures|File \"|# File:|Traceback|Hint:|TRACED GRAPH|====="
    r"|def forward\(|(?:\S+ )?class GraphModule)",
    re.I,
)
# From torch 2.7 the reason is a heading that many causes share, and the explanation under it names this one.
_REASONS = (
    re.compile(r"Explanation: "),
    re.compile(r"(?:Reason: |[\w.]*\.)?Unsupported: |Graph Break Reason: "),
)
_OPENS_A_RECORD = re.compile(r"Graph break\b|Recompiling function")
_SCRIPT_LINE = re.compile(rf'{re.escape(SCRIPT)}(?:", line |:)(\d+)')
_MOST_LINES = 2000


class LogsCheck(LiteralCheck):
    logs: Text

    @classmethod
    def of(cls, artifact: str, lines: Sequence[str]) -> "LogsCheck":
        """With no line that says why, any record of the artifact counts."""
        return cls(
            logs=next(filter(None, (quotable(_bare(each)) for each in _telling(lines))), f"__{artifact}")
        )

    def signature(self, run: Run) -> Signature:
        return Signature(description=f"the log line {self._line_in(run)[:300]}")

    def judge(self, run: Run, first: Signature) -> Judgement:
        # A traceback quotes lines of source, and those were not logged.
        quoted = {frame.source for raised in run.raised for frame in raised.frames}
        own = run.but(
            stdout=without_echoes(run.stdout, first.script), stderr=without_echoes(run.stderr, first.script)
        )
        return BAD if self._line_in(own, quoted) else as_pass(first, run)

    def _line_in(self, run: Run, apart_from: Collection[str] = ()) -> str:
        lines = (line.strip() for text in (run.stderr, run.stdout) for line in text.splitlines())
        return next((line for line in lines if line not in apart_from and holds(line, self.logs)), "")


class Logs(Signature):
    artifact: str
    lines: tuple[str, ...]
    places: frozenset[str] = frozenset()
    """The script's lines that the records of the failure name."""
    count: int | None = None

    def compare(self, runs: Sequence[Run]) -> Judgement:
        run = runs[-1]
        logged, count = _logged(run, self.artifact), _count(run)
        fewer = count is not None and self.count is not None and count < self.count
        if _among(self.artifact, self.lines, logged, self.script):
            return BAD
        # The wording changes between releases. As many complaints about the same lines are the same failure.
        if self.places & _places(logged) and not fewer and not self._names_another(logged):
            return BAD
        if (passed := as_pass(self, run)) != GOOD or fewer:
            return passed
        is_left = all(any(_code(line) <= _code(each) for each in logged) for line in self.lines)
        if self.count is None and (self.artifact in COUNTERS or (logged and not is_left)):
            return GOOD
        return skip("other-failure", f"its {self.artifact} log lacks the lines, but may only have changed")

    def _names_another(self, logged: Sequence[str]) -> bool:
        """The same words about another function are no rewording."""
        pairs = ((_bare(line), _bare(each)) for line in self.lines for each in _telling(logged))
        return any(likeness(*pair) >= ALIKE and name_replaced(*pair, self.script) for pair in pairs)

    def written(self) -> Check:
        return LogsCheck.of(self.artifact, self.lines)


def in_logs(stated: Logged, names: Sequence[str], run: Run, script: str) -> Logs | Judgement | None:
    """The signature if the run logs what the report says, a skip if that cannot be told, and None for a pass."""
    logged = _logged(run, stated.artifact)
    if quoted := _telling(stated.lines):
        found = _among(stated.artifact, quoted, logged, script)
    else:
        found = _telling(logged) if stated.artifact == "recompiles" or shares_a_name(logged, names) else []
    if found:
        return Logs(
            description=f"the {stated.artifact} log line {found[0][:300]}",
            described=bool(quoted) or shares_a_name(found, names),
            artifact=stated.artifact,
            lines=tuple(found[:20]),
            places=_places(logged, found) if stated.artifact in COUNTERS else frozenset(),
            count=_count(run),
        )
    if stated.artifact == "graph_breaks" and (logged or _count(run)):
        return skip("other-failure", "it breaks the graph, but its log does not show the reported cause")
    if stated.artifact == "recompiles" and logged:
        return skip("other-failure", "it recompiles, but not for the reported reason")
    return None


def _among(artifact: str, wanted: Sequence[str], logged: Sequence[str], script: str) -> list[str]:
    """The lines of the log that are among `wanted`, if at least half of those are there.

    The lines of a graph or of generated code are much alike, right or wrong, so those must all be there in full.
    """
    if artifact not in COUNTERS:
        by_code = {_code(line): line for line in logged}
        return [by_code[_code(each)] for each in wanted] if by_code.keys() >= {*map(_code, wanted)} else []
    found = [
        line
        for each in wanted
        if (line := next((line for line in logged if _same_line(each, line, script)), None))
    ]
    return found if 2 * len(found) >= len(wanted) else []


def _code(line: str) -> frozenset[str]:
    """Less the types and the freeing of variables, which only some releases print."""
    return words(re.sub(r'(?<=\w): (?:"[^"]*"|\w+\[[^=]*\])(?= =)|; +[\w =]+ = None$', "", line))


def _same_line(wanted: str, line: str, script: str) -> bool:
    one, other = (words(_bare(each)) for each in (wanted, line))
    alike = one == other or (len(one) > 3 < len(other) and likeness(_bare(wanted), _bare(line)) >= ALIKE)
    return alike and not name_replaced(wanted, line, script) and not word_replaced(_bare(wanted), _bare(line))


def _bare(line: str) -> str:
    return next((line[found.end() :] for each in _REASONS if (found := each.match(line))), line)


def _telling(lines: Sequence[str]) -> list[str]:
    """A graph break's record also quotes source lines, which another cause would show just as well."""
    found = [line for line in dict.fromkeys(lines) if words(line) and not _FORMALITY.match(line)]
    return next(filter(None, ([*filter(each.match, found)] for each in _REASONS)), found)


def _logged(run: Run, artifact: str) -> list[str]:
    return records(run.stderr).get(artifact, [])[:_MOST_LINES]


def _places(lines: Sequence[str], holding: Collection[str] | None = None) -> frozenset[str]:
    """Of each record, or of those that hold one of these lines.

    The innermost line only, as every record of a compiled function begins at the same call.
    """
    starts = [0, *(at for at, line in enumerate(lines) if _OPENS_A_RECORD.match(line)), len(lines)]
    parts = (lines[start:end] for start, end in pairwise(starts))
    wanted = (each for each in parts if holding is None or any(line in holding for line in each))
    return frozenset(place for each in wanted for place in _SCRIPT_LINE.findall("\n".join(each))[-1:])


def _count(run: Run) -> int | None:
    found = re.search(rf"^{COUNT_MARK} (\d{{1,9}})$", run.stdout, re.M)
    return int(found[1]) if found else None
