"""How many of a folder's reports reproduce on a release: python benchmarks/reports.py FOLDER [FLAGS]

Each report is run until it shows its failure, or has been tried in every way. The table gives what counted as the
failure, so that a reader can check it against the report: only a reader can tell a false reproduction.

With --model and --model-url, the model is asked only about the reports that the rules miss, so one run gives both
counts: "reproduced" are the rules' own, and "by-model" is the gain.
"""

import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

import click

from torchbisect.cli.flags import CACHE, MACHINE, PROBING, SEARCH, flags, given, only
from torchbisect.core.errors import BadInput
from torchbisect.engine import Control, investigate
from torchbisect.options import Options, parse_options
from torchbisect.profiles import Profiles
from torchbisect.report.sources.loading import read_source
from torchbisect.verdict import Verdict


def attempt(path: Path, options: Options, verdicts: Path | None) -> tuple[str, str, str]:
    """The outcome, the version, and the failure or the reason for none."""
    stop = threading.Event()

    def watch(so_far: Verdict) -> None:
        if so_far.matched:
            stop.set()

    try:
        report = read_source(str(path), Profiles(options.profile), upstream=False, network=False)
        verdict = investigate(report, options, Control(stop=stop, on_progress=watch)).verdict
    except BadInput as error:
        return "refused", "", str(error)
    if verdicts:
        verdicts.mkdir(parents=True, exist_ok=True)
        (verdicts / f"{path.stem}.json").write_text(verdict.to_json())
    if verdict.reproduced:
        return (
            "by-model" if verdict.model else "reproduced",
            " ".join(verdict.reported.values()),
            verdict.matched or "",
        )
    tried = " ".join(f"{mark.version}:{mark.result}" for mark in verdict.tried)
    why = verdict.matched or verdict.reason or verdict.stopped or "; ".join(verdict.missing)
    return "only-output" if verdict.matched else verdict.status, tried, why


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--verdicts", type=click.Path(file_okay=False, path_type=Path), help="A folder to keep them in."
)
@flags(PROBING, only(SEARCH, "--model", "--model-url"), MACHINE, CACHE)
def main(folder: Path, verdicts: Path | None, **values: Any) -> None:
    options, tally = parse_options(given(values)), Counter[str]()
    print("| Report | Outcome | Seconds | Version | Failure, or why none |\n|---|---|---|---|---|")
    for path in sorted(each for each in folder.iterdir() if each.is_file()):
        start = time.monotonic()
        outcome, version, detail = attempt(path, options, verdicts)
        tally[outcome] += 1
        detail = " ".join(detail.split())[:300].replace("|", "\\|")
        print(
            f"| {path.name} | {outcome} | {time.monotonic() - start:.0f} | {version} | {detail} |", flush=True
        )
    print(f"{tally['reproduced']} of {tally.total()} reproduced: {dict(tally)}")


if __name__ == "__main__":
    main()
