"""Why a run that did not show the reported failure still does not count as a pass."""

import re

from torchbisect.core.probe import Run
from torchbisect.core.values import Raised
from torchbisect.judge.exceptions import absent_api, missing_file, missing_name, summary
from torchbisect.judge.judgement import Judgement, ReasonCode, skip
from torchbisect.judge.wording import as_reported, root_summary, unwrapped

_LIMITS: dict[ReasonCode, str] = {
    "timeout": "it ran out of time",
    "memory": "it was killed for using too much memory",
    "output": "it printed too much",
    "processes": "it started too many processes",
    "disk": "it filled its disk",
    "device": "the device does not work in this environment",
    "unavailable": "it cannot be installed",
}
_NEEDS: dict[ReasonCode, tuple[str, str]] = {
    "needs-download": (
        "it needs a download",
        r"URLError|gaierror|ConnectionError|MaxRetryError|name resolution|Name or service not known"
        r"|Network is unreachable|couldn't connect to|HTTP Error [45]\d\d|[45]\d\d Client Error|Client error '4\d\d"
        r"|(?:Entry|Repository|Revision)NotFoundError|GatedRepoError",
    ),
    "needs-gpu": (
        "it needs a GPU",
        r"no NVIDIA driver|not compiled with CUDA|No CUDA GPUs|no kernel image|no CUDA-capable device"
        r"|driver (version )?(on your system )?is (too old|insufficient)|invalid device ordinal",
    ),
    "disk": ("the disk is full", r"No space left on device|Disk quota exceeded"),
    "needs-compiler": (
        "it needs a C++ compiler",
        r"InvalidCxxCompiler|No working C\+\+ compiler|Failed to find C compiler"
        r"|No such file or directory: '(?:[gc]\+\+|g?cc|clang(?:\+\+)?|nvcc)'|'which', 'c\+\+'",
    ),
    "missing-program": (
        "it needs a program that is not installed",
        r"command not found|\bsh: (?:\d+: )?\S+: not found|Ninja is required|ExecutableNotFound",
    ),
}
_OUT_OF_MEMORY = re.compile(r"\bMemoryError|OutOfMemoryError|out of memory|[Cc]an(?:'t|not) allocate memory")
# What pytest and unittest print when no test ran, with the line that says why first.
_NO_TESTS = (
    r"^ERROR: (?:file (?:or directory )?not found|not found|found no collectors)\b.*",
    r"^(?:pytest|py\.test|__main__\.py|python -m pytest): error: .*",
    r"^\w+ while loading conftest .*",
    r"(?<=_ )ERROR collecting \S+",
    r"\b\d+ errors? during collection",
    r"\bno tests ran(?= in \d)|^NO TESTS RAN|^Ran 0 tests",
)
_ALL_SKIPPED = re.compile(
    r"^=* ?\d+ (skipped|deselected)(?!.*(?:passed|failed|error)).* in [\d.]+ ?s"
    r"|^Ran (\d+) tests? .*\s+OK \(skipped=\2\)",
    re.M,
)


def obstacle(run: Run) -> Judgement | None:
    """A skip, unless the run went cleanly to its end."""
    for code, reason in _LIMITS.items():
        if run.ending == code:
            return skip(code, run.detail.rstrip(".") or reason)
    if run.signal and not run.raised:
        return skip("other-failure", f"it was killed by {run.signal}")
    untested = no_tests(run)
    if run.raised and run.exit_code != 0:
        failure = other_failure(run.raised)
        return untested if untested and failure.code == "other-failure" else failure
    if untested or run.exit_code == 0:
        return untested
    last = _last_line(run)[:200]
    reason = f"it exited with status {run.exit_code}" + (f": {last}" if last else "")
    if lack := _lack_at_exit(run):
        return skip(lack, reason)
    return skip("missing-module" if "No module named" in last else "other-failure", reason)


def is_setup_fault(run: Run, stated: Raised | None) -> bool:
    """Whether the run lacked something that the user can supply with the same script and versions.

    The error that the report states is the failure under study, whatever it says.
    """
    if run.ending != "exit":
        return run.ending in ("memory", "disk", "device")
    chains = [chain for chain in (run.raised, *((each,) for each in run.caught)) if chain]
    if stated and any(as_reported(stated, chain) for chain in chains):
        return False
    if any(lacking(chain) or is_out_of_memory(chain) for chain in chains):
        return True
    return not run.raised and run.exit_code != 0 and _lack_at_exit(run) is not None


def other_failure(chain: tuple[Raised, ...]) -> Judgement:
    raised = chain[0]
    if lack := lacking(chain):
        return lack
    module = next((each for each in unwrapped(chain) if each.type == "ModuleNotFoundError"), None)
    if name := absent_api(raised):
        whole_package = raised.type == "ModuleNotFoundError" and "." not in name
        reason = f"{name} does not exist here ({summary(raised)})"
        return skip("missing-module" if whole_package else "absent-api", reason).but(absent=name)
    if module and missing_name(module):
        return skip("missing-module", f"it needs a module that is not installed ({summary(module)})")
    return skip("other-failure", f"it fails in another way ({root_summary(chain)})")


def lacking(chain: tuple[Raised, ...]) -> Judgement | None:
    """A skip that says what the machine lacks, if that is why `chain` was raised."""
    text = "\n".join(f"{raised.type}: {raised.message[:2000]}" for raised in chain)
    for code, (reason, pattern) in _NEEDS.items():
        if re.search(pattern, text):
            return skip(code, f"{reason} ({summary(chain[0])})")
    for raised in reversed(unwrapped(chain)):
        if (name := missing_file(raised)) is None:
            continue
        if raised.frames and raised.frames[-1].function == "_execute_child":
            return skip("missing-program", f"it cannot start the program {name} ({summary(raised)})")
        return skip("missing-file", f"it cannot open {name or 'a file'} ({summary(raised)})")
    return None


def is_out_of_memory(chain: tuple[Raised, ...]) -> bool:
    return any(_OUT_OF_MEMORY.search(summary(raised, 400)) for raised in unwrapped(chain))


def no_tests(run: Run) -> Judgement | None:
    """A skip if a test runner ended without running a test."""
    text = f"{run.stdout[-20_000:]}\n{run.stderr[-20_000:]}"
    found = next(filter(None, (re.search(pattern, text, re.M) for pattern in _NO_TESTS)), None)
    # Status 1 means that tests ran and failed.
    if found and run.exit_code in (0, 2, 4, 5):
        why = "; ".join([found[0][:200], *map(summary, run.raised[:1])])
        return skip("missing-file" if why.startswith("ERROR: file") else "no-tests", f"no test ran ({why})")
    return skip("no-tests", "its tests were all skipped") if _ALL_SKIPPED.search(text) else None


def _lack_at_exit(run: Run) -> ReasonCode | None:
    """What a command lacked, going by its status and its last line, when it left no exception."""
    # 126 and 127 are the shell's own, for a command that it cannot start.
    if run.exit_code in (126, 127):
        return "missing-program"
    lack = no_tests(run) or lacking((Raised(type="", message=_last_line(run)),))
    return lack.code if lack and lack.code and lack.code != "no-tests" else None


def _last_line(run: Run) -> str:
    return (run.stderr.strip() or run.stdout.strip()).rpartition("\n")[2]
