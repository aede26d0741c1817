"""A sweep's rows as a table, for a terminal and in Markdown."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from rich.table import Table
from rich.text import Text

from torchbisect.render.comment import table
from torchbisect.render.summary import answer
from torchbisect.render.text import Phrase, code, flat, inline, one_line
from torchbisect.verdict import Verdict

_HEAD = ("Report", "State", "Verdict")
_COLOURS = {"fixed": "green", "still-fails": "red"}


class Swept(Protocol):
    @property
    def source(self) -> str: ...

    @property
    def state(self) -> str: ...

    @property
    def verdict(self) -> Verdict: ...


def terminal_table(rows: Sequence[Swept]) -> Table:
    shown = Table(*_HEAD, caption=tally(rows), caption_justify="left", box=None)
    for row in rows:
        state = Text(row.state, _COLOURS.get(row.state, ""))
        shown.add_row(Text(one_line(row.source)), state, Text(one_line(flat(_answer(row)), 300)))
    return shown


def markdown_table(rows: Sequence[Swept]) -> str:
    cells = [(code(row.source), row.state, inline(_answer(row))) for row in rows]
    return f"{table(_HEAD, cells)}\n\n{tally(rows)}"


def tally(rows: Sequence[Swept]) -> str:
    counts = ", ".join(
        f"{count} {state}" for state, count in Counter(row.state for row in rows).most_common()
    )
    return f"{len(rows)} report{'s' * (len(rows) != 1)}" + (f": {counts}." if rows else ".")


def _answer(row: Swept) -> Phrase:
    return answer(row.verdict, only_fix=True)
