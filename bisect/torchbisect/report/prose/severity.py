"""Whether the failure is intermittent, and by what factor time or memory grew."""

import re

from torchbisect.report.prose import english

_INTERMITTENT = re.compile(
    r"\b(?:intermittent|flak(?:y|iness)|sporadic|occasional|sometimes|at random"
    r"|randomly (?:\w+ )?(?:fail|crash|hang|seg|die|rais|get)|(?:fails?|crash(?:es)?|hangs?) randomly"
    r"|non-?deterministic(?:ally)? (?:fail|crash|hang)|not (?:always|every (?:time|run))|race condition"
    r"|every few runs|some runs|from time to time"
    r"|(?:once|one|two|three|\d{1,4})(?: \w+)? (?:in|out of|of) (?:every )?\w+ (?:runs|times|tries|attempts"
    r"|epochs|launches)|(?:\d{1,3} ?%|half|a third) of (?:the )?(?:runs|time)"
    r"|(?:one|1) (?:run|time|try) (?:in|out of) \w+|every (?:other|second|third|\w+th) (?:run|time))",
    re.I,
)
_FACTOR = re.compile(
    r"(?<![\w.])(?P<number>\d{1,6}(?:\.\d{1,3})?|twice|two|three|four|five"
    r"|ten)(?: ?(?P<unit>[x\u00d7%]|times|-?fold))? (?:\w+ )?(?:slow|longer|more|larger|higher"
    r"|as (?:long|slow|much)|the (?:memory|time)|regression|increase)",
    re.I,
)
_SPELT = {"twice": 2, "two": 2, "three": 3, "four": 4, "five": 5, "ten": 10}


def is_intermittent(text: str) -> bool:
    return any(not english.negated(text, each.start()) for each in _INTERMITTENT.finditer(text))


def factor_in(text: str) -> float | None:
    for found in _FACTOR.finditer(text):
        word = found["number"].lower()
        if found["unit"] or word == "twice":
            number = float(_SPELT.get(word) or word)
            return round(1 + number / 100, 4) if found["unit"] == "%" else number
    return 2.0 if re.search(r"\bdoubl(?:ed|es)\b", text) else None
