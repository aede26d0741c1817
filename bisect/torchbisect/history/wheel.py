"""An installed wheel's files, read as data: nothing in it is ever run."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path

from packaging.utils import canonicalize_name

from torchbisect.history.layout import Layout


def recorded(site_packages: Path, package: str) -> set[str] | None:
    """The files that the package's wheel installed, or None if it left no record."""
    for record in site_packages.glob("*.dist-info/RECORD"):
        if canonicalize_name(record.parent.name.partition("-")[0]) == canonicalize_name(package):
            rows = csv.reader(record.read_text(encoding="utf-8", errors="replace").splitlines())
            return {row[0] for row in rows if row}
    return None


def narrowed(layout: Layout, site_packages: Path) -> Layout:
    """The layout less the roots that this wheel does not ship."""
    record = recorded(site_packages, layout.profile.name)
    shipped = {path.partition("/")[0] for path in record} if record else set(os.listdir(site_packages))
    # A commit may add a top-level package that the profile knows and an older wheel does not.
    shipped.update(layout.profile.import_names)
    roots = tuple(root for root in layout.roots if root.rpartition("/")[2] in shipped)
    return Layout(layout.profile, roots, layout.compiles)


def files_under(site_packages: Path, roots: Iterable[str]) -> set[str]:
    """The regular files now installed for these roots, under site-packages. Links are not followed."""
    found: set[str] = set()
    pending = list({root.rpartition("/")[2] for root in roots})
    pending = [name for name in pending if not (site_packages / name).is_symlink()]
    while pending:
        name = pending.pop()
        if (site_packages / name).is_file():
            found.add(name)
        elif (site_packages / name).is_dir():
            with os.scandir(site_packages / name) as children:
                for child in children:
                    if child.is_file(follow_symlinks=False):
                        found.add(f"{name}/{child.name}")
                    elif child.is_dir(follow_symlinks=False) and child.name != "__pycache__":
                        pending.append(f"{name}/{child.name}")
    return found


def is_version_file(path: str) -> bool:
    """Whether builds commonly write this file."""
    return path.count("/") == 1 and path.endswith(("/version.py", "/_version.py", "/__version__.py"))
