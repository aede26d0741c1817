"""Timing whole commands, and the table's rows."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

HEADER = "| Work | torchbisect | Baseline | Result | Target |\n|---|---|---|---|---|"


@dataclass(frozen=True)
class Timed:
    verdict: dict[str, Any]
    seconds: float
    peak_bytes: int
    """Of the `bisect` process, or of a process that it waited for if that was larger."""


def bisect(*words: object) -> Timed:
    command = [sys.executable, "-m", "torchbisect", "run", *map(str, words), "--json"]
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return Timed(json.loads(output), time.monotonic() - start, usage.ru_maxrss * 1024)


def quietly(*words: object, folder: Path | None = None, check: bool = True) -> int:
    return subprocess.run(list(map(str, words)), cwd=folder, capture_output=True, check=check).returncode


def journalled(cache: Path) -> int:
    return sum(path.read_text().count("\n") for path in cache.glob("v1/journals/*"))


def spread(values: Sequence[float], unit: str, digits: int = 1) -> str:
    """The median, then the least and the most."""
    ends = f" ({min(values):.{digits}f} to {max(values):.{digits}f})" if len(values) > 1 else ""
    return f"{median(values):.{digits}f}{unit}{ends}"


def faster(work: str, ours: Sequence[float], baseline: Sequence[float], target: float) -> str:
    ratios = [theirs / mine for mine, theirs in zip(ours, baseline, strict=True)]
    result = f"{spread(ratios, 'x', 2)} faster"
    return row(
        work, spread(ours, " s"), spread(baseline, " s"), result, f"{target}x", median(ratios) >= target
    )


def overhead(work: str, ours: Sequence[float], baseline: Sequence[float], target: float) -> str:
    ratios = [mine / theirs for mine, theirs in zip(ours, baseline, strict=True)]
    result = f"{spread(ratios, 'x', 2)} as long"
    return row(
        work, spread(ours, " s"), spread(baseline, " s"), result, f"{target}x", median(ratios) <= target
    )


def row(work: str, ours: str, baseline: str, result: str, target: str, met: bool) -> str:
    return f"| {work} | {ours} | {baseline} | {result} | {target}: {'met' if met else 'missed'} |"
