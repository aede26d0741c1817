"""From the functions that a run entered to their files, and on to the commits that change them."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from sys import intern

from torchbisect.builder.grafts.definitions import WORD, definitions, fingerprints
from torchbisect.builder.grafts.sources import Sources, read_blobs
from torchbisect.builder.grafts.symbols import EnteredFunctions, NativeFunction
from torchbisect.core.probe import Unit
from torchbisect.history import Entry
from torchbisect.history.repository import FileChange, Repository
from torchbisect.profiles.graft import GraftProfile

# An inlined function leaves no trace, so what an entered one mentions may have run too, this many steps on.
DEPTH = 3
MENTIONED = 0.4
CALLED_BY_NAME = 4
MOST_UNITS = 4
DefinitionPlace = tuple[str, str]
"""A file's path, and the name of a definition in it."""
Reach = dict[DefinitionPlace, dict[Unit, float]]
"""For each definition that may have run, the sources that it was compiled into, and how likely that is."""


@dataclass(frozen=True)
class Suspect:
    entry: Entry
    units: tuple[Unit, ...]
    """The sources to recompile, the likeliest first."""
    changes: tuple[FileChange, ...]
    """Its changes to those sources and their headers."""
    places: frozenset[DefinitionPlace]
    """The definitions that it changes and that may have run."""
    score: float


def reach(
    entered: EnteredFunctions, sources: Sources, profile: GraftProfile, operators: Collection[str]
) -> Reach:
    """`operators` are the native functions that Python called, which are the likeliest to be at fault."""
    outlines: dict[str, dict[str, set[str]]] = {}

    def outline(paths: Iterable[str]) -> None:
        for path, text in sources.read(set(paths) - outlines.keys()).items():
            outlines[path] = defaultdict(set)
            for each in definitions(text):
                outlines[path][each.name].update(map(intern, WORD.findall(each.code)))

    by_file: dict[str, list[NativeFunction]] = defaultdict(list)
    for function in entered.functions:
        for file in function.files:
            by_file[file].append(function)
    public = {name for each in entered.functions if not each.private for name in each.names}
    units = _units(by_file.keys() | entered.unplaced, sources, profile)
    sources.prefetch(unit.path for unit in units)
    outline(unit.path for unit in units)
    called = [f"_{name.strip('_')}_" for name in operators]
    found: Reach = defaultdict(dict)
    for unit, file in units.items():
        own = outlines.get(unit.path, {})
        ran = public if file in entered.unplaced else {name for each in by_file[file] for name in each.names}
        weights = {
            (unit.path, name): CALLED_BY_NAME if any(each in f"_{name}_" for each in called) else 1.0
            for name in ran & own.keys()
        }
        if weights:
            outline(files := sources.included([unit.path]))
            for place, weight in _mentioned(
                weights, {path: outlines.get(path, {}) for path in files}
            ).items():
                found[place][unit] = weight
    return found


def suspects(
    entries: Sequence[Entry], reached: Reach, sources: Sequence[Sources], repository: Repository
) -> list[Suspect]:
    """The entries that change a definition that may have run, oldest first."""
    paths, found = {path for path, _ in reached}, []
    native = [entry for entry in entries if entry.native and entry.parent]
    steps = [
        (entry, changes)
        for entry, (_, changes) in zip(
            native, repository.changes((each.hash, each.parent) for each in native), strict=True
        )
        if any(change.path in paths for change in changes)
    ]
    relevant = {entry.hash: [each for each in changes if each.path in paths] for entry, changes in steps}
    changed = changed_places(relevant, repository)
    for each in sources:
        each.prefetch(unit.path for units in reached.values() for unit in units)
    for entry, changes in steps:
        places = changed[entry.hash] & reached.keys()
        weights: dict[Unit, float] = {}
        for place in places:
            # Code that every source includes says little about any one failure.
            for unit, weight in reached[place].items():
                weights[unit] = max(weights.get(unit, 0), weight / len(reached[place]))
        if not weights:
            continue
        units = tuple(
            sorted(weights, key=lambda unit: (-weights[unit], unit.path, unit.variant))[:MOST_UNITS]
        )
        score = max(weights.values()) / (1 + math.log(len(entry.paths) or 1))
        found.append(Suspect(entry, units, within(changes, units, sources), frozenset(places), score))
    return found


def within(
    changes: Iterable[FileChange], units: Iterable[Unit], sources: Sequence[Sources]
) -> tuple[FileChange, ...]:
    """The changes to these sources and to what they include, in either wheel."""
    paths = [unit.path for unit in units]
    needed = {path for each in sources for path in each.included(paths)}
    return tuple(change for change in changes if change.path in needed)


def changed_places(
    steps: Mapping[str, Sequence[FileChange]], repository: Repository
) -> dict[str, set[DefinitionPlace]]:
    """The definitions that each commit changes. A file's versions are read together, and each only once."""
    by_path = defaultdict(list)
    for commit, changes in steps.items():
        for change in changes:
            by_path[change.path].append((commit, change))
    repository.prefetch_if_possible(change for changes in steps.values() for change in changes)
    found: dict[str, set[DefinitionPlace]] = {commit: set() for commit in steps}
    for path, history in by_path.items():
        texts = read_blobs(repository, (blob for _, each in history for blob in (each.old, each.new)))
        versions = defaultdict(set, {blob: fingerprints(text) for blob, text in texts.items()})
        for commit, change in history:
            found[commit] |= {(path, name) for name, _ in versions[change.old] ^ versions[change.new]}
    return found


def is_among(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(path, pattern) for pattern in patterns)


def can_graft(path: str, profile: GraftProfile) -> bool:
    return is_among(path, profile.sources) and not is_among(path, profile.out_of_reach)


def _units(files: Collection[str], sources: Sources, profile: GraftProfile) -> dict[Unit, str]:
    """The sources that could have been compiled under these names. The symbol table has no folders."""
    return {
        Unit(path=path, variant=variant): file
        for path in sources.blobs
        for variant in ("", *profile.variants)
        if (file := posixpath.basename(path) + variant) in files
        and can_graft(path, profile)
        and is_among(path, profile.variant_sources) == bool(variant)
    }


def _mentioned(
    seeds: Mapping[DefinitionPlace, float], outlines: Mapping[str, Mapping[str, set[str]]]
) -> dict[DefinitionPlace, float]:
    homes = defaultdict(list)
    for path, outline in outlines.items():
        for name in outline:
            homes[name].append(path)
    found, last = dict(seeds), dict(seeds)
    for _ in range(DEPTH):
        step: dict[DefinitionPlace, float] = {}
        for (path, name), weight in sorted(last.items(), key=lambda each: each[1]):
            for word in outlines[path][name] & homes.keys():
                step |= {(home, word): weight * MENTIONED for home in homes[word]}
        last = {place: weight for place, weight in step.items() if weight > found.get(place, 0)}
        found |= last
    return found
