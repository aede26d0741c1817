"""A post as a sequence of prose, code, commands, output and errors, whatever its fences say."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from torchbisect.pycode import syntax
from torchbisect.pycode.syntax import indent_of
from torchbisect.report.structure import shell, tracebacks, transcripts
from torchbisect.report.structure.markdown import Region, regions

Kind = Literal["heading", "prose", "code", "command", "output", "error"]

_OTHER_LANGUAGES = frozenset(
    [
        "c",
        "cpp",
        "c++",
        "cc",
        "cuda",
        "cu",
        "java",
        "kotlin",
        "swift",
        "objc",
        "js",
        "javascript",
        "rust",
        "go",
        "cmake",
        "diff",
        "patch",
        "yaml",
        "yml",
        "toml",
        "dockerfile",
        "llvm",
        "mlir",
        "asm",
        "ptx",
    ]
)
_HEADING = re.compile(r"#{1,6} +(\S.*)|\*\*([^*]{1,60})\*\*:?$")
_BROKEN_CODE = re.compile(
    r"(?:def|class) \w+ ?[(:]|(?:for|while|if|with) .{0,200}[(\[.=].{0,200}:$|for \w+ in \w+:$"
    r"|print [\"'\w]|[a-z_][\w.]{0,60} = (?:<|[\w.]{0,60}\(|.{1000})"
)
_ONLY_A_SPAN = re.compile(r" {0,8}(?:(?:\d{1,2}[.)]|[-*]) +(?:[Rr]un |[Cc]all )?)?(`{1,3})(?P<code>[^`]+)\1")
_LONGEST_ACCOUNT = 200_000
_SENTENCE = re.compile(r"[A-Za-z][a-z']*,? [A-Za-z'`]+[ ,:.]")


@dataclass
class Piece:
    kind: Kind
    text: str
    block: int = 0
    """The number of the fenced block that holds it; 0 outside fences."""
    edits: list[str] = field(default_factory=list)
    broken: bool = False
    """Code beside lines that were meant as Python and do not parse."""
    echo_of: str | None = None
    """For output in a session, the statement that gave it."""
    heading: str = ""
    before: str = ""
    after: str = ""
    """The prose that leads up to this piece's block, and the prose that follows it."""

    @cached_property
    def log(self) -> tracebacks.Log:
        return tracebacks.read_log(self.text) if self.kind == "error" else tracebacks.Log()


@dataclass
class Message:
    """One post, split into pieces."""

    author: str
    by_reporter: bool
    pieces: list[Piece]

    def of(self, *kinds: Kind) -> list[Piece]:
        return [piece for piece in self.pieces if piece.kind in kinds]

    def account(self, title: str) -> str:
        """The title and the prose, less the section on versions, where a pasted listing has words of its own."""
        told = (each.text for each in self.of("prose") if not re.match(r"(?i)versions?|env", each.heading))
        return "\n".join([title, *told])[:_LONGEST_ACCOUNT]


def pieces_of(body: str, *, opening: bool) -> list[Piece]:
    pieces: list[Piece] = []
    for number, region in enumerate(regions(body, keep_quotes=opening), 1):
        if added := _added_test(region):
            found = _Scanner(Region(added, fenced=True), number).scan()
            for piece in found:
                piece.edits.append("took the lines that a diff adds")
            pieces += found
        elif region.language not in _OTHER_LANGUAGES or any(map(_betrays_python, region.lines)):
            pieces += _Scanner(region, number if region.fenced else 0).scan()
    _find_printed_code(pieces)
    _give_context(pieces)
    return pieces


def _added_test(region: Region) -> list[str]:
    """PyTorch's developers often give a repro as a patch to their test suite."""
    added = [line[1:] for line in region.lines if line.startswith("+") and not line.startswith("+++")]
    return added if region.fenced and any(re.match(r" *def test", line) for line in added) else []


def _betrays_python(line: str) -> bool:
    """A fence's language is often chosen only for its colours, so the content has a say too."""
    return bool(
        re.match(r"import torch\S*$|Traceback \(|PyTorch version|\w+Error: |Segmentation|torch==", line)
    )


def _find_printed_code(pieces: list[Piece]) -> None:
    """A line such as `loss = 1` parses, but it is output if an earlier script has a string that begins it."""
    labels: set[str] = set()
    for piece in (each for each in pieces if each.kind == "code"):
        starts = [re.match(r"(\w+) ?[=:]", line) for line in piece.text.split("\n") if line]
        if all(start and start[1] in labels for start in starts):
            piece.kind = "output"
        else:
            labels.update(re.findall(r"""(?:["']|\\n)\{?(\w{1,60}) ?[=:]""", piece.text))


def _give_context(pieces: list[Piece]) -> None:
    heading = before = ""
    for number, piece in enumerate(pieces):
        if piece.kind == "heading":
            heading, before = piece.text, ""
        piece.heading, piece.before = heading, before
        following = pieces[number + 1] if number + 1 < len(pieces) else None
        if piece.kind == "prose":
            before = piece.text[-600:]
        elif not (following and piece.block and following.block == piece.block):
            before = ""
        if following and following.kind == "prose":
            piece.after = following.text[:600]


class _Scanner:
    def __init__(self, region: Region, block: int) -> None:
        self.lines, self.fenced, self.block = region.lines, region.fenced, block
        self.statements = syntax.Statements(self.lines)
        self.runs: list[tuple[Piece, list[str]]] = []
        self.code: tuple[Piece, list[str]] | None = None
        """The code that a further statement would continue."""
        self.broken = False

    def scan(self) -> list[Piece]:
        at = 0
        while at < len(self.lines):
            at = self._step(at)
        for piece, lines in self.runs:
            piece.text = "\n".join(lines).strip("\n")
            piece.broken |= self.broken and self.fenced
        return [piece for piece, _ in self.runs if piece.text]

    def _step(self, at: int) -> int:
        line = self.lines[at]
        text = tracebacks.bare(line).strip()
        if not text:
            if self.runs:
                self.runs[-1][1].append("")
            return at + 1
        if transcripts.PROMPT.match(line) and (end := self._session(at)):
            return end
        if text.startswith("#"):
            return self._comment(at)
        if command := shell.command_in(line):
            end = shell.command_end(self.lines, at)
            self._add("command", [command, *self.lines[at + 1 : end]])
            return end
        if end := self._statement(at):
            return end
        if tracebacks.is_warning(text):
            below = self.lines[at + 1] if at + 1 < len(self.lines) else ""
            end = at + 1 + (indent_of(below) > indent_of(line) or below.startswith("warnings.warn"))
        elif tracebacks.begins_error(text):
            end = self._fenced_error_end(at) if self.fenced else self._loose_error_end(at)
        else:
            self._other(line, text)
            return at + 1
        self._add("error", self.lines[at:end])
        self.code = None
        return end

    def _add(self, kind: Kind, lines: list[str]) -> tuple[Piece, list[str]]:
        if not (self.runs and self.runs[-1][0].kind == kind and kind in ("prose", "output", "error")):
            self.runs.append((Piece(kind, "", self.block), []))
        self.runs[-1][1].extend(lines)
        if not self.fenced or kind == "command":
            self.code = None
        return self.runs[-1]

    def _add_code(self, lines: list[str]) -> None:
        if self.code is None:
            self.code = self._add("code", lines)
            return
        if self.runs[-1] is not self.code and not self.code[0].edits:
            self.code[0].edits.append("left out lines between the statements that are not Python")
        self.code[1].extend(lines)

    def _statement(self, at: int) -> int | None:
        line = self.lines[at]
        if self.fenced and re.match(r"%%?[a-z]+\b|! ?[a-z]|\w+ ?= ?(?:!|%time)", line):
            kept = transcripts.without_magic(line)
            self._add_code([kept or ""])
            if self.code and "removed IPython's own commands" not in self.code[0].edits:
                self.code[0].edits.append("removed IPython's own commands")
            return at + 1
        if not self.fenced and (span := _ONLY_A_SPAN.fullmatch(line)):
            tree = syntax.parse(span["code"])
            if not (
                tree and tree.body and syntax.is_code(tree, span["code"], after_code=self.code is not None)
            ):
                return None
            self._add_code([span["code"]])
            return at + 1
        found = self.statements.at(at)
        if not found:
            return None
        end, tree = found
        adjacent = self.code is not None and self.runs[-1] is self.code
        if not syntax.is_code(
            tree, line.strip(), after_code=adjacent and (self.fenced or bool(self.lines[at - 1]))
        ):
            self.statements.patience -= end - at - 1
            return None
        if not self.fenced and line.strip() in ('"""', "'''") and not adjacent:
            return None
        self._add_code(syntax.dedent(self.lines[at:end]))
        return end

    def _comment(self, at: int) -> int:
        line = self.lines[at]
        heading = _HEADING.match(line)
        beside = self.lines[at + 1] if at + 1 < len(self.lines) else ""
        in_code = not line.startswith("##") and (
            (self.code is not None and bool(self.lines[at - 1] or beside))
            or beside.startswith(("import ", "#"))
        )
        if self.fenced and self.runs and self.runs[-1][0].kind == "output" and self.runs[-1][1][-1]:
            self._add("output", [line])
        elif self.fenced or in_code or line.startswith("    "):
            self._add_code([line.strip()])
        elif heading:
            self._add("heading", [heading[1]])
        else:
            self._add("prose", [line])
        return at + 1

    def _other(self, line: str, text: str) -> None:
        if _BROKEN_CODE.match(text) and not syntax.PRINTED_CALL.match(text.partition("= ")[2]):
            self.broken = True
            if self.code:
                self.code[0].broken = True
        if self.fenced:
            self._add("output", [line])
        elif heading := _HEADING.match(line):
            self._add("heading", [heading[1] or heading[2]])
        elif syntax.PRINTED_CALL.match(text) or (
            line.startswith(("    ", "\t")) and self._may_be_output(text)
        ):
            self._add("output", [line])
        else:
            self._add("prose", [line])

    def _may_be_output(self, text: str) -> bool:
        in_block = not self.runs or self.runs[-1][0].kind != "prose" or not self.runs[-1][1][-1]
        return in_block and not text.startswith(("- ", "* ")) and len(text.split()) < 14

    def _session(self, start: int) -> int | None:
        first = transcripts.PROMPT.sub("", self.lines[start], count=1)
        if (
            syntax.PRINTED_CALL.match(first)
            or re.match(r"[-\d\[]|True$|False$", first)
            or tracebacks.is_exception(first)
        ):
            self.lines[start] = first  # The prompt is also used as an arrow that points at output.
            return None
        end = start + 1
        while end < len(self.lines) and (self.fenced or self._in_loose_session(end)):
            end += 1
        session = transcripts.entries(self.lines[start:end])
        script, edits = transcripts.script_of(session)
        self.code = None
        piece = self._add("code", [script])[0]
        piece.edits, piece.broken = edits, syntax.parse(script) is None
        for entry in session:
            is_log = entry.failed or any(map(tracebacks.is_warning, entry.output))
            output = Piece("error" if is_log else "output", "", self.block, echo_of="\n".join(entry.source))
            self.runs.append((output, entry.output))
        return end

    def _in_loose_session(self, at: int) -> bool:
        line = self.lines[at]
        return bool(
            self.lines[at - 1] or not line or transcripts.PROMPT.match(line) or line.startswith("Out[")
        )

    def _fenced_error_end(self, start: int) -> int:
        for at in range(start + 1, len(self.lines)):
            line = self.lines[at]
            script = not self.lines[at - 1] and re.match(
                r"import \w|from [\w.]+ import |PyTorch version", line
            )
            if script or transcripts.PROMPT.match(line) or line.startswith("$ "):
                return at
        return len(self.lines)

    def _loose_error_end(self, start: int) -> int:
        """Nothing closes a traceback outside a fence, so it ends where its shape does."""
        raised = waiting = quoting = False
        previous = ""
        for at in range(start, len(self.lines)):
            line = tracebacks.bare(self.lines[at])
            text = line.strip()
            if not text:
                continue
            gap, deeper = (
                at > start and not self.lines[at - 1],
                indent_of(line) > indent_of(self.lines[start]),
            )
            if tracebacks.begins_error(text) or text.startswith(("During handling", "The above exception")):
                if gap and not (
                    deeper or tracebacks.is_exception(text) or not raised or "exception" in previous
                ):
                    return at
                raised = tracebacks.is_exception(text) or (raised and not text.startswith("Traceback"))
                waiting = tracebacks.is_exception(text) and text.endswith(":")
                quoting |= text.startswith(("at ", "Compiled from")) or (raised and text.startswith("File"))
            elif waiting or (deeper and (quoting or not gap)):
                waiting = False
            elif gap or not (
                quoting or (not raised and (tracebacks.is_frame(previous) or not _SENTENCE.match(text)))
            ):
                return at
            previous = text
        return len(self.lines)
