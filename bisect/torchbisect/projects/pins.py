"""A lock file's pins, and which of them hold on this machine. `locks.py` reads the files."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchbisect.catalog.tags import markers
from torchbisect.core.values import Value, digest


class Pin(Value):
    name: str
    version: str
    marker: str = ""
    local: str = ""
    """The part of the version after `+`."""
    index: str = ""
    """Where it comes from, unless that is the default index."""


class Lock(Value):
    """A package may have several pins, for different markers or extras."""

    pins: tuple[Pin, ...] = ()
    loose: tuple[str, ...] = ()
    """Requirements that give no exact version."""
    foreign: dict[str, str] = {}
    """Packages that no index here has, and lines that are no requirement, each with a digest of its source."""
    own: frozenset[str] = frozenset()
    """The project that was locked."""
    python: str = ""
    """A specifier."""
    groups: frozenset[str] = frozenset()
    """The dependency groups that are installed by default."""
    other_indexes: tuple[str, ...] = ()
    """Those that its installer would ask as well as the default one."""

    def without(self, names: Collection[str]) -> "Lock":
        return self.but(
            pins=tuple(pin for pin in self.pins if pin.name not in names),
            loose=tuple(
                text for text in self.loose if canonicalize_name(Requirement(text).name) not in names
            ),
            foreign={name: source for name, source in self.foreign.items() if name not in names},
        )

    def withholding(self, names: Collection[str]) -> "Lock":
        """With these pins among the packages that no index here has."""
        held = {name: digest(sorted(map(str, self.versions(name)))) for name in sorted(names)}
        return self.without(names).but(foreign=self.foreign | held)

    @property
    def unpinned(self) -> list[str]:
        return [
            canonicalize_name(name)
            for name in (*(Requirement(text).name for text in self.loose), *self.foreign)
        ]

    @property
    def indexes(self) -> dict[str, str]:
        """A package that has pins from several has the default one only if all of them do."""
        return {pin.name: pin.index for pin in sorted(self.pins, key=lambda pin: pin.index)}

    def versions(self, name: str) -> set[Version]:
        """All that it has of a package, whatever their markers."""
        pins = (pin for pin in self.pins if pin.name == name)
        return {Version(f"{pin.version}+{pin.local}".rstrip("+")) for pin in pins}

    def fitting(self, python: str) -> dict[str, list[Pin]]:
        """By package, the pins that hold on this Python with some choice of extras and groups.

        The file does not say which were chosen. Those that need no choice rule the others out.
        """
        usual: dict[str, list[Pin]] = {}
        optional: dict[str, list[Pin]] = {}
        for pin in self.pins:
            if self.is_usual(pin, python):
                usual.setdefault(pin.name, []).append(pin)
            elif any(self._holds(pin, python, each) for each in _choices(pin.marker)):
                optional.setdefault(pin.name, []).append(pin)
        return optional | usual

    def is_usual(self, pin: Pin, python: str) -> bool:
        """Whether it holds with no extra, and only the default groups."""
        return not pin.marker or self._holds(pin, python, frozenset())

    def _holds(self, pin: Pin, python: str, chosen: frozenset[str]) -> bool:
        choice = {"extra": chosen, "extras": chosen, "dependency_groups": chosen | self.groups}
        with suppress(UndefinedComparison, UndefinedEnvironmentName):
            return Marker(pin.marker).evaluate({**markers(python), **choice}, "lock_file")
        return False


def _choices(marker: str) -> Iterator[frozenset[str]]:
    """Each name in the marker alone, as extras may exclude each other, and then all together."""
    names = frozenset(map(canonicalize_name, re.findall(r'"([^"]*)"', marker)))
    yield from (frozenset([name]) for name in sorted(names))
    yield names
