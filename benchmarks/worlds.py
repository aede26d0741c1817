"""False statements and missed commits over generated worlds: python benchmarks/worlds.py [--first N] [--count N]

The worlds run through the real pipeline and judge on a table. With --real, that many also run on real wheels
and git repositories, and the two answers are compared. --shrink prints the smallest form of each failure, and
--explain SEED prints one world with its report, its truth, the probes and the verdict.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
os.environ["BISECT_NO_UPSTREAM"] = "1"

from support.real_world import both_answers
from support.table import Table, play
from support.truth import FALSEHOODS, Reading, false_statements
from support.world_files import report_text
from support.worlds import World, generate, shrink

FAILURES = (*FALSEHOODS, "missed")
MOST_FALSE, LEAST_NAMED = 0.005, 0.9


def play_seed(seed: int) -> dict[str, int]:
    try:
        return play(generate(seed))
    except Exception as error:
        raise RuntimeError(f"Seed {seed} could not be played.") from error


def smallest(world: World, kind: str) -> World:
    return shrink(world, lambda each: play(each)[kind])


def disagreement(seed: int) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        real, table = both_answers(generate(seed), Path(folder))
    return None if real == table else f"seed {seed}: {real} on wheels, {table} by the table"


def explain(world: World) -> str:
    table, reading = Table(world), Reading(world, world.report)
    verdict = table.verdict()
    lines = [repr(world), "", report_text(world), "Truth (what a run shows, and whether the bug is there):"]
    lines += [f"  {version} {commit} {world.truth(commit)}" for version, commit in world.releases.items()]
    lines += [
        f"  {each}: {reading.boundary(each)} {reading.causes(each)}" for each in ("regression", "fixed")
    ]
    lines.append("Probes:")
    shown = {"packages", "wheels", "pins", "functions", "reverted", "applied", "traced", "as_of", "reason"}
    lines += [
        f"  {each.stage} {each.via} {each.result} {each.model_dump(include=shown, exclude_defaults=True)}"
        for each in verdict.probes
    ]
    lines.append(verdict.but(probes=(), tried=()).model_dump_json(exclude_defaults=True, indent=1))
    lines.append(f"False: {list(false_statements(world, verdict, table.commit_of))}")
    text = "\n".join(lines)
    for commit_hash, commit in table.by_hash.items():
        text = text.replace(commit_hash, commit.name)
    return text


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / max(whole, 1):.2%})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--jobs", type=int, help="processes (default: one for each core)")
    parser.add_argument("--real", type=int, default=0)
    parser.add_argument("--shrink", action="store_true")
    parser.add_argument("--explain", type=int, metavar="SEED", help="with --shrink, its smallest form")
    options = parser.parse_args()
    if options.explain is not None:
        world, counts = generate(options.explain), play_seed(options.explain)
        kind = next((kind for kind in FAILURES if counts[kind]), None)
        print(explain(smallest(world, kind) if kind and options.shrink else world))
        return int(bool(kind))
    seeds, total = range(options.first, options.first + options.count), Counter[str]()
    with ProcessPoolExecutor(options.jobs) as pool:
        for seed, counts in zip(seeds, pool.map(play_seed, seeds, chunksize=20), strict=True):
            total.update({name: int(count) for name, count in counts.items()})
            if kinds := [kind for kind in FAILURES if counts[kind]]:
                world = smallest(generate(seed), kinds[0]) if options.shrink else ""
                print(f"seed {seed}: {', '.join(kinds)} {world}", flush=True)
        compared = list(pool.map(disagreement, seeds[: options.real]))
    named = total["due"] - total["missed"]
    print(*filter(None, compared), f"{len(seeds)} worlds: {dict(total)}", sep="\n")
    print("False statements:", ", ".join(f"{kind} {total[kind]}" for kind in FALSEHOODS))
    print(f"Verdicts with a false statement: {share(total['false'], len(seeds))}. The target is under 0.5%.")
    print(f"Due commits that are named: {share(named, total['due'])}. The target is at least 90%.")
    print(f"Worlds with a culprit, due or not: {share(total['with a culprit'], len(seeds))}.")
    print(f"Those in which it is named: {share(total['culprit named'], total['with a culprit'])}.")
    print(
        f"Guilty dependencies blamed: {share(total['dependency blamed'], total['caused by a dependency'])}."
    )
    if compared:
        print(f"Real wheels gave the table's answer: {share(compared.count(None), len(compared))}.")
    return int(total["false"] >= MOST_FALSE * len(seeds) or named < LEAST_NAMED * total["due"])


if __name__ == "__main__":
    sys.exit(main())
