"""The version numbers in a sentence, and whose they are."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from torchbisect.profiles import Profiles
from torchbisect.pycode import modules
from torchbisect.report.prose import english
from torchbisect.report.prose.english import Side

VERSION = (
    r"(?P<version>\d{1,4}(?:\.\d{1,4}){1,3}(?:\.?(?:a|b|rc)\d{1,3})?(?:\.post\d{1,3})?(?:\.?dev\d{1,8})?)"
    r"(?:\+(?P<local>[A-Za-z0-9]{1,50}(?:\.[A-Za-z0-9]{1,20}){0,4}))?"
)
NUMBER = re.compile(
    rf"(?<![\d.])(?P<v>(?<![A-Za-z])[vV]\.?)?{VERSION}(?:\.[x*])?(?![\d%]|\.\d|e[-+]?\d|[a-z]\b)"
)
# Names that have a version but are not packages that pip can install.
PLATFORM = re.compile(
    r"python|cuda.*|cu|cudnn|nccl|rocm|hip|miopen|gcc|g|clang|cmake|libc|glibc|os|ubuntu|debian|centos|rhel"
    r"|fedora|linux|mac.*|os-?x|ios|android|xcode|windows|driver|kernel|nvidia.*|conda|anaconda|pip|mkl.*"
    r"|blas|magma.*|pytorch-(?:cuda|mutex)|cpuonly|lib.*|jetpack|tensorrt|docker|opset|nvcc|msvc|wsl"
)
COMMON = frozenset(
    {"numpy", "pillow", "scipy", "triton", "setuptools", "sympy", "onnx", "onnxruntime", "torchaudio"}
    | {"transformers", "lightning", "pytorch-lightning", "timm", "pandas", "tensorflow", "jax", "xformers"}
)
_NICKNAMES = {"py": "python", "cpython": "python", "pt": "torch", "libtorch": "torch"}
_NICKNAMES |= {"vision": "torchvision", "tv": "torchvision"}

_OWNER = re.compile(
    r"(?<![\w.-])(?P<name>[A-Za-z](?:[\w-]{0,40}?[A-Za-z0-9])??)(?:\.__version__)?(?:'s)?[`*]{0,2}"
    r"(?P<words>(?:[ _-](?:versions?|ver\.?|版本|release|nightly|stable|build|wheel|is|was|from|to|back|up|down"
    r"|at|cpu|gpu)\b){0,4})(?P<link> ?(?:===?|>=|<=|=<|~=|[=:@(<>-]))? {0,40}[`*'\"]{0,2}$",
    re.I,
)
_UNIT = re.compile(
    r" ?(?:[x\u00d7]|[mun\u00b5]?s|sec\w*|min|minutes|hours?|[KMGT]i?B|times|it/s|percent|fps)\b", re.I
)
_PREPOSITION = re.compile(
    r"\b(?:on|in|with|since|from|to|until|till|under|before|after|between|through|using|than|versions?"
    r"|release|nightly|tried|tested|including|unlike|stable|vs\.?|of|good|bad|works|fails)[: ]+[`*(]*$",
    re.I,
)
_QUANTITY = re.compile(
    r"(?:value|rate|lr|loss|set|equals?|close|rounds?|sums?|factor|instead|result|dropout|scale|mean|weight"
    r"|ratio|eps|momentum|input|filled|\w+ity)\w* (?:\w+ )?(?:of|to|with|from) $"
)
_CHAIN = re.compile(r"[\s,/+`*-]*(?:and|or|to|nor|vs\.?|->|\u2192|through)?[\s`*]*")
_SHORT_NIGHTLY = re.compile(r"(?<![\w.])\.?dev(\d{8})\b")
# Words that can stand before a version without being the name of what it is a version of.
_FILLER = re.compile(
    r"a|after|also|an|and|are|a[st]|back|be|been|before|between|both|but|by|candidate|current|did|does|down"
    r"|even|first|for|from|got|ha[ds]|have|however|i[fnst]|install|last|latest|least|like|new|newer|nor|not"
    r"|now|of|old|older|on|one|only|or|plain|previous|releases?|runs?|same|since|so|stable|still|than|that"
    r"|the|then|though|through|till|to|too|try|under|unlike|until|up|uses?|v|ver|versions?|vs|was|were|when"
    r"|where|whereas|while|with|yet|build|wheels?|tag|main|master|official|recent|my|our|your|edit|update"
    r"|note|says|shows|reports|gives|prints|returns|gets|means|\w+(?:ed|ing|ly)",
    re.I,
)


@dataclass
class Mention:
    package: str | None
    """None for a bare number."""
    version: str
    local: str = ""
    side: Side | None = None
    standing: Literal["listed", "used", "said", "compared"] = "said"
    """`listed` in a description of the environment, `used` by the writer's own words, merely `said`, or
    `compared` with others in a table."""
    shows: bool = False
    """The sentence gives its output without judging it: good, if some other version is the bad one."""
    listed_with: tuple[str, ...] = ()
    """The versions named in the same list, as in "tested on 1.11 and 1.12"."""
    start: int = 0
    end: int = 0

    @classmethod
    def listed(cls, package: str | None, found: re.Match[str], side: Side | None = None) -> "Mention":
        return cls(package, found["version"], found["local"] or "", side, "listed")


class Names:
    """What the names in one report refer to."""

    def __init__(self, profiles: Profiles, imported: Iterable[str]) -> None:
        self.profiles, self.imported = profiles, list(imported)
        self.subjects = {*profiles.known, *self.imported}
        """The packages that the report can be about."""

    def resolve(self, name: str) -> str:
        name = _NICKNAMES.get(name.lower(), name)
        return self.profiles.resolve(modules.distribution(name, self.profiles))

    def is_known(self, package: str) -> bool:
        return package in self.subjects or package in COMMON or bool(PLATFORM.fullmatch(package))


def release_of(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:3])


def spelt_out(sentence: str) -> str:
    """With the short forms "dev20250110" and "a/b 1.0/2.0" written in full."""
    if base := re.search(r"\d\.\d{1,3}\.\d(?=\.dev)", sentence):
        sentence = _SHORT_NIGHTLY.sub(rf"{base[0]}.dev\1", sentence)
    return re.sub(
        r"\b([A-Za-z]{2,20}) ?/ ?([A-Za-z]{2,20}):? (\d[\w.+]{2,30}) ?/ ?(\d)", r"\1 \3 / \2 \4", sentence
    )


def numbers_in(sentence: str, names: Names) -> list[Mention]:
    found: list[Mention] = []
    for number in NUMBER.finditer(sentence):
        if _UNIT.match(sentence, number.end()):
            continue
        start = number.start()
        owner = _OWNER.search(sentence, max(0, start - 90), start)
        package = _package_of(owner, names) if owner else None
        if owner and package:
            start = owner.start()
            if package not in names.subjects and (owner["link"] or "").strip()[:1] in ("<", ">", "~"):
                continue
        else:
            chained = bool(found and _CHAIN.fullmatch(sentence, found[-1].end, start))
            if not (chained or _looks_like_version(sentence, number, parallel=bool(found))):
                continue
            package = _inherited(number["version"], found, names, chained)
        found.append(
            Mention(package, number["version"], number["local"] or "", start=start, end=number.end())
        )
    return found


def _package_of(owner: re.Match[str], names: Names) -> str | None:
    package = names.resolve(owner["name"])
    if names.is_known(package):
        return package
    if _FILLER.fullmatch(owner["name"]) or english.cues(owner["name"]) or owner["link"] in ("(", " ("):
        return None
    return (
        package
        if re.fullmatch(r"(?:[ _-]ver\w*)?(?: is)?", owner["words"], re.I) and owner["words"] != " is"
        else None
    )


def _inherited(version: str, earlier: list[Mention], names: Names, chained: bool) -> str | None:
    """In "works with numpy 1.26, fails with 1.25" the second is numpy's as well."""
    last = earlier[-1] if earlier else None
    if not last or not last.package or last.package in names.profiles.known:
        return None
    alike = last.version.partition(".")[0] == version.partition(".")[0]
    alone = not any(each.package in names.profiles.known for each in earlier)
    return (
        last.package
        if (chained and (alike or alone)) or (alike and alone and names.is_known(last.package))
        else None
    )


def _looks_like_version(sentence: str, number: re.Match[str], *, parallel: bool) -> bool:
    """`parallel`: the sentence has already named a version."""
    before = sentence[max(0, number.start() - 40) : number.start()]
    if re.search(r"(?:[^<>]=|\[|\w\(|[A-Za-z][-_/])$", before):
        return False
    if number["v"] or number["local"] or not re.fullmatch(r"\d+\.\d+", number["version"]):
        return True
    if _QUANTITY.search(before):
        return False
    after = sentence[number.end() : number.end() + 30]
    opens = re.search(r"(?:^|[,;(]|\b(?:but|and|while|whereas|the))[\s*`-]*$", before)
    judged = english.cues(after) or re.match(
        r" (?:does|did|is|was) ?(?:not|n't)\W*$| (?:nightly|release|[a-z]{2,}ed\b)", after
    )
    return bool(
        _PREPOSITION.search(before)
        or (opens and (judged or (parallel and re.match(r" [a-z]{2,}s\b", after))))
    )
