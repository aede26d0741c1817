"""The words and log lines by which each kind of trouble is known."""

import re

from torchbisect.report import prose
from torchbisect.report.model import SymptomKind

_SIGNALS = {
    "SIGSEGV": (
        r"segmentation (?:fault|violation)|seg-? ?fault\w*|SIGSEGV|access violation|0xC0000005"
        r"|(?:code|status):? \(?(?:139|-11)\b|signal 11\b"
    ),
    "SIGFPE": r"floating[ -]point exception|SIGFPE|(?:code|status):? (?:136|-8)\b",
    "SIGILL": r"illegal (?:hardware )?instruction|SIGILL|(?:code|status):? (?:132|-4)\b",
    "SIGBUS": r"bus error|SIGBUS|(?:code|status):? (?:135|-7)\b",
    "SIGABRT": (
        r"^ {0,8}aborted\.?$|aborted \(core|abort trap|zsh: abort|SIGABRT|terminate called"
        r"|terminating (?:with|due to) uncaught|double free|free\(\): \w+|malloc\(\): \w+"
        r"|corrupted (?:size|double)|failed assertion|(?:code|status):? (?:134|-6)\b|signal 6\b"
    ),
    "": (
        r"core dump\w*|dumps core|Fatal Python error|Windows fatal exception|AddressSanitizer"
        r"|heap[- ]buffer[- ]overflow|0xC0000\w{3}"
        r"|kernel (?:died|dies|has died|appears to have died|restarts)"
    ),
}
_SIGNAL_PATTERNS = {name: re.compile(pattern, re.I | re.M) for name, pattern in _SIGNALS.items()}
_MEMORY = r"(?:memory|RSS|V?RAM|resident (?:set )?size|heap|footprint)"
# For each kind, how much one mention counts, and its words. Vaguer words count for less.
_WORDS: dict[SymptomKind, tuple[float, str]] = {
    "crash": (
        3.0,
        "|".join(_SIGNALS.values())
        + r"|(?:kills?|takes? down|crash(?:es)?|aborts|terminates) (?:the )?(?:whole |entire )?(?:python"
        r"|process|interpreter|kernel)|(?:process|interpreter|python(?:\.exe)?|kernel) (?:just |simply "
        r"|silently )?(?:dies|died|aborts|crashes|exits|quits)|hard crash"
        r"|(?:crash(?:es)?|dies|exits) (?:silently|without (?:any |a |an )?(?:traceback|error|message))",
    ),
    "hang": (
        2.0,
        r"hang(?:s|ing)?|hung|dead-?lock\w*|freez(?:es|ing up)|froze|stall(?:s|ed)?"
        r"|stuck(?! (?:on|with) (?:\w+ )?v?\d)"
        r"|never (?:returns?|finish\w*|ends?|completes?|exits?|terminates?)"
        r"|(?:blocks?|waits?|spins?|runs?|loops?) (?:for ?ever|indefinitely|endlessly)"
        r"|(?:infinite|endless) loop|unresponsive|(?:does not|doesn't) (?:terminate|finish)"
        r"|(?:ha(?:ve|d) to|until I) (?:kill|interrupt)"
        r"|(?:does not|doesn't|won't|never) (?:comes? back|return(?=[.,]| at all| when| if))"
        r"|no (?:further )?progress|(?:stays?|pinned|pegged) at \d+ ?%"
        r"|waited (?:\w+ ){1,3}(?:minutes|hours?)|still running after|blocks (?:on|in)"
        r"|sits (?:there|at|idle)|ctrl[-+ ]c|卡住|卡死",
    ),
    "memory": (
        2.0,
        r"leak(?:s|ed|ing|age)?|OOM\w*|out of memory"
        rf"|{_MEMORY} (?:\w+ ){{0,3}}(?:grow\w*|grew|increas\w+|climb\w*|doubl\w+|ris\w+|regression|spikes?"
        r"|balloon\w*|creeps?|go(?:es|ing) up|went up|freed|released|blow\w*)"
        rf"|(?:more|much|peak|excessive|higher|twice the|\dx the|extra|all (?:the|my)) (?:\w+ )?{_MEMORY}"
        rf"|memory (?:usage|use|consumption|footprint)|[GM]i?B (?:more|of (?:\w+ )?{_MEMORY})"
        r"|(?:allocates|eats|consumes|uses|needs|passing|reaches|stays (?:under|at|below)"
        r"|(?:grows|climbs|up) to) (?:\w+ )?[\d.]+ ?[GM]i?B",
    ),
    "slow": (
        1.8,
        r"slow(?:er|ly|s|ed|down|ness)?|^\[?perf(?:ormance)?|\((?:ms|us|s)\)|it/s"
        r"|perf(?:ormance)? (?:regression|drop|degrad\w+|issue)"
        r"|takes? (?:[\w.~]+ ){0,3}(?:longer|s|seconds|minutes|ages|as long)|latency|throughput|crawls?"
        r"|sluggish|speed (?:regression|drop)|quadratic"
        r"|(?:needs|took) (?:[\w.~]+ ){0,2}(?:s|seconds|minutes)"
        r"|(?:step|compile|compilation|import|wall) time|\d ?(?:ms|us)"
        r"|(?:was|used to be) (?:much |\w+ times )?faster|变慢",
    ),
    "warning": (1.5, r"[a-z]{0,30}warn(?:s|ed|ings?)?|log spam|spams?|spammed|flood(?:s|ed)|警告"),
    "wrong-result": (
        1.0,
        r"wrong(?:ly)?|incorrect(?:ly)?|mismatch\w*|differ(?:s|ent|ently|ence)?|disagree\w*"
        r"|inconsisten\w+|nans?|inaccura\w+|silently|garbage|corrupt\w*"
        r"|(?:not|n't|longer) (?:match\w*|equal|agree|the same|correct|right|respect\w*|preserve\w*"
        r"|updated?|honou?r\w*)|ignore[sd]|unexpected (?:result|output|value)s?|are (?:just )?off"
        r"|off by|diverge\w*|art[ie]facts?|stripes|instead of|rather than"
        r"|(?:should|ought to) (?:be|return|give|print|match|equal)|non-?deterministic|all zeros?"
        r"|swapped|flipped|loses|drops|discrepanc\w+"
        r"|(?:returns?|gives?|produces?|outputs?|yields?) (?:only |all |an? )?(?:zeros?|inf|empty"
        r"|negative|black|stale|duplicate\w*|[-\d.]+)"
        r"|(?:output|result)s? (?:depends?|changes?|var(?:y|ies))|identical|duplicated|repeats?"
        r"|strange|weird|unexpected(?:ly)?|truncated|overflows?|shifted"
        r"|loss (?:\w+ )?(?:spikes?|jumps?|explodes)|converge\w*|reversed|miscompil\w+"
        r"|assertion (?:trips|fails)|no effect|accuracy|不一致|不正确",
    ),
    "exception": (
        0.8,
        r"rais(?:es|ed|ing)|throws?|threw|errors?|exception|fail(?:s|ed|ing)|crash(?:es|ed)?|blows up"
        r"|traceback|rejects|(?:can't|cannot|unable to) (?:import|load)|报错",
    ),
}
_KINDS = {
    kind: re.compile(rf"(?<![A-Za-z])(?:{words})(?![A-Za-z])", re.I) for kind, (_, words) in _WORDS.items()
}
_WISH = re.compile(
    r"\b(?:should|ought|expect\w*|would|instead of|rather than|could|better|used to"
    r"|no longer)\b[^.;,]{0,50}$",
    re.I,
)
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


def mentions(kind: SymptomKind, text: str) -> int:
    """How often, up to three times, the text says that this happens."""
    count = 0
    for each in _KINDS[kind].finditer(text):
        denied = prose.negated(text, each.start()) or (kind != "wrong-result" and wished(text, each.start()))
        count += not denied
        if count == 3:
            break
    return count


def kind_in_words(title: str, words: str) -> SymptomKind | None:
    words = prose.SPAN.sub(lambda span: span[0] if " " in span[0] else "`", words)
    scores = {
        kind: weight * (3 * min(1, mentions(kind, title)) + mentions(kind, words))
        for kind, (weight, _) in _WORDS.items()
    }
    return max(scores, key=lambda kind: scores[kind]) if any(scores.values()) else None


def kind_in_output(text: str) -> SymptomKind | None:
    """What a script's output measures, when no words say what is wrong."""
    if re.search(r"(?m)^Killed(?:: 9)?$|\d ?[MG]i?B\b", text):
        return "memory"
    return "slow" if re.search(r"\d ?(?:ms|us|s|sec|seconds)\b", text) else None


def wished(text: str, at: int) -> bool:
    """What stands here is what the reporter would have liked, not what happened."""
    found = _WISH.search(text, max(0, at - 65), at)
    return found is not None and not re.search(r"\b(?:but|get|got|it \w+s)\b|\n", found[0])


def signal_in(text: str) -> str | None:
    """The signal's name, "" for a death of unknown cause, or None."""
    return next((name for name, pattern in _SIGNAL_PATTERNS.items() if pattern.search(text)), None)


def is_intermittent(text: str) -> bool:
    return any(not prose.negated(text, each.start()) for each in _INTERMITTENT.finditer(text))


def factor_in(text: str) -> float | None:
    for found in _FACTOR.finditer(text):
        word = found["number"].lower()
        if found["unit"] or word == "twice":
            number = float(_SPELT.get(word) or word)
            return round(1 + number / 100, 4) if found["unit"] == "%" else number
    return 2.0 if re.search(r"\bdoubl(?:ed|es)\b", text) else None
