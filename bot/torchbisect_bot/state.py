"""What the bot remembers, hidden in the last line of its own comments. The format is in docs/bot.md."""

import base64
import binascii
import lzma
import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import Literal, cast

from pydantic import ValidationError

from torchbisect.core.values import Value
from torchbisect_bot.hub import Comment
from torchbisect_bot.keys import Request

VERSION = 1
COMMENT_LIMIT = 65_536
LONGEST_MARKER = 36_000
_LARGEST_STATE = 64 * 2**20
_MARKER = re.compile(r"<!-- torchbisect v(\d+) (answer|progress) ([\w-]+) ([A-Za-z0-9+/=]*) -->")
Kind = Literal["answer", "progress"]


class State(Value):
    request: Request | None = None
    """Set when an investigation was started."""
    report: str = ""
    """A digest of the scripts that were run."""
    finished: bool = False
    asks: bool = False
    """The answer names something that is missing, so an edit of the issue starts a new try."""
    entries: tuple[str, ...] = ()


class Own(Value):
    """One of the bot's comments. `key` names the event that it answers."""

    comment: Comment
    kind: Kind
    key: str
    state: State | None
    """`None` when another version wrote it, or it was damaged."""


def marker(kind: Kind, key: str, state: State) -> str:
    """The longest journal entries go first when not all fit, which keeps the most runs."""
    longest_first = sorted(set(state.entries), key=len, reverse=True)

    def line(dropped: int) -> str:
        gone = set(longest_first[:dropped])
        kept = state.but(entries=tuple(entry for entry in state.entries if entry not in gone))
        packed = lzma.compress(kept.model_dump_json(exclude_defaults=True).encode(), preset=3)
        return f"<!-- torchbisect v{VERSION} {kind} {key} {base64.b64encode(packed).decode()} -->"

    if len(whole := line(0)) <= LONGEST_MARKER:
        return whole
    return line(bisect_left(range(len(longest_first)), True, key=lambda n: len(line(n)) <= LONGEST_MARKER))


def own_comments(comments: Iterable[Comment], login: str) -> list[Own]:
    """Anyone can paste a marker, and a report can get one quoted: it counts only as the bot's last line."""
    found = []
    for comment in comments:
        last_line = (comment.body or "").rstrip().rpartition("\n")[2]
        if comment.author.login.lower() == login.lower() and (mark := _MARKER.fullmatch(last_line)):
            state = _unpack(mark[4]) if mark[1] == str(VERSION) else None
            found.append(Own(comment=comment, kind=cast(Kind, mark[2]), key=mark[3], state=state))
    return found


def _unpack(data: str) -> State | None:
    try:
        unpacker = lzma.LZMADecompressor(memlimit=_LARGEST_STATE)
        return State.model_validate_json(unpacker.decompress(base64.b64decode(data), _LARGEST_STATE))
    except (binascii.Error, lzma.LZMAError, ValidationError):
        return None
