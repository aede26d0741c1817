"""What an unpacked wheel says about how it was compiled."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from torchbisect.core.errors import Unavailable
from torchbisect.history.git import blob_id
from torchbisect.profiles.graft import GraftProfile, Reported

_BLOCK_BYTES, _LONGEST_MATCH = 2**24, 2**13


def module_of(wheel: Path, profile: GraftProfile) -> Path:
    if not (found := sorted(wheel.glob(profile.module))):
        raise Unavailable(f"The wheel has no {profile.module} to graft onto.")
    return found[0]


def libraries_of(wheel: Path, profile: GraftProfile) -> list[Path]:
    found = [path for pattern in profile.libraries for path in sorted(wheel.glob(pattern))]
    return found or [module_of(wheel, profile)]


def reported_flags(wheel: Path, profile: GraftProfile) -> list[str]:
    found = (flag for rule in profile.reported for flag in _reported(wheel, rule))
    return list(dict.fromkeys(found))


class Header(NamedTuple):
    name: str
    """By which it is included."""
    content: bytes


def shipped(wheel: Path, profile: GraftProfile, path: str) -> Header | None:
    """The wheel's copy of a header of the repository."""
    for root, folder in profile.include.items():
        if folder and Path(path).is_relative_to(root):
            name = Path(path).relative_to(root)
            if (copy := wheel / folder / name).is_file():
                return Header(str(name), copy.read_bytes())
    return None


def shipped_blobs(wheel: Path, profile: GraftProfile) -> set[str]:
    """git's names for the contents of the wheel's headers."""
    paths = {path for folder in profile.include.values() if folder for path in (wheel / folder).rglob("*")}
    return {blob_id(path.read_bytes()) for path in paths if path.is_file()}


def _reported(wheel: Path, rule: Reported) -> Iterator[str]:
    pattern = re.compile(rule.pattern.pattern.encode())
    for path in sorted(wheel.glob(rule.file)):
        with path.open("rb") as file:
            # A library is larger than this process may be.
            for start in range(0, path.stat().st_size, _BLOCK_BYTES):
                file.seek(start)
                for found in pattern.finditer(file.read(_BLOCK_BYTES + _LONGEST_MATCH)):
                    if found.start() < _BLOCK_BYTES:
                        yield from shlex.split(found.expand(rule.flags.encode()).decode(errors="replace"))
