"""The reports of a sweep, from a folder or a repository's open issues, and the comments that it may leave."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from torchbisect.errors import BadInput, BisectError
from torchbisect.profiles import Profiles
from torchbisect.render import markdown
from torchbisect.report import Report, read_source
from torchbisect.report.sources.github import SWEEP_MARK, connected
from torchbisect.sweep import Row

MOST_REPORTS = 1000
_SUFFIXES = (".md", ".markdown", ".txt", ".py", ".ipynb", ".json", "")
_REPOSITORY = re.compile(r"[\w-][\w.-]*/[\w-][\w.-]*")


def is_repository(place: str) -> bool:
    return not Path(place).exists() and bool(_REPOSITORY.fullmatch(place))


def sources_in(
    place: str, labels: Sequence[str], notify: Callable[[str], None], *, upstream: bool
) -> list[str]:
    """An issue counts if it has every one of `labels`."""
    if is_repository(place):
        with connected("", f"folder or repository {place}", upstream=upstream) as client:
            issues = client.get_repo(place).get_issues(state="open", labels=list(labels))
            # The list holds pull requests too. Asking each entry whether it is one would cost a request.
            named = (f"{place}#{each.number}" for each in issues if "/pull/" not in each.html_url)
            found = list(islice(named, MOST_REPORTS + 1))
    elif Path(place).is_dir():
        files = [
            each for each in sorted(Path(place).iterdir()) if each.is_file() and not each.name.startswith(".")
        ]
        found = [str(each) for each in files if each.suffix.lower() in _SUFFIXES]
        if others := len(files) - len(found):
            notify(
                f"Files that are no {', '.join(_SUFFIXES[:-1])} were not taken for reports: {others} in {place}."
            )
    else:
        raise BadInput(f"{place} is neither a folder nor OWNER/REPO.")
    if len(found) > MOST_REPORTS:
        raise BadInput(
            f"{place} has more than {MOST_REPORTS} reports: sweep a part of it, by --label or by folder."
        )
    return found


def read_reports(
    sources: Sequence[str], profiles: Profiles, *, upstream: bool
) -> Iterator[tuple[str, Report | BisectError]]:
    for source in sources:
        # JSON cannot hold a file name that is not UTF-8.
        name = os.fsencode(source).decode(errors="backslashreplace")
        try:
            yield name, read_source(source, profiles, upstream=upstream)
        except BisectError as error:
            yield name, BadInput(str(error).replace(source, name))


def comment_on_fixed(
    rows: Sequence[Row], most: int, notify: Callable[[str], None], *, upstream: bool
) -> None:
    """One comment for each fixed issue that has had none from a sweep, and at most `most` in all."""
    for row in (each for each in rows if each.state == "fixed" and not each.verdict.stopped):
        repository, _, number = row.source.partition("#")
        try:
            with connected("", f"issue {row.source}", upstream=upstream) as client:
                issue = client.get_repo(repository).get_issue(int(number))
                if (
                    issue.locked
                    or issue.state != "open"
                    or any(SWEEP_MARK in (each.body or "") for each in issue.get_comments())
                ):
                    continue
                if most <= 0:
                    notify(f"{row.source} is fixed too, but the cap on comments is reached.")
                    continue
                # A request that fails may still have got through, so it counts and is never repeated.
                most -= 1
                issue.create_comment(f"{markdown(row.verdict, limit=60_000)}\n{SWEEP_MARK}")
                notify(f"Commented on {row.source}.")
        except BisectError as error:
            notify(f"{row.source} got no comment. {error}")
