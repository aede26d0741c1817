"""The reports of a sweep, from a folder or a repository's open issues, and the comments that it may leave."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from github.Issue import Issue

from torchbisect.core.errors import BadInput, BisectError, Fault
from torchbisect.profiles import Profiles
from torchbisect.render import markdown
from torchbisect.report import Report, follow_links, read_source, read_thread
from torchbisect.report.sources.github import (
    SWEEP_MARK,
    Listed,
    RateLimited,
    connected,
    fetch_comments,
    list_issues,
    patiently,
)
from torchbisect.report.sources.saved import Thread
from torchbisect.sweep import Row

MOST_REPORTS = 1000
_SUFFIXES = (".md", ".markdown", ".txt", ".py", ".ipynb", ".json", "")
_REPOSITORY = re.compile(r"[\w-][\w.-]*/[\w-][\w.-]*")


def is_repository(place: str) -> bool:
    return not Path(place).exists() and bool(_REPOSITORY.fullmatch(place))


def sources_in(
    place: str, labels: Sequence[str], notify: Callable[[str], None], *, upstream: bool
) -> dict[str, Callable[[Profiles], Report]]:
    """Each source with the way to read it. An issue counts if it has every one of `labels`."""
    found: dict[str, Callable[[Profiles], Report]]
    if is_repository(place):
        issues = _Issues(place, notify, upstream)
        listed = list_issues(place, labels, MOST_REPORTS + 1, notify, upstream=upstream)
        found = {f"{place}#{each.number}": partial(issues.read, each) for each in listed}
    elif Path(place).is_dir():
        files = [
            each for each in sorted(Path(place).iterdir()) if each.is_file() and not each.name.startswith(".")
        ]
        names = (str(each) for each in files if each.suffix.lower() in _SUFFIXES)
        found = {name: partial(read_source, name, upstream=upstream, network=False) for name in names}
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


class _Issues:
    """Reads a repository's listed issues, and asks for no more comments once the rate limit has refused some."""

    def __init__(self, repository: str, notify: Callable[[str], None], upstream: bool) -> None:
        self._fetch = partial(fetch_comments, repository, notify=notify, upstream=upstream)
        self._refusal: RateLimited | None = None

    def read(self, listed: Listed, profiles: Profiles) -> Report:
        title, posts, day = self._thread(listed) if listed.has_comments else listed.thread
        return read_thread(title, posts, profiles, day=day).but(fetched=True)

    def _thread(self, listed: Listed) -> Thread:
        if self._refusal:
            raise self._refusal
        try:
            return self._fetch(listed)
        except RateLimited as refusal:
            self._refusal = refusal
            raise


def read_reports(
    sources: Mapping[str, Callable[[Profiles], Report]], profiles: Profiles, *, upstream: bool
) -> Iterator[tuple[str, Report | BisectError]]:
    for source, read in sources.items():
        # JSON cannot hold a file name that is not UTF-8.
        name = os.fsencode(source).decode(errors="backslashreplace")
        try:
            yield name, follow_links(read(profiles), profiles, upstream=upstream)
        except BisectError as error:
            yield name, (Fault if isinstance(error, Fault) else BadInput)(str(error).replace(source, name))


def comment_on_fixed(
    rows: Sequence[Row], most: int, notify: Callable[[str], None], *, upstream: bool
) -> None:
    """One comment for each fixed issue that has had none from a sweep, and at most `most` in all."""
    for row in (each for each in rows if each.state == "fixed" and not each.verdict.stopped):
        repository, _, number = row.source.partition("#")
        try:
            with connected("", f"issue {row.source}", upstream=upstream) as client:
                issue = client.get_repo(repository).get_issue(int(number))
                if not patiently(partial(_may_be_told, issue), notify):
                    continue
                if most <= 0:
                    notify(f"{row.source} is fixed too, but the cap on comments is reached.")
                    continue
                # A request that fails may still have got through, so it counts and is never repeated.
                most -= 1
                issue.create_comment(f"{markdown(row.verdict, limit=60_000)}\n{SWEEP_MARK}")
                notify(f"Commented on {row.source}.")
        except RateLimited as error:
            notify(f"{row.source} and the issues after it got no comment. {error}")
            return
        except BisectError as error:
            notify(f"{row.source} got no comment. {error}")


def _may_be_told(issue: Issue) -> bool:
    is_open = issue.state == "open" and not issue.locked
    return is_open and not any(SWEEP_MARK in (each.body or "") for each in issue.get_comments())
