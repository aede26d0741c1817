"""Keeps untrusted text as text: in a terminal, in a job log and in GitHub's Markdown."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_ESCAPE_SEQUENCE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"
    r"|(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]*(?:\x07|\x1b\\|\x9c)?"
    r"|\x1b[ -/]*[0-~]"
)
_LINE_BREAK = re.compile(r"\r\n|[\r\x85\u2028\u2029]")
# Besides control characters: marks that reorder or hide text, and halves of pairs that UTF-8 cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
)
_LEADING_COMMAND = re.compile(r"^([^\S\n]*):(?=:)", re.MULTILINE)
# Words in which neither Markdown nor GitHub's later passes (mentions, links, emoji, math) find anything.
_HARMLESS = re.compile(r"""[("']*(?:[^\W_]+(?:[-.,'+/_][^\W_]+)*%?|\+)?[)"'.,;:?!…]*""")
_LINKED = re.compile(r"(?i)www\.|(?<![a-z0-9])[0-9a-f]{7,40}(?![a-z0-9])|gh-\d|[a-z]-\d+\b(?!\.\d)")
_QUOTED = re.compile(r"`( ?[^` ][^`]*)`")


@dataclass(frozen=True)
class Span:
    """Text to be shown literally, as a link when `url` is given."""

    text: str
    url: str | None = None


Phrase = tuple[str | Span, ...]
"""A sentence that each renderer escapes and styles in its own way."""


def plain(text: str) -> str:
    """Text with no escape sequence, control character or command to an Actions runner."""
    text = _UNPRINTABLE.sub("", _LINE_BREAK.sub("\n", _ESCAPE_SEQUENCE.sub("", text)))
    return _LEADING_COMMAND.sub(r"\1: ", text).replace("##[", "## [")


def one_line(text: str, most: int = 600) -> str:
    text = " ".join(plain(text).split())
    return text if len(text) <= most else text[: most - 1] + "…"


def shorten(text: str, most: int) -> str:
    """The beginning and the end of a long text."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most:,} characters left out]\n{text[-(most // 2) :]}"


def code(text: str, most: int = 600) -> str:
    """A Markdown code span."""
    if not (text := one_line(text, most)):
        return ""
    ticks = "`" * (_longest_run(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def fenced(text: str, language: str = "text", most: int = 20_000) -> str:
    # A fence cannot outgrow the text's share, however long a run of backticks the text holds.
    text = re.sub("`{40}(?=`)", r"\g<0> ", plain(shorten(plain(text), most))).strip("\n")
    fence = "`" * max(3, _longest_run(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def prose(text: str, most: int = 600) -> str:
    """A sentence as Markdown. What it quotes between backticks is one code span, wherever it stands.

    So is any other word that could mean something to GitHub. Backslashes would not do: mentions and
    references are found after Markdown has removed them.
    """
    pieces = []
    # Quotations are found before the text is cut to length, so that a cut one is still a single span.
    for index, part in enumerate(_QUOTED.split(one_line(text, 100 * most))):
        fits = len(part) <= most
        part = part if fits else part[: max(most - 1, 0)] + "…"
        pieces.append(code(part, len(part)) if index % 2 else re.sub(r"\S+", _word, part))
        most -= len(part)
        if not fits:
            break
    return _joined(pieces)


def prose_or_code(text: str, most: int = 600) -> str:
    """For a text that is either a sentence or a bare message, which must not be quoted word by word."""
    written = prose(text, most)
    return written if "`" in text or "`" not in written else code(text, most)


def _word(found: re.Match[str]) -> str:
    word = found[0]
    opens_list = found.start() == 0 and re.fullmatch(r"\d+[.)]|\+", word)
    if _HARMLESS.fullmatch(word) and not _LINKED.search(word) and not opens_list:
        return word
    core = word if opens_list else word.rstrip(".,;:")
    before = ""
    if core.startswith("(") and core.count("(") > core.count(")"):
        before, core = "(", core[1:]
    elif core.endswith(")") and core.count(")") > core.count("("):
        core = core[:-1]
    return before + code(core) + word[len(before + core) :]


def inline(line: Phrase) -> str:
    """A `Phrase` as Markdown."""

    def piece(part: str | Span) -> str:
        if isinstance(part, Span):
            return f"[{code(part.text)}]({part.url})" if part.url else code(part.text)
        return " " * part.startswith(" ") + prose(part, 1500) + " " * (part.endswith(" ") and part != " ")

    return _joined(map(piece, line))


def _joined(pieces: Iterable[str]) -> str:
    written = ""
    for piece in pieces:
        # Two code spans that touch would read as one longer delimiter.
        written += " " * (written.endswith("`") and piece.startswith("`")) + piece
    return written


def flat(line: Phrase) -> str:
    return one_line("".join(part.text if isinstance(part, Span) else part for part in line), 2000)


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
