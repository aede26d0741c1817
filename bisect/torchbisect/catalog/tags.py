"""Which wheels fit a Python version on this machine."""

import platform
from collections.abc import Iterable
from functools import cache

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

OLDEST_PYTHON = 6
NEWEST_PYTHON = 14
PYTHONS = tuple(f"3.{minor}" for minor in range(OLDEST_PYTHON, NEWEST_PYTHON + 1))
PLATFORM = f"Linux {platform.machine()}"


def minor_of(python: str) -> int:
    return int(python.split(".")[1])


@cache
def _preferences(python: str) -> dict[tags.Tag, int]:
    minor = minor_of(python)
    platforms = list(tags.platform_tags())
    ordered = [
        *tags.cpython_tags((3, minor), [cpython_abi(python)], platforms),
        *tags.compatible_tags((3, minor), f"cp3{minor}", platforms),
    ]
    return {tag: rank for rank, tag in reversed(list(enumerate(ordered)))}


def best_fit(filenames: Iterable[str], python: str) -> str | None:
    """The wheel that an installer would take, or None if none fits."""
    preferences = _preferences(python)
    fitting = []
    for filename in filenames:
        try:
            _, _, build, wheel_tags = parse_wheel_filename(filename)
        except InvalidWheelFilename:
            continue
        if ranks := [preferences[tag] for tag in wheel_tags if tag in preferences]:
            fitting.append((-min(ranks), build, filename))
    return max(fitting)[2] if fitting else None


def fits_platform(filename: str) -> bool:
    """Whether the wheel is for this system and processor, whichever Python it needs."""
    return not _platforms().isdisjoint(filename.removesuffix(".whl").rpartition("-")[2].split("."))


@cache
def _platforms() -> frozenset[str]:
    return frozenset(("any", *tags.platform_tags()))


def cpython_abi(python: str) -> str:
    minor = minor_of(python)
    return f"cp3{minor}" + ("m" if minor < 8 else "")


def markers(python: str) -> dict[str, str]:
    """What requirement markers see inside a probe."""
    return {"python_version": python, "python_full_version": latest_patch(python), "extra": ""}


def latest_patch(python: str) -> str:
    """Interpreters are the last patch release of their line, so `>=3.7.1` must hold for 3.7."""
    return f"{python}.99"
