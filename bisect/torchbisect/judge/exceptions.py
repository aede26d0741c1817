"""What one exception says: where the script was, and which name or file was not found."""

import re
from collections.abc import Sequence

from torchbisect.core.probe import SCRIPT, Run
from torchbisect.core.values import Frame, Raised

_MISSING_NAME = re.compile(
    r"has no attribute '([\w.]+)'|No module named '?([\w.]+)|cannot import name '?(\w+)"
    r"|unexpected keyword argument ['\"](\w+)|name '(\w+)' is not defined"
)
_NO_FILE = re.compile(
    r"No such file or directory|Permission denied|\b[Ii]s a directory|Not a directory|\bfile not found"
    r"|\b(?:[Ff]ile(?:name)?|[Dd]irectory|[Ff]older|[Pp]ath)\b(?: \S+)? (?:does not|doesn't) exist"
    r"|\bDataset not found|open file failed|(?:[Cc]annot|[Cc]an't|[Cc]ould not|[Uu]nable to|[Ff]ailed to) open file"
)
_NOT_OWN = ("site-packages/", "python/", "bin/", "/", "~", "<")
_FILE_ERRORS = ("FileNotFoundError", "PermissionError", "IsADirectoryError", "NotADirectoryError")
_FILE_NAMES = (
    re.compile(r"(?:directory|denied|open file):? b?['\"]([^'\"\n]+)['\"]"),
    re.compile(r"(?<![\w.~/\\-])((?:[\w.~-]*[/\\])+[\w.-]*\w|[\w-]{2,}(?:\.[\w-]+)*\.[A-Za-z]\w*)"),
    re.compile(r"['\"]([^'\"\s]+)['\"]"),
)


def missing_file(raised: Raised) -> str | None:
    """The file that could not be opened, or "" if the error is of that kind and names none."""
    lines = [line[:1000] for line in raised.message.strip().splitlines()[:20]]
    line = next(filter(_NO_FILE.search, lines), None)
    if line is None and raised.type not in _FILE_ERRORS:
        return None
    line = line or "".join(lines[:1])
    # A shared library or a header that is not found is a fault of the versions installed.
    if "shared object file" in line or "fatal error:" in line:
        return None
    return next((found[1] for pattern in _FILE_NAMES if (found := pattern.search(line))), "")


def missing_name(raised: Raised) -> str | None:
    found = _MISSING_NAME.search(raised.message[:1000])
    return found[found.lastindex or 0] if found else None


def absent_api(raised: Raised) -> str | None:
    """The name that the script itself asked for and did not get. One that a library misses is a fault."""
    name, line = missing_name(raised), script_frame(raised)
    if not name or not line or raised.type == "NameError":
        return None
    asked_directly = raised.frames[-1] == line and not line.source
    return (
        name
        if asked_directly or re.search(rf"\b{re.escape(name.rpartition('.')[2])}\b", line.source)
        else None
    )


def script_frame(raised: Raised) -> Frame | None:
    return next((frame for frame in reversed(raised.frames) if frame.file == SCRIPT), None)


def own_frames(raised: Raised) -> list[Frame]:
    """Those in the script, or where a command runs no script, in the user's own files."""
    own = [frame for frame in raised.frames if not frame.file.startswith(_NOT_OWN)]
    return [frame for frame in own if frame.file == SCRIPT] or own


def summary(raised: Raised, length: int = 200) -> str:
    first = next((line.strip() for line in raised.message.splitlines() if line.strip()), "")
    # Dynamo appends the user's frames to every error, even to one that has no message.
    text = f"{raised.type}: {first.removesuffix('from user code:')}".rstrip(": ")
    return text if len(text) <= length else text[: length - 3] + "..."


def script_lines(frames: Sequence[Frame]) -> tuple[int, ...]:
    return tuple(frame.line for frame in frames if frame.file == SCRIPT)


def while_importing(run: Run) -> bool:
    """Whether a crash or hang came in one of the script's imports, as it does when binaries do not match."""
    own = [frame for frame in run.stack if frame.file == SCRIPT]
    called = run.stack[run.stack.index(own[-1]) + 1 :] if own else ()
    return bool(called) and ("importlib" in called[0].file or called[0].function == "<module>")
