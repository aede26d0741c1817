"""From two recent torch releases to the function, with no clone: python benchmarks/recent.py [FOLDER...]

Each folder holds a report and its answer, or more such folders. The default is `recent`, beside this file.
Flags that this does not know go to `bisect run`. An answer's function is one in which an edit flips the result.
"""

import argparse
import json
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent / "speed"))
os.environ["BISECT_NO_UPSTREAM"] = "1"

from timing import bisect


def outcomes(answer: dict[str, Any], verdict: dict[str, Any]) -> tuple[str, str]:
    """For the releases and for the code."""
    finding = next((each for each in verdict["findings"] if each["change"] == answer["change"]), None)
    if not finding:
        return "short", "short"
    releases = (
        "right" if (finding["package"], finding["releases"]) == ("torch", answer["releases"]) else "wrong"
    )
    names = [each["name"] for each in finding["changes"] if each["path"] == answer["path"]]
    if answer["function"] in names:
        return releases, "function"
    return releases, "file" if names else "wrong" if finding["changes"] else "short"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[Path(__file__).parent / "recent"])
    parser.add_argument("--keep", type=Path, help="a folder for the verdicts")
    options, flags = parser.parse_known_args()
    releases, code = Counter[str](), Counter[str]()
    print(
        "| Case | Releases | Code | Lines shown | Swaps | Probes | Minutes |\n|---|---|---|---|---|---|---|"
    )
    for path in sorted(each for folder in options.folders for each in folder.rglob("expected.json")):
        answer = json.loads(path.read_text())
        timed = bisect(path.with_name("issue.md"), *answer["args"], *flags)
        if options.keep:
            (options.keep / f"{path.parent.name}.json").write_text(json.dumps(timed.verdict))
        found, probes = outcomes(answer, timed.verdict), timed.verdict["probes"]
        releases[found[0]] += 1
        code[found[1]] += 1
        lines = sum(each["diff"].count("\n") for one in timed.verdict["findings"] for each in one["changes"])
        figures = (
            lines,
            sum(bool(each["functions"]) for each in probes),
            len(probes),
            f"{timed.seconds / 60:.1f}",
        )
        print(f"| {' | '.join(map(str, (path.parent.name, *found, *figures)))} |", flush=True)
    print(f"Releases: {dict(releases)}. Code: {dict(code)}.")
    return int(bool(releases["wrong"] or code["wrong"]))


if __name__ == "__main__":
    sys.exit(main())
