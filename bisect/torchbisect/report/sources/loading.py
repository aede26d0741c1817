"""Where a report comes from: a file, standard input or an issue."""

import re
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from torchbisect.core.errors import BadInput
from torchbisect.core.textfiles import decoded
from torchbisect.profiles import Profiles
from torchbisect.pycode.header import line_of_spec_table
from torchbisect.report.model import Report
from torchbisect.report.reader import read_text, read_thread, with_repro, with_script
from torchbisect.report.sources import notebooks
from torchbisect.report.text import MAX_BYTES, clean, decode

_REPOSITORY = r"(?P<repository>[\w-][\w.-]*/[\w-][\w.-]*)"
_ISSUE_URL = re.compile(
    rf"https?://(?P<host>[^/@\s]+)/{_REPOSITORY}/(?:issues|pull)/(?P<number>\d+)(?:[/?#].*)?"
)
_ISSUE_NAME = re.compile(rf"(?P<host>){_REPOSITORY}#(?P<number>\d+)")
_MOST_LINKS = 3


def read_source(source: str, profiles: Profiles, *, upstream: bool, network: bool = True) -> Report:
    """Without `network`, links in the report are not followed. An issue's address is fetched regardless."""
    issue = _ISSUE_URL.fullmatch(source) or _ISSUE_NAME.fullmatch(source)
    if issue and not _exists(source):
        from torchbisect.report.sources import (
            github,
        )  # PyGithub takes longer to import than a report to read.

        title, posts, day = github.fetch_issue(
            issue["host"], issue["repository"], int(issue["number"]), upstream=upstream
        )
        report = read_thread(title, posts, profiles, day=day).but(fetched=True)
    elif re.match(r"https?://", source):
        raise BadInput(
            f"{source} is not the address of an issue, such as https://github.com/OWNER/REPO/issues/1."
        )
    elif source.lower().endswith(".py"):
        return _script_report(_text(source), Path(source).name, profiles)
    else:
        report = read_text(_text(source), profiles)
    return follow_links(report, profiles, upstream=upstream) if network else report


def follow_links(report: Report, profiles: Profiles, *, upstream: bool) -> Report:
    """With no script in the text, take it from a linked gist or attached file."""
    if report.repros or not report.links:
        return report
    from torchbisect.report.sources import github

    failures = []
    for link in report.links[:_MOST_LINKS]:
        try:
            texts = github.fetch_scripts(link, upstream=upstream)
        except github.NotFetched as error:
            failures.append(f"the script at {link} ({error})")
            continue
        for text in texts:
            linked = read_text(_fenced(text), profiles) if len(text) < MAX_BYTES // 4 else Report()
            if linked.repros:
                repro = linked.repros[0]
                repro = repro.but(edits=(f"took the script from {link}", *repro.edits))
                return with_repro(report, repro).but(fetched=True)
            failures += linked.missing
        failures.append(f"a Python script at {link}")
    return report.but(missing=tuple(failures[:1]))


def _fenced(script: str) -> str:
    fence = "~" * 40
    return f"This fails:\n{fence}python\n{script}\n{fence}\n"


def _script_report(text: str, name: str, profiles: Profiles) -> Report:
    """A script's comments and header can say what a report would."""
    if not clean(text).strip():
        return Report(title=name, missing=("a script that shows the problem",))
    if line_of_spec_table(text):
        return with_script(Report(title=name), text, profiles)
    fence = "~" * 40
    said = read_text(f"{fence}\n{text}\n{fence}", profiles) if len(text) < MAX_BYTES // 4 else Report()
    # Stray words in comments are too weak to say what the failure is. The first run will show it.
    if not (said.symptom.raised and said.symptom.raised.message) and not said.symptom.expected:
        said = said.but(symptom=Report().symptom)
    return with_script(said.but(title=name, is_from_a_report=False, links=(), device="cpu"), text, profiles)


def _exists(source: str) -> bool:
    try:
        return Path(source).exists()
    except OSError:
        return False


def _text(source: str) -> str:
    try:
        with nullcontext(sys.stdin.buffer) if source == "-" else open(source, "rb") as file:
            return _within_the_limit(file)
    except FileNotFoundError:
        raise BadInput(
            f"There is no file {source}; give a script, a saved report, an issue's URL or OWNER/REPO#N."
        ) from None
    except OSError as error:
        raise BadInput(f"{source} cannot be read: {error.strerror}.") from None


def _within_the_limit(file: BinaryIO) -> str:
    """At most one byte more than is allowed is read, so that a huge file is refused at once."""
    data = file.read(MAX_BYTES + 1)
    if len(data) <= MAX_BYTES or not notebooks.is_notebook(decoded(data[:MAX_BYTES])):
        return decode(data)
    data += file.read(notebooks.LARGEST + 1 - len(data))
    if len(data) > notebooks.LARGEST:
        raise BadInput(
            f"The notebook is larger than {notebooks.LARGEST // 10**6} MB; clear the outputs that are plots."
        )
    return notebooks.without_plots(decoded(data))
