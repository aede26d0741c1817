"""Which package is bisected, and which of its versions the flags and the report name."""

import re
from dataclasses import dataclass

from torchbisect.investigation.events import Rejected, note
from torchbisect.options import Options
from torchbisect.profiles import Profiles
from torchbisect.report.model import Report, Repro


@dataclass(frozen=True)
class Claimed:
    """A version as somebody wrote it. A flag that turns out wrong is an error; the text is only a hint."""

    text: str
    flagged: bool = False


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
        return bool(self.bad and self.good) and all(named.flagged for named in (*self.bad, *self.good))

    @property
    def has_flagged_good(self) -> bool:
        return any(named.flagged for named in self.good)


def choose_subject(report: Report, repro: Repro, options: Options, profiles: Profiles) -> Subject:
    bad, good = (_by_package(texts, profiles) for texts in (options.bad, options.good))
    package = _package(report, repro, options, profiles, [name for name in (*bad, *good) if name])
    if (asked := profiles.resolve(options.package or package)) != package:
        # `--package torch` on a script that needs torchvision: the two still move as pairs.
        bad, good = ({name or asked: texts for name, texts in side.items()} for side in (bad, good))

    def named(flags: dict[str, list[str]], stated: dict[str, str], name: str) -> tuple[Claimed, ...]:
        texts = [*flags.get(name, []), *(flags.get("", []) if name == package else [])]
        return tuple(Claimed(text, flagged=True) for text in texts) or (
            (Claimed(stated[name]),) if name in stated else ()
        )

    companion = profiles[package].companion or ""
    failing = named(bad, report.mentioned | report.pins | report.bad, package)
    together = report.bad | report.installed
    pins = report.pins | together | {name: texts[-1] for name, texts in bad.items() if name}
    if failing and failing[0].text != together.get(package, failing[0].text) and companion not in bad:
        # The reporter's companion went with another version, and would make a pair that nobody named.
        pins.pop(companion, None)
    pins.pop(package, None)
    if failing and not failing[0].flagged and together.get(package, failing[0].text) != failing[0].text:
        failing += (Claimed(together[package]),)
    return Subject(
        package,
        failing,
        named(good, report.good, package),
        pins,
        next(iter(named(good, report.good, companion)), None),
    )


def _package(report: Report, repro: Repro, options: Options, profiles: Profiles, flagged: list[str]) -> str:
    imported = [profiles.resolve(name) for name in repro.packages]
    leaders = [name for name in imported if profiles[name].companion]
    if asked := options.package and profiles.resolve(options.package):
        bound = [
            name for name in leaders if profiles[name].companion == asked and profiles[name].native_paths
        ]
        return bound[0] if bound else asked
    unknown_but_blamed = [
        name for name in imported if name not in profiles.known and name in report.bad | report.good
    ]
    stated = [*report.bad, *report.good]
    for names in (
        [name for name in flagged if profiles[name].companion],
        [name for name in leaders if profiles[name].companion in flagged and profiles[name].native_paths],
        flagged,
        [
            name
            for name in unknown_but_blamed
            if name in report.good or not set(imported) & set(profiles.known)
        ],
        [name for name in leaders if name in stated],
        leaders,
        [name for name in imported if name in profiles.known],
        sorted(stated, key=lambda name: not profiles[name].companion),
        [name for name in imported if name in report.pins],
        [name for name in imported if name != "pytest"],
    ):
        if names:
            return names[0]
    raise Rejected(note("nothing-to-bisect"))


def _by_package(texts: tuple[str, ...], profiles: Profiles) -> dict[str, list[str]]:
    """The flags' versions by package, under "" where none is named."""
    found: dict[str, list[str]] = {}
    for text in texts:
        name, _, version = text.rpartition("==")
        found.setdefault(name and profiles.resolve(name), []).append(re.sub(r"^v(?=\d)", "", version))
    return found
