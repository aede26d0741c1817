"""The files of a checkout: those that git tracks, and those that it does not ignore."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torchbisect.core.errors import BadInput
from torchbisect.history.git import Git

# A folder that is no repository seldom has a .gitignore to name these.
_LITTER = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".nox", "node_modules")


def checkout_files(root: Path) -> Iterator[Path]:
    """Those of submodules too. Nothing is written to the checkout or its repository."""
    for name in _listed(root):
        path = root / name
        if path.is_dir() and not path.is_symlink():
            yield from checkout_files(path)
        elif os.path.lexists(path):
            yield path


def _listed(root: Path) -> list[str]:
    litter = [*_LITTER, *(f"/{each.parent.name}/" for each in root.glob("*/pyvenv.cfg"))]
    listing = (
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
        *(f"--exclude={each}" for each in litter),
    )

    def names(git: Git, *under: str) -> list[str]:
        return list(dict.fromkeys(map(os.fsdecode, git.stream(*listing, "--", *under, end=b"\0"))))

    if repository := git_of(root):
        git, top = repository
        found = [top / name for name in names(git, f":(literal){root.relative_to(top)}")]
        # An outer repository may ignore this folder altogether, or hold it as a submodule that was never fetched.
        if found := [path for path in found if path != root]:
            return [str(path.relative_to(root)) for path in found]
    with tempfile.TemporaryDirectory() as empty:
        Git(Path(empty)).text("init", "--quiet", "--bare")
        return names(Git(Path(empty)).working_in(root, Path(empty, "index")))


def git_of(root: Path) -> tuple[Git, Path] | None:
    """The repository that holds the folder, and the top of its work tree."""
    top = next((each for each in (root, *root.parents) if (each / ".git").exists()), None)
    if top and (folder := Git(top / ".git").maybe("rev-parse", "--absolute-git-dir")):
        return Git(Path(folder), personal=True).working_in(top, Path(folder, "index")), top
    return None


def changed_since(root: Path, commit: str) -> list[Path]:
    """The checkout's files that differ from the commit's, or that only one of the two has."""
    git, top = _repository(root)
    under = f":(literal){root.relative_to(top)}"
    with tempfile.TemporaryDirectory() as folder:
        # An index of our own, so that nothing is written to the repository.
        own = git.working_in(top, Path(folder, "index"))
        own.text("read-tree", commit)
        own.maybe("update-index", "-q", "--refresh")
        held, edited = (
            {top / os.fsdecode(name) for name in own.stream(*command, "-z", "--", under, end=b"\0")}
            for command in (("ls-files",), ("diff-files", "--name-only", "--ignore-submodules"))
        )
    return sorted(edited | {path for path in checkout_files(root) if held.isdisjoint((path, *path.parents))})


@contextmanager
def checkout_at(root: Path, commit: str) -> Iterator[Path]:
    """A copy of the checkout in which what has changed since the commit is undone. Submodules stay as they are."""
    (git, top), changed = _repository(root), set(changed_since(root, commit))
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, "tree") / root.relative_to(top)).mkdir(parents=True)
        for path in (each for each in checkout_files(root) if each not in changed):
            (target := copy / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target, follow_symlinks=False)
        own = git.working_in(Path(folder, "tree"), Path(folder, "index"))
        own.text("read-tree", commit)
        held = map(os.fsdecode, own.stream("ls-files", "-z", end=b"\0"))
        own.text(
            "checkout-index", "--force", "--stdin", lines=[name for name in held if top / name in changed]
        )
        yield copy


def _repository(root: Path) -> tuple[Git, Path]:
    if not (found := git_of(root)):
        raise BadInput(f"{root} is in no git repository, so what has changed in it is not known.")
    return found
