"""Finds a `/bisect` line in a comment, and splits it into a verb and its words."""

import re
import shlex
from typing import Literal, get_args

from markdown_it import MarkdownIt
from markdown_it.token import Token

from torchbisect.core.errors import BadInput
from torchbisect.core.values import Value
from torchbisect.pycode.header import line_of_spec_table, with_plain_newlines

Verb = Literal["run", "try", "verify", "shrink", "help", "cancel", "resume", "post"]
VERBS: tuple[Verb, ...] = get_args(Verb)
# A request must fit in the state of the bot's comment, or it could not be resumed.
LONGEST_LINE = 2_000
LONGEST_SCRIPT = 16_000
# The command goes on over the lines below it for as long as they start with a key.
_LINE = re.compile(
    r"^[ \t]*/bisect[.,:!]?((?:[ \t].*)?(?:\n[ \t]*-{0,2}[\w-]+=\S.*)*)$", re.MULTILINE | re.IGNORECASE
)
_OUTPUT = re.compile(r'\s*(?:Traceback \(most recent|File ".*", line \d|[\w.]+(?:Error|Exception|Warning): )')
_BARE_SPEC = re.compile(r"^# /// script\b.*", re.MULTILINE | re.DOTALL)
_CHECK = re.compile(r"^[\s#`]*check\s*=\s*\{\s*\w+\s*=", re.MULTILINE)
_TYPOGRAPHY = str.maketrans("\u201c\u201d\u2018\u2019\u00a0", "\"\"'' ")


class Written(Value):
    """A command as it stands in a comment: the rest of its line, and the code block after it."""

    line: str = ""
    script: str | None = None
    has_stray_check: bool = False
    """Only a spec's check was pasted. To go on without it would be to ignore a correction."""


class Command(Value):
    verb: Verb = "run"
    words: tuple[str, ...] = ()
    script: str | None = None


def find_command(body: str) -> Written | None:
    """The first line that starts with `/bisect` and is not quoted, fenced, listed or hidden."""
    tokens = MarkdownIt("commonmark").parse(body)
    for index, token in enumerate(tokens):
        if token.type == "inline" and token.level == 1 and not tokens[index - 1].markup.startswith("#"):
            line = _LINE.search(token.content)
            if line and _starts_a_line(token):
                scripts = (each.content for each in tokens[index:] if _is_script(each))
                rest = "\n".join(with_plain_newlines(body).split("\n")[token.map[0] if token.map else 0 :])
                bare = _BARE_SPEC.search(rest)
                script = next(scripts, None) or (bare[0] if bare and line_of_spec_table(bare[0]) else None)
                is_part = bool(_CHECK.search(rest)) and not line_of_spec_table(script or "")
                return Written(
                    line=line[1].replace("\n", " ").strip(), script=script, has_stray_check=is_part
                )
    return None


def parse_command(written: Written) -> Command:
    if len(written.line.encode()) > LONGEST_LINE:
        raise BadInput(f"The command is longer than {LONGEST_LINE:,} bytes.")
    if len((written.script or "").encode()) > LONGEST_SCRIPT:
        raise BadInput(f"The script is longer than {LONGEST_SCRIPT:,} bytes: put it in the issue instead.")
    if written.has_stray_check:
        raise BadInput(
            "A check needs the whole spec around it: post all of the folded block of the verdict, with your edit."
        )
    lexer = shlex.shlex(written.line.translate(_TYPOGRAPHY), posix=True)
    # Backslashes and hashes belong to regular expressions here.
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        words = list(lexer)
    except ValueError:
        raise BadInput("A quotation mark in the command is never closed.") from None
    verb = words[0].lower().lstrip("-") if words else ""
    if verb in VERBS:
        return Command(verb=verb, words=tuple(words[1:]), script=written.script)
    return Command(words=tuple(words), script=written.script)


def quoted(word: str) -> str:
    """A word as `parse_command` would read it back."""
    if not re.search(r"""[\s'"]""", word):
        return word
    key, equals, value = word.partition("=") if re.match(r"[\w-]+=", word) else ("", "", word)
    return key + equals + (f'"{value}"' if "'" in value and '"' not in value else shlex.quote(value))


def _starts_a_line(paragraph: Token) -> bool:
    """False when the line lies inside a code span or an HTML comment that began on an earlier one."""
    first = True
    for child in paragraph.children or ():
        if first and child.type == "text" and child.content.lower().startswith("/bisect"):
            return True
        first = child.type in ("softbreak", "hardbreak")
    return False


def _is_script(token: Token) -> bool:
    language = token.info.strip().lower().partition(" ")[0]
    is_python = language in ("", "py", "python", "python3", "pycon") and not _OUTPUT.match(token.content)
    # A spec is known by its header, so it may also be indented, or be marked as another language.
    is_spec = token.type in ("fence", "code_block") and line_of_spec_table(token.content)
    return token.level == 0 and bool(
        is_spec or (token.type == "fence" and is_python and token.content.strip())
    )
