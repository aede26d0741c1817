"""Which files of a work tree make up its uncommitted change. The rest are its owner's, and are not copied."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from torchbisect.core.errors import BadInput
from torchbisect.history.git import Git
from torchbisect.history.layout import Layout
from torchbisect.profiles import Profile

# Hidden files and folders, keys, and data that is named after what it guards.
_PRIVATE = re.compile(
    r"(?<![^/])(\.[^/]+|[^/]*\.(env|pem|key|p12|pfx|jks|kdbx)$|id_(rsa|dsa|ecdsa|ed25519)$"
    r"|([^/]*[._-])?(secrets?|credentials?|passwords?|token)(\.(json|ya?ml|toml|ini|cfg|txt))?$)",
    re.IGNORECASE,
)


def changed_paths(git: Git, profile: Profile, clone: Path, base: str) -> set[str]:
    """All that is staged, edits to tracked files, and the untracked files that the package is made of."""

    def listed(command: str, *options: str) -> set[str]:
        return set(map(os.fsdecode, git.stream(command, "-z", *options, end=b"\0")))

    untracked = listed("ls-files", "--others", "--exclude-standard")
    layout = Layout.of(profile, listed("ls-files") | untracked)
    paths = listed("diff-index", "--cached", "--name-only", base)
    paths |= {
        path for path in listed("ls-files", "--modified") if layout.effect(path) or not _PRIVATE.search(path)
    }
    paths |= {path for path in untracked if layout.is_source(path) and not _PRIVATE.search(path)}
    _refuse_if_named(clone, paths, {path for path in untracked - paths if layout.effect(path)})
    return paths


def _refuse_if_named(clone: Path, taken: Collection[str], left_out: Collection[str]) -> None:
    """Without a file that it reads, a good fix would seem not to work."""
    if not left_out:
        return
    files = (clone / path for path in taken if (clone / path).is_file())
    words = {os.fsdecode(word) for file in files for word in re.findall(rb"[\w.-]+", file.read_bytes())}
    for path in sorted(left_out):
        name = private[0] if (private := _PRIVATE.search(path)) else path.rpartition("/")[2]
        if "." in name and name in words:
            raise BadInput(
                f"The change names {path}, which is untracked and may be private: `git add` it if it is part "
                "of the change, or else have git ignore it."
            )
