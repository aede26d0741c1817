"""How long a build will take, from what has changed since the last one in the same tree."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from torchbisect.core.values import Value

UNITS = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx")
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".pxd")
BUILD_FILES = ("CMakeLists.txt", ".cmake", "setup.py", "pyproject.toml", "meson.build")
CPU_SECONDS_PER_UNIT = 4
START_SECONDS = 3
# Guesses, until builds have been timed: the share of a clean build that one changed header or generator
# costs, and the share that every build pays for linking and packing.
SHARE_PER_WIDE_CHANGE = 0.1
SHARE_ALWAYS_PAID = 0.02
SAMPLES_KEPT = 20


class BuildTime(Value):
    share: float
    seconds: float


class Timings(Value):
    units: int = 1
    clean: float | None = None
    rebuilds: tuple[BuildTime, ...] = ()

    def after_rebuild(self, share: float, seconds: float) -> "Timings":
        return self.but(rebuilds=(*self.rebuilds, BuildTime(share=share, seconds=seconds))[-SAMPLES_KEPT:])

    def rebuild_seconds(self, share: float, guessed_clean: float) -> float:
        clean = self.clean or guessed_clean
        floor = min(clean, START_SECONDS + SHARE_ALWAYS_PAID * clean)
        if light := [sample.seconds for sample in self.rebuilds if sample.share < SHARE_PER_WIDE_CHANGE]:
            floor = min(light)
        floor = min([floor, *(sample.seconds for sample in self.rebuilds)])
        # A line through the floor, fitted to the timed rebuilds. The clean build counts as one of them.
        samples = (*self.rebuilds, BuildTime(share=1, seconds=max(clean, floor)))
        slope = sum(each.seconds - floor for each in samples) / sum(each.share for each in samples)
        return min(max(clean, floor), floor + share * max(slope, 0))


def count_units(paths: Iterable[str]) -> int:
    return sum(path.endswith(UNITS) for path in paths)


def share_to_rebuild(changes: Iterable[tuple[str, bool]], units: int, native_paths: Sequence[str]) -> float:
    """`changes` holds each changed path, and whether it is a submodule."""
    share = 0.0
    for path, is_submodule in changes:
        if path.endswith(UNITS):
            share += 1 / max(units, 1)
        elif (
            is_submodule
            or path.endswith(HEADERS + BUILD_FILES)
            or any(fnmatchcase(path, pattern) for pattern in native_paths)
        ):
            share += SHARE_PER_WIDE_CHANGE
    return min(share, 1)
