"""Printed text that tells when and where a script ran, and nothing of what it computed.

Two runs in quick succession can print the same clock, so comparing them does not find all of it.
"""

import re

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? +)?"
_AMOUNT = r"\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_UNIT = r"(?:[nuµm]?s|(?:milli|micro|nano)?sec(?:ond)?s?|min(?:ute)?s?|hours?|[a-z]{1,10}/s(?:ec)?)\b"
_PATTERNS = (
    # Install paths, temporary names, and the folders of any other absolute path.
    r"(?<![\w./+~-])[\w./+~-]*(?:site|dist)-packages[\w./+~-]*",
    r"(?<![\w./+~-])[\w./+~-]*/tmp/[\w.+~-]+|\btmp[a-z0-9_]{8}\b",
    r"(?<![\w./)\]])/(?:[\w.+~-]+/)+",
    # Addresses, uuids, the hashes of commits, and what id() returns on Linux.
    r"0x[0-9a-fA-F]+|\b(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b",
    r"\b(?=\d*[a-f])(?:[0-9a-f]{40}|[0-9a-f]{12}4[0-9a-f]{19})\b|(?<![\w.])(?:1[234]|9)\d{13}(?![\w.])",
    r"(?<![^\W_])(?i:p?pid|tid|(?:process|thread|run|job)[ _]id|port)\b['\"]?[ :=]{1,3}\d+",
    # Dates and times of day.
    r"\b(?:19|20)\d\d[-/]\d\d[-/]\d\d(?:T|\b)|\b\d\d?/\d\d?/(?:20)?\d\d\b|\b20\d{6}[-_T]\d{4,6}\b",
    rf"\b{_WEEKDAY}(?:{_MONTH} +\d\d?\b(?: [\d:]{{8}})?|\d\d? {_MONTH}\b)(?:,? 20\d\d\b)?",
    r"(?<![\d:.])\d\d?:[0-5]\d:[0-6]\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d| ?[AP]M\b)?",
    r"(?<![\d:.])(?<![\w)]\[)(?:[01]\d|2[0-3]):[0-5]\d(?!\.?\d)(?: ?[AP]M\b)?|\b\d:[0-5]\d ?[AP]M\b",
    r"\bdatetime\.\w+\([^()\n]*\)|\btime\.struct_time\([^()\n]*\)",
    # Seconds, milliseconds or nanoseconds since 1970, for the years 2023 to 2033.
    r"(?<![\w.-])1[7-9]\d{8}(?:\d{3}|\d{9}|\.\d+)?(?![\w.])",
    # Durations and rates, known by their label or their unit.
    r"(?<![^\W_])(?i:(?:run)?time(?:stamp| taken)?|elapsed|took|duration|latency|clock|now|date)"
    rf"(?: ?\(\w+\)|_m?s)?['\"]?[ :=]{{1,3}}{_AMOUNT}(?![\d:/-])(?: ?{_UNIT})?",
    rf"(?<![\w.])(?:\d+[hm] ?){{0,2}}{_AMOUNT} ?{_UNIT}(?! ?[:=])",
    # A printed version differs in every probe.
    r"\bv?\d+\.\d+(?:\.\d+|\.?(?:a|b|rc|dev|post)\d+|\+(?:cpu|cu\d|git))[\w.+]*",
    r"(?<![^\W_])(?i:version)_*['\"]?[ :=]{1,3}['\"]?v?\d+\.\d[\w.+]*",
)
_INCIDENTAL = re.compile("|".join(_PATTERNS))


def without_incidentals(text: str) -> str:
    return _INCIDENTAL.sub(" ", text)
