"""Version numbers in a sentence: whose they are, and whether the sentence calls them good or bad."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from torchbisect.report import prose
from torchbisect.report.prose import Side

VERSION = (
    r"(?P<version>\d{1,4}(?:\.\d{1,4}){1,3}(?:\.?(?:a|b|rc)\d{1,3})?(?:\.post\d{1,3})?(?:\.?dev\d{1,8})?)"
    r"(?:\+(?P<local>[A-Za-z0-9]+(?:\.[A-Za-z0-9]+){0,4}))?"
)
_NUMBER = re.compile(
    rf"(?<![\d.])(?P<v>(?<![A-Za-z])[vV]\.?)?{VERSION}(?:\.[x*])?(?![\d%]|\.\d|e-?\d|[a-z]\b)"
)
_OWNER = re.compile(
    r"(?<![\w.-])(?P<name>[A-Za-z](?:[\w-]{0,40}?[A-Za-z0-9])??)(?:\.__version__)?(?:'s)?[`*]{0,2}"
    r"(?:[ _-](?:versions?|ver\.?|release|nightly|stable|build|wheel|is|was|from|to|back|up|down|at)\b){0,4}"
    r"(?P<link> ?(?:===?|[=:@(-]|>=|<=|~=|[<>]))? {0,40}[`*'\"]{0,2}$",
    re.I,
)
_UNIT = re.compile(
    r" ?(?:[x\u00d7]|[mun\u00b5]?s|sec\w*|min\w*|hours?|[KMGT]i?B|times|it/s|percent|fps)\b", re.I
)
_PREPOSITION = re.compile(
    r"\b(?:on|in|with|since|from|to|until|till|under|before|after|between|through|using|than|versions?|release"
    r"|nightly|tried|tested|has|had|vs\.?|of)[: ]+[`*(]*$",
    re.I,
)
_JOINER = re.compile(r"(?:[\s,/&+()`*\"';|-]|\b(?:and|or|with|plus|nor|through|as well as)\b)*", re.I)
_BREAK = re.compile(
    r"[,;]|\s[-\u2013\u2014]{1,2}\s|\b(?:but|while|whereas|however|(?:al)?though|yet|and|unlike|so)\b", re.I
)
_CONTRAST = re.compile(
    r"\b(?:not|unlike|n't|doesn't|didn't|does not|did not|isn't|wasn't|except|no longer)\b", re.I
)
_UNTESTED = re.compile(
    r"(?:n't|not|never|unable to) (?:\w+ ){0,2}(?:tr(?:y|ied)|test(?:ed)?|check(?:ed)?|upgrade|update|install|move|go)\b"
    r"|\b(?:wait(?:ing)? for|going to|will be|might|planned|requires?|docs?|documentation|release notes|changelog"
    r"|deprecated|added|has had|available|match(?:es)?|e\.g|(?:can|could|would) you|please try|whether|not sure|untested"
    r"|milestone|backport\w*)\b",
    re.I,
)
_BACKWARD = re.compile(
    r"down-?grad|roll(?:ed|ing)? ?back|revert|(?:go|going|went|switch\w*|mov\w+) back|\bpin(?:ned|ning)\b",
    re.I,
)
_FORWARD = re.compile(
    r"up-?grad|updat|bump|\bmov(?:ed|ing|e)\b|switch|migrat|\bwent\b|\bgoing\b|between|chang(?:ed|ing)", re.I
)
_ONSET = re.compile(
    r"\b(?:since|start(?:ing|ed|s)(?: \w+)?|as of|beg[ai]n\w*(?: \w+)?|introduced in|new in|before|prior to|older than|earlier than) +[`*]*$",
    re.I,
)
_FORMER = re.compile(r"\b(?:old(?:er)?|previous(?:ly)?|earlier|former(?:ly)?|before|back (?:on|in))\b", re.I)
_SHOWS = re.compile(
    r"\b(?:print(?:s|ed)|returns?|returned|gives?|gave|outputs|got|runs|ran|loads|compile[sd]|imports)\b"
)
_TO = re.compile(r"\b(?:to|and)\b|->|\u2192|=>")
# Words that can stand before a version without being the name of what it is a version of.
_FILLER = frozenset(
    "a after also an and are as at back bad be been before between both broken but by current currently did does "
    "down even fail failing fails fine first for from good had has have however if in including install installed is "
    "it last latest least like new newer nightly nor not now of ok old older on one only or plain previous release "
    "releases running same since stable still tested than that the then though through till to too tried try under "
    "unlike until up use used uses using v ver version versions vs was were when whereas while with working works "
    "yet build wheel wheels tag passes before after regression slow fast expected actual got".split()
)

_TOOLS = frozenset({"python", "cuda", "cudnn", "numpy", "pillow", "gcc", "ubuntu", "driver", "macos", "rocm"})

Standing = Literal["listed", "said"]


@dataclass
class Mention:
    package: str | None
    """None for a bare number."""
    version: str
    local: str = ""
    side: Side | None = None
    standing: Standing = "said"
    """`listed` in a description of the environment; `said` in prose."""
    shows: bool = False
    """The sentence gives its output without judging it: good, if some other version is the bad one."""
    start: int = 0
    end: int = 0


def mentions_in(
    sentence: str, resolve: Callable[[str], str], is_subject: Callable[[str], bool]
) -> list[Mention]:
    """Versions with their sides. Those of which the sentence reports no experience are left out."""
    found = _numbers(sentence, resolve, is_subject)
    if not found:
        return []
    groups: list[list[Mention]] = []
    for mention in found:
        if (
            groups
            and _JOINER.fullmatch(sentence, groups[-1][-1].end, mention.start)
            and not _parts(sentence, groups[-1], mention)
        ):
            groups[-1].append(mention)
        else:
            groups.append([mention])
    groups = [
        group for group in groups if any(each.package is None or is_subject(each.package) for each in group)
    ]
    untested = _Reading(sentence, groups).assign() if groups else set()
    return [each for each in found if id(each) not in untested]


def _parts(sentence: str, group: list[Mention], mention: Mention) -> bool:
    """In "works on 1.2, 1.3 fails" and "between 1.2 and 1.3" the two are not one list."""
    before, joiner = sentence[: group[0].start], sentence[group[-1].end : mention.start]
    if re.search(r"\bbetween +[`*]*$", before, re.I) and "and" in joiner:
        return True
    again = mention.package is None or any(each.package == mention.package for each in group)
    if not again or not re.search(r"[,;]|and", joiner):
        return False
    left, right = _BREAK.split(before)[-1], _BREAK.split(sentence[mention.end :])[0]
    return bool(prose.cues(left) and prose.cues(right)) and prose.side_of(left) != prose.side_of(right)


def _numbers(
    sentence: str, resolve: Callable[[str], str], is_subject: Callable[[str], bool]
) -> list[Mention]:
    found: list[Mention] = []
    for number in _NUMBER.finditer(sentence):
        if _UNIT.match(sentence, number.end()):
            continue
        start, package = number.start(), None
        owner = _OWNER.search(sentence, max(0, start - 90), start)
        nightly = (
            owner and re.search(r"(?i)nightly|release", owner[0]) and not is_subject(resolve(owner["name"]))
        )
        if owner and owner["name"].lower() not in _FILLER and not nightly:
            package = resolve(owner["name"])
            between = sentence[owner.end("name") : start]
            if is_subject(package) or not re.search(r"\b(?:from|to|is|was|at)\b|\(", between):
                start = owner.start()
            else:
                package = package if re.search(r"(?i)version", between) or package in _TOOLS else None
            if (
                package
                and not is_subject(package)
                and (owner["link"] or "").strip() in (">=", "<=", "~=", "<", ">")
            ):
                continue
        if package is None:
            chained = found and re.fullmatch(
                r"[\s,/`*-]*(?:and|or|to|nor|vs\.?|->|\u2192|through)?[\s`*]*",
                sentence[found[-1].end : start],
            )
            if chained and found[-1].package and not is_subject(found[-1].package):
                package = found[-1].package
            elif not (chained or _looks_like_version(sentence, number)):
                continue
        found.append(
            Mention(package, number["version"], number["local"] or "", start=start, end=number.end())
        )
    return found


def _looks_like_version(sentence: str, number: re.Match[str]) -> bool:
    before = sentence[max(0, number.start() - 30) : number.start()]
    if re.search(r"[=\[]$|\S-$|\w\($", before):
        return False
    if number["v"] or number["local"] or not re.fullmatch(r"\d+\.\d+", number["version"]):
        return True
    if re.search(
        r"(?:value|rate|lr|loss|set|equals?|close|rounds?|sums?|factor|instead|result|\w+ity)\w* (?:\w+ )?(?:of|to) $",
        before,
    ):
        return False
    opens = re.search(r"(?:^|[,;(]|\b(?:but|and|while|whereas))[\s*`-]*$", before)
    return bool(
        _PREPOSITION.search(before) or (opens and prose.cues(sentence[number.end() : number.end() + 30]))
    )


class _Reading:
    """Gives each group of versions in a sentence its side."""

    def __init__(self, sentence: str, groups: list[list[Mention]]) -> None:
        self.groups = groups
        text = prose.SPAN.sub(
            lambda span: span[0] if _NUMBER.search(span[0]) else "_" * len(span[0]), sentence
        )
        for group in groups:
            text = text[: group[0].start] + "#" * (group[-1].end - group[0].start) + text[group[-1].end :]
        self.text = text
        edges = [0, *(edge for each in _BREAK.finditer(text) for edge in each.span()), len(text)]
        self.clauses = list(zip(edges[::2], edges[1::2], strict=True))

    def assign(self) -> set[int]:
        """Returns the ids of the mentions that nobody tried."""
        untested: set[int] = set()
        sides = [self._side(number) for number in range(len(self.groups))]
        for number, group in enumerate(self.groups):
            start, end = self.clauses[self._clause(group)]
            clause, side = self.text[start:end], sides[number]
            if _UNTESTED.search(clause) and not prose.side_of(clause) == "good":
                untested |= {id(each) for each in group}
            other = next((each for each in reversed(sides[:number]) if each), None)
            if (
                side is None
                and other
                and (
                    _CONTRAST.search(clause) or re.search(r"(?:unlike|but|whereas|while)$", self.text[:start])
                )
            ):
                side = prose.opposite(other)
            elif (
                side is None
                and other
                and re.search(
                    r"\b(?:also|too|same|as well|so (?:does|is|do))\b|^ *(?:on|in|with) #+\W*$", clause
                )
            ):
                side = other
            elif side is None and _FORMER.search(clause):
                side = "good"
            for each in group:
                each.side = side
                each.shows = side is None and bool(_SHOWS.search(clause))
        return untested

    def _clause(self, group: list[Mention]) -> int:
        return next(n for n, (_, end) in enumerate(self.clauses) if end > group[0].start)

    def _side(self, number: int) -> Side | None:
        group, text = self.groups[number], self.text
        start, end = group[0].start, group[-1].end
        aside = re.match(r"[`*]* ?\(([^()#]{1,60})\)", text[end:])
        if aside and (side := prose.side_of(aside[1])):
            return side
        if moved := self._moved(number):
            return moved
        index = self._clause(group)
        left, right = self.clauses[index]
        if onset := _ONSET.search(text, left, start):
            cured = any(cue.cure and cue.side == "good" for cue in prose.cues(text[left:right]))
            earlier = re.match(r"before|prior|older|earlier", onset[0], re.I)
            said = prose.side_of(text[left:right])
            return "good" if cured or said == ("bad" if earlier else "good") else "bad"
        if side := self._nearest(left, right, start, end):
            return side
        if _CONTRAST.search(text, left, right):
            return None
        for other in (index + 1, index - 1):
            if 0 <= other < len(self.clauses):
                words = text[slice(*self.clauses[other])]
                joint = text[self.clauses[min(index, other)][1] : self.clauses[max(index, other)][0]]
                if (
                    "#" not in words
                    and joint.lower() in (",", "and", "so", " - ")
                    and (side := prose.side_of(words))
                ):
                    # "I use 2.1, and it works on CPU" says nothing in favour of 2.1.
                    opens = re.match(
                        r"\W*(?:on|in|with|under|using|after|when|if|tried|I tried)\b", text[left:right], re.I
                    )
                    return side if side == "bad" or opens else None
        return None

    def _nearest(self, left: int, right: int, start: int, end: int) -> Side | None:
        cues = prose.cues(self.text[left:right])
        cues = [cue for cue in cues if cue.cure] or cues
        if not cues:
            return None
        if self.text[left:start].count("#") or self.text[end:right].count("#"):
            leading = cues[0].start < self.text[left:right].index("#")
            cues = [cue for cue in cues if (left + cue.start < start) == leading] or cues
        return min(cues, key=lambda cue: max(start - left - cue.end, left + cue.start - end)).side

    def _moved(self, number: int) -> Side | None:
        """The side of a version that someone moved from or to."""
        text, groups = self.text, self.groups
        start, end = groups[number][0].start, groups[number][-1].end
        before = text[:start]
        backward, forward = _BACKWARD.search(before), _FORWARD.search(before)

        def leads_to(a: int) -> bool:
            if not 0 <= a < len(groups) - 1:
                return False
            gap = re.sub(r"\([^()]*\)", "", text[groups[a][-1].end : groups[a + 1][0].start]).strip(" `*")
            opened = re.search(r"\b(?:from|between)\b[^#]{0,20}$", text[: groups[a][0].start], re.I)
            return (
                bool(_TO.fullmatch(gap))
                and (gap != "and" or bool(opened and "between" in opened[0].lower()))
                and bool(forward or backward or gap not in ("to", "and") or re.search(r"regress", text, re.I))
            )

        origin = leads_to(number) or bool((forward or backward) and re.search(r"\bfrom +[`*]*$", before))
        near = text[max(0, start - 45) : start].rpartition("#")[2]
        if not (
            origin
            or leads_to(number - 1)
            or ((forward or backward) and (_BACKWARD.search(near) or _FORWARD.search(near)))
        ):
            return None
        rest = re.split(r"\bbut\b|;", text[end:])[0]
        said = prose.cues(before.rpartition(",")[2] if "#" in before else before) + prose.cues(rest)
        cure = next((cue.side for cue in said if cue.cure), None)
        later = prose.side_of(rest) if "#" not in rest or origin else None
        if (
            re.search(
                r"\bstill\b|\bsame\b|no (?:luck|change|difference)|change[sd]? nothing", text[end:], re.I
            )
            and later != "good"
        ):
            return "bad"
        if cure == "bad":
            return "bad"
        arrival: Side = (
            cure
            or (later if later == "bad" or backward or re.search(r"\bwork|again", rest) else None)
            or ("good" if backward else "bad")
        )
        return prose.opposite(arrival) if origin else arrival
