"""Scores each kind of symptom by what the script measures and by the units in its output."""

import re

from torchbisect.report.model import SymptomKind

_NUMBER = r"(?<![\w.])\d{1,9}(?:\.\d{1,20})? ?"
# The tools that a script or command uses, and the readings that they give.
_MEASUREMENTS: dict[SymptomKind, tuple[re.Pattern[str], re.Pattern[str]]] = {
    "memory": (
        re.compile(
            r"memory_(?:allocated|reserved|cached|info|usage|summary|stats)|mem_get_info|allocated_memory"
            r"|ru_maxrss|tracemalloc|virtual_memory|VmRSS|/statm|weakref\.ref|gc\.get_objects"
        ),
        re.compile(rf"{_NUMBER}[MG]i?B\b|^Killed(?:: 9)?$", re.M),
    ),
    "slow": (
        re.compile(
            r"perf_counter|\btime\.(?:time|monotonic|clock|process_time)\(|timeit|%time\b|\bTimer\(|^time "
            r"|elapsed_time|do_bench|cProfile|= time\(\)",
            re.M,
        ),
        re.compile(
            rf"{_NUMBER}(?:[mun\u00b5]?s|secs?|seconds?|min|minutes|h|\w{{1,9}}/s(?:ec)?)\b|\([mu]?s\)|^real\s",
            re.M,
        ),
    ),
    "hang": (
        re.compile(r"dump_traceback_later|py-spy dump"),
        re.compile(r"^\^C|^Thread \w{1,20} \((?:idle|active)", re.M),
    ),
    "warning": (
        re.compile(r"catch_warnings|simplefilter|-W ?error"),
        re.compile(r"^(?:\[rank\d{1,4}\]: ?)?(?:W\d{4} \d\d:|[^\n]{0,60}\bWARN(?:ING)?\b)", re.M),
    ),
}
_TOOL, _READING = 3.5, 0.7


def weigh(code: str, told: str) -> dict[SymptomKind, float]:
    """On the scale of `keywords.weigh`: a tool counts as much as a vague word in the title."""
    return {
        kind: _TOOL * bool(tool.search(code)) + _READING * min(2, len(reading.findall(told)))
        for kind, (tool, reading) in _MEASUREMENTS.items()
    }
