"""Which wheels fit a Python version where probes run."""

import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

OLDEST_PYTHON = 6
NEWEST_PYTHON = 15
PYTHONS = tuple(f"3.{minor}" for minor in range(OLDEST_PYTHON, NEWEST_PYTHON + 1))
PLATFORM = f"Linux {platform.machine()}"

_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}

_glibcs: list[int] = []


@contextmanager
def choosing_for(glibc: int | None) -> Iterator[None]:
    """Choose wheels for a container with glibc 2.N, in every thread. None is this machine's own."""
    if glibc is None or platform.libc_ver() == ("glibc", f"2.{glibc}"):
        yield
        return
    _glibcs.append(glibc)
    try:
        yield
    finally:
        _glibcs.remove(glibc)


def other_glibc() -> int | None:
    """The N of the container's glibc 2.N, if it is not this machine's."""
    return _glibcs[-1] if _glibcs else None


def minor_of(python: str) -> int:
    return int(python.split(".")[1])


@cache
def _preferences(python: str, glibc: int | None) -> dict[tags.Tag, int]:
    minor = minor_of(python)
    platforms = _platforms(glibc)
    ordered = [
        *tags.cpython_tags((3, minor), [cpython_abi(python)], platforms),
        *tags.compatible_tags((3, minor), f"cp3{minor}", platforms),
    ]
    return {tag: rank for rank, tag in reversed(list(enumerate(ordered)))}


def best_fit(filenames: Iterable[str], python: str) -> str | None:
    """The wheel that an installer would take, or None if none fits."""
    preferences = _preferences(python, other_glibc())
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
    named = filename.removesuffix(".whl").rpartition("-")[2].split(".")
    return any(each == "any" or each in _platforms(other_glibc()) for each in named)


@cache
def _platforms(glibc: int | None) -> tuple[str, ...]:
    """Best first. `packaging` can only list those of the running interpreter."""
    if glibc is None:
        return tuple(tags.platform_tags())
    names = [name for each in range(glibc, 4, -1) for name in (f"manylinux_2_{each}", _OLD_NAMES.get(each))]
    return tuple(f"{name}_{platform.machine()}" for name in (*names, "linux") if name)


def cpython_abi(python: str) -> str:
    minor = minor_of(python)
    return f"cp3{minor}" + ("m" if minor < 8 else "")


def markers(python: str) -> dict[str, str]:
    """What requirement markers see inside a probe."""
    return {"python_version": python, "python_full_version": latest_patch(python), "extra": ""}


def latest_patch(python: str) -> str:
    """Interpreters are the last patch release of their line, so `>=3.7.1` must hold for 3.7."""
    return f"{python}.99"
