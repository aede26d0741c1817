"""Exceptions, stacks and warnings read from a run's text, for what the observer cannot see."""

import re

from torchbisect.values import Frame, Raised

_HEADER = "Traceback (most recent call last):"
_LINKS = ("The above exception was the direct cause", "During handling of the above exception")
_RANK = re.compile(r"^\[rank\d+\]: ?", re.MULTILINE)
_FRAME = re.compile(r' +File "(.*)", line (\d{1,9})(?:,? in (.*))?')
_ERROR = re.compile(r"(?:[\w<>]+\.)*([A-Za-z_]\w*)(?:: ?(.*))?")
_NATIVE_WARNING = re.compile(r"^\[W[^\]\n]{0,60}? ([\w.]+):(\d{1,9})\] Warning: (.*)", re.MULTILINE)


def last_exception(stderr: str) -> tuple[Raised, ...]:
    """The last traceback printed, then its causes."""
    chain: list[Raised] = []
    blocks = _RANK.sub("", stderr).split(_HEADER)[1:]
    for block in reversed(blocks):
        link = next((link for link in _LINKS if link in block), None)
        if chain and not link:
            break
        if not (raised := _exception(block.partition(link)[0] if link else block)):
            break
        chain.append(raised)
    return tuple(chain)


def _exception(block: str) -> Raised | None:
    frames: list[Frame] = []
    lines = block.strip("\n").splitlines()
    for index, line in enumerate(lines):
        if frame := _frame(line):
            frames.append(frame)
        elif line.startswith(" "):
            if frames and not frames[-1].source:
                frames[-1] = frames[-1].but(source=line.strip())
        elif error := _ERROR.fullmatch(line):
            message = "\n".join([error[2] or "", *lines[index + 1 :]]).strip()
            return Raised(type=error[1], message=message, frames=tuple(frames))
    return None


def _frame(line: str) -> Frame | None:
    match = _FRAME.fullmatch(line)
    return Frame(file=match[1], line=int(match[2]), function=match[3] or "") if match else None


def dumped_stack(text: str) -> tuple[Frame, ...]:
    """The first stack that `faulthandler` wrote, outermost frame first."""
    first = text.partition("(most recent call first):")[2].partition("(most recent call first):")[0]
    frames = [_frame(line) for line in reversed(first.splitlines()[:200])]
    return tuple(frame for frame in frames if frame and not frame.file.startswith("<frozen importlib"))


def native_warnings(stderr: str) -> tuple[Raised, ...]:
    """Warnings that torch's C++ prints itself, on threads that have no Python to hand them to."""
    return tuple(
        Raised(
            type="UserWarning",
            message=re.sub(r" \(function \S+\)$", "", message),
            frames=(Frame(file=file, line=int(line)),),
        )
        for file, line, message in dict.fromkeys(_NATIVE_WARNING.findall(_RANK.sub("", stderr)))
    )
