"""Versions set side by side with their outcomes, in a table or one to a line."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchbisect.report.prose import english
from torchbisect.report.prose.english import Side
from torchbisect.report.prose.mentions import VERSION, Mention
from torchbisect.report.prose.sides import SideReader

_ROW = re.compile(
    r"[\s*#-]{0,8}`?(?P<label>(?:(?:py)?torch\w{0,6}[ =-]{0,2})?v?\d\.\d{1,2}(?:\.\d[\w.+]{0,40})?)[`*]{0,2}"
    r"(?: ?(?::|[-=]>|-(?= ))|\s)\s{0,40}(?P<outcome>\S.{0,80})",
    re.I,
)
_MEASURED = re.compile(r"[~*`]{0,2}(\d{1,12}(?:\.\d{1,20})?) ?[A-Za-z\u00b5/* ]{0,14}")
_COST = re.compile(r"(?<![a-z])(?:[mu\u00b5]?s|sec\w*|min|time|latency|[MG]i?B|memory)\b", re.I)
_RATE = re.compile(r"/s\b|/sec|per sec|fps|throughput|flops|speed-?up", re.I)
_JUMP = 1.3
_MOST_ROWS = 30


def cells_of(line: str) -> list[str] | None:
    if line.count("|") < 2 or "packaged by" in line or line.startswith("Python"):
        return None
    return [cell.strip(" `*") for cell in line.strip().strip("|").split("|")[:20]]


def sides_of_lines(lines: list[str]) -> dict[int, Side]:
    """By line number, for lines such as "2.1.2: 14 ms" that give a reading and no verdict."""
    rows = {at: row for at, line in enumerate(lines) if (row := _ROW.fullmatch(line))}
    if any(english.cues(row["outcome"]) or len(row["outcome"].split()) > 4 for row in rows.values()):
        return {}
    if len({"vision" in row["label"] or "audio" in row["label"] for row in rows.values()}) > 1:
        return {}
    sides = _sides_by_step([["", "result"], *([row["label"], row["outcome"]] for row in rows.values())])
    return {at: sides[number] for number, at in enumerate(rows, 1) if number in sides}


def read_table(rows: list[list[str]], reader: SideReader) -> Iterator[Mention]:
    rows = [row for row in rows if "".join(row).strip(":- ")]
    stepped = _sides_by_step(rows)
    for at, row in enumerate(rows):
        across = _answer(rows[0], row) or english.side_of(" ; ".join(row[1:])) or english.side_of(row[0])
        for number, cell in enumerate(row):
            if at == 0:
                below = (each[number] for each in rows[1:4] if number < len(each))
                head, side = "", english.side_of(" ; ".join(below))
            else:
                head = rows[0][number] if number < len(rows[0]) else ""
                side = across or stepped.get(at) or (english.side_of_caption(head) if number else None)
            yield from _in_cell(cell, head, row[0], side, reader)


def _answer(heads: list[str], row: list[str]) -> Side | None:
    """A yes or no under a head such as "reproduces?"."""
    for head, cell in zip(heads, row, strict=False):
        if cell.lower() in ("yes", "no") and (side := english.side_of(head)):
            return side if cell.lower() == "yes" else english.opposite(side)
    return None


def _in_cell(cell: str, head: str, first: str, side: Side | None, reader: SideReader) -> Iterator[Mention]:
    version = re.match(rf"v?{VERSION}(?: \((.*)\))?$", cell)
    if not version:
        yield from (replace(each, side=each.side or side) for each in reader.read(cell) if each.package)
        return
    captions = [
        reader.names.resolve(re.sub(r"(?i) ?version$", "", each[:60]) or "version") for each in (head, first)
    ]
    name = next((each for each in captions if reader.names.is_known(each)), None)
    if (
        name
        or (head and captions[0] in ("version", "release", "nightly"))
        or ((not head or cell == first) and cell.count(".") > 1)
    ):
        mention = Mention.listed(name, version, english.side_of(version[3] or "") or side)
        # A column of versions is a comparison; a row for each package describes one environment.
        yield mention if name == captions[1] and not mention.side else replace(mention, standing="compared")


def _sides_by_step(rows: list[list[str]]) -> dict[int, Side]:
    """By row, when the first column has versions and another changes once, for good, as they rise."""
    releases = {
        at: [int(part) for part in re.findall(r"\d{1,9}", row[0].partition("+")[0])]
        for at, row in enumerate(rows[1:_MOST_ROWS], 1)
    }
    if len(releases) < 2 or min(map(len, releases.values())) < 2:
        return {}
    order = sorted(releases, key=releases.__getitem__)
    for head, *cells in list(zip(rows[0], *(rows[at] for at in order), strict=False))[1:]:
        if step := _step(head, cells):
            return {at: "good" if rank < step else "bad" for rank, at in enumerate(order)}
    return {}


def _step(head: str, cells: list[str]) -> int | None:
    values = [float(found[1]) for cell in cells if (found := _MEASURED.fullmatch(cell))]
    unit = f"{head} {cells[0]}"
    if len(values) == len(cells) and (_RATE.search(unit) or _COST.search(unit)):
        costs = [1 / (each or 1e-9) for each in values] if _RATE.search(unit) else values
        return next((at for at in range(1, len(costs)) if min(costs[at:]) > _JUMP * max(costs[:at])), None)
    outcome = re.search(r"(?i)result|outcome|output|status|behavio|value|print", head)
    if not outcome or len(set(cells)) != 2 or cells != sorted(cells, key=cells.index):
        return None
    first_fails = english.side_of(cells[0]) == "bad" or english.side_of(cells[-1]) == "good"
    return None if first_fails else cells.index(cells[-1])
