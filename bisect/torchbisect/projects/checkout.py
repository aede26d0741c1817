"""The files of a checkout: those that git tracks, and those that it does not ignore."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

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

    top = next((each for each in (root, *root.parents) if (each / ".git").exists()), None)
    if top and (folder := Git(top / ".git").maybe("rev-parse", "--absolute-git-dir")):
        git = Git(Path(folder), personal=True).working_in(top, Path(folder, "index"))
        found = [top / name for name in names(git, f":(literal){root.relative_to(top)}")]
        # An outer repository may ignore this folder altogether, or hold it as a submodule that was never fetched.
        if found := [path for path in found if path != root]:
            return [str(path.relative_to(root)) for path in found]
    with tempfile.TemporaryDirectory() as empty:
        Git(Path(empty)).text("init", "--quiet", "--bare")
        return names(Git(Path(empty)).working_in(root, Path(empty, "index")))
