"""Every version in a post: in lists, tables, commands, paths and comments as well as sentences."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchbisect.report import prose, syntax
from torchbisect.report.mentions import COMMON, VERSION, Mention
from torchbisect.report.pieces import Message, Piece
from torchbisect.report.prose import Side
from torchbisect.report.sides import SideReader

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
        label = _label(piece.before if piece.kind == "output" else "") or _label(piece.heading)
        for line in [*piece.text.split("\n"), ""]:
            if line.count("|") >= 2 and "packaged by" not in line and not line.startswith("Python"):
                table.append([cell.strip(" `*") for cell in line.strip().strip("|").split("|")[:20]])
                continue
            found += self._in_table(table)
            table = []
            listed, alone = _LISTED.match(line), _ALONE.fullmatch(line)
            if line.startswith("Name: "):
                asked = line[6:66]
            elif alone and asked and alone["version"].count(".") > 1:
                found.append(Mention.listed(self.names.resolve(asked), alone))
            elif listed and self._is_listing(listed):
                found.append(Mention.listed(self.names.resolve(listed["name"]), listed, label))
            elif not re.match(r"\W{0,8}(?:CUDA|ROCM) used to build", line):
                if line.rstrip("*").endswith(":") and piece.kind != "heading":
                    label = _label(line) or (None if len(line) < 25 and line != "CPU:" else label)
                if piece.kind != "output" or re.search(r"[Tt]orch|^\W{0,8}v?\d+\.\d+\.\d|[Pp]ython", line):
                    words.append(line)
        return found + (self.sides.read("\n".join(words)) if prose_too else [])

    def _is_listing(self, listed: re.Match[str]) -> bool:
        """A name and a version with nothing said about them."""
        name, rest = self.names.resolve(listed["name"]), listed["rest"]
        if listed["tool"] or (
            name == "python" and re.match(r" ?[(|]|$", rest) and "torch" not in rest.lower()
        ):
            return True
        if not _COLUMNS.fullmatch(rest) or prose.cues(f"{listed['name']} {rest}"):
            return False
        named = "==" in listed[0] or (listed["version"].count(".") > 1 and ":" not in listed[0])
        return self.names.is_known(name) or named

    def _in_table(self, rows: list[list[str]]) -> Iterator[Mention]:
        rows = [row for row in rows if "".join(row).strip(":- ")]
        step = _first_row_after_step(rows)
        for at, row in enumerate(rows):
            across = prose.side_of(" ; ".join(row[1:])) or prose.side_of(row[0])
            if step and not across:
                across = "bad" if at >= step else "good"
            for number, cell in enumerate(row):
                if row is rows[0]:
                    head, side = (
                        "",
                        prose.side_of(" ; ".join(each[number] for each in rows[1:4] if number < len(each))),
                    )
                else:
                    head = rows[0][number] if number < len(rows[0]) else ""
                    side = across or (_label(head) if number else None)
                yield from self._in_cell(cell, head, row[0], side)

    def _in_cell(self, cell: str, head: str, first: str, side: Side | None) -> Iterator[Mention]:
        version = re.match(rf"v?{VERSION}(?: \((.*)\))?$", cell)
        if not version:
            yield from (
                replace(each, side=each.side or side) for each in self.sides.read(cell) if each.package
            )
            return
        captions = [
            self.names.resolve(re.sub(r"(?i) ?version$", "", each[:60]) or "version")
            for each in (head, first)
        ]
        name = next((each for each in captions if self.names.is_known(each)), None)
        if (
            name
            or (head and captions[0] in ("version", "release", "nightly"))
            or ((not head or cell == first) and cell.count(".") > 1)
        ):
            mention = Mention.listed(name, version, prose.side_of(version[3] or "") or side)
            # A column of versions is a comparison; a row for each package describes one environment.
            yield (
                mention if name == captions[1] and not mention.side else replace(mention, standing="compared")
            )

    def _in_command(self, piece: Piece, comment: str) -> Iterator[Mention]:
        if not re.search(r"\b(?:install|create|run)\b", piece.text):
            return
        trailer = prose.first_sentence(piece.after)
        side = prose.side_of(piece.text.partition(" #")[2] or comment) or _label(piece.before)
        side = side or (prose.side_of(trailer) if re.match(r"[a-z]", trailer) else None)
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


def _first_row_after_step(rows: list[list[str]]) -> int | None:
    """In a table of rising versions, where the outcome changes or a measurement jumps, for good."""
    body = rows[1:30]
    versions = [[int(part) for part in re.findall(r"\d{1,9}", row[0].partition("+")[0])] for row in body]
    if len(body) < 2 or min(map(len, versions)) < 2 or versions != sorted(versions):
        return None
    for head, *cells in list(zip(rows[0], *body, strict=False))[1:]:
        words = all(re.fullmatch(r"[A-Za-z ]{2,20}", cell) for cell in cells) and re.search(
            r"(?i)result|outcome|status|behavio", head
        )
        if words and len(set(cells)) == 2 and cells == sorted(cells, key=cells.index):
            first_fails = prose.side_of(cells[0]) == "bad" or prose.side_of(cells[-1]) == "good"
            return None if first_fails else cells.index(cells[-1]) + 1
        found = [re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?) ?[A-Za-z/]{0,8}", cell) for cell in cells]
        values = [float(each[1]) for each in found if each]
        if (
            len(values) == len(body)
            and re.search(r"(?i)\b(?:[mu]?s|sec\w*|time|latency|[MG]i?B|memory)\b", f"{head} {cells[0]}")
            and "/s" not in f"{head}{cells[0]}"
        ):
            for at in range(1, len(values)):
                if min(values[at:]) > 1.3 * max(values[:at]):
                    return at + 1
    return None


def _label(text: str) -> Side | None:
    """The side that a caption such as "Working environment:" gives to the list below it."""
    words = prose.last_sentence(text)
    if len(words) > 90 or re.search(r"\d\.\d|describe|expected|to reproduce", words, re.I):
        return None
    side = prose.side_of(re.split(r"\bbut\b", words, flags=re.I)[-1])
    return side or ("good" if re.match(r"\W*(?:old|previous|before)\b", words, re.I) else None)
