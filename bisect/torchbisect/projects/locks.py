"""Lock files and lists of installed packages, as pip, uv, Poetry, PDM, Pipenv and conda write them."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from packaging.markers import Marker
from packaging.pylock import Pylock, PylockValidationError
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from torchbisect.core.errors import BadInput
from torchbisect.core.textfiles import read_text_file
from torchbisect.core.values import digest, without_password
from torchbisect.projects.conda import CondaPackage, conda_entries, is_condas
from torchbisect.projects.pins import Lock as Lock
from torchbisect.projects.pins import Pin
from torchbisect.projects.requirements import (
    Requirements,
    modernised,
    name_in,
    parse_requirements,
    read_requirements,
    without_chatter,
)

LARGEST = 20_000_000
_TOML = re.compile(r"^[ \t]*\[\[packages?\]\]", re.M)
_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_TABLE = re.compile(r"^[ \t]*Package[ \t]+Version\b.*\n(?:[- \t]+\n)?", re.M)
# The public index keeps each file under its hash, and so do its mirrors. An index of one's own does not.
_PUBLIC_FILE = re.compile(r"/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}/[^/]+$")


def read_lock(path: Path) -> Lock:
    try:
        lock = parse_lock(read_text_file(path, LARGEST), path)
    except ValueError as error:
        raise BadInput(
            f"The lock file {path} cannot be read: {str(error).splitlines()[0].rstrip('.')}."
        ) from None
    if not lock.pins:
        raise BadInput(
            f"{path} pins no package: give the output of pip freeze, pip list or conda list, a requirements file with "
            "NAME==VERSION, a uv.lock, a pylock.toml or a poetry.lock."
        )
    return lock


def lock_of(given: Path | tuple[str, ...]) -> Lock:
    """A spec gives a lock as a file, or as its pins."""
    if isinstance(given, Path):
        return read_lock(given)
    if not (lock := parse_lock("\n".join(given))).pins:
        raise BadInput("A lock in the spec pins no package: list each as NAME==VERSION.")
    return lock


def parse_lock(text: str, path: Path | None = None) -> Lock:
    """`ValueError` if it begins as a lock file and is none. With its `path`, the files that it includes are read."""
    found, text = _Entries(), without_chatter(text) + "\n"
    try:
        if _TOML.search(text):
            table = tomllib.loads(text)
            (_pylock if "lock-version" in table else _packages)(table, found)
        elif _JSON.match(text):
            data = json.loads(text)
            (_pipenv if isinstance(data, dict) else _json_list)(data, found)
        elif heading := _TABLE.search(text):
            _pip_list(text[heading.end() :], found)
        elif is_condas(text):
            _conda(conda_entries(text), found)
        else:
            found.add_requirements(read_requirements(path, text) if path else parse_requirements(text))
    except (KeyError, TypeError, AttributeError, RecursionError, PylockValidationError) as error:
        raise ValueError(f"a package in it is not as its format has it ({error})") from None
    return found.lock()


@dataclass
class _Entries:
    pins: list[Pin] = field(default_factory=list)
    loose: list[str] = field(default_factory=list)
    foreign: dict[str, str] = field(default_factory=dict)
    facts: dict[str, object] = field(default_factory=dict)
    """The other fields of the `Lock`."""

    def pin(self, name: str, version: str, marker: str = "", index: str = "") -> None:
        try:
            number = Version(version)
        except InvalidVersion:
            self.elsewhere(name, version)  # A distribution's own, such as 0.23ubuntu1.
            return
        self.pins.append(
            Pin(
                name=canonicalize_name(name, validate=True),
                version=number.public,
                marker=marker and str(Marker(marker)),
                local=number.local or "",
                index=without_password(index),
            )
        )

    def elsewhere(self, name: str, *source: object) -> None:
        self.foreign[canonicalize_name(name)] = digest(*source)

    def odd(self, line: str) -> None:
        self.foreign[without_password(line)[:100]] = digest(line)

    def python(self, specifier: str) -> None:
        with suppress(InvalidSpecifier):  # It only guides the choice of a Python, which the verdict shows.
            self.facts["python"] = str(SpecifierSet(modernised(specifier)))

    def add_requirements(self, listed: Requirements) -> None:
        self.facts["other_indexes"] = tuple(map(without_password, listed.other_indexes))
        for line in listed.lines:
            try:
                requirement = Requirement(modernised(line))
            except InvalidRequirement:
                if re.fullmatch(r"[\w.-]+ ?===? ?\S+", line):
                    self.elsewhere(name_in(line), line.rpartition("=")[2])
                else:
                    self.odd(line)
                continue
            exact = [each.version for each in requirement.specifier if each.operator in ("==", "===")]
            if len(exact) == 1 and "*" not in exact[0]:
                self.pin(requirement.name, exact[0], str(requirement.marker or ""), listed.index)
            elif requirement.url or listed.index:
                self.elsewhere(requirement.name, requirement.url or str(requirement.specifier))
            else:
                self.loose.append(str(requirement))

    def lock(self) -> Lock:
        rest = Lock(loose=tuple(self.loose), foreign=self.foreign).but(**self.facts)
        # The first pin may be asked for by name, so those of the main index come first.
        counts = Counter(pin.index for pin in self.pins)
        pins = sorted(dict.fromkeys(self.pins), key=lambda pin: (bool(pin.index), -counts[pin.index]))
        return rest.without({pin.name for pin in pins}).but(pins=tuple(pins))


def _pylock(table: dict[str, Any], found: _Entries) -> None:
    lock = Pylock.from_dict(table)
    found.python(str(lock.requires_python or ""))
    found.facts["groups"] = frozenset(map(canonicalize_name, lock.default_groups or ()))
    for each in lock.packages:
        urls = [file.url for file in (*(each.wheels or ()), each.sdist) if file and file.url]
        if each.directory and each.directory.path == ".":
            found.facts["own"] = frozenset([each.name])
        elif each.version and (urls or each.index) and not (each.vcs or each.archive or each.directory):
            index = each.index or "{}://{}".format(*urlsplit(urls[0])[:2])
            found.pin(each.name, str(each.version), str(each.marker or ""), _unless_public(index, urls))
        else:
            found.elsewhere(each.name, each.version, each.vcs, each.archive, each.directory)


def _packages(table: dict[str, Any], found: _Entries) -> None:
    """uv, Poetry and PDM publish no reader, and their tables are alike."""
    found.python(table.get("requires-python") or table.get("metadata", {}).get("python-versions", ""))
    for each in table["package"]:
        name = each["name"]
        source = each.get("source") or {
            key: each[key] for key in each.keys() & {"git", "path", "url", "revision"}
        }
        # Poetry calls an index other than the default one `legacy`.
        index = source["url"] if source.get("type") == "legacy" else source.get("registry", "")
        if "." in (source.get("editable"), source.get("virtual")):
            found.facts["own"] = frozenset([canonicalize_name(name)])
        elif source and not index:
            found.elsewhere(name, each.get("version"), source)
        else:
            urls = [file.get("url", "") for file in (*each.get("wheels", ()), each.get("sdist", {}))]
            found.pin(name, each["version"], _marker_of(each), _unless_public(index, urls))


def _marker_of(package: dict[str, Any]) -> str:
    markers = package.get("resolution-markers") or package.get("markers") or package.get("marker") or ()
    if isinstance(markers, dict):
        # Poetry has one for each group, and leaves out a group that always needs the package.
        markers = markers.values() if markers.keys() >= set(package.get("groups", ())) else ()
    return markers if isinstance(markers, str) else " or ".join(f"({each})" for each in markers)


def _unless_public(index: str, files: Iterable[str]) -> str:
    return "" if any(map(_PUBLIC_FILE.search, files)) else index


def _json_list(data: Any, found: _Entries) -> None:
    for each in data:
        if "build_string" in each:
            _conda(
                [CondaPackage(each["name"], each["version"], each["build_string"], each["channel"])], found
            )
        elif "editable_project_location" in each:
            found.elsewhere(each["name"], each["version"])
        else:
            found.pin(each["name"], each["version"])


def _pipenv(data: Any, found: _Entries) -> None:
    indexes = {each["name"]: each["url"] for each in data["_meta"]["sources"]}
    for name, each in (data.get("develop", {}) | data["default"]).items():
        if "version" in each and not each.keys() & {"git", "path", "file"}:
            index = indexes.get(each.get("index"), next(iter(indexes.values()), ""))
            found.pin(name, each["version"].lstrip("="), each.get("markers", ""), index)
        else:
            found.elsewhere(name, each)


def _pip_list(rows: str, found: _Entries) -> None:
    for line in filter(None, map(str.strip, rows.splitlines())):
        if not (row := re.fullmatch(r"([A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)\s+(\d\S*)(.*)", line)):
            if not line.startswith("#"):
                found.odd(line)
        # The third column holds the folder of an editable install, but under `-v` that of every package.
        elif re.search(r"[/\\]", row[3]) and not re.match(r"[^/\\]*[/\\]\S*-packages(?:\s+\w+)?$", row[3]):
            found.elsewhere(row[1], row[2])
        else:
            found.pin(row[1], row[2])


def _conda(entries: Iterable[CondaPackage | str], found: _Entries) -> None:
    lines = []
    for each in entries:
        if isinstance(each, str):
            lines.append(each)
        elif each.distribution:
            found.pin(each.distribution, each.version)
        else:
            found.foreign[canonicalize_name(each.name) or each.name] = digest(each.version)
            if each.name == "python":
                found.python(f"=={'.'.join(each.version.split('.')[:2])}.*")
    if lines:
        found.add_requirements(parse_requirements("\n".join(lines)))
