"""Every version in a post: in lists, tables, commands, paths and comments as well as sentences."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchbisect.pycode import syntax
from torchbisect.report.prose import english
from torchbisect.report.prose.english import Side
from torchbisect.report.prose.mentions import COMMON, VERSION, Mention, numbers_in
from torchbisect.report.prose.sides import SideReader
from torchbisect.report.structure import tables
from torchbisect.report.structure.pieces import Message, Piece

_LISTED = re.compile(
    r"[\s*+|-]{0,12}(?P<tool>\[(?:pip3?|conda)\] )?[`*]{0,2}(?P<name>[A-Za-z][\w.-]{0,60}?)(?:\.__version__)?"
    r"(?: [Vv]ersion)?(?: \((?:e\.g|if |GPU)[^()]{0,30}\))?[`*]{0,2}(?: ?(?:===?|[:=|]) ?|\s)[\s`*'\"]{0,60}v?"
    rf"{VERSION}(?!\.?\d)(?P<rest>.{{0,300}})"
)
_COLUMNS = re.compile(r"[`*'\",]*(?:\s{2,}+\S+(?:\s++\S+)?|[ =]py\S+(?: \S+)?| \((?:pip|conda)\))?")
_INSTALLED = re.compile(rf"(?<![\w.-])(?P<name>[A-Za-z][\w.-]{{0,60}})(?:\[\w+\])?={{1,3}}{VERSION}")
_IN_PATH = re.compile(rf"[/\\](?P<name>[A-Za-z]\w{{0,40}})-{VERSION}-(?:py\d|cp\d)")
_IMAGE = re.compile(rf"pytorch/pytorch:{VERSION}")
_ASKED = re.compile(r"\b(\w+)\.__version__")
_ITEM = re.compile(rf"\s{{0,8}}[-*+] `?v?{VERSION}`?(?: \([^()]{{1,40}}\))?")
_ALONE = re.compile(rf"\s*(?:Version: )?['\"]?{VERSION}['\"]?")


class Listings:
    def __init__(self, sides: SideReader) -> None:
        self.sides, self.names = sides, sides.names

    def read(self, message: Message) -> list[Mention]:
        found: list[Mention] = []
        asked = None
        for previous, piece in zip([None, *message.pieces], message.pieces, strict=False):
            if piece.kind in ("prose", "output", "heading"):
                echoed = _ASKED.search(piece.echo_of or "")
                found += self._in_text(piece, echoed[1] if echoed else asked)
            elif piece.kind == "command":
                found += self._in_command(
                    piece, previous.text[-200:] if previous and previous.text.startswith("#") else ""
                )
            elif piece.kind == "code":
                found += self._in_code(piece)
            elif piece.block:
                found += [
                    each
                    for each in self._in_text(piece, None, prose_too=False)
                    if each.package in self.names.subjects
                ]
            if piece.kind in ("code", "command"):
                printed = _ASKED.search(piece.text)
                asked = printed[1] if printed else None
            found += [
                Mention.listed(self.names.resolve(each["name"]), each)
                for each in _IN_PATH.finditer(piece.text)
            ]
            found += [
                Mention("torch", each["version"], standing="used") for each in _IMAGE.finditer(piece.text)
            ]
        return found

    def _in_text(self, piece: Piece, asked: str | None, *, prose_too: bool = True) -> list[Mention]:
        found: list[Mention] = []
        words: list[str] = []
        table: list[list[str]] = []
        lead = piece.before if piece.kind == "output" else ""
        label = english.side_of_caption(lead) or english.side_of_caption(piece.heading)
        lines = [*piece.text.split("\n"), ""]
        stepped = tables.sides_of_lines(lines)
        for at, line in enumerate(lines):
            if cells := tables.cells_of(line):
                table.append(cells)
                continue
            found += tables.read_table(table, self.sides)
            table = []
            listed, alone = _LISTED.match(line), _ALONE.fullmatch(line)
            if line.startswith("Name: "):
                asked = line[6:66]
            elif alone and asked and alone["version"].count(".") > 1:
                found.append(Mention.listed(self.names.resolve(asked), alone))
            elif at in stepped:
                found += self._on_side(line, stepped[at])
            elif listed and self._is_listing(listed):
                found.append(Mention.listed(self.names.resolve(listed["name"]), listed, label))
            elif label and _ITEM.fullmatch(line) and not english.cues(line):
                found += self._on_side(line, label)
            elif not re.match(r"\W{0,8}(?:CUDA|ROCM) used to build", line):
                if line.rstrip("*").endswith(":") and piece.kind != "heading":
                    label = english.side_of_caption(line) or (
                        None if len(line) < 25 and line != "CPU:" else label
                    )
                if piece.kind != "output" or re.search(r"[Tt]orch|^\W{0,8}v?\d+\.\d+\.\d|[Pp]ython", line):
                    words.append(line)
        return found + (self.sides.read("\n".join(words)) if prose_too else [])

    def _on_side(self, line: str, side: Side) -> list[Mention]:
        """The version that opens a line, with a side that the lines around give it."""
        found = numbers_in(f"version {line.lstrip(' *#`-')[:200]}", self.names)
        return [replace(each, side=side, standing="compared") for each in found[:1]]

    def _is_listing(self, listed: re.Match[str]) -> bool:
        """A name and a version with nothing said about them."""
        name, rest = self.names.resolve(listed["name"]), listed["rest"]
        if listed["tool"] or (
            name == "python" and re.match(r" ?[(|]|$", rest) and "torch" not in rest.lower()
        ):
            return True
        if not _COLUMNS.fullmatch(rest) or english.cues(f"{listed['name']} {rest}"):
            return False
        named = "==" in listed[0] or (listed["version"].count(".") > 1 and ":" not in listed[0])
        return self.names.is_known(name) or named

    def _in_command(self, piece: Piece, comment: str) -> Iterator[Mention]:
        if not re.search(r"\b(?:install|create|run)\b", piece.text):
            return
        trailer = english.first_sentence(piece.after)
        side = english.side_of(piece.text.partition(" #")[2] or comment) or english.side_of_caption(
            piece.before
        )
        side = side or (english.side_of(trailer) if re.match(r"[a-z]", trailer) else None)
        for each in _INSTALLED.finditer(piece.text):
            yield replace(Mention.listed(self.names.resolve(each["name"]), each, side), standing="used")

    def _in_code(self, piece: Piece) -> Iterator[Mention]:
        for line in piece.text.split("\n"):
            comment = syntax.comment_of(line) if "#" in line else ""
            asked = _ASKED.search(line[:200])
            if asked and (shown := re.search(VERSION, comment)):
                yield Mention.listed(self.names.resolve(asked[1]), shown)
            elif comment.startswith("requires-python"):
                yield from (Mention("python", each) for each in re.findall(r"[=~]=(\d\.\d{1,2})", comment))
            elif comment.startswith(("dependencies", '"')):
                pinned = (each for each in _INSTALLED.finditer(comment) if "==" in each[0])
                yield from (Mention.listed(self.names.resolve(each["name"]), each) for each in pinned)
            elif comment and "Warning" not in comment:
                said = self.sides.read(re.split(r"(?<=Error):", comment)[0])
                yield from (each for each in said if self._counts_in_comment(each))
            elif given := re.fullmatch(rf"(?i)(python|(?:py)?torch\w*) ?= ?{VERSION}", line):
                yield Mention.listed(self.names.resolve(given[1]), given)

    def _counts_in_comment(self, mention: Mention) -> bool:
        if mention.package is None:
            return mention.side is not None or mention.version.count(".") > 1
        return (
            mention.package in self.names.subjects or mention.package in COMMON or mention.package == "python"
        )
