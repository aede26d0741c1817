"""Get a repository into the cache: a partial clone of a URL, or a view that borrows a user's objects.

An entry holds `clone.git`, which can fetch what it lacks, and `reader.git`, which shares its objects and
refs but knows no remote. All reading goes through the second, so git never fetches blobs one at a time.
Refs are replaced as one file after their objects have arrived: a killed process leaves no lock behind.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from torchbisect.cache.cache import Cache, write_atomically
from torchbisect.core.errors import BadInput, Unavailable
from torchbisect.core.values import digest
from torchbisect.history.git import Git, GitFailed, lend_credentials, without_credentials
from torchbisect.history.repository import HEAD, Repository
from torchbisect.profiles import Profile

_URL = re.compile(r"[a-z][a-z0-9+.-]*://|[\w.-]+@[\w.-]+:", re.IGNORECASE)
# PyTorch has thousands of other branches and tags, made by its tools.
RELEASE_REF = re.compile(r"refs/(heads|tags)/(nightly$|release|[\w.-]*?v?\d+\.(\d|x))")
ANSWER_SECONDS = 45
_ABANDONED_SECONDS = 3600


@contextmanager
def open_repository(
    profile: Profile, where: str | None, cache: Cache, *, upstream: bool
) -> Iterator[Repository]:
    if where is None:
        advice = f"pass --repo {profile.name}=CLONE to go on to commits."
        if not profile.repository:
            raise Unavailable(f"No repository is known for {profile.name}: {advice}")
        if not upstream:
            raise Unavailable(f"The repository of {profile.name} is not used under --no-upstream: {advice}")
        where = profile.repository
    opened = _remote(profile, where, cache) if _URL.match(where) else _local(profile, where, cache, upstream)
    with opened as repository:
        yield repository


@contextmanager
def _remote(profile: Profile, url: str, cache: Cache) -> Iterator[Repository]:
    name = f"history/{digest(without_credentials(url), profile.branches)}"
    with cache.entry(name, lambda folder: _create(folder, promisor=url)) as folder:
        repository = Repository(folder, without_credentials(url), can_fetch=True, stop=cache.stop)
        lend_credentials(repository.git_dir, url)
        with cache.lock(f"{name}.refs"):
            try:
                _refresh(repository, profile)
            except GitFailed as error:
                # Yesterday's history answers nearly every question.
                if not (repository.git_dir / "packed-refs").exists():
                    raise Unavailable(
                        f"The repository {repository.origin} cannot be reached "
                        f"({error.reason}): pass --repo {profile.name}=CLONE to go on."
                    ) from None
        with _measured(cache, folder):
            yield repository


@contextmanager
def _local(profile: Profile, where: str, cache: Cache, upstream: bool) -> Iterator[Repository]:
    theirs, common = _find(where)
    promisor, blobs_only = _promisor(theirs)
    if promisor and not upstream and _URL.match(promisor) and not promisor.startswith("file://"):
        promisor = None
    if not blobs_only:
        if not promisor:
            raise Unavailable(f"The clone {where} lacks its trees: clone it with --filter=blob:none instead.")
        with _remote(profile, promisor, cache) as repository:
            yield repository
        return
    # As for git itself, relative submodule addresses start from where the clone came from.
    origin = theirs.maybe("config", "remote.origin.url") or str(_absolute(where))
    name = f"history/{digest(common, theirs.folder, promisor and without_credentials(promisor))}"
    with cache.entry(name, lambda folder: _create(folder, promisor=promisor, borrow=common)) as folder:
        repository = Repository(
            folder, without_credentials(origin), can_fetch=bool(promisor), stop=cache.stop
        )
        lend_credentials(repository.git_dir, promisor or "")
        with cache.lock(f"{name}.refs"):
            if (common / "shallow").exists():
                write_atomically(repository.git_dir / "shallow", (common / "shallow").read_text())
            else:
                (repository.git_dir / "shallow").unlink(missing_ok=True)
            _write_refs(repository, _local_refs(theirs))
        with _measured(cache, folder):
            yield repository


@contextmanager
def _measured(cache: Cache, folder: Path) -> Iterator[None]:
    cache.remeasure(folder)
    try:
        yield
    finally:
        cache.remeasure(folder)


def _absolute(where: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(where)))


def _find(where: str) -> tuple[Git, Path]:
    """The user's repository, and the folder with its objects, which differs for a linked work tree."""
    path = _absolute(where)
    for folder in (path / ".git", path):
        theirs = Git(folder)
        if common := theirs.maybe("rev-parse", "--git-common-dir"):
            if theirs.maybe("rev-parse", "--show-object-format") == "sha256":
                raise Unavailable(f"The repository {where} uses SHA-256 names, which are not supported.")
            return theirs, Path(common).resolve()
    problem = "is not a git repository" if os.path.exists(path) else "does not exist"
    raise BadInput(f"{where} {problem}: --repo takes the top folder of a clone, or a URL.")


def _promisor(theirs: Git) -> tuple[str | None, bool]:
    """Where a partial clone gets what it lacks, and whether it lacks no more than blobs."""
    found = theirs.maybe("config", "--get-regexp", r"^remote\..*\.partialclonefilter$")
    if not found:
        return None, True
    key, _, kept_out = found.splitlines()[0].partition(" ")
    return theirs.maybe("config", key.removesuffix("partialclonefilter") + "url"), "tree:" not in kept_out


def _local_refs(theirs: Git) -> dict[str, str]:
    kinds = ("refs/heads", "refs/remotes", "refs/tags")
    listed = theirs.text("for-each-ref", "--format=%(refname) %(objectname)", *kinds)
    refs = dict(line.split(" ") for line in listed.split("\n") if line)
    head = theirs.maybe("rev-parse", "--verify", "--quiet", "HEAD")
    return refs | ({HEAD: head} if head else {})


def _create(folder: Path, *, promisor: str | None, borrow: Path | None = None) -> None:
    clone, reader = folder / "clone.git", folder / "reader.git"
    for each in (clone, reader):
        (each / "refs").mkdir(parents=True)
        (each / "HEAD").write_text(f"ref: {HEAD}\n")
        (each / "config").write_text(
            "[core]\nrepositoryformatversion = 0\nbare = true\nquotePath = false\n"
            # Git would otherwise keep hundreds of megabytes of a large pack mapped.
            "packedGitLimit = 128m\npackedGitWindowSize = 16m\n"
            "[gc]\nauto = 0\n[maintenance]\nauto = false\n"
        )
    (clone / "objects/info").mkdir(parents=True)
    (clone / "objects/pack").mkdir()
    for shared in ("objects", "packed-refs", "shallow"):
        (reader / shared).symlink_to(f"../clone.git/{shared}")
    (reader / "info").mkdir()
    # So that a hunk's header names the method that it is in, and not only the class.
    (reader / "info/attributes").write_text("*.py diff=python\n")
    if borrow:
        (clone / "objects/info/alternates").write_text(f"{borrow / 'objects'}\n")
    if promisor:
        url = without_credentials(promisor)
        for key, value in (("url", url), ("promisor", "true"), ("partialclonefilter", "blob:none")):
            Git(clone).text("config", "--", f"remote.origin.{key}", value)


def _refresh(repository: Repository, profile: Profile) -> None:
    _sweep(repository.git_dir / "objects/pack")
    listing = ("ls-remote", "--heads", "--tags", "--refs", "origin")
    listed = repository.remote.text(*listing, timeout=ANSWER_SECONDS)
    offered = {name: target for target, name in (line.split("\t") for line in listed.split("\n") if line)}
    main_lines = {f"refs/heads/{branch}" for branch in profile.branches}
    refs = {name: offered[name] for name in offered if name in main_lines or RELEASE_REF.match(name)}
    head = next((refs[name] for name in sorted(main_lines) if name in refs), None)
    if head := head or repository.fetch_ref("origin", "HEAD"):
        refs[HEAD] = head
    had = set(repository.git.text("for-each-ref", "--format=%(objectname)").split())
    if new := set(refs.values()) - had:
        repository.fetch(sorted(new), negotiate=True)
    _write_refs(repository, refs)


def _sweep(packs: Path) -> None:
    """Delete downloads that a killed run left unfinished."""
    for leftover in packs.glob("tmp_*"):
        with suppress(OSError):
            if time.time() - leftover.stat().st_mtime > _ABANDONED_SECONDS:
                leftover.unlink()


def _write_refs(repository: Repository, refs: dict[str, str]) -> None:
    packed = "".join(f"{refs[name]} {name}\n" for name in sorted(refs))
    write_atomically(repository.git_dir / "packed-refs", packed)
