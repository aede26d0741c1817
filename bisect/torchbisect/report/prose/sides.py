"""Whether a sentence calls each of its versions good or bad."""

import re

from torchbisect.report.prose import english
from torchbisect.report.prose.english import Side
from torchbisect.report.prose.mentions import NUMBER, Mention, Names, numbers_in, release_of, spelt_out


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.I)


_JOINER = _words(r"(?:[\s,/&+()`*\"';|-]|\b(?:and|or|with|on|plus|nor|through|as well as)\b)*+")
_BREAK = _words(
    r"[,;]|\s[-\u2013\u2014]{1,2}\s|\b(?:but|while|whereas|where|however|(?:al)?though|yet"
    r"|and(?! including| earlier| older| below| later| newer| above| up\b)|so(?! does| is| do))\b"
)
_DENIAL = _words(r"\b(?:not|unlike|except|no longer|without)\b|n't\b")
_SAME = _words(
    r"\b(?:also(?! what| how)|too|still|same(?! (?!(?:on|in|with|for|under|here|as)\b|thing|error|result|behavio"
    r"|problem|issue|story|crash|happen|wrong|bug|trace)\w)|as well|either|likewise|identical\w*"
    r"|so (?:does|is|do))\b"
)
_UNTESTED = _words(
    r"(?:n't|not|never|unable to) (?:\w+ ){0,2}(?:tr(?:y|ied)|test(?:ed)?|check(?:ed)?|upgrade|update"
    r"|install|move|go)\b|\b(?:wait(?:ing)? for|going to|will be|might|planned|requires?|supports?|docs?"
    r"|documentation|release notes|changelog|deprecated|added|has had|available|match(?:es)?|e\.g"
    r"|(?:can|could|would) you|please try|whether|not sure|untested|milestone|backport\w*|tutorial"
    r"|written for|(?:written|saved|created|exported|trained) (?:by|with|in|on|under)(?= #)|don't know"
    r"|comes? from|related to)\b"
    r"|\b(?:argument|parameter|flag|option|feature|api|function|method)\b.{0,30}\b(?:introduced|new"
    r"|exists?)\b"
)
_HEARSAY = _words(
    r"\b(?:supposed(?:ly)?|hope\w*|will (?:\w+ ){0,2}(?:fix|land)\w*|know (?:if|whether)|any chance)\b"
    r"|\b(?:can|could|will|happy to) (?:send|submit|open|contribute)\b"
    r"|^(?:is|does|did|will|has|was|can|could|would|should)\b.*\?$"
)
_MODEL = _words(
    r"\b(?:expect\w*|should|ought)\b.*\b(?:as|like)(?: it \w+)?(?: (?:in|on|with|under))? +[`*]*$"
)
_LEFT_BEHIND = _words(
    r"\b(?:regress\w+ (?:from|w\.?r\.?t\.?|against|over)|some ?(?:where|time|point) after|newer than|later than"
    r"|that (?:\w+ed|ran)(?: \w+){0,2} (?:in|on|with|under)) +[`*]*$"
)
_TRIED = _words(r"\W*(?:(?:I|we)(?:'ve| have)? )?(?:also )?(?:tested|verified)(?: \w+){0,2} [`*]*#+\W*")
_BACKWARD = _words(
    r"down-?grad|roll(?:ed|ing)? ?back|revert|(?:go|going|went|switch\w*|mov\w+) back|\bpin(?:ned|ning)?\b"
)
_FORWARD = _words(
    r"up-?grad|updat|bump|\bmov(?:ed|ing|e)\b|switch|migrat|\bgoing\b|between|chang(?:ed|ing)|升级"
)
_ONSET = _words(
    r"\b(?:since|start(?:ing|ed|s)(?: \w+){0,2}|as of|beg[ai]n\w*(?: \w+)?|introduced in|new in"
    r"|(?P<earlier>before|prior to|older than|earlier than)) +[`*]*$"
)
_COMPARED = _words(
    r"\b(?:than|as (?:fast|slow|long|much|large) as|compared (?:to|with)|relative to|differ\w* (?:\w+ )?from)"
    r"(?: (?:in|on|with|under))? +[`*]*$"
)
_FORMER = _words(r"\b(?:old(?:er)?|previous(?:ly)?|earlier|former(?:ly)?|before|back (?:on|in)|unlike)\b")
_VERSUS = _words(r"[`* ]*(?:vs\.?|versus|\.{2,3})[`* ]*")
_TO = _words(r"to|and|->|\u2192|=>")
_SHOWS = _words(
    r"\b(?:print(?:s|ed)|returns?|returned|gives?|gave|outputs|gets|got|runs|ran|loads|compile[sd]|imports)\b"
)
_USING = _words(
    r"\b(?:I'm|I am|we're|we are|I use|we use|using|I have(?! not|n't| never)|I run|we run|my|mine"
    r"|currently|now|installed)\b|#[`*]* here\b"
)
_NEWER = _words(r"nightly|latest|newe?r?|main|master|now|upgrad|updat|current|any ?more|since|after|later")
_RAISING = _words(r"(?:rais|throw|threw|\w*error|\w*exception)")


class SideReader:
    def __init__(self, names: Names, *, raising_is_good: bool) -> None:
        """With `raising_is_good`, a version that raises counts as good: the bug is a crash, hang or wrong result."""
        self.names, self.raising_is_good = names, raising_is_good

    def read(self, text: str) -> list[Mention]:
        """Versions with their sides. Those of which the text reports no experience are left out."""
        found: list[Mention] = []
        for sentence in english.sentences(text):
            if NUMBER.search(sentence):
                for part in _with_asides_apart(spelt_out(sentence)):
                    found += self._sentence(part, found[-1].side if found else None)
        return found

    def _sentence(self, sentence: str, previous: Side | None) -> list[Mention]:
        found = numbers_in(sentence, self.names)[:16]
        groups: list[list[Mention]] = []
        for mention in found:
            joined = groups and _JOINER.fullmatch(sentence, groups[-1][-1].end, mention.start)
            if joined and not _parts(sentence, groups[-1], mention):
                groups[-1].append(mention)
            else:
                groups.append([mention])
        untested = _Sentence(sentence, groups, self.raising_is_good).assign(previous) if groups else set()
        _pair_respectively(sentence, groups)
        return [each for each in found if id(each) not in untested]


def _pair_respectively(sentence: str, groups: list[list[Mention]]) -> None:
    """A list before "respectively" takes the sides of the versions before it, in order."""
    if len(groups) < 3 or not re.match(r"[`*, ]*respectively", sentence[groups[-1][-1].end :]):
        return
    if len(groups[-1]) == len(groups) - 1:
        for mention, group in zip(groups[-1], groups, strict=False):
            mention.side, mention.listed_with = group[0].side, (mention.version,)


def _with_asides_apart(sentence: str) -> list[str]:
    """A parenthesis that judges a version is a sentence of its own."""
    asides = [
        each
        for each in re.findall(r"\([^()]{5,200}\)", sentence)
        if NUMBER.search(each) and english.cues(each)
    ]
    for aside in asides:
        sentence = sentence.replace(aside, "")
    return [sentence, *(aside[1:-1] for aside in asides)]


def _parts(sentence: str, group: list[Mention], mention: Mention) -> bool:
    """In "works on 1.2, 1.3 fails" and "between 1.2 and 1.3" the two are not one list."""
    before, joiner = sentence[: group[0].start], sentence[group[-1].end : mention.start]
    again = mention.package is None or any(each.package == mention.package for each in group)
    if not again or not re.search(r"[,;]|and", joiner):
        return False
    if re.search(r"\b(?:between|unlike(?: in| on| with)?) +[`*]*$", before, re.I):
        return True
    left, right = _BREAK.split(before)[-1], _BREAK.split(sentence[mention.end :])[0]
    if ";" in joiner and len(right.split()) > 1:
        return True
    return bool(english.cues(left) and (english.cues(right) or _DENIAL.search(right))) and (
        english.side_of(left) != english.side_of(right)
    )


class _Sentence:
    """A sentence in which each group of versions is blotted out with `#`."""

    def __init__(self, sentence: str, groups: list[list[Mention]], raising_is_good: bool) -> None:
        self.groups, self.raising_is_good = groups, raising_is_good
        text = english.SPAN.sub(
            lambda span: span[0] if NUMBER.search(span[0]) or "Error" in span[0] else "_" * len(span[0]),
            sentence.replace("#", " "),
        )
        for group in groups:
            text = text[: group[0].start] + "#" * (group[-1].end - group[0].start) + text[group[-1].end :]
        self.text = text
        self.moves = bool(
            _FORWARD.search(text) or _BACKWARD.search(text) or re.search(r"(?i)regress|went from", text)
        )
        edges = [0, *(edge for each in _BREAK.finditer(text) for edge in each.span()), len(text)]
        self.clauses = list(zip(edges[::2], edges[1::2], strict=True))

    def assign(self, previous: Side | None) -> set[int]:
        """Returns the ids of the mentions that nobody tried."""
        untested: set[int] = set()
        sides = [self._side(number) for number in range(len(self.groups))]
        for number, group in enumerate(self.groups):
            start, end = self.clauses[self._clause(group)]
            clause = self.text[start:end]
            if _HEARSAY.search(clause) or (
                _UNTESTED.search(clause)
                and english.side_of(clause) != "good"
                and not _USING.match(clause.strip())
            ):
                untested |= {id(each) for each in group}
            other = next((each for each in reversed(sides[:number]) if each), None)
            side = sides[number] or self._implied(start, end, other, previous)
            bare_list = len(re.findall(r"[A-Za-z]{2,}", clause)) < 2 and len(self.text.split()) < 14
            caption = bare_list and self.text.rstrip("*").endswith(":")
            for each in group:
                each.side, each.listed_with = side, tuple(other.version for other in group)
                each.standing = (
                    "used"
                    if _USING.search(clause)
                    or (bare_list and (each.package or "ersion" in clause) and not caption)
                    else "said"
                )
                each.shows = side is None and (caption or bool(_SHOWS.search(clause)))
        return untested

    def _implied(self, start: int, end: int, other: Side | None, previous: Side | None) -> Side | None:
        """The side of a version in a clause that only refers back: "but not in 1.3", "1.2 too"."""
        clause = self.text[start:end]
        contrasted = re.search(r"(?:but|whereas|while)$", self.text[:start]) or re.search(r"\bonly\b", clause)
        if _DENIAL.search(clause) and not _SAME.search(clause) and (other or len(clause.split()) < 7):
            return english.opposite(other or previous or "bad")
        if _SAME.search(clause) and not (
            _FORMER.search(clause) and _SHOWS.search(clause) and "same" not in clause
        ):
            return other or ("bad" if not re.search(r"\b(?:ha[sd]|use[sd]?|am|'m)\b", clause) else None)
        if _TRIED.fullmatch(self.text):
            return "bad"
        if other and contrasted:
            return english.opposite(other)
        if other and re.fullmatch(r" *(?:on|in|with) [\w (]{0,20}#+\W*", clause):
            return other
        return "good" if _FORMER.search(clause) and not _USING.search(clause) else None

    def _clause(self, group: list[Mention]) -> int:
        return next(n for n, (_, end) in enumerate(self.clauses) if end > group[0].start)

    def _side(self, number: int) -> Side | None:
        group, text = self.groups[number], self.text
        start, end = group[0].start, group[-1].end
        aside = re.match(r"[`*]* ?\(([^()#]{1,60})\)", text[end:])
        if side := (aside and english.side_of(aside[1])) or self._against(number) or self._moved(number):
            return side
        if _MODEL.search(text, 0, start) or _LEFT_BEHIND.search(text, 0, start):
            return "good"
        index = self._clause(group)
        left, right = self.clauses[index]
        said = english.side_of(text[left:right])
        if onset := _ONSET.search(text, left, start):
            return "good" if said == ("bad" if onset["earlier"] else "good") else "bad"
        if _COMPARED.search(text, left, start):
            return english.opposite(said or "bad")
        if side := self._nearest(left, right, start, end):
            # "On 2.2 eager works but compiled fails" does not make 2.2 a good version.
            rest = text[right:]
            spoilt = "#" not in rest and english.side_of(rest) == "bad" and not _NEWER.search(rest)
            return None if side == "good" and spoilt and rest.startswith(("but", ", but", "while")) else side
        return None if _DENIAL.search(text, left, right) else self._from_neighbours(index)

    def _against(self, number: int) -> Side | None:
        """ "A vs B" does not say which is which, and it is usually the newer that is complained of."""
        for first in (number - 1, number):
            pair = self.groups[first : first + 2] if first >= 0 else []
            if len(pair) == 2 and _VERSUS.fullmatch(self.text, pair[0][-1].end, pair[1][0].start):
                newer = max(pair, key=lambda group: release_of(group[0].version))
                return "bad" if newer is self.groups[number] else "good"
        return None

    def _from_neighbours(self, index: int) -> Side | None:
        clause = self.text[slice(*self.clauses[index])]
        for step in (1, -1):
            for other in (index + step, index + 2 * step):
                if not 0 <= other < len(self.clauses):
                    break
                words = self.text[slice(*self.clauses[other])]
                low, high = sorted((other, other - step))
                joint = self.text[self.clauses[low][1] : self.clauses[high][0]].lower()
                if "#" in words or joint not in (",", "and", "so", " - "):
                    break
                if side := english.side_of(words):
                    # "I use 2.1, and it works on CPU" says nothing in favour of 2.1.
                    opens = re.search(
                        r"(?i)\b(?:on|in|with|under|using|after|when|if|tried|tested)\b", clause
                    )
                    continues = (
                        joint == "," and step == 1 and re.match(r" (?!is|was|has)[a-z]+(?:s|ed)\b", words)
                    )
                    return (
                        side
                        if side == "bad"
                        or ((opens or continues) and not re.match(r"\W*(?:I'm|I am|[Ww]e)", clause))
                        else None
                    )
                if words.strip():
                    break
        return None

    def _nearest(self, left: int, right: int, start: int, end: int) -> Side | None:
        clause = self.text[left:right]
        cues = english.cues(clause)
        # In "the crash in 1.2 was fixed by 1.3" the fix belongs to the second.
        fixed_later = "#" in self.text[end:right]
        cues = [cue for cue in cues if cue.is_fix and not (fixed_later and left + cue.start > end)] or cues
        if not cues:
            return None
        if "#" in self.text[left:start] + self.text[end:right]:
            leading = cues[0].start < clause.index("#")
            cues = [cue for cue in cues if (left + cue.start < start) == leading] or cues
        cue = min(cues, key=lambda cue: max(start - left - cue.end, left + cue.start - end))
        orderly = self.raising_is_good and _RAISING.match(clause, cue.start) and not _SAME.search(clause)
        if orderly and re.search(r"rais|thr[oe]w|\b(?:an?|proper|clean) \S*(?:Error|exception)", clause):
            return "good"
        return cue.side

    def _leads_to_next(self, number: int) -> bool:
        if not 0 <= number < len(self.groups) - 1:
            return False
        group, text = self.groups[number], self.text
        gap = re.sub(r"\([^()]*\)", "", text[group[-1].end : self.groups[number + 1][0].start]).strip(" `*)")
        if gap == "and":
            return bool(re.search(r"(?i)\bbetween +[`*]*$", text[: group[0].start]))
        return bool(_TO.fullmatch(gap) and (self.moves or gap != "to"))

    def _moved(self, number: int) -> Side | None:
        """The side of a version that someone moved from or to."""
        text = self.text
        start, end = self.groups[number][0].start, self.groups[number][-1].end
        before, rest = text[:start], re.split(r"\bbut\b|;", text[end:])[0]
        backward = _BACKWARD.search(before)
        origin = self._leads_to_next(number) or bool(
            (backward or _FORWARD.search(before)) and re.search(r"(?<!differs )\bfrom +[`*]*$", before)
        )
        near = _BREAK.split(before[-45:].rpartition("#")[2])[-1]
        if not (origin or self._leads_to_next(number - 1) or _BACKWARD.search(near) or _FORWARD.search(near)):
            return None
        fix = next((cue.side for cue in english.cues(near) + english.cues(rest) if cue.is_fix), None)
        later = english.side_of(rest) if "#" not in rest or origin else None
        unchanged = re.search(
            r"(?i)\bstill\b|\bsame\b|no (?:luck|change|difference)|change[sd]? nothing", text[end:]
        )
        if fix == "bad" or (unchanged and later != "good" and (backward or not origin)):
            return "bad"
        told = later if later == "bad" or backward or re.search(r"\bwork|again|\bpass", rest) else None
        arrival = fix or told or english.side_of(near.rpartition(":")[2]) or ("good" if backward else "bad")
        return english.opposite(arrival) if origin else arrival
