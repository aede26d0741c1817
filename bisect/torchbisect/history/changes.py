"""A proposed change, be it a commit, a branch, a pull request or uncommitted work, as one commit on its base."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torchbisect.core.errors import BadInput, Fault
from torchbisect.history.clone import RELEASE_REF
from torchbisect.history.git import Git, GitFailed
from torchbisect.history.repository import Repository
from torchbisect.history.worktree import changed_paths
from torchbisect.profiles import Profile

_PULL_REQUEST = re.compile(
    r"(?:(?:https?://[^/]+/)?(?P<repository>[\w.-]+/[\w.-]+)(?:#|/pull/)|#|pull/|(?=\d{1,6}$))(?P<number>\d{1,9})(?:[/?#].*)?"
)


class Proposal(NamedTuple):
    base: str
    commit: str
    """A child of `base` that makes the whole change."""
    head: str
    """The last of its own commits."""
    commits: int


def pull_request_in(ref: str) -> re.Match[str] | None:
    return _PULL_REQUEST.fullmatch(ref)


def proposal_of(repository: Repository, tip: str, ref: str, addresses: Sequence[str]) -> Proposal:
    """`tip` is that of the main branch, and `addresses` are where a pull request may be asked for."""
    pull_request = None if repository.branch(ref) else pull_request_in(ref)
    if pull_request:
        head: str | None = _pull_request(repository, pull_request, addresses)
    elif re.fullmatch("[0-9a-f]{40}", ref):
        head = repository.obtain(ref, needed=True)
    else:
        head = repository.resolve(ref)
    if not head:
        raise BadInput(
            f"--fix {ref} is no commit or branch of {repository.origin}, no pull request and no folder."
        )
    is_branch = (
        pull_request
        or repository.branch(ref)
        or repository.git.maybe("show-ref", "--verify", f"refs/remotes/{ref}")
    )
    if not (base := (_fork(repository, tip, head) if is_branch else None) or repository.parent(head)):
        raise BadInput(f"--fix {ref} has no parent in this clone, so there is nothing to compare it with.")
    count = int(repository.git.text("rev-list", "--count", f"{base}..{head}"))
    if repository.parent(head) == base:
        return Proposal(base, head, head, count)
    return Proposal(
        base, _commit(repository, repository.git.text("rev-parse", f"{head}^{{tree}}"), base), head, count
    )


def uncommitted(repository: Repository, profile: Profile, clone: Path) -> Proposal:
    """The commit is written to the cache, and the clone is only read."""
    folder = Path(Git(clone / ".git").maybe("rev-parse", "--absolute-git-dir") or "")
    theirs = Git(folder, personal=True).working_in(clone, folder / "index")
    if not folder.parts or not (base := theirs.maybe("rev-parse", "--verify", "--quiet", "HEAD")):
        raise BadInput(f"--fix {clone} is not the top folder of a clone that has a commit checked out.")
    paths = changed_paths(theirs, profile, clone, base)
    with tempfile.TemporaryDirectory() as scratch:
        ours = repository.git.working_in(clone, Path(scratch, "index"))
        ours.text("read-tree", base)
        ours.text("update-index", "--add", "--remove", "--replace", "--stdin", lines=sorted(paths))
        tree = ours.text("write-tree", "--missing-ok")
    if tree == repository.git.text("rev-parse", f"{base}^{{tree}}"):
        raise BadInput(f"{clone} has no uncommitted work: give --fix the branch or commit instead.")
    commit = _commit(repository, tree, base)
    return Proposal(base, commit, commit, 0)


def _pull_request(repository: Repository, named: re.Match[str], addresses: Sequence[str]) -> str:
    home = repository.origin.lower().rstrip("/").removesuffix(".git")
    # A clone of a fork does not show whose fork it is, so only the name is compared.
    if (
        named["repository"]
        and ":" in home
        and home.rpartition("/")[2] != named["repository"].lower().partition("/")[2]
    ):
        raise BadInput(
            f"{named[0]} is not a pull request of {repository.origin}: name its package with --package."
        )
    failure = None
    for address in addresses:
        try:
            if head := repository.fetch_ref(address, f"refs/pull/{named['number']}/head"):
                return head
        except GitFailed as error:
            failure = error
    why = f" ({failure.reason})" if failure else ""
    raise (Fault if failure and failure.pauses else BadInput)(
        f"Pull request {named['number']} cannot be had from {repository.origin}{why}: fetch it into a clone, "
        "and give --fix its branch."
    )


def _fork(repository: Repository, tip: str, head: str) -> str | None:
    """Where it leaves the main branch or a release's, whichever is nearest. None if it is one of those itself."""
    git = repository.git
    if repository.is_ancestor(head, tip):
        merge = git.text("rev-list", "--ancestry-path", "--first-parent", "--reverse", f"{head}..{tip}")[:40]
        return (
            git.maybe("merge-base", f"{merge}^", head) if merge and repository.parent(merge) != head else None
        )
    rows = git.text("for-each-ref", "--format=%(objectname) %(refname)", f"--no-contains={head}").splitlines()
    named = (re.sub(r"refs/remotes/[^/]+/", "refs/heads/", row).split(" ") for row in rows)
    lines = [tip, *(target for target, name in named if RELEASE_REF.match(name))]
    edges = git.text(
        "rev-list", "--boundary", "--topo-order", "--stdin", lines=[head, *(f"^{each}" for each in lines)]
    )
    forks = [line[1:] for line in edges.split() if line.startswith("-")]
    # A branch that has merged the main one since leaves it more than once, and the last time counts.
    return git.text("merge-base", "--independent", *forks)[:40] if forks else None


def _commit(repository: Repository, tree: str, parent: str) -> str:
    """It has its parent's date, so that the same change is the same commit and its runs are replayed."""
    who = f"torchbisect <> {repository.git.text('log', '-1', '--format=%ct', parent)} +0000"
    lines = [
        f"tree {tree}",
        f"parent {parent}",
        f"author {who}",
        f"committer {who}",
        "",
        "The change to verify",
    ]
    return repository.git.text("hash-object", "-t", "commit", "-w", "--stdin", lines=lines)
