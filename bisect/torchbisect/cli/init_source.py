"""Which repository and ref a workflow must name to get this Action."""

import json
import re
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from torchbisect.core.errors import BadInput
from torchbisect.history.git import Git

_REPOSITORY = r"([A-Za-z0-9][\w-]*/\w[\w.-]*?)(?:\.git)?"
_REF = r"(\w[\w.+/-]*)"
_REMOTE = re.compile(rf"(?:[\w+]+://)?(?:[^/]*@)?([\w.-]+)(?::\d+)?[:/]{_REPOSITORY}/?", re.ASCII)
_DOWNLOAD = re.compile(
    rf"(.+?)/(?:archive/(?:refs/\w+/)?{_REF}\.(?:zip|tar\.gz)|releases/download/{_REF}/[^/]+)", re.ASCII
)
_GIVEN = re.compile(rf"(?:(?:git\+)?https://[\w.-]+/)?{_REPOSITORY}@{_REF}", re.ASCII)


class Action(NamedTuple):
    repository: str
    ref: str

    def __str__(self) -> str:
        return f"{self.repository}@{self.ref}"

    @property
    def is_fixed(self) -> bool:
        return bool(re.fullmatch(r"[0-9a-f]{40}", self.ref))


def given_action(text: str) -> Action:
    if not (found := _GIVEN.fullmatch(text.strip())):
        raise BadInput(
            f"--action cannot be {text!r}: give torchbisect's repository on GitHub, then @ and a commit or tag."
        )
    if re.fullmatch(r"[0-9a-f]{7,39}", found[2]):
        raise BadInput(f"GitHub does not run an Action at a short hash: write all of {found[2]} in --action.")
    return Action(found[1], found[2])


def installed_action(project: Path) -> Action:
    """From the record of where this package came from, which installers keep under PEP 610."""
    try:
        origin = json.loads(distribution("torchbisect").read_text("direct_url.json") or "{}")
    except PackageNotFoundError:
        origin = {}
    url, ref = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    if download := _DOWNLOAD.fullmatch(url):
        url, ref = download[1], download[2] or download[3]
    elif url.startswith("file:") and "archive_info" not in origin:
        url, ref = _published(Path(url2pathname(urlsplit(url).path)), ref or "HEAD")
    elif not ref:
        raise _unknown("was installed from a wheel or an index")
    # On GitHub Enterprise, the Action is a mirror on the project's own server.
    own = _REMOTE.fullmatch(_origin(project))
    remote = _REMOTE.fullmatch(url)
    if not remote or remote[1].lower() not in ("github.com", own and own[1].lower()):
        raise _unknown("was installed from a repository that is not on GitHub")
    return Action(remote[2], ref)


def _published(checkout: Path, ref: str) -> tuple[str, str]:
    git, url = Git(checkout / ".git"), _origin(checkout)
    if not url:
        raise _unknown(f"was installed from {checkout}, which has no remote named origin")
    if _REMOTE.fullmatch(url) and not git.maybe("for-each-ref", f"--contains={ref}", "refs/remotes/origin"):
        raise _unknown(f"was installed from {checkout}, at a commit that has not been pushed")
    return url, git.text("rev-parse", ref)


def _origin(checkout: Path) -> str:
    return Git(checkout / ".git").maybe("config", "remote.origin.url") or ""


def _unknown(why: str) -> BadInput:
    return BadInput(
        f"This copy of torchbisect {why}, so it cannot tell where a workflow gets the Action. "
        "Give its repository on GitHub and a commit's full hash, as --action OWNER/REPO@COMMIT. Nothing was written."
    )
