"""The versions that each person lists or speaks of, settled into good, bad and pinned."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from packaging.version import InvalidVersion, Version

from torchbisect.profiles import Profiles
from torchbisect.report import modules, prose, syntax
from torchbisect.report.mentions import VERSION, Mention, mentions_in
from torchbisect.report.pieces import Message, Piece
from torchbisect.report.prose import Side

_LISTED = re.compile(
    r"[\s*+|-]{0,12}(?P<tool>\[(?:pip3?|conda)\] )?[`*]{0,2}(?P<name>[A-Za-z][\w.-]{0,60}?)(?:\.__version__)?"
    r"(?: [Vv]ersion)?(?: \((?:e\.g|if )[^()]{0,30}\))?[`*]{0,2}(?: ?(?:===?|[:=|]) ?|\s)[\s`*'\"]{0,60}v?"
    rf"{VERSION}(?![\d.]*\d)(?P<rest>.*)"
)
_INSTALLED = re.compile(
    rf"(?<![\w.-])(?P<name>[A-Za-z][\w.-]{{0,60}})(?:\[\w+\])?===?{VERSION}|(?<![\w-])(?P<conda>[a-z][\w-]{{0,40}})=(?=\d)"
)
_IN_PATH = re.compile(rf"[/\\](?P<name>[A-Za-z]\w{{0,40}})-{VERSION}-(?:py\d|cp\d)")
_PYTHON_IN_PATH = re.compile(r"[/\\](?:python(\d)\.(\d{1,2})|Python(\d)(\d{1,2})(?:-32)?)[/\\]")
_IMAGE = re.compile(rf"pytorch/pytorch:{VERSION}")
# What has a version but cannot be installed beside the script.
_PLATFORM = re.compile(
    r"python|cuda.*|cudnn|nccl|rocm|hip|miopen|gcc|g|clang|cmake|libc|glibc|os|ubuntu|debian|centos|rhel|fedora|linux|mac.*"
    r"|os-?x|windows|driver|kernel|nvidia.*|conda|anaconda|pip|mkl.*|blas|magma.*|pytorch-(?:cuda|mutex)|cpuonly|lib.*"
)
_COMMON = frozenset({"numpy", "pillow", "scipy", "triton", "setuptools", "sympy", "onnx", "torchaudio"})


@dataclass
class Versions:
    bad: dict[str, str] = field(default_factory=dict)
    good: dict[str, str] = field(default_factory=dict)
    installed: dict[str, str] = field(default_factory=dict)
    pins: dict[str, str] = field(default_factory=dict)
    built_from: dict[str, str] = field(default_factory=dict)
    python: str | None = None
    local: str = ""
    """The `+local` part of the reporter's torch."""
    claimed: dict[str, dict[str, str]] = field(default_factory=dict)
    """By author, the versions that person says they ran into the problem on."""


class VersionReader:
    def __init__(self, profiles: Profiles, imported: Iterable[str]) -> None:
        self.profiles, self.imported = profiles, list(imported)
        self.subjects = {*profiles.known, *self.imported}

    def resolve(self, name: str) -> str:
        if name.lower() in ("py", "cpython", "python3"):
            return "python"
        name = {"pt": "torch", "libtorch": "torch", "vision": "torchvision", "tv": "torchvision"}.get(
            name.lower(), name
        )
        return self.profiles.resolve(modules.distribution(name, self.profiles))

    def read(self, title: str, messages: list[Message]) -> Versions:
        said: dict[str, list[Mention]] = {}
        for message in messages:
            found = self._mentions(message)
            # Someone else's version counts when they judge it, list it, or show their own traceback beside it.
            if not message.by_reporter and not any(piece.log.exceptions for piece in message.pieces):
                found = [each for each in found if each.side or each.standing == "listed"]
            said.setdefault(message.author, []).extend(found)
        reporter = said[messages[0].author]
        reporter += self._in_prose(title)
        known = {
            each.package: each.version
            for found in reversed(said.values())
            for each in reversed(found)
            if each.package in self.subjects
        }
        for found in said.values():
            self._name_bare(found, known)
        result = self._settle(reporter)
        for author, found in said.items():
            own = result if found is reporter else self._settle(found)
            result.claimed[author] = own.bad | own.installed
            if found is not reporter:
                result.bad = {
                    p: v for p, v in own.bad.items() if result.good.get(p) != v and not result.bad
                } | result.bad
                result.good = {
                    p: v for p, v in own.good.items() if not _same(result.bad.get(p, ""), v)
                } | result.good
        pythons = [each for each in reporter if each.package == "python" and each.version[:2] in ("2.", "3.")]
        pythons.sort(key=lambda each: (each.side == "good", each.standing != "listed"))
        result.python = ".".join(pythons[0].version.split(".")[:2]) if pythons else _python_in_paths(messages)
        return result

    def _mentions(self, message: Message) -> list[Mention]:
        found: list[Mention] = []
        asked = None
        for piece in message.pieces:
            if piece.kind in ("prose", "output", "heading"):
                found += self._in_text(piece, asked)
            elif piece.kind == "command":
                found += self._in_command(piece)
            elif piece.kind == "code":
                found += self._in_code(piece)
                printed = re.search(r"print\(.{0,40}?(\w+)\.__version__", piece.text)
                asked = printed[1] if printed else None
            for path in _IN_PATH.finditer(piece.text):
                found.append(
                    Mention(
                        self.resolve(path["name"]), path["version"], path["local"] or "", standing="listed"
                    )
                )
            found += [Mention("torch", image["version"]) for image in _IMAGE.finditer(piece.text)]
        return found

    def _in_prose(self, text: str) -> list[Mention]:
        return [
            mention
            for sentence in prose.sentences(text)
            for mention in mentions_in(sentence, self.resolve, self.subjects.__contains__)
        ]

    def _in_text(self, piece: Piece, asked: str | None) -> list[Mention]:
        found: list[Mention] = []
        words: list[str] = []
        table: list[list[str]] = []
        label = _label(piece.before if piece.kind == "output" else "") or _label(piece.heading)
        if echoed := re.search(r"(\w+)\.__version__", piece.echo_of or ""):
            asked = echoed[1]
        for line in [*piece.text.split("\n"), ""]:
            if line.count("|") >= 2 and "packaged by" not in line and not line.startswith("Python"):
                table.append([cell.strip(" `*") for cell in line.strip().strip("|").split("|")])
                continue
            found += self._in_table(table)
            table = []
            if re.match(r"\W*(?:CUDA|ROCM) used to build", line):
                continue
            listed = _LISTED.match(line)
            alone = (
                re.fullmatch(rf"['\"]?{VERSION}['\"]?", line.strip())
                if asked and piece.kind == "output"
                else None
            )
            if alone and asked and (alone["version"].count(".") > 1):
                found.append(
                    Mention(self.resolve(asked), alone["version"], alone["local"] or "", standing="listed")
                )
            elif listed and self._is_listing(listed):
                name = self.resolve(listed["name"])
                if not (listed["tool"] == "[conda] " and any(each.package == name for each in found[-200:])):
                    found.append(Mention(name, listed["version"], listed["local"] or "", label, "listed"))
            else:
                if line.rstrip("*").endswith(":") and piece.kind != "heading":
                    label = _label(line) or (None if len(line) < 25 and line != "CPU:" else label)
                if piece.kind != "output" or re.search(r"torch|^\W*v?\d+\.\d+\.\d|[Pp]ython", line):
                    words.append(line)
        return found + self._in_prose("\n".join(words))

    def _is_listing(self, listed: re.Match[str]) -> bool:
        """A name and a version with nothing said about them."""
        name, rest = self.resolve(listed["name"]), listed["rest"]
        if listed["tool"] or (
            name == "python" and re.match(r" ?[(|]|$", rest) and "torch" not in rest.lower()
        ):
            return True
        columns = re.fullmatch(r"[`*'\",]*(?:\s{2,}\S+(?:\s+\S+)?| py\S+(?: \S+)?| \((?:pip|conda)\))?", rest)
        named = (
            name in self.subjects or name in _COMMON or "==" in listed[0] or listed["version"].count(".") > 1
        )
        return bool(
            columns
            and named
            and not prose.cues(listed["name"] + " " + rest)
            and name not in ("version", "before", "after")
        )

    def _in_table(self, rows: list[list[str]]) -> Iterator[Mention]:
        rows = [row for row in rows if "".join(row).strip(":- ")]
        for row in rows:
            side = prose.side_of(" ; ".join(row[1:])) or prose.side_of(row[0])
            for number, cell in enumerate(row[:20]):
                head = rows[0][number] if number < len(rows[0]) and row is not rows[0] else ""
                names = [
                    self.resolve(re.sub(r"(?i) ?version$", "", each) or "version") for each in (head, row[0])
                ]
                name = next(
                    (each for each in names if each in self.subjects or each in _COMMON or each == "python"),
                    None,
                )
                below = " ; ".join(other[number] for other in rows[1:4] if number < len(other))
                if version := re.match(rf"v?{VERSION}(?: \(.*\))?$", cell):
                    if (
                        name
                        or (number == 0 and names[0] in ("version", "release", "nightly"))
                        or (not head and cell.count(".") > 1)
                    ):
                        said = (
                            prose.side_of(below)
                            if row is rows[0]
                            else (name == names[1] and _label(head)) or side
                        )
                        yield Mention(
                            name,
                            version["version"],
                            version["local"] or "",
                            said,
                            "said" if said else "listed",
                        )
                else:
                    said = prose.side_of(below) if row is rows[0] else side
                    yield from (
                        replace(each, side=each.side or said) for each in self._in_prose(cell) if each.package
                    )

    def _in_command(self, piece: Piece) -> Iterator[Mention]:
        if not re.search(r"\b(?:install|create)\b", piece.text):
            return
        trailer = prose.first_sentence(piece.after)
        side = prose.side_of(piece.text.partition(" #")[2]) or _label(piece.before)
        side = side or (prose.side_of(trailer) if re.match(r"[a-z]", trailer) else None)
        for each in _INSTALLED.finditer(re.sub(r"(?<=\w)=(?=\d)", "==", piece.text)):
            if each["name"]:
                yield Mention(self.resolve(each["name"]), each["version"], each["local"] or "", side)

    def _in_code(self, piece: Piece) -> Iterator[Mention]:
        for line in piece.text.split("\n"):
            comment = syntax.comment_of(line) if "#" in line else ""
            asked = re.search(r"(\w+)\.__version__", line[:200])
            if asked and (shown := re.search(VERSION, comment)):
                yield Mention(
                    self.resolve(asked[1]), shown["version"], shown["local"] or "", standing="listed"
                )
            elif comment.startswith("requires-python") and (shown := re.search(r"[=~]=(\d\.\d+)", comment)):
                yield Mention("python", shown[1])
            elif comment and "Error" not in comment and "Warning" not in comment:
                for each in self._in_prose(comment):
                    if (
                        each.package in self.subjects
                        or each.package == "python"
                        or (not each.package and each.side)
                    ) and not re.search(r"[<>~]=", comment):
                        yield each
            elif pinned := re.fullmatch(r"(\w+) ?= ?(\d+\.\d+)", line):
                if self.resolve(pinned[1]) in ("python", *self.profiles.known):
                    yield Mention(self.resolve(pinned[1]), pinned[2], standing="listed")

    def _name_bare(self, found: list[Mention], known: dict[str | None, str]) -> None:
        """A bare number belongs to the package whose numbering it is nearest to."""
        for mention in found:
            if mention.package is not None:
                continue
            number = _release(mention.version)
            near = [(_distance(number, _release(version)), name) for name, version in known.items() if name]
            near = [
                (gap, name)
                for gap, name in near
                if gap is not None and (name in self.profiles.known or "torch" not in known or gap < 3)
            ]
            if near:
                mention.package = min(near, key=lambda pair: (pair[0] or 0) - 5 * (pair[1] == "torch"))[1]
            elif "torch" not in known and (
                number[0] in (1, 2)
                or (number[:2] <= (0, 4) and len(number) > 2 and "torchvision" not in self.imported)
            ):
                own = [name for name in self.imported if name not in _COMMON]
                mention.package = own[0] if own and "torch" not in own else "torch"
            elif number[0] == 0 and (mention.side and len(number) > 2):
                others = [
                    name
                    for name in self.imported
                    if name != "torch" and name not in known and name not in _COMMON
                ]
                mention.package = min(others, key=lambda name: name not in self.profiles.known, default=None)

    def _settle(self, found: list[Mention]) -> Versions:
        result = Versions()
        by_package: dict[str, list[Mention]] = {}
        for each in found:
            if (
                each.package
                and _parsed(each.version)
                and not (_PLATFORM.fullmatch(each.package) and each.package not in self.subjects)
            ):
                by_package.setdefault(each.package, []).append(each)
        profiled = any(
            name in self.profiles.known and any(e.side for e in own) for name, own in by_package.items()
        )
        for package, own in by_package.items():
            good, bad, listed = _sides(own[:300])
            # Beside torch's versions, another package's are part of the scenery unless they differ too.
            blamed = package in self.subjects and (
                (good and bad) or (not profiled and any(each.side for each in own))
            )
            if package not in self.profiles.known and not blamed:
                exact = [
                    each
                    for each in bad
                    if each.standing == "listed" or package in self.subjects or package in _COMMON
                ]
                if exact and (exact[0].version.count(".") > 1 or exact[0].standing == "listed"):
                    result.pins[package] = (listed or exact)[0].version
                continue
            if good:
                result.good[package] = max(_specific(good), key=lambda each: Version(each.version)).version
            if bad:
                first = min(_specific(bad), key=lambda each: Version(each.version))
                result.bad[package] = first.version
                local = next((each.local for each in bad if each.local and each.version == first.version), "")
                if commit := re.match(r"(?:git)?([0-9a-f]{7,40})(?:\.|$)", local):
                    result.built_from[package] = commit[1]
                if package == "torch":
                    result.local = local or next((each.local for each in bad if each.local), "")
            if listed:
                result.installed[package] = listed[0].version
        return result


def _sides(own: list[Mention]) -> tuple[list[Mention], list[Mention], list[Mention]]:
    """One package's good and bad mentions, and those of the bad that list the environment."""
    failing = [each for each in own if each.side == "bad"]
    good = [
        each
        for each in own
        if each.side == "good" and all(each.version != other.version for other in failing)
    ]
    neutral = [each for each in own if each.side is None]
    listed = [each for each in neutral if each.standing == "listed"]
    # The only version there is cannot be the good one, whatever else is said to work on it.
    if not failing and listed and all(_same(each.version, listed[0].version) for each in own):
        good = [each for each in good if each.standing == "listed"]
    worked = [
        each
        for each in neutral
        if any(_same(each.version, g.version) and (failing or each.version == g.version) for g in good)
        and not any(each.version == f.version for f in failing)
    ]
    others = failing or listed or [each for each in neutral if not each.shows]
    worked += [
        each
        for each in neutral
        if each.shows and others and not any(_same(each.version, o.version) for o in others)
    ]
    listed = [each for each in listed if each not in worked]
    unsaid = [each for each in neutral if each not in worked]
    assumed = listed[:1] or unsaid[:1]
    assumed += [
        each
        for each in unsaid
        if assumed and each is not assumed[0] and _same(each.version, assumed[0].version)
    ]
    return (
        good + worked,
        assumed + failing,
        listed[:1] or [each for each in failing if each.standing == "listed"],
    )


def _specific(found: list[Mention]) -> list[Mention]:
    """Less "2.2" where "2.2.0" is also named."""
    return [
        each for each in found if not any(other.version.startswith(each.version + ".") for other in found)
    ]


def _same(a: str, b: str) -> bool:
    return a == b or a.startswith(b + ".") or b.startswith(a + ".")


def _parsed(version: str) -> Version | None:
    try:
        return Version(version)
    except InvalidVersion:
        return None


def _release(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:3])


def _distance(a: tuple[int, ...], b: tuple[int, ...]) -> int | None:
    """Roughly how many releases lie between; None when they cannot be of one package."""
    low, high = sorted((a[:2], b[:2]))
    if low[0] == high[0]:
        return high[1] - low[1] if high[0] or len(a) > 2 or high[1] - low[1] < 5 else None
    if (
        high[0] - low[0] > 1
        or high[0] > 2
        or (low[0] == 0 and (low[1] > 4 or high[1] > 6 or (len(a) < 3 and low[1] < 3)))
    ):
        return None
    return 6 + high[1]


def _label(text: str) -> Side | None:
    """The side that a caption such as "Working environment:" gives to the list below it."""
    words = prose.last_sentence(text)
    if len(words) > 90 or re.search(r"\d\.\d|describe|expected|to reproduce", words, re.I):
        return None
    side = prose.side_of(re.split(r"\bbut\b", words, flags=re.I)[-1])
    return side or ("good" if re.match(r"\W*(?:old|previous|before)\b", words, re.I) else None)


def _python_in_paths(messages: list[Message]) -> str | None:
    for message in (each for each in messages if each.by_reporter):
        for piece in message.pieces:
            if found := _PYTHON_IN_PATH.search(piece.text):
                return ".".join(part for part in found.groups() if part)
    return None
