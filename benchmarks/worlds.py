"""Wrong and missed commits over generated worlds: python benchmarks/worlds.py [--first N] [--count N] [--real N]

The worlds run through the real pipeline and judge on a table. With --real, that many also run on real wheels
and git repositories, and the two answers are compared. --shrink prints the smallest form of each failure.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
os.environ["BISECT_NO_UPSTREAM"] = "1"

from support.real_world import both_answers
from support.table import play
from support.worlds import generate, shrink

FAILURES = ("wrong", "false fixes", "missed")


def play_seed(seed: int) -> dict[str, int]:
    return play(generate(seed))


def disagreement(seed: int) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        real, table = both_answers(replace(generate(seed), failure_rate=1.0, builds=False), Path(folder))
    return None if real == table else f"seed {seed}: {real} on wheels, {table} by the table"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--real", type=int, default=0)
    parser.add_argument("--shrink", action="store_true")
    options = parser.parse_args()
    seeds, total = range(options.first, options.first + options.count), Counter[str]()
    with ProcessPoolExecutor() as pool:
        for seed, counts in zip(seeds, pool.map(play_seed, seeds, chunksize=20), strict=True):
            total.update({name: int(count) for name, count in counts.items()})
            for kind in (kind for kind in FAILURES if counts[kind]):
                world = (
                    shrink(generate(seed), lambda each, kind=kind: play(each)[kind]) if options.shrink else ""
                )
                print(f"seed {seed}: {kind} {world}", flush=True)
        differing = list(filter(None, pool.map(disagreement, seeds[: options.real])))
    wrong, named = total["wrong"] / max(total["named"], 1), 1 - total["missed"] / max(total["due"], 1)
    print(*differing, f"{len(seeds)} worlds: {dict(total)}", sep="\n")
    print(f"{wrong:.2%} of the commits named are wrong (under 0.5% is the target).")
    print(f"{named:.1%} of the testable, deterministic Python culprits are named (at least 95%).")
    if options.real:
        print(
            f"On real wheels, {options.real - len(differing)} of {options.real} worlds gave the table's answer."
        )
    return int(wrong >= 0.005 or named < 0.95)


if __name__ == "__main__":
    sys.exit(main())
