"""Releases, as far as tags tell of them."""

import re
from collections.abc import Sequence
from contextlib import suppress

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from torchbisect.history.repository import Repository
from torchbisect.profiles import Profile

_TAG = re.compile(r"(?:(?P<prefix>[A-Za-z][\w-]*?)[-_/])?[vV]?\.?(?P<version>\d.*)")


def tagged_versions(
    repository: Repository, profile: Profile, containing: Sequence[str] = ()
) -> dict[str, Version]:
    """Versions by tag: of all tags, or of those that hold one of the commits in `containing`."""
    ours = {"", "release", "rel", profile.name, *map(canonicalize_name, profile.import_names)}
    filters = (f"--contains={commit}" for commit in containing)
    found = {}
    for ref in repository.git.text("for-each-ref", "--format=%(refname)", *filters, "refs/tags").split():
        tag = _TAG.fullmatch(ref.removeprefix("refs/tags/"))
        if tag and canonicalize_name(tag["prefix"] or "") in ours:
            with suppress(InvalidVersion):
                found[ref] = Version(tag["version"])
    return found


def first_release(repository: Repository, profile: Profile, commits: Sequence[str]) -> str | None:
    """The lowest final release that holds any of these commits."""
    finals = [
        each for each in tagged_versions(repository, profile, commits).values() if not each.is_prerelease
    ]
    return str(min(finals)) if finals else None
