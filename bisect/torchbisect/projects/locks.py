"""Lock files: requirements and `pip freeze`, `pip list`, `uv.lock`, `pylock.toml` and `poetry.lock`."""

import re
import tomllib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.pylock import Pylock, PylockValidationError
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchbisect.errors import BadInput
from torchbisect.projects.requirements import parse_requirements, requirement_lines
from torchbisect.textfiles import read_text_file
from torchbisect.values import Value, digest, without_password

LARGEST = 20_000_000
_TOML = re.compile(r"^\s*\[\[packages?\]\]", re.M)
_TABLE = re.compile(r"\s*(?:.*\bpip3? list.*\n)?Package +Version.*\n[- ]+\n")


class Pin(Value):
    name: str
    version: str
    marker: str = ""


class Lock(Value):
    """A package may have several pins, for different markers."""

    pins: tuple[Pin, ...] = ()
    loose: tuple[str, ...] = ()
    """Requirements that give no exact version."""
    foreign: dict[str, str] = {}
    """Packages from a path or an address, and lines that are no requirement, each with a digest of its source."""

    def without(self, names: Collection[str]) -> "Lock":
        return Lock(
            pins=tuple(pin for pin in self.pins if pin.name not in names),
            loose=tuple(
                text for text in self.loose if canonicalize_name(Requirement(text).name) not in names
            ),
            foreign={name: source for name, source in self.foreign.items() if name not in names},
        )

    @property
    def unpinned(self) -> list[str]:
        return [
            canonicalize_name(name)
            for name in (*(Requirement(text).name for text in self.loose), *self.foreign)
        ]


def read_lock(path: Path) -> Lock:
    text = read_text_file(path, LARGEST)
    try:
        is_plain = not (_TOML.search(text) or _TABLE.match(text))
        lock = _from_lines(requirement_lines(path, text)) if is_plain else parse_lock(text)
    except ValueError as error:
        raise BadInput(
            f"The lock file {path} cannot be read: {str(error).splitlines()[0].rstrip('.')}."
        ) from None
    if not lock.pins:
        raise BadInput(
            f"{path} pins no package: give pip freeze's output, or a requirements file with NAME==VERSION, a uv.lock, "
            "a pylock.toml or a poetry.lock."
        )
    return lock


def parse_lock(text: str) -> Lock:
    """`ValueError` if it begins as a lock file and is none."""
    if heading := _TABLE.match(text):
        return _from_lines(
            "==".join(line.split()[:2]) for line in text[heading.end() :].splitlines() if line.strip()
        )
    if not _TOML.search(text):
        return _from_lines(parse_requirements(text).lines)
    table = tomllib.loads(text)
    try:
        return _from_lines(_pylock(table) if "lock-version" in table else _packages(table))
    except (KeyError, TypeError, AttributeError, PylockValidationError) as error:
        raise ValueError(f"a package in it is not as its format has it ({error})") from None


def _pylock(table: dict[str, Any]) -> Iterator[str]:
    for each in Pylock.from_dict(table).packages:
        if not each.directory:
            pin = (
                f"{each.name}=={each.version}"
                if each.version and not (each.vcs or each.archive)
                else f"{each.name} @ {digest(each.vcs, each.archive)} "
            )
            yield f"{pin}; {each.marker}" if each.marker else pin


def _packages(table: dict[str, Any]) -> Iterator[str]:
    """uv and Poetry publish no reader, and their tables are alike."""
    for each in table["package"]:
        source = each.get("source", {})
        kinds = {*source, source.get("type")}
        if kinds & {"editable", "virtual", "directory"}:
            continue  # The project itself, or a part of it.
        # Poetry calls an index other than the default one `legacy`.
        is_listed = not source or bool(kinds & {"registry", "legacy"})
        pin = f"{each['name']}=={each['version']}" if is_listed else f"{each['name']} @ {digest(source)} "
        markers = each.get("resolution-markers") or each.get("markers") or ()
        markers = markers.values() if isinstance(markers, dict) else markers
        markers = [markers] if isinstance(markers, str) else markers
        yield f"{pin}; {Marker(' or '.join(f'({one})' for one in markers))}" if markers else pin


def _from_lines(lines: Iterable[str]) -> Lock:
    pins, loose, foreign = [], [], {}
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            foreign[without_password(line)[:100]] = digest(line)
            continue
        exact = [each.version for each in requirement.specifier if each.operator in ("==", "===")]
        if len(exact) == 1 and "*" not in exact[0]:
            name, marker = canonicalize_name(requirement.name), str(requirement.marker or "")
            pins.append(Pin(name=name, version=Version(exact[0]).public, marker=marker))
        elif requirement.url:
            foreign[canonicalize_name(requirement.name)] = digest(requirement.url)
        else:
            loose.append(str(requirement))
    return Lock(loose=tuple(loose), foreign=foreign).without({pin.name for pin in pins}).but(pins=tuple(pins))
