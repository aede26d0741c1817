"""What a failed build's log says."""

import re
from pathlib import Path

from torchbisect.builder.runners import KILLED
from torchbisect.errors import Fault, NoRoom

TAIL_BYTES = 2**20
OUT_OF_MEMORY = re.compile(
    r"Killed signal terminated program|internal compiler error: Killed|terminated with signal 9"
    r"|virtual memory exhausted|out of memory allocating|^MemoryError$",
    re.MULTILINE,
)
# Most telling first. A build's last lines only say that something before them failed.
TELLING = (
    r"^\S+:\d+(:\d+)?: (fatal )?error: .*",
    r"undefined reference to .*",
    r"^CMake Error.*\n.*",
    r"^(?!\S*CalledProcessError)[\w.]*(Error|Exception): .*",
    r"(?i)^.*\berror\b.*",
)
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def why_it_failed(log: Path, status: int) -> str:
    """The line that best explains the failure, or `Fault` when the machine is to blame and not the commit."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - TAIL_BYTES))
        text = COLOUR.sub("", file.read(TAIL_BYTES).decode(errors="replace"))
    if "No space left on device" in text or "Disk quota exceeded" in text:
        raise NoRoom("The disk filled up during a build: free some space or move the cache with --cache-dir.")
    if status == KILLED or OUT_OF_MEMORY.search(text):
        raise Fault("A build was killed, most likely for lack of memory: set MAX_JOBS lower in the profile.")
    text = "\n".join(line[:500] for line in text.splitlines() if line.strip())
    found = next(filter(None, (re.search(pattern, text, re.MULTILINE) for pattern in TELLING)), None)
    line = found[0] if found else text.rpartition("\n")[2] or f"it ended with status {status}"
    return "".join(filter(str.isprintable, " ".join(line.split())))[:300].rstrip(".")
