"""From two torch releases to the commit: python benchmarks/torch_commits.py CLONE [FOLDER...] [--cache-dir DIR]

Each folder holds a report and its answer, or more such folders. The default is `torch-commits`, beside this file.
Runs are in Docker and replay nothing. Wheels are fetched before the clock starts.
"""

import argparse
import json
import os
import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent / "speed"))
os.environ["BISECT_NO_UPSTREAM"] = "1"

from timing import Timed, bisect, quietly


def outcome(answer: dict[str, Any], verdict: dict[str, Any]) -> str:
    findings = [each for each in verdict["findings"] if each["change"] == answer["change"]]
    if named := {each["commit"] for each in findings if each["commit"]}:
        return "right" if named == {answer["commit"]} else "wrong"
    return "likely" if any(each["likely"] == answer["commit"] for each in findings) else "short"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("folders", nargs="*", type=Path, default=[Path(__file__).parent / "torch-commits"])
    parser.add_argument("--cache-dir", type=Path)
    parser.add_argument("--budget", default="30m", help="for each case")
    parser.add_argument("--keep", type=Path, help="a folder for the verdicts")
    options = parser.parse_args()
    flags = ["--sandbox=docker", *([f"--cache-dir={options.cache_dir}"] if options.cache_dir else [])]
    outcomes, by_kind, fetched = Counter[str](), defaultdict[str, list[Timed]](list), set[str]()
    print("| Case | Culprit | Outcome | Minutes | Probes | Peak MB |\n|---|---|---|---|---|---|", flush=True)
    for path in sorted(each for folder in options.folders for each in folder.rglob("expected.json")):
        expected, report = json.loads(path.read_text()), path.with_name("issue.md")
        (answer,) = expected["findings"]
        for version in set(answer["releases"]) - fetched:
            on = f"--on=torch=={version}"
            quietly(sys.executable, "-m", "torchbisect", "try", report, on, *flags, check=False)
            fetched.add(version)
        search = [f"--repo=torch={options.clone}", "--compile=files", "--fresh", f"--budget={options.budget}"]
        timed = bisect(report, *expected["args"], *search, *flags)
        if options.keep:
            (options.keep / f"{path.parent.name}.json").write_text(json.dumps(timed.verdict))
        kind = expected["culprit"] + ", compiled" * ("torch.compile" in report.read_text())
        outcomes[result := outcome(answer, timed.verdict)] += 1
        by_kind[kind].append(timed)
        figures = f"{timed.seconds / 60:.1f} | {len(timed.verdict['probes'])} | {timed.peak_bytes / 1e6:.0f}"
        print(f"| {path.parent.name} | {kind} | {result} | {figures} |", flush=True)
    print(dict(outcomes))
    for kind, runs in by_kind.items():
        minutes = median(each.seconds for each in runs) / 60
        probes = median(len(each.verdict["probes"]) for each in runs)
        print(f"{kind}: a median of {minutes:.1f} minutes and {probes:g} probes, over {len(runs)}")
    return int(bool(outcomes["wrong"]))


if __name__ == "__main__":
    sys.exit(main())
