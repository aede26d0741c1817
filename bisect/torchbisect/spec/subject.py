"""Which package is bisected, and which of its versions a spec and its leads name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from torchbisect.options import is_installed
from torchbisect.profiles import Profiles
from torchbisect.report.model import Repro
from torchbisect.spec.model import Spec


@dataclass(frozen=True)
class Claimed:
    """A version as somebody wrote it."""

    text: str
    is_given: bool = False
    """It is one of the spec's own, so no other stands in for it. One from a report's words is only a lead."""
    is_flag: bool = False
    """It was just typed, so if it turns out wrong, that is an error."""


@dataclass(frozen=True)
class Subject:
    package: str
    bad: tuple[Claimed, ...]
    good: tuple[Claimed, ...]
    pins: dict[str, str]
    """Every other package on the failing side."""
    good_companion: Claimed | None = None

    @property
    def is_between_flags(self) -> bool:
        return bool(self.bad and self.good) and all(named.is_flag for named in (*self.bad, *self.good))

    @property
    def is_installed(self) -> bool:
        return any(is_installed(named.text) for named in self.bad)

    @property
    def has_flagged_good(self) -> bool:
        return any(named.is_flag for named in self.good)


def choose_subject(spec: Spec, repro: Repro, profiles: Profiles, flags: Sequence[str] = ()) -> Subject | None:
    """None if nothing could be bisected. `flags` are those of the spec's versions that came from the command line."""
    leads, (bad, good) = spec.leads, (_by_package(texts, profiles) for texts in (spec.bad, spec.good))
    typed = {text for texts in _by_package(flags, profiles).values() for text in texts}
    if not (package := _package(spec, repro, profiles, [name for name in (*bad, *good) if name])):
        return None
    if (asked := profiles.resolve(spec.package or package)) != package:
        # `--package torch` on a script that needs torchvision: the two still move as pairs.
        bad, good = ({name or asked: texts for name, texts in side.items()} for side in (bad, good))

    def named(given: dict[str, list[str]], stated: dict[str, str], name: str) -> tuple[Claimed, ...]:
        texts = [*given.get(name, []), *(given.get("", []) if name == package else [])]
        return tuple(Claimed(text, is_given=True, is_flag=text in typed) for text in texts) or (
            (Claimed(stated[name]),) if name in stated else ()
        )

    companion = profiles[package].companion or ""
    failing = named(bad, leads.mentioned | spec.versions | leads.bad, package)
    together = leads.bad | leads.installed
    pins = spec.versions | together | {name: texts[-1] for name, texts in bad.items() if name}
    if failing and failing[0].text != together.get(package, failing[0].text) and companion not in bad:
        # The reporter's companion went with another version, and would make a pair that nobody named.
        pins.pop(companion, None)
    pins.pop(package, None)
    if failing and not failing[0].is_given and together.get(package, failing[0].text) != failing[0].text:
        failing += (Claimed(together[package]),)
    return Subject(
        package,
        failing,
        named(good, leads.good, package),
        pins,
        next(iter(named(good, leads.good, companion)), None),
    )


def _package(spec: Spec, repro: Repro, profiles: Profiles, given: list[str]) -> str | None:
    leads = spec.leads
    imported = [profiles.resolve(name) for name in repro.packages]
    leaders = [name for name in imported if profiles[name].companion]
    if asked := spec.package and profiles.resolve(spec.package):
        bound = [
            name for name in leaders if profiles[name].companion == asked and profiles[name].native_paths
        ]
        return bound[0] if bound else asked
    unknown_but_blamed = [
        name for name in imported if name not in profiles.known and name in leads.bad | leads.good
    ]
    stated = [*leads.bad, *leads.good]
    for names in (
        [name for name in given if profiles[name].companion],
        [name for name in leaders if profiles[name].companion in given and profiles[name].native_paths],
        given,
        [
            name
            for name in unknown_but_blamed
            if name in leads.good or not set(imported) & set(profiles.known)
        ],
        [name for name in leaders if name in stated],
        leaders,
        [name for name in imported if name in profiles.known],
        sorted(stated, key=lambda name: not profiles[name].companion),
        [name for name in imported if name in spec.versions],
        [name for name in imported if name != "pytest"],
    ):
        if names:
            return names[0]
    return None


def _by_package(texts: Sequence[str], profiles: Profiles) -> dict[str, list[str]]:
    """Versions by package, under "" where none is named."""
    found: dict[str, list[str]] = {}
    for text in texts:
        name, _, version = ("", "", text) if is_installed(text) else text.rpartition("==")
        found.setdefault(name and profiles.resolve(name), []).append(re.sub(r"^v(?=\d)", "", version))
    return found
