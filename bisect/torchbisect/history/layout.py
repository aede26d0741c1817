"""Where a repository keeps the package, and what a change to each path can do to it."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import Flag, auto
from fnmatch import translate
from functools import cache

from torchbisect.history.repository import SUBMODULE, Repository
from torchbisect.profiles import Profile

SOURCE_FOLDERS = ("", "src/", "python/", "lib/")
_COMPILED = re.compile(r".*\.(c|cc|cpp|cxx|h|hh|hpp|cu|cuh|hip|m|mm|metal|pyx|pxd|rs|f90|S)(\.in)?")
_BUILD_FILE = re.compile(
    r"setup\.(py|cfg)|pyproject\.toml|MANIFEST\.in|Makefile|\.gitmodules"
    r"|(.*/)?(CMakeLists\.txt|meson\.build|Cargo\.(toml|lock))|.*\.(cmake|bzl)(\.in)?"
)
_ABOUT = re.compile(r"(.*/)?(README|LICENSE|NOTICE|CODEOWNERS)(\.(txt|md|rst))?")
_PROSE = re.compile(rf".*\.(md|rst)|{_ABOUT.pattern}")
_BESIDE_THE_PACKAGE = re.compile(
    r"(\.[^/]*|docs?|tests?|testing|examples?|tutorials?|notebooks?|benchmarks?|ci)/.*"
)
TEST_PATH = re.compile(r"(.*/)?(tests?/.*|test_[^/]*|[^/]*_test\.\w+)")


class Effect(Flag):
    NONE = 0
    PYTHON = auto()
    NATIVE = auto()
    PIN = auto()


@dataclass(frozen=True)
class Layout:
    profile: Profile
    roots: tuple[str, ...]
    """The repository's paths that become top-level packages or modules, such as `src/name`."""
    compiles: bool

    @classmethod
    def at(cls, repository: Repository, profile: Profile, *commits: str) -> "Layout":
        """The layout that covers all these commits, between which the package may have moved."""
        return cls.of(profile, *map(repository.files, commits))

    @classmethod
    def of(cls, profile: Profile, *trees: Collection[str]) -> "Layout":
        roots: set[str] = set()
        compiles = bool(profile.native_paths)
        for paths in trees:
            roots.update(_roots(profile, paths))
            compiles = compiles or any(
                _COMPILED.fullmatch(path) and not _BESIDE_THE_PACKAGE.fullmatch(path) for path in paths
            )
        return cls(profile, tuple(sorted(roots)), compiles)

    def installed(self, path: str) -> str | None:
        """Where this path of the repository lies under site-packages, if it does."""
        for root in self.roots:
            if path == root or path.startswith(f"{root}/"):
                return path[root.rfind("/") + 1 :]
        return None

    def effect(self, path: str, mode: str = "") -> Effect:
        pin = Effect.PIN if _matcher(tuple(self.profile.pin_files)).match(path) else Effect.NONE
        if _matcher(self.profile.inert_paths).match(path):
            return pin
        if _PROSE.fullmatch(path):
            # A package may read its own Markdown, as a prompt or a template, but hardly its README.
            return pin | Effect.PYTHON if self.installed(path) and not _ABOUT.fullmatch(path) else pin
        listed = bool(_matcher(self.profile.native_paths).match(path))
        if self.installed(path):
            return pin | self._inside(path, mode, listed)
        if _BESIDE_THE_PACKAGE.fullmatch(path) and not listed:
            return pin
        if mode == SUBMODULE or _BUILD_FILE.fullmatch(path):
            return pin | Effect.NATIVE
        if pin or TEST_PATH.fullmatch(path):
            return pin
        # An unknown folder of a compiled project may hold a code generator or a part of the build.
        if listed or _COMPILED.fullmatch(path) or (self.compiles and "/" in path):
            return Effect.NATIVE
        return Effect.NONE

    def is_source(self, path: str) -> bool:
        """Whether the package is made of this file. Of a folder that is unknown, only the code counts."""
        layout = self if path.endswith(".py") else replace(self, compiles=False)
        return bool(layout.effect(path))

    def _inside(self, path: str, mode: str, listed: bool) -> Effect:
        if path.endswith((".py", ".pyi")):
            return Effect.PYTHON | Effect.NATIVE if listed else Effect.PYTHON
        if listed or mode == SUBMODULE or _BUILD_FILE.fullmatch(path) or path.endswith(".in"):
            return Effect.NATIVE
        if _COMPILED.fullmatch(path):
            # Sources that the profile does not list are compiled at run time, as Inductor's are.
            return Effect.PYTHON | Effect.NATIVE if self.profile.native_paths else Effect.NATIVE
        return Effect.PYTHON


def _roots(profile: Profile, paths: Iterable[str]) -> list[str]:
    python = [path for path in paths if path.endswith(".py") and not _BESIDE_THE_PACKAGE.fullmatch(path)]
    packages = {path.removesuffix("/__init__.py") for path in python if path.endswith("/__init__.py")}
    outermost = [each for each in packages if each.rpartition("/")[0] not in packages]
    found = []
    for name in profile.import_names:
        usual = [folder + name for folder in SOURCE_FOLDERS]
        places = [place for place in usual if place in packages]
        places += [f"{place}.py" for place in usual if f"{place}.py" in python]
        if not profile.modules or name == profile.modules[0]:
            places += sorted((each for each in outermost if each.endswith(f"/{name}")), key=len)
        places += [place for place in usual if any(path.startswith(f"{place}/") for path in python)]
        found += places[:1]
    if not profile.modules:
        # A distribution's name need not be that of its packages, and it may have several.
        taken = {each.rpartition("/")[2] for each in found}
        inert = _matcher(profile.inert_paths)
        for each in outermost:
            name = each.rpartition("/")[2]
            if (
                each.removesuffix(name) in SOURCE_FOLDERS
                and name not in taken
                and not inert.match(f"{each}/")
            ):
                found.append(each)
    return found


@cache
def _matcher(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)")
