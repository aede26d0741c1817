"""What a warm start saves an Inductor probe on real torch: python benchmarks/inductor.py

A `cold` probe has bytecode and nothing else prepared. Each time is that of a whole probe, with its container and
its environment but no download. The CPU seconds are the script's and its compilers', without any preparation.
The rows for first probes hold only if the cache has never prepared these releases, which is so by default.
"""

import argparse
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from statistics import median

from torchbisect.core.probe import SCRIPT, Candidate, Probe, Source, Step, Symbol
from torchbisect.options import Options, with_environment
from torchbisect.runners.local import LocalRunner
from torchbisect.session.services import Services

# One kernel for the forward pass and one for the backward.
REPRO = """\
import os, torch
x = torch.linspace(0, 1, 32, requires_grad=True)
torch.compile(lambda x: (x.sin() * 2).sum())(x).backward()
torch.testing.assert_close(x.grad, 2 * x.detach().cos())
print(sum(os.times()[:4]))
"""
FUNCTIONS = ("ceildiv", "unique", "sympy_product", "is_welford_reduction", "get_kernel_metadata")
TARGET = 0.25


def probe(source: Source, *, cold: bool = False) -> Probe:
    candidate = Candidate(python="3.11", sources=(source,), as_of=date.today())
    return Probe(steps=(Step(candidate=candidate),), files={SCRIPT: REPRO}, timeout=900, cold=cold)


def timed(runner: LocalRunner, *probes: Probe) -> tuple[float, float]:
    """The seconds until all have ended, and their CPU seconds."""
    start = time.monotonic()
    runs = [run for _, run in runner.run(probes)]
    seconds = time.monotonic() - start
    assert all(run.exit_code == 0 for run in runs), runs
    return seconds, sum(float(run.stdout) for run in runs)


def rows(services: Services, first: str, other: str, repeats: int) -> Iterator[str]:
    runner = LocalRunner(services)
    one, another = (Source(package="torch", version=version) for version in (first, other))
    for source in (one, another):
        with services.store.hold(probe(source).steps[0].candidate):
            continue
    swaps = [
        one.but(via="function", python_from=other, swapped=(Symbol("torch/_inductor/utils.py", name),))
        for name in FUNCTIONS[:repeats]
    ]
    times = {"the first on this machine": [timed(runner, probe(one))]}
    for swap in swaps:
        for work, probes in {
            "cold": [probe(one, cold=True)],
            "a later one": [probe(one)],
            "the first with a swapped function": [probe(swap)],
            "two later ones side by side": [probe(one), probe(swap)],
        }.items():
            times.setdefault(work, []).append(timed(runner, *probes))
    for place in ("first", "second", "third"):
        times[f"the {place} on another release"] = [timed(runner, probe(another))]
    shares = {}
    cold_seconds, cold_cpu = map(median, zip(*times["cold"], strict=True))
    yield "| Inductor probe | Seconds | Of cold | CPU seconds | Of cold |\n|---|---|---|---|---|"
    for work, samples in times.items():
        seconds, cpu = map(median, zip(*samples, strict=True))
        shares[work] = seconds / cold_seconds
        yield f"| {work} | {seconds:.1f} | {shares[work]:.0%} | {cpu:.1f} | {cpu / cold_cpu:.0%} |"
    yield f"\nA later probe in {TARGET:.0%} of the time: {'met' if shares['a later one'] <= TARGET else 'missed'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--releases", nargs=2, default=["2.12.0", "2.11.0"])
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, len(FUNCTIONS) + 1))
    parser.add_argument("--sandbox", default="docker", choices=["docker", "none"])
    parser.add_argument("--cache-dir", type=Path, help="default: an empty one, which takes 4 GB")
    parser.add_argument("--cache-size", type=int, metavar="BYTES")
    given = parser.parse_args()
    with ExitStack() as held:
        folder = given.cache_dir or Path(held.enter_context(tempfile.TemporaryDirectory()))
        options = Options(
            sandbox=given.sandbox, cache_dir=folder, cache_size=given.cache_size, jobs=2, no_upstream=True
        )
        services = Services(
            with_environment(options), held, fetched=False, stop=threading.Event(), notify=print, note=print
        )
        for row in rows(services, *given.releases, given.repeats):
            print(row, flush=True)


if __name__ == "__main__":
    main()
