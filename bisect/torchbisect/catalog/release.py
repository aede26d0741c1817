"""A version of a package, with its wheels."""

import re
from datetime import date
from functools import cached_property

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from torchbisect.catalog.tags import PYTHONS, best_fit, latest_patch
from torchbisect.core.values import Value


class Wheel(Value):
    filename: str
    url: str
    version: str
    """Less its `+local` part."""
    variant: str | None = None
    sha256: str | None = None
    size: int | None = None
    uploaded: date | None = None
    requires_python: str | None = None
    has_metadata: bool = False

    def allows(self, python: str) -> bool:
        try:
            return latest_patch(python) in SpecifierSet(self.requires_python or "")
        except InvalidSpecifier:
            return True


class Release(Value):
    """A release, a nightly or a release candidate."""

    package: str
    version: str
    day: date | None
    wheels: tuple[Wheel, ...]
    candidate: bool = False

    @cached_property
    def number(self) -> Version:
        return Version(self.version)

    @property
    def nightly(self) -> bool:
        return nightly_day(self.version) is not None

    @cached_property
    def pythons(self) -> tuple[str, ...]:
        """The Python versions for which a wheel fits this machine."""
        return tuple(python for python in PYTHONS if self.wheel_for(python))

    def wheel_for(self, python: str) -> Wheel | None:
        allowed = {wheel.filename: wheel for wheel in self.wheels if wheel.allows(python)}
        return allowed.get(best_fit(allowed, python) or "")


def nightly_day(version: str) -> date | None:
    if not (stamp := re.search(r"\.dev(20\d{6})(?:\+|$)", version)):
        return None
    try:
        return date.fromisoformat(stamp[1])
    except ValueError:
        return None
