"""Lean installs: what a CPU run can do without, and the stand-ins that let its libraries load all the same."""

import os
import platform
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchbisect.cache.cache import Cache
from torchbisect.core.probe import Candidate, Omitted, Probe
from torchbisect.core.values import Value
from torchbisect.environments.elf import ARCHITECTURE, ImportedSymbol, read_imports, stand_in
from torchbisect.options import Options
from torchbisect.profiles import Profiles

# Part of the name of what is cached. Raise it when stand-ins change.
STAND_IN_FORMAT = 1
_SONAME = re.compile(r"([\w+-]+)\.so[.\d]*")
_COMMENT = re.compile(r"^\s*#.*|(?<=\s)#[^'\"\n]*$", re.MULTILINE)


class LibraryNeeds(Value):
    """What one wheel's libraries ask of the omitted ones."""

    places: tuple[tuple[str, str], ...] = ()
    """A soname, and a folder under site-packages in which the loader will look for it."""
    symbols: tuple[ImportedSymbol, ...] = ()


def omitted_from(
    candidate: Candidate, installed: Collection[str], profiles: Profiles, options: Options
) -> Omitted | None:
    """What a lean install of `candidate` leaves out. None if it must be installed in full."""
    if options.full_install or candidate.variant != "cpu" or platform.machine() != ARCHITECTURE:
        return None
    owners = [profiles[name] for name in installed if profiles[name].gpu_only.packages]
    patterns = [pattern for owner in owners for pattern in owner.gpu_only.packages]
    packages = {name for name in installed if any(fnmatchcase(name, pattern) for pattern in patterns)}
    # The search itself pins dependencies to hold them still, and that is no request for them.
    wanted = {*candidate.requirements} - {*candidate.forced}
    asked = {canonicalize_name(Requirement(text).name) for text in (*wanted, *options.with_)}
    if not packages or packages & {*asked, *(source.package for source in candidate.sources)}:
        return None
    return Omitted(
        packages=tuple(sorted(packages)),
        # A script or an error that names a hollow library may be about its GPU code, as with a module.
        modules=tuple(name for owner in owners for name in (*owner.gpu_only.modules, *owner.gpu_only.hollow)),
        libraries={name: each for owner in owners for name, each in owner.gpu_only.libraries.items()},
        optional_in=tuple(module for owner in owners for module in owner.import_names),
    )


def asks_for(probe: Probe, omitted: Omitted) -> bool:
    """Whether the probe names something omitted. It may then look for it in ways that leave no trace."""
    texts = [_COMMENT.sub("", text) for text in probe.files.values()]
    for step in probe.steps:
        texts += [*step.command, *step.variables.values()]
    return any(map(omitted.is_named_in, texts))


def place_stand_ins(cache: Cache, folders: Sequence[Path], omitted: Omitted, site_packages: Path) -> None:
    """Write a stand-in for each omitted library that the wheels in `folders` are linked against."""
    needs = [_cached_needs(cache, folder, omitted) for folder in folders]
    exports = defaultdict(set)
    for symbol in (symbol for each in needs for symbol in each.symbols):
        exports[symbol.library].add(symbol)
    for soname, folder in {place for each in needs for place in each.places}:
        path = site_packages / folder / soname
        if not os.path.lexists(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(stand_in(soname, exports[soname] | exports[_stem(soname)]))


def _cached_needs(cache: Cache, folder: Path, omitted: Omitted) -> LibraryNeeds:
    key = folder.name, omitted.libraries, STAND_IN_FORMAT
    return LibraryNeeds.model_validate_json(
        cache.memo("imports", key, lambda: _needs(folder, omitted.libraries).model_dump_json())
    )


def _needs(wheel: Path, libraries: dict[str, tuple[str, ...]]) -> LibraryNeeds:
    files = [
        Path(folder, name)
        for folder, _, names in os.walk(wheel)
        for name in names
        if re.search(r"\.so\b", name)
    ]
    bundled = {file.name for file in files}
    places, symbols = set(), set()
    for file in files:
        imports = read_imports(file)
        # The last folder is usually the library's own. The others belong to the omitted packages, and
        # making one of them would let that package be imported.
        for folder in _folders(imports.search_path, file.parent.relative_to(wheel))[-1:]:
            places |= {
                (name, folder) for name in set(imports.libraries) - bundled if _stem(name) in libraries
            }
        for symbol in imports.symbols:
            if _stem(symbol.library) in libraries:
                symbols.add(symbol)
            elif not symbol.library:
                owners = [stem for stem, prefixes in libraries.items() if symbol.name.startswith(prefixes)]
                symbols |= {symbol._replace(library=stem) for stem in owners}
    return LibraryNeeds(places=tuple(sorted(places)), symbols=tuple(sorted(symbols)))


def _folders(search_path: Sequence[str], origin: Path) -> list[str]:
    """The entries of a library's search path that lie under site-packages."""
    found = (re.fullmatch(r"\$(?:ORIGIN|\{ORIGIN\})(/.*)?", entry) for entry in search_path)
    folders = [os.path.normpath(f"{origin}{match[1] or ''}") for match in found if match]
    return [folder for folder in folders if ".." not in Path(folder).parts]


def _stem(soname: str) -> str:
    match = _SONAME.fullmatch(soname)
    return match[1] if match else ""
