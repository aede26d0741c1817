"""Sentences, and whether their words speak of something working or failing."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Side = Literal["good", "bad"]

SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)([^`\n]{1,2000})\1")
_LINK = re.compile(r"!?\[([^\[\]\n]{0,200})\]\([^()\s]{0,500}\)|<img\b[^<>]{0,500}>|https?://\S+")
_STOP = re.compile(r"(?<!e\.g)(?<!i\.e)(?<!\bvs)(?<!\.\.)[.!?\u3002]+[)\"*]{0,2}\s+")
_SCRIPT_CHANGE = re.compile(r"(?<=[!-~])(?=[\u3040-\u9fff])|(?<=[\u3040-\u9fff])(?=[A-Za-z0-9])")
_LONGEST = 1000

_GOOD = (
    r"work(?:s|ed|ing)?(?! around| on (?:a|the|my|it)\b)|fine|ok(?:ay)?|good"
    r"|pass(?:es|ed|ing)?(?! (?:a|an|the|in a|it)\b)|green|correct(?:ly)?"
    r"|right(?! now| after| before| away)|succe(?:eds?|eded|ss|ssful|ssfully)|as expected|fix(?:es|ed)"
    r"|(?:to|will|would) fix|(?:re)?solve[sd]?|cure[sd]|repaired|go(?:es)? away|went away|gone"
    r"|disappear(?:s|ed)?|go(?:es)? through|went through|fast(?:er)?|quick|unaffected|normal(?:ly)?"
    r"|clean(?:ly)?|properly|silent|quiet|flat|stable(?= (?:at|on|in|with|under))|healthy|happy"
    r"|finishe[sd]|completes|helps?|helped|used to(?! build| compile)|perfect(?:ly)?|fits?|(?<!ly )accept(?:s|ed)"
    r"|handle[sd]|(?:runs?|ran) (?:through|to (?:the end|completion))|was able|behaved|sane"
    r"|immune|agree[sd]?|better|restore[sd]|avoids|work-?around is|(?:has|have|contains|includes) the fix"
    r"|(?:(?<=can )|(?<=not )|(?<=n't ))run|less|fewer|(?:hang|crash|error|problem|warning|leak)s? stop(?:s|ped)"
    r"|expected (?:result|output|value|answer)s?|(?:heavy|white)_check_mark|\u2705|\u2714|\u2713|正常"
)
_BAD = (
    r"fail(?:s|ed|ing|ures?)?|br(?:eaks?|oke|oken|eaking)|crash(?:es|ed|ing)?|seg ?fault\w*|\w*errors?"
    r"|\w*exceptions?|bad|red|wrong(?:ly)?|incorrect(?:ly)?|bug(?:s|gy)?|regress\w+|slow(?:er|down|s|ly)?"
    r"|hang(?:s|ing)?|hung|rais(?:es?|ed|ing)|throws?|threw|dies|died|abort(?:s|ed)?|leak(?:s|ed|ing)?"
    r"|problems?|issues?|trouble|complain\w*|differs?|rejects|refuses|chokes|explodes|stalls?|kills?"
    r"|killed|corrupt\w*|mismatch\w*|triggers?|triggered|exhibits?|culprit|reproduc(?:es?|ed|ible)"
    r"|repros?|happen(?:s|ed|ing)?|occur(?:s|red|ring)?|affected|persists?|present|warn(?:s|ings?)?|nans?"
    r"|oom|stuck|freez\w+|deadlock\w*|blows up|garbage|silently|shows? up"
    r"|(?<=n't )(?:show|appear)|(?<=not )(?:show|appear)|appears|ran into"
    r"|(?:prints?|shows?|see|seen|seeing|saw|get|getting|hit|hitting|does|do|did|has|have|had) (?:this|it"
    r"|that)\b(?! right)|seen|observed|noticed|confirmed|exists"
    r"|(?:(?<=is )|(?<=not )|(?<=still ))there\b(?! (?:is|are|an?|any))"
    r"|same (?:thing|result|behaviou?r|here|story|on|with|in)"
    r"|(?<=:)x(?=:)|\u274c|\u2717|\u2718|报错"
)
_CUE = re.compile(rf"(?<![A-Za-z0-9_.])(?:(?P<good>{_GOOD})|(?P<bad>{_BAD}))(?![A-Za-z0-9_])", re.I)
_NEGATION = re.compile(
    r"(?:\b(?:no|not|never|without|cannot|unable to|stopped|stops|neither|nor|none|nothing|dont|doesnt|cant"
    r"|fails? to)|n't)(?: +(?!but|and)[\w'-]+){0,3}(?: +n?or(?: +\w+){0,3})?(?: +(?:is|are|was))? +$",
    re.I,
)
_FIX = re.compile(r"fix|solve|cure|away|gone|disappear|repaired|help|stop|restore|avoid|around", re.I)


class Cue(NamedTuple):
    start: int
    end: int
    side: Side
    is_fix: bool
    """It says that the problem ended ("fixed", "gone"), which outweighs words that only name the problem."""


def opposite(side: Side) -> Side:
    return "bad" if side == "good" else "good"


def negated(text: str, at: int) -> bool:
    return bool(_NEGATION.search(text, max(0, at - 45), at))


def cues(text: str) -> list[Cue]:
    found = []
    for each in _CUE.finditer(text):
        side: Side = "good" if each["good"] else "bad"
        side = opposite(side) if negated(text, each.start()) else side
        found.append(Cue(each.start(), each.end(), side, bool(_FIX.search(each[0]))))
    return found


def side_of(text: str) -> Side | None:
    """What the words say as a whole; None when they say nothing or both."""
    found = cues(SPAN.sub("it", text))
    sides = {cue.side for cue in [cue for cue in found if cue.is_fix] or found}
    return sides.pop() if len(sides) == 1 else None


def names_reference(caption: str) -> bool:
    """Whether a caption is only the name of what results are usually checked against, such as "Eager:"."""
    return bool(
        re.fullmatch(r"(?i)\W*(?:(?:on|in|with) )?(?:eager|numpy)(?: mode| output| result)?\W*", caption)
    )


def side_of_caption(text: str) -> Side | None:
    """The side that a caption such as "Working environment:" gives to the list below it."""
    words = last_sentence(text)
    if len(words) > 90 or re.search(r"\d\.\d|describe|expected|to reproduce|^\W*bug\W*$", words, re.I):
        return None
    side = side_of(re.split(r"\bbut\b", words, flags=re.I)[-1])
    return side or ("good" if re.match(r"\W*(?:old|previous|before)\b", words, re.I) else None)


def sentences(text: str) -> Iterator[str]:
    """Less links. A line break ends a sentence unless the text was only wrapped there."""
    for line in _unwrapped(_SCRIPT_CHANGE.sub(" ", _LINK.sub(lambda link: link[1] or "", text))):
        masked = SPAN.sub(lambda span: "x" * len(span[0]), line)
        start = 0
        for end in [*(stop.end() for stop in _STOP.finditer(masked)), len(line)]:
            for at in range(start, end, _LONGEST):
                if sentence := line[at : min(end, at + _LONGEST)].strip():
                    yield sentence
            start = end


def _unwrapped(text: str) -> list[str]:
    lines: list[list[str]] = []
    for line in text.split("\n"):
        last = lines[-1][-1] if lines else ""
        if (
            len(last) > 55
            and re.search(r"[a-z,]$", last)
            and re.match(r"[a-z\d`]", line)
            and ": " not in line[:30]
        ):
            lines[-1].append(line)
        else:
            lines.append([line])
    return [" ".join(parts) for parts in lines]


def last_sentence(text: str) -> str:
    return ["", *sentences(text)][-1]


def first_sentence(text: str) -> str:
    return next(sentences(text), "")
