"""What a failed build's log says."""

import re
import signal
from pathlib import Path

from torchbisect.builder.runners import KILLED
from torchbisect.core.errors import Fault, NoRoom
from torchbisect.core.masking import mask

TAIL_BYTES = 2**20
OUT_OF_MEMORY = re.compile(
    r"Killed signal terminated program|internal compiler error: Killed|terminated with signal 9"
    r"|virtual memory exhausted|out of memory allocating|^MemoryError$|Cannot allocate memory",
    re.MULTILINE,
)
INTERRUPTED = {128 + number for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)}
NO_PROCESSES = re.compile(r"(fork|posix_spawn\w*): (retry: )?Resource temporarily unavailable|Cannot fork")
NO_PROGRAM = re.compile(
    r"^.*(?:(?:\d|sh): \S+: (?:command )?not found$|: Command not found$|^make\S*: \S+: No such file or directory$"
    r"|ccache: error: .*(?:No such file or directory|Could not find compiler)"
    r"|(?:unable to execute|error: command) '.*No such file or directory"
    r"|CMake was unable to find a build program|No CMAKE_\w+_COMPILER could be found).*",
    re.MULTILINE,
)
NO_NETWORK = re.compile(
    r"^.*(?:Could not resolve (?:host|proxy)|Couldn't resolve host|Temporary failure in name resolution"
    r"|Name or service not known|Network is unreachable|Connection (?:refused|timed out|reset by peer)).*",
    re.MULTILINE,
)
# Builds try optional programs and downloads and go on, so only what comes just before the end counts.
LAST_LINES = 40
OF_THE_CODE = (r"^\S+:\d+(:\d+)?: (fatal )?error: .*", r"undefined reference to .*")
# Most telling first. A build's last lines only say that something before them failed.
TELLING = (
    *OF_THE_CODE,
    r"^CMake Error.*\n.*",
    r"^(?!\S*CalledProcessError)[\w.]*(Error|Exception): .*",
    # A member of an exception group.
    r"(?<=  \| )[\w.]*(Error|Exception): .*",
    r"(?i)^.*\berror\b.*",
)
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class SetUpFault(Fault):
    """The build lacked a program or the network, which says nothing about the commit."""


def why_it_failed(log: Path, status: int) -> str:
    """The line that best explains the failure, or `Fault` when the machine is to blame and not the commit."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - TAIL_BYTES))
        text = COLOUR.sub("", file.read(TAIL_BYTES).decode(errors="replace"))
    if "No space left on device" in text or "Disk quota exceeded" in text:
        raise NoRoom("The disk filled up during a build: free some space or move the cache with --cache-dir.")
    if status == KILLED or OUT_OF_MEMORY.search(text):
        raise Fault("A build was killed, most likely for lack of memory: set MAX_JOBS lower in the profile.")
    if status in INTERRUPTED:
        raise Fault("A build was ended by a signal from outside: run the same command again.")
    if NO_PROCESSES.search(text):
        raise Fault("A build could not start more processes: set MAX_JOBS lower in the profile.")
    lines = [mask(line)[:500] for line in text.splitlines() if line.strip()]
    text = "\n".join(lines)
    if not any(re.search(pattern, text, re.MULTILINE) for pattern in OF_THE_CODE):
        _check_set_up("\n".join(lines[-LAST_LINES:]))
    found = next(filter(None, (re.search(pattern, text, re.MULTILINE) for pattern in TELLING)), None)
    return _tidy(found[0] if found else text.rpartition("\n")[2] or f"it ended with status {status}")


def _check_set_up(ending: str) -> None:
    if found := NO_NETWORK.search(ending):
        raise SetUpFault(
            f"The build tried to download and could not ({_tidy(found[0])}): switch that off in the "
            "profile's build section, or supply it there with `requires` or `folders`."
        )
    if found := NO_PROGRAM.search(ending):
        raise SetUpFault(
            f"The build needs a program that is missing ({_tidy(found[0])}): add it to `requires` in the "
            "profile's build section, or install it where builds run (see --base-image)."
        )


def _tidy(line: str) -> str:
    return "".join(filter(str.isprintable, " ".join(line.split())))[:300].rstrip(".")
