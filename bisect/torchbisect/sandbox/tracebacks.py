"""Picks exceptions, stacks and warnings out of a run's output, for what the observer cannot see."""

import re

from torchbisect.core.values import Frame, Raised
from torchbisect.report.structure.tracebacks import NATIVE_WARNING, bare, read_verbatim

_LINK = re.compile("The above exception was the direct cause|During handling of the above exception")
_STACK_DUMP = "(most recent call first):"


def last_exception(stderr: str) -> tuple[Raised, ...]:
    """The last traceback printed, then its causes."""
    chain: list[Raised] = []
    for block in reversed(stderr.split("Traceback (most recent call last):")[1:]):
        traceback, *after_link = _LINK.split(block, maxsplit=1)
        if chain and not after_link:
            break
        if not (found := read_verbatim(_lines(traceback)).exceptions):
            break
        chain += found
    return tuple(chain)


def dumped_stack(text: str) -> tuple[Frame, ...]:
    """The first stack that `faulthandler` wrote, outermost frame first."""
    first = text.partition(_STACK_DUMP)[2].partition(_STACK_DUMP)[0]
    stacks = read_verbatim([line for line in _lines(first)[:200] if line.startswith(" ")]).stacks
    frames = [frame for stack in stacks for frame in reversed(stack)]
    return tuple(frame for frame in frames if not frame.file.startswith("<frozen importlib"))


def native_warnings(stderr: str) -> tuple[Raised, ...]:
    """Warnings that torch's C++ prints itself, on threads that have no Python to hand them to."""
    found = filter(None, map(NATIVE_WARNING.match, _lines(stderr)))
    warnings = (
        Raised(
            type="UserWarning",
            message=re.sub(r" \(function \S+\)$", "", each["message"]),
            frames=(Frame(file=each["file"], line=int(each["line"])),),
        )
        for each in found
        if each["file"] and each["label"]
    )
    return tuple(dict.fromkeys(warnings))


def _lines(text: str) -> list[str]:
    return [bare(line) for line in text.splitlines()]
