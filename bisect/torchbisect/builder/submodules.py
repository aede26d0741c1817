"""Fetching the commits that a repository's submodules pin."""

import os
import re
from pathlib import Path

from torchbisect.core.errors import Fault, Unavailable
from torchbisect.core.values import digest
from torchbisect.history.git import Git, GitFailed

REMOTE = re.compile(r"(?!file://)([a-z][a-z0-9+.-]*://|[^/]+:)", re.IGNORECASE)
# What git says when asking again would not help.
GONE = re.compile(r"not found|does not appear to be a git|does not exist|could not read Username", re.I)


def declared_urls(git: Git, commit: str) -> dict[str, str]:
    """Each submodule's address by its path, as `.gitmodules` has them at `commit`."""
    listing = git.maybe("config", "--null", "--no-includes", "--blob", f"{commit}:.gitmodules", "--list")
    settings = dict(entry.partition("\n")[::2] for entry in (listing or "").split("\0"))
    return {
        path.rstrip("/"): url
        for key, path in settings.items()
        if key.endswith(".path") and (url := settings.get(key.removesuffix("path") + "url"))
    }


def absolute_url(url: str, origin: str | None) -> str:
    """`../other.git` is relative to the address of the repository that names it."""
    if not url.startswith(("./", "../")):
        return url
    if not origin:
        raise Unavailable(f"The submodule address {url} is relative, and the clone's own is not known.")
    base = origin.rstrip("/").removesuffix("/.git")
    if not REMOTE.match(base) and not base.startswith("file://"):
        base = os.path.abspath(base)
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            base = base[: base.rfind("/")] if "/" in base else base[: base.rfind(":") + 1]
    return base + url if base.endswith(":") else f"{base}/{url}"


class Submodules:
    """One bare repository per address, in `folder`, holding only the commits that were asked for."""

    def __init__(self, folder: Path, parent: Git, upstream: bool) -> None:
        self._folder = folder
        self._stop = parent.stop
        self._upstream = upstream

    def holding(self, url: str, commit: str, named_by: str | None) -> Git:
        """A repository that has `commit`. `named_by` is the address of the one that pins it."""
        git = Git(self._folder / digest(url), personal=True, stop=self._stop)
        # The ref is written last, so it also says that the fetch ended.
        ref = f"refs/pinned/{commit}"
        if git.maybe("rev-parse", "--verify", "--quiet", ref):
            return git
        git.folder.mkdir(parents=True, exist_ok=True)
        for leftover in git.folder.rglob("*.lock"):
            leftover.unlink()
        git.text("init", "--quiet", "--bare", "--template=")
        self._check_allowed(git, url, named_by)
        try:
            self._fetch(git, url, commit)
        except GitFailed as error:
            kind = Unavailable if GONE.search(error.reason) else Fault
            raise kind(f"The submodule {url} could not be fetched: {error.reason}.") from None
        if git.maybe("cat-file", "-e", f"{commit}^{{commit}}") is None:
            raise Unavailable(f"The submodule {url} no longer has the commit {commit[:12]}.")
        git.text("update-ref", ref, commit)
        return git

    def _check_allowed(self, git: Git, url: str, named_by: str | None) -> None:
        if url.startswith("-") or "::" in url.partition("/")[0]:
            raise Unavailable(f"The submodule address {url} is not one that may be fetched.")
        # As in git itself, a remote repository may not pull in one from this machine's disk.
        if named_by and REMOTE.match(named_by) and not REMOTE.match(url):
            raise Unavailable(f"The remote repository {named_by} names the local submodule {url}.")
        actual = git.text("ls-remote", "--get-url", "--", url)
        if not self._upstream and actual == url and REMOTE.match(url):
            raise Unavailable(
                f"The submodule {url} may not be fetched under --no-upstream: "
                "give git a mirror of it with url.MIRROR.insteadOf."
            )

    def _fetch(self, git: Git, url: str, commit: str) -> None:
        fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
        try:
            git.text(*fetch, "--depth=1", "--", url, commit, remote=url)
        except GitFailed as error:
            if error.pauses:
                raise
            # Not every server hands out a commit by its hash.
            deepen = ("--unshallow",) if (git.folder / "shallow").exists() else ()
            everything = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            git.text(*fetch, *deepen, "--", url, *everything, remote=url)
