"""One run in a few words: what ran, what set it apart from other runs, and how it came out."""

from collections.abc import Iterator, Sequence

from torchbisect.render.summary import versions
from torchbisect.verdict import ONLY_TRACED, UNDECIDED, ProbeRecord

_WAYS = {
    "wheel": "",
    "overlay": "Python files only",
    "build": "built from source",
    "graft": "only this commit's C++ edits made or undone",
}


def is_judged(probe: ProbeRecord) -> bool:
    return not probe.traced and probe.reason not in (UNDECIDED, ONLY_TRACED)


def labels(probes: Sequence[ProbeRecord]) -> list[str]:
    """For each probe, its versions and the settings that differ among the probes of those versions."""
    groups: dict[object, list[ProbeRecord]] = {}
    for probe in probes:
        groups.setdefault(_group(probe), []).append(probe)
    varying = {key: _varying(group) for key, group in groups.items()}
    return [_label(probe, varying[_group(probe)]) for probe in probes]


def _group(probe: ProbeRecord) -> object:
    return frozenset(probe.packages.items()), bool(probe.functions)


def _varying(group: Sequence[ProbeRecord]) -> list[str]:
    each = [dict(_settings(probe)) for probe in group]
    names = dict.fromkeys(name for settings in each for name in settings)
    return [name for name in names if len({settings.get(name) for settings in each}) > 1]


def _label(probe: ProbeRecord, varying: Sequence[str]) -> str:
    # The way is always named, because a commit that was undone must never read as that commit itself.
    way = "commit undone" if probe.reverted else "commit applied" if probe.applied else _WAYS[probe.via]
    if probe.via == "graft" and probe.wheels.items() <= probe.packages.items():
        way = "C++ files recompiled, as a control"
    if names := probe.functions:
        way = f"{way}: " * (probe.reverted or probe.applied) + (
            f"only {', '.join(names)}" if len(names) < 3 else f"only {names[0]} and {len(names) - 1} more"
        )
    settings = dict(_settings(probe))
    if probe.functions:
        # Otherwise one release's functions would read as that release.
        varying = list(dict.fromkeys([*(f"wheel {package}" for package in probe.wheels), *varying]))
    unpinned = {
        name: f"{name.removeprefix('pin ')} not pinned" for name in varying if name.startswith("pin ")
    }
    details = ", ".join(filter(None, [way, *map((unpinned | settings).get, varying)]))
    return versions(probe.packages) + (f" ({details})" if details else "")


def _settings(probe: ProbeRecord) -> Iterator[tuple[str, str]]:
    """Each setting that the probe has, by name and in words."""
    for package, version in probe.wheels.items():
        yield f"wheel {package}", f"in the {package} {version} wheel"
    if probe.installed:
        yield "installed", f"at {probe.installed}"
    if probe.python:
        yield "python", f"Python {probe.python}"
    if probe.variant:
        yield "variant", f"{probe.variant} build"
    if probe.as_of and not probe.functions:
        yield "as_of", f"dependencies as of {probe.as_of}"
    for package, version in probe.pins.items():
        yield f"pin {package}", f"{package} {version}"
    if probe.backend:
        yield "backend", f"{probe.backend} backend"
    if probe.passes:
        yield "passes", "{} limited to {}".format(*probe.passes)
    if probe.traced:
        yield "traced", "traced"
