"""From bytes as they were saved to clean text."""

import codecs
import re

from torchbisect.errors import BadInput

MAX_BYTES = 1_000_000

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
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
    """Text in whichever encoding an editor or a shell's redirection left it."""
    refuse_if_large(len(data))
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, "replace")
    even, odd = data[0:2000:2].count(0), data[1:2000:2].count(0)
    if max(even, odd) > len(data[:2000]) / 4:
        return data.decode("utf-16-le" if odd > even else "utf-16-be", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("utf-8-sig", "replace")
        # A few damaged bytes in UTF-8 leave other characters whole; a Windows code page leaves none.
        if any(ord(each) > 127 and each != "\ufffd" for each in text):
            return text
        return data.decode("cp1252", "replace")


def clean(text: str) -> str:
    """Undo what editors, browsers and terminals do to text."""
    text = text.encode("utf-8", "replace").decode().replace("\r\r\n", "\n").replace("\r\n", "\n")
    return "\n".join(line.rstrip() for line in _COLOUR.sub("", text).translate(_PLAIN).split("\n"))


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())
