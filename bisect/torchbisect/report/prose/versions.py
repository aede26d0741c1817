"""All that is said of versions, settled into good, bad and pinned."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache

from packaging.version import Version

from torchbisect.report.prose.mentions import COMMON, PLATFORM, Mention, Names, release_of
from torchbisect.report.prose.sides import SideReader
from torchbisect.report.structure.listings import Listings
from torchbisect.report.structure.pieces import Message

_PYTHON_IN_PASSING = re.compile(
    r"[/\\](?:python(\d)\.(\d{1,2})|Python(\d)(\d{1,2})(?:-32)?)[/\\]"
    r"|torch\w{0,10} {1,40}\d\S{2,40} {1,40}py(\d)\.?(\d{1,2})|-cp(\d)(\d{1,2})-cp"
)
_NIGHTLY_DAY = re.compile(r"(?i)(?:nightly|\.dev)\W{0,3}(20\d\d-?\d\d-?\d\d)")
_MOST_PER_PACKAGE = 200


@dataclass
class Versions:
    bad: dict[str, str] = field(default_factory=dict)
    good: dict[str, str] = field(default_factory=dict)
    installed: dict[str, str] = field(default_factory=dict)
    named: dict[str, tuple[str, ...]] = field(default_factory=dict)
    day: date | None = None
    """Of the newest nightly that the opening post names."""
    pins: dict[str, str] = field(default_factory=dict)
    mentioned: dict[str, str] = field(default_factory=dict)
    latest_bad: dict[str, str] = field(default_factory=dict)
    built_from: dict[str, str] = field(default_factory=dict)
    python: str | None = None
    local: str = ""
    """The `+local` part of the reporter's torch."""
    claimed: dict[str, dict[str, str]] = field(default_factory=dict)
    """By author, the versions that person says they ran into the problem on."""


def read_versions(title: str, messages: list[Message], names: Names, *, raising_is_good: bool) -> Versions:
    """The reporter's versions come first. Those of other people only fill the gaps."""
    sides = SideReader(names, raising_is_good=raising_is_good)
    said: dict[str, list[Mention]] = {}
    for message in messages:
        found = Listings(sides).read(message)
        # Someone else's version counts when they judge it, use it, or show their own traceback beside it.
        if not message.by_reporter and not any(piece.log.exceptions for piece in message.pieces):
            found = [each for each in found if each.side or each.standing == "listed"]
        said.setdefault(message.author, []).extend(found)
    reporter = said[messages[0].author]
    reporter += sides.read(title)
    everyone = [each for found in said.values() for each in found]
    _name_bare(everyone, names, f"{title}\n" + "\n".join(piece.text for piece in messages[0].pieces))
    result = _settle(reporter, names)
    for author, found in said.items():
        own = result if found is reporter else _settle(found, names)
        result.claimed[author] = own.bad | own.installed
        if not result.bad:
            result.bad = {name: v for name, v in own.bad.items() if result.good.get(name) != v}
        fitting = {name: v for name, v in own.good.items() if not _same(result.bad.get(name, ""), v)}
        result.good = fitting | result.good
    for name in result.bad | result.good:
        result.named[name] = tuple(dict.fromkeys(each.version for each in everyone if each.package == name))
    with suppress(ValueError):
        days = (day for piece in messages[0].pieces for day in _NIGHTLY_DAY.findall(piece.text))
        result.day = max(map(date.fromisoformat, days))
    result.python = _python(reporter, messages)
    return result


def _python(reporter: list[Mention], messages: list[Message]) -> str | None:
    named = [each for each in reporter if each.package == "python" and each.version[:2] in ("2.", "3.")]
    if named:
        best = min(named, key=lambda each: (each.side == "good", each.standing != "listed"))
        return ".".join(best.version.split(".")[:2])
    texts = (piece.text for message in messages if message.by_reporter for piece in message.pieces)
    found = next(filter(None, map(_PYTHON_IN_PASSING.search, texts)), None)
    return ".".join(filter(None, found.groups())) if found else None


def _name_bare(found: list[Mention], names: Names, text: str) -> None:
    """A bare number belongs to the package whose numbering it is nearest to."""
    known = {each.package: each.version for each in reversed(found) if each.package in names.subjects}
    spoken_of = [
        name
        for name, profile in names.profiles.known.items()
        if name != "torch" and any(word in text.lower() for word in (*profile.import_names, *profile.aliases))
    ]
    own = [name for name in names.imported if name not in COMMON and name not in names.profiles.known]
    on_torch = not own or any("torch" in name for name in names.imported)
    unversioned = [name for name in (*spoken_of, *own) if name not in known]
    for mention in (each for each in found if each.package is None):
        number = release_of(mention.version)
        near = [
            (gap - 5 * (name == "torch"), name)
            for name, version in known.items()
            if name
            and (gap := _distance(number, release_of(version))) is not None
            and (name in names.profiles.known or gap < 3 or not on_torch)
        ]
        early_torch = (0, 2) <= number[:2] <= (0, 4) and len(number) > 2 and not spoken_of
        if near:
            mention.package = min(near)[1]
        elif "torch" not in known and on_torch and (_could_be_torch(number) or early_torch):
            mention.package = "torch"
        elif unversioned and (number[0] == 0 or not on_torch) and (len(number) > 2 or mention.side):
            mention.package = unversioned[0]


def _could_be_torch(number: tuple[int, ...]) -> bool:
    return (number[0] == 1 and number[1] <= 13) or (number[0] == 2 and number[1] < 40)


def _settle(found: list[Mention], names: Names) -> Versions:
    result = Versions()
    by_package: dict[str, list[Mention]] = {}
    for each in found:
        if each.package and (each.package in names.subjects or not PLATFORM.fullmatch(each.package)):
            by_package.setdefault(each.package, []).append(each)
    profiled = names.profiles.known
    other_judged = any(each.side for name in profiled for each in by_package.get(name, ()))
    for package, own in by_package.items():
        good, bad, used = _sides(own[:_MOST_PER_PACKAGE])
        # When torch's versions are compared, another package's count as good or bad only if they differ too.
        judged = any(each.side for each in own) and (bool(good and bad) or not other_judged)
        if package not in profiled and not (package in names.subjects and judged):
            pin = used or (bad[0] if bad else None)
            if pin and (pin.standing == "listed" or (names.is_known(package) and pin.version.count(".") > 1)):
                result.pins[package] = pin.version
            elif pin:
                result.mentioned[package] = pin.version
            continue
        if good:
            result.good[package] = max(_specific(good), key=_order).version
        if used and used.standing == "listed":
            result.installed[package] = used.version
        if bad:
            result.bad[package] = version = min(_specific(bad), key=_order).version
            result.latest_bad[package] = max(_specific(bad), key=_order).version
            local = next((each.local for each in bad if each.local and each.version == version), "")
            if commit := re.match(r"(?:git)?([0-9a-f]{7,40})(?:\.|$)", local):
                result.built_from[package] = commit[1]
            if package == "torch":
                result.local = local or next((each.local for each in bad if each.local), "")
    return result


def _sides(own: list[Mention]) -> tuple[list[Mention], list[Mention], Mention | None]:
    """One package's good and bad mentions, and the version that the writer has, if that is a bad one."""
    bad = [each for each in own if each.side == "bad"]
    failing = {each.version for each in bad}
    good = [each for each in own if each.side == "good" and each.version not in failing]
    neutral = [each for each in own if each.side is None]
    listed = [each for each in own if each.standing == "listed" and each.side != "good"]
    # The only version there is cannot be the good one, whatever else is said to work on it.
    if not bad and listed and all(_same(each.version, listed[0].version) for each in own):
        good = [each for each in good if each.standing == "listed"]
    worked = [
        each
        for each in neutral
        if each.version not in failing
        and any(
            each.version == g.version
            or (bad and _same(each.version, g.version) and not any(_same(each.version, v) for v in failing))
            for g in good
        )
    ]
    open_ = [each for each in neutral if not any(each is other for other in worked)]
    used = next((each for each in listed if not any(each is other for other in worked)), None)
    used = used or next((each for each in open_ if each.standing == "used"), None)
    if not used and not bad and open_:
        used = max(open_, key=lambda each: (not each.shows, each.standing == "said", _order(each)))
    anchors = [*bad, *([used] if used else [])]
    anchors += [each for each in open_ if used and each.version in used.listed_with]
    alike = [each for each in open_ if any(_same(each.version, other.version) for other in anchors)]
    # People name another version to say that it differs, and far more often an older one that worked.
    contrasted = [
        each
        for each in open_
        if each.standing in ("said", "compared")
        and not any(_same(each.version, other.version) for other in anchors)
        and (each.shows or (_order(each) < min(map(_order, anchors))))
    ]
    return good + worked + contrasted, anchors + alike, used


def _specific(found: list[Mention]) -> list[Mention]:
    """Less "2.2" where "2.2.0" is also named."""
    versions = {each.version for each in found}
    return [each for each in found if not any(other.startswith(each.version + ".") for other in versions)]


def _same(a: str, b: str) -> bool:
    return a == b or a.startswith(b + ".") or b.startswith(a + ".")


def _order(mention: Mention) -> Version:
    return _parsed(mention.version)


@lru_cache(maxsize=1024)
def _parsed(version: str) -> Version:
    return Version(version) if version.isascii() else Version("0")


def _distance(a: tuple[int, ...], b: tuple[int, ...]) -> int | None:
    """Roughly how many releases lie between; None when they cannot be of one package."""
    low, high = sorted((a[:2], b[:2]))
    if low[0] == high[0]:
        return high[1] - low[1] if high[0] or len(a) > 2 or high[1] - low[1] < 5 else None
    if high[0] - low[0] > 1 or high[0] > 2:
        return None
    return None if low[0] == 0 and (low[1] not in (3, 4) or high[1] > 6) else 6 + high[1]
