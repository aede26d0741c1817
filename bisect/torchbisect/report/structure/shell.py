"""Command lines in a report: how the script was started, and scripts given to `python -c`."""

import re
import shlex
from dataclasses import dataclass

from torchbisect.core.probe import SCRIPT

_PROMPT = re.compile(
    r"(?:\([\w.-]{1,60}\) ?)?(?:[\w@:~/.\\\[\] -]{0,120}?[$%#>\u276f] |[A-Z]:\\[^>\n]{0,120}>|! ?)?"
)
_COMMAND = re.compile(
    r"(?:sudo |time |env )?(?:[A-Z_][A-Z0-9_]*=(?:\"[^\"]*\"|'[^']*'"
    r"|\S*) +)*+(?:(?:\S{0,80}/)?python[\d.]*(?:\.exe)? +(?:-[A-Za-z-]|\S+\.py\b|<<)|torchrun +[-\\\w]"
    r"|py\.?test +\S*(?:-|\.py)|(?:uv )?pip3? +(?:install|uninstall|list|freeze|show)\b"
    r"|(?:conda|mamba) +(?:install|create|activate|list)\b|export +[A-Z_][A-Z0-9_]*="
    r"|(?:wget|curl) +(?:-|http)|git +(?:clone|checkout)\b|docker +(?:run|pull)\b|cat +(?:>|<<|\S+\.py)"
    r"|uv +run\b|cd +\S+$)"
)
_VARIABLE = re.compile(r"([A-Z_][A-Z0-9_]*)=(.*)", re.S)
_HERE_DOCUMENT = re.compile(r"<<-? ?['\"]?(\w+)['\"]?")
# These describe the reporter's machine, or would let a report choose what the interpreter loads.
_NOT_CARRIED = re.compile(
    r"PATH|HOME|USER|PYTHON(?:PATH|HOME|STARTUP)|LD_\w+|\w+_(?:DIR|HOME|PATH|PROXY|TOKEN)"
)


@dataclass(frozen=True)
class Launch:
    command: tuple[str, ...]
    """With the script's own name replaced."""
    variables: dict[str, str]
    file: str = ""
    code: str = ""
    """The script itself, when the line holds it."""


def command_in(line: str) -> str | None:
    """The command on a line, less any prompt."""
    text = line.strip()
    if text.startswith("```") and text.endswith("```"):
        text = text.strip("`")
    if _COMMAND.match(text):
        return text
    prompt = _PROMPT.match(text)
    rest = text[prompt.end() :] if prompt else text
    return rest if not text.startswith("#") and _COMMAND.match(rest) else None


def command_end(lines: list[str], start: int) -> int:
    """The line after the command at `start`, which backslashes, quotes and here-documents prolong."""
    stop = min(len(lines), start + 300)
    if document := _HERE_DOCUMENT.search(lines[start]):
        return next((at + 1 for at in range(start + 1, stop) if lines[at].strip() == document[1]), start + 1)
    if (opened := re.search(r" -c +(['\"])", lines[start])) and opened[1] not in lines[start][opened.end() :]:
        return next((at + 1 for at in range(start + 1, stop) if lines[at].endswith(opened[1])), start + 1)
    return next((at + 1 for at in range(start, stop) if not lines[at].endswith("\\")), stop)


def launches(command: str) -> list[Launch]:
    """Each start of Python on the line. An `export` is a launch with no command."""
    first, _, rest = command.partition("\n")
    document = _HERE_DOCUMENT.search(first)
    code = rest.rpartition("\n")[0] if document else ""
    if document and first.startswith("cat"):
        return [Launch((), {}, code=code)] if ".py" in first else []
    lexer = shlex.shlex(
        (first if document else command)[:20_000].replace("\\\n", " "), posix=True, punctuation_chars=True
    )
    lexer.whitespace_split = True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and not word.strip("&|;<>()"):
                if word.startswith(">") and commands[-1][-1:] == ["2"]:
                    commands[-1].pop()
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:
        return []
    return [launch for words in commands if (launch := _launch(words, code))]


def _launch(words: list[str], code: str) -> Launch | None:
    variables = {}
    at = 0
    while at < len(words) and (words[at] in ("export", "env", "time", "sudo") or _VARIABLE.match(words[at])):
        found = _VARIABLE.match(words[at])
        if found and not _NOT_CARRIED.fullmatch(found[1]) and "$" not in found[2]:
            variables[found[1]] = found[2]
        at += 1
    if at == len(words):
        return Launch((), variables) if variables else None
    program, arguments = words[at].rpartition("/")[2], words[at + 1 :]
    if program == "torchrun":
        arguments = ["-m", "torch.distributed.run", *arguments]
    elif program in ("pytest", "py.test"):
        arguments = ["-m", "pytest", *arguments]
    elif not program.startswith("python"):
        return None
    if code:
        return Launch(("python", SCRIPT), variables, code=code)
    for n, word in enumerate(arguments):
        if word == "-c" and n + 1 < len(arguments):
            return Launch(
                ("python", *arguments[:n], SCRIPT, *arguments[n + 2 :]), variables, code=arguments[n + 1]
            )
        file, colons, test = word.partition("::")
        if file.endswith(".py"):
            return Launch(
                ("python", *arguments[:n], SCRIPT + colons + test, *arguments[n + 1 :]), variables, file
            )
    return None
