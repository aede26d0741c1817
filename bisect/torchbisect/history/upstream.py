"""A package's repository, as its wheel's metadata names it. Whoever published the wheel wrote that."""

import re
from collections.abc import Sequence
from email.parser import HeaderParser
from fnmatch import fnmatchcase

DEFAULT_HOSTS = ("github.com", "gitlab.com", "codeberg.org")
# The labels that mean the source, the surest first. A tracker's or a home page's address often begins with it.
_LABELS = (
    "source",
    "sourcecode",
    "repository",
    "code",
    "github",
    "homepage",
    "issues",
    "bugtracker",
    "tracker",
)
_ADDRESS = re.compile(r"(https?://[a-z0-9.-]+(?::\d+)?)/(\w[\w.-]*/\w[\w.-]*)(?:[/#?].*)?", re.ASCII)


def repository_in(metadata: str, hosts: Sequence[str]) -> str | None:
    """`hosts` are those that downloads may come from, if the user has named any."""
    fields = HeaderParser().parsestr(metadata)
    rows = [each.partition(",")[::2] for each in map(str, fields.get_all("Project-URL", []))]
    urls = {re.sub(r"[\W_]", "", label.lower()): url for label, url in rows}
    urls.setdefault("homepage", str(fields.get("Home-page", "")))
    allowed = [(each if "://" in each else f"https://{each}").rstrip("/") for each in hosts or DEFAULT_HOSTS]
    for label in _LABELS:
        found = _ADDRESS.fullmatch(urls.get(label, "").strip())
        if found and any(fnmatchcase(found[1], each) for each in allowed):
            return f"{found[1]}/{found[2]}"
    return None
