"""A lock of 1,000 pins against one of 100: python benchmarks/pins.py [REPEATS]

Each is resolved, downloaded from an index on loopback and installed, in an empty cache.
"""

import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.toy import PYTHON, day_of, toy_world
from torchbisect.core.probe import Candidate, Source
from torchbisect.session.services import Services

FEW, MANY, TARGET = 100, 1000, 12


def install(pins: int) -> float:
    """The seconds until the environment is ready."""
    with tempfile.TemporaryDirectory() as folder, toy_world(Path(folder)) as world, ExitStack() as held:
        names = [f"pinned{number}" for number in range(pins)]
        for name in ("toylib", *names):
            world.module(name, "1.0", 0)
        candidate = Candidate(
            python=PYTHON,
            sources=(Source(package="toylib", version="1.0"),),
            as_of=day_of(1),
            locked=tuple(f"{name}==1.0" for name in names),
        )
        start = time.monotonic()
        services = Services(
            world.options(), held, fetched=False, stop=threading.Event(), notify=print, note=print
        )
        environment = held.enter_context(services.store.hold(candidate)).environment
        seconds = time.monotonic() - start
        assert all((environment.site_packages / name).is_dir() for name in names)
        return seconds


def main() -> None:
    pairs = [(install(FEW), install(MANY)) for _ in range(int(sys.argv[1]) if sys.argv[1:] else 3)]
    few, many = map(median, zip(*pairs, strict=True))
    ratio = median(large / small for small, large in pairs)
    print("| Work | torchbisect | Baseline | Result | Target |\n|---|---|---|---|---|")
    print(
        f"| a lock of {MANY:,} pins against one of {FEW} | {many:.1f} s | {few:.1f} s | {ratio:.1f}x as long "
        f"| {TARGET}x: {'met' if ratio <= TARGET else 'missed'} |"
    )


if __name__ == "__main__":
    main()
