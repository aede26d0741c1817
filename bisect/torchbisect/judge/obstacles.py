"""Why a run that did not show the reported failure still does not count as a pass."""

import re

from torchbisect.judge.judgement import Judgement, skip
from torchbisect.probe import SCRIPT, Run
from torchbisect.values import Frame, Raised

_LIMITS = {
    "timeout": "it ran out of time",
    "memory": "it was killed for using too much memory",
    "output": "it printed too much",
    "processes": "it started too many processes",
    "disk": "it filled its disk",
    "device": "the device does not work in this environment",
    "unavailable": "it cannot be installed",
}
_SURROUNDINGS = {
    "it needs a download": (
        r"URLError|gaierror|ConnectionError|MaxRetryError|name resolution|Name or service not known"
        r"|Network is unreachable|couldn't connect to"
    ),
    "it needs a GPU": (
        r"no NVIDIA driver|not compiled with CUDA|No CUDA GPUs|no kernel image|no CUDA-capable device"
        r"|driver (version )?(on your system )?is (too old|insufficient)|invalid device ordinal"
    ),
    "the disk is full": r"No space left on device|Disk quota exceeded",
    "it needs a C++ compiler": r"InvalidCxxCompiler|No working C\+\+ compiler|Failed to find C compiler",
}
_MISSING_NAME = re.compile(
    r"has no attribute '([\w.]+)'|No module named '?([\w.]+)|cannot import name '?(\w+)"
    r"|unexpected keyword argument ['\"](\w+)|name '(\w+)' is not defined"
)
_ALL_SKIPPED = re.compile(
    r"^=* ?\d+ (skipped|deselected)(?!.*passed).* in [\d.]+ ?s|^Ran (\d+) tests? .*\s+OK \(skipped=\2\)", re.M
)


def obstacle(run: Run) -> Judgement | None:
    """A skip, unless the run went cleanly to its end."""
    if run.ending in _LIMITS:
        return skip(run.detail.rstrip(".") or _LIMITS[run.ending])
    if run.raised and run.exit_code != 0:
        return other_failure(run.raised)
    if run.signal:
        return skip(f"it was killed by {run.signal}")
    if run.exit_code != 0:
        last = (run.stderr.strip() or run.stdout.strip()).rpartition("\n")[2][:200]
        return skip(f"it exited with status {run.exit_code}" + (f": {last}" if last else ""))
    if _ALL_SKIPPED.search(f"{run.stdout[-2000:]}\n{run.stderr[-2000:]}"):
        return skip("its tests were all skipped")
    return None


def other_failure(chain: tuple[Raised, ...]) -> Judgement:
    raised = chain[0]
    if cause := surroundings(chain):
        return skip(f"{cause} ({summary(raised)})")
    if name := absent_api(raised):
        return Judgement(result="skip", reason=f"{name} does not exist here ({summary(raised)})", absent=name)
    return skip(f"it fails in another way ({summary(raised)})")


def surroundings(chain: tuple[Raised, ...]) -> str | None:
    """What the machine lacks, if that is why `chain` was raised."""
    text = "\n".join(f"{raised.type}: {raised.message[:2000]}" for raised in chain)
    return next((cause for cause, pattern in _SURROUNDINGS.items() if re.search(pattern, text)), None)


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


def summary(raised: Raised, length: int = 200) -> str:
    first = next((line.strip() for line in raised.message.splitlines() if line.strip()), "")
    text = f"{raised.type}: {first}".rstrip(": ")
    return text if len(text) <= length else text[: length - 3] + "..."
