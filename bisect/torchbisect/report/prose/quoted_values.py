"""Values quoted in a sentence, and whether it calls each one actual or expected."""

import re
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from torchbisect.pycode import syntax
from torchbisect.report.prose import english
from torchbisect.report.prose.mentions import VERSION

Which = Literal["actual", "expected"]

_NUMBER = r"[-+]?(?:\d{1,30}(?:\.\d{1,30}|\.(?=[,\])]))?(?:e[-+]?\d{1,3})?|inf|nan|NaN)"
_VALUE = (
    rf"(?:{_NUMBER}|True|False|None|zero|(?:tensor|array|torch\.Size)\((?:[^()]"
    r"|\([^()]{0,80}\)){0,600}+\)|\[[-+\d.,e\s\[\]naif]{1,600}\]|\([-\d., ]{1,80}\)"
    r"|torch\.(?:b?float|u?int|bool|complex)\d*)"
)
VALUES = re.compile(rf"(?<![\w.\[-]){_VALUE}(?:(?:,? and |, ?| ){_VALUE}){{0,50}}(?![\w%/]|\.\d|-\w)")
_LEADS_TO_VALUE = re.compile(
    r"(?:\b(?:be|is|are|was|were|gets?|got|getting|see|saw|print(?:s|ed)?|return(?:s|ed)?|gives?|gave"
    r"|yields?|shows?|outputs?|produce[sd]?|reports?|says?|equals?|expect(?:ed|s|ing)?|want(?:ed)?|not|than"
    r"|becomes?|reads?|actual|(?:instead|value|result|answer|output|expect\w* an? \w+) of"
    r"|(?:comes?|came) (?:out|back)(?: as)?|(?:evaluates|equal|sums?) to)"
    r"|[:=>]\**)(?: (?:exactly|about|around|roughly|just|only|always|now|still|back|me|a|an|all|shape"
    r"|the values?))* ?$",
    re.I,
)
# Any other word after a number makes it a count of something, not output.
COUNTS_SOMETHING = re.compile(
    r" (?!(?:instead|rather|on|in|with|for|but|and|which|as|here|there|when|where|whereas|while|because"
    r"|since|at|from|like|is|was|now|again|every\w*|back|before|after|under|if|too|so|or|wrong|incorrect"
    r"|correct|expected|should|not)\b)[A-Za-z]",
    re.I,
)
_EXPECTED = re.compile(
    r"\b(?:(?P<wish>should|expect\w*|ought|supposed|must|ha(?:s|ve) to|want(?:ed)?)|by hand|on paper"
    r"|correct(?:ly)?|right (?:answer|result|value|output|one)|used to|before|previous(?:ly)?|earlier"
    r"|old(?:er)?|formerly|instead of|rather than|desired|reference|true (?:value|answer)|mathematically"
    r"|analytic\w*|(?:numpy|scipy|the docs?|eager(?: mode| execution)?) (?:produces?|gives?|returns?|says?"
    r"|prints?))\b|^ *not\b",
    re.I,
)
_ACTUAL = re.compile(
    r"\b(?:actual(?:ly)?|wrong(?:ly)?|incorrect(?:ly)?|unexpected|instead(?! of)|now|after|current(?:ly)?"
    r"|observed|bad|bug(?:gy)?)\b",
    re.I,
)
SHOWS = re.compile(
    r"\b(?:print(?:s|ed)?|gets?|got|getting|see|return(?:s|ed)?|gives?|gave|yields?|shows?|outputs?"
    r"|produce[sd]?|results?|reports?|says|(?:comes?|came) (?:out|back)|evaluates|becomes?|reads?|ends with"
    r"|answer)\b",
    re.I,
)
_CLAUSE = re.compile(
    r"[;(]|, |\b(?:but|whereas|while|and|where|when)\b|(?=\binstead of\b|\brather than\b)", re.I
)
_PRINTS = r"\b(?:print(?:s|ed)?|says?|outputs?|shows?)\b:? "
_IN_QUOTES = re.compile(rf'{_PRINTS}"([^"\n]{{1,200}})"')
_NOT_A_VALUE = re.compile(r"\d\.\d+\.\d|Error|Warning|==|^--?[a-z]|core dumped")
_CODE = re.compile(r"[A-Za-z_\]]\(|^\w+=|\w\.[A-Za-z_]|^\w+\[|^\w+ = ")


class Quoted(NamedTuple):
    start: int
    end: int
    text: str
    bare: bool
    """It stood in the sentence with no marks around it."""


class Wording:
    """Reads words in the light of which versions are good and bad."""

    def __init__(self, good: Collection[str], bad: Collection[str]) -> None:
        self.good, self.bad = good, bad

    def by_version(self, words: str) -> Which | None:
        named = [each["version"] for each in re.finditer(VERSION, words[:300])]
        good, bad = (
            any(f"{known}.".startswith(f"{each}.") for each in named for known in side)
            for side in (self.good, self.bad)
        )
        return None if good == bad else "expected" if good else "actual"

    def which(self, words: str) -> Which | None:
        if side := self.by_version(words):
            return side
        expected, actual = [None, *_EXPECTED.finditer(words)][-1], [None, *_ACTUAL.finditer(words)][-1]
        if expected is None:
            return "actual" if actual else None
        if english.negated(words, expected.start()) or re.match(r" not|n't| never", words[expected.end() :]):
            return "actual"
        wished = any(each["wish"] for each in _EXPECTED.finditer(words))
        return "actual" if actual and actual.start() > expected.start() and not wished else "expected"

    def read(self, sentence: str, default: Which | None = None) -> Iterator[tuple[Which, Quoted]]:
        values = sorted(self._values(sentence))[:20]
        masked = english.SPAN.sub(
            lambda span: span[0] if self.by_version(span[0]) else "_" * len(span[0]), sentence
        )
        for each in values:
            masked = masked[: each.start] + "\0" * (each.end - each.start) + masked[each.end :]
        edges = [0, *(each.start() for each in _CLAUSE.finditer(masked)), len(masked)]
        previous: Which | None = None
        for value in values:
            left, right = max(e for e in edges if e <= value.start), min(e for e in edges if e >= value.end)
            before = masked[left : value.start].rpartition("\0")[2].lstrip(",;( ")
            after = masked[value.end : right].partition("\0")[0]
            if "\0" in masked[value.end : right]:
                after = after if self.by_version(after) else ""
            which = (
                self.by_version(after) or self.which(before) or self.which(re.sub(r"before|after", "", after))
            )
            opener = masked[:left]
            if (
                not which
                and "\0" not in opener
                and re.match(r"(?i)(?:on|in|with|before|previously|by hand)\b", opener)
            ):
                which = self.which(opener)
            stating = re.search(r"\b(?:is|are|was)\b[\w ]{0,12}$", before) and (
                default or len(values) > 1 or "value" in before
            )
            if not which and (SHOWS.search(before) or stating):
                which = (
                    "actual"
                    if previous == "expected" or re.search(r"\b(?:I|we) (?:get|got|see)\b", before)
                    else default or "actual"
                )
            if not which and not before.removeprefix("and").strip(" *:"):
                which = previous or (default if not after.strip(". ") else None)
            if which:
                yield which, value
            previous = which

    def _values(self, sentence: str) -> Iterator[Quoted]:
        for span in english.SPAN.finditer(sentence):
            if self._is_output(span[2].strip(), sentence[max(0, span.start() - 20) : span.start()]):
                yield Quoted(span.start(), span.end(), span[2], False)
        masked = english.SPAN.sub(lambda span: "_" * len(span[0]), sentence)
        for said in _IN_QUOTES.finditer(masked):
            if not _NOT_A_VALUE.search(said[1]):
                yield Quoted(said.start(1) - 1, said.end(), said[1], False)
        masked = _IN_QUOTES.sub(lambda said: "_" * len(said[0]), masked)
        for each in VALUES.finditer(masked):
            before = masked[max(0, each.start() - 50) : each.start()]
            if each[0] in (*self.good, *self.bad) or re.search(
                r"(?i)(?:version|python|cuda|torch\w*|\w=)\W*(?:is )?$", before
            ):
                continue
            if (not before or _LEADS_TO_VALUE.search(before)) and not COUNTS_SOMETHING.match(
                masked, each.end()
            ):
                text = each[0] if re.search(r"[\[(]", each[0]) else " ".join(re.findall(_VALUE, each[0]))
                yield Quoted(each.start(), each.end(), text.replace("zero", "0").replace("NaN", "nan"), True)

    def _is_output(self, text: str, before: str) -> bool:
        if text in (*self.good, *self.bad) or _NOT_A_VALUE.search(text):
            return False
        if syntax.PRINTED_CALL.match(text) or VALUES.fullmatch(text):
            return True
        if _CODE.search(text) and not re.search(r"(?:^|[ :])(?:tensor|torch\.Size)\(", text):
            return False
        has_value = " " in text and re.search(r"(?<!\w)\d|\b(?:True|False|nan|inf)\b", text)
        return bool(has_value or re.search(f"{_PRINTS}$", before) or re.fullmatch(r"[\[({'].*[\])}']", text))
