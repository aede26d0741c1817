"""From bytes as they were saved to clean text."""

import re

from torchbisect.core.errors import BadInput
from torchbisect.core.textfiles import MAX_BYTES as MAX_BYTES
from torchbisect.core.textfiles import decoded

_SPACES = "\u00a0\u2002\u2003\u2007\u2009\u202f\u3000"
_INVISIBLE = "\x00\ufeff\u200b\u200e\u200f\u2060\u00ad"
_PLAIN = str.maketrans(
    dict.fromkeys(_SPACES, " ")
    | dict.fromkeys(_INVISIBLE, "")
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\r\x0b\x0c\x85\u2028\u2029", "\n")
    | {"\u2212": "-", "\uff1a": ":", "\uff0c": ",", "\u2026": "..."}
)
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]")


def refuse_if_large(size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(
            "The report is larger than 1 MB; cut it down to the script, the error and the versions."
        )


def decode(data: bytes) -> str:
    refuse_if_large(len(data))
    return decoded(data)


def clean(text: str) -> str:
    """Undo what editors, browsers and terminals do to text."""
    text = text.encode("utf-8", "replace").decode().replace("\r\r\n", "\n").replace("\r\n", "\n")
    return "\n".join(line.rstrip() for line in _COLOUR.sub("", text).translate(_PLAIN).split("\n"))
