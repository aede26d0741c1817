"""Scores each kind of symptom by the words of the report."""

import re

from torchbisect.report.model import SymptomKind
from torchbisect.report.prose import english, signals

_MEMORY = r"(?:memory|mem|RSS|V?RAM|resident (?:set )?size|heap|footprint|内存|显存)"
_PROCESS = r"(?:process|interpreter|python(?:\.exe)?|kernel|session|runtime|notebook|jupyter|repl|app)"
_NOT = r"(?:not|never|cannot|\w+n'?t)"
_CRASH = (
    rf"{signals.ANY}|hard crash|null (?:pointer|deref\w*)|use[- ]after[- ]free"
    # Windows uses this phrase for a crash, but reporters use it for any failure.
    r"|(?:python|\w{1,40}\.exe) (?:has )?stopped working"
    r"|(?:stack|buffer)[- ]overflow(?! (?:post|answer|question))|^abort(?:ed)? (?:in|when|on|with)"
    rf"|(?:kills?|(?:takes?|brings?) down|crash(?:es)?|aborts|terminates|restarts) (?:\w+ ){{0,2}}{_PROCESS}"
    rf"|{_PROCESS} (?:\w+ ){{0,2}}(?:die[sd]|dying|dead|abort(?:s|ed)|exits|quits|closes|restart(?:s|ed)"
    r"|gone|vanishes|disappears|goes down|terminates)"
    rf"|{_PROCESS} (?:just |simply |silently )?crash(?:es|ed)"
    r"|(?:crash(?:es)?|dies|exits?|quits?|ends) (?:silently|early|abruptly|with(?:out| no) (?:any |a |an )?"
    r"(?:\w+ )?(?:traceback|error|message|exception))|崩溃"
)
_HANG = (
    r"hang(?:s|ing|ed)?|hung|(?:dead|live)-?lock\w*|freez(?:es|ing up)|froze|stall(?:s|ed|ing)?"
    r"|stucks?(?! (?:on|with) (?:\w+ )?v?\d)|unresponsive|(?:infinite|endless) loop"
    r"|for ?ever(?<!takes forever)|indefinitely|endlessly|time[sd] out|timing out"
    r"|never (?:returns?|finish\w*|ends?|completes?|exits?|terminates?|yields?|starts?|comes|arrives|joins?)"
    rf"|{_NOT} (?:terminate|finish|complete|exit|continue|proceed|respond\w*|comes? back"
    r"|return(?=[.,]| at all| when| if))"
    r"|(?:ha(?:ve|d) to|until I|must) (?:kill|interrupt)|kill -9|ctrl[-+ ]c|no (?:further )?progress"
    r"|(?:stays?|pinned|pegged) at \d+ ?%|still running after|sits? (?:there|at|idle)|nothing happens?"
    r"|(?:waited|wait|gave up after|left it) (?:\w+ ){0,3}(?:minutes|hours?|\w*night)"
    r"|block(?:s|ed) (?:on|in|at)|stops responding|卡住|卡死"
)
_GROWTH = (
    r"leak(?:s|ed|ing|age)?|OOM\w*|out of memory|reference cycle|ref-?cycle"
    rf"|{_MEMORY} (?:\w+ ){{0,3}}(?:grow\w*|grew|increas\w+|climb\w*|doubl\w+|tripl\w+|ris\w+|regression"
    r"|spikes?|balloon\w*|creeps?|(?:go(?:es|ing)|went|fills?) up|blow\w*|bigger|higher|larger|explo\w+"
    r"|accumulat\w+|overhead|bloat|exhaust\w+)"
    r"|(?:more|much|peak|excessive|high(?:er)?|huge|increas\w+|growing|twice the|\dx(?: the)?|extra"
    rf"|(?:lot|tons?) of|all (?:the|my|of)) (?:\w+ )?{_MEMORY}"
    rf"|{_MEMORY} (?:usage|use|consumption|footprint)|[GM]i?B (?:more|of (?:\w+ )?{_MEMORY})"
    rf"|{_NOT} (?:\w+ )?(?:freed?|released?|reclaimed|deallocated|given back|garbage[- ]collected)"
    r"|(?:stays?|remains?|kept|keeps (?:\w+ ){1,3}) ?(?:alive|allocated|resident)|no longer fits?"
    r"|(?:allocates|eats|consumes|uses|needs|passing|reaches|stays (?:under|at|below)"
    r"|(?:grows|climbs|up) to) (?:\w+ )?[\d.]+ ?[GM]i?B|泄[漏露]"
)
_SLOW = (
    r"slow(?:er|ly|s|ed|down|ness)?|perf(?:ormance)?|latency|throughput|overhead|speed(?:-?ups?)?|fps"
    r"|takes? (?:[\w.~]+ ){0,3}(?:longer|s|seconds|minutes|hours|ages|forever|as long|long time|too long)"
    r"|crawls?|sluggish|quadratic|expensive|(?:poor|bad) scaling|scales? (?:poorly|badly)"
    r"|(?:step|compile|compilation|import|wall|training|inference|execution|epoch|start-?up|load\w*) time"
    r"|(?:was|used to be|times|\dx) (?:much )?faster|\d ?% regression|recompil\w+|变慢|很慢"
)
_WARNING = (
    r"[a-z]{0,30}warn(?:s|ed|ings?)?|spam(?:s|med|my|ming)?|flood(?:s|ed|ing)?|noisy|clutter\w*"
    r"|(?:deprecation|spurious|annoying|harmless) (?:message|notice|log)s?|logs? (?:\w+ )?full of|警告"
)
_WRONG = (
    r"wrong(?:ly)?|incorrect(?:ly)?|mismatch\w*|differ(?:s|ent|ently|ence)?|disagree\w*|discrepanc\w+"
    r"|inconsisten\w+|nans?|inaccura\w+|imprecise|precision|silently|garbage|corrupt\w*|miscompil\w+"
    r"|(?:not|n't|longer) (?:match\w*|equal|agree|the same|correct|right|respect\w*|preserve\w*"
    r"|updated?|honou?r\w*|learn\w*|propagat\w+|restored?|applied)|ignore[sd]|unexpected(?:ly)?"
    r"|are (?:just )?off|off by|diverge\w*|art[ie]facts?|stripes|instead of|rather than"
    r"|(?:should|ought to) (?:be(?! able)|return|give|print|match|equal)|non-?deterministic|all zeros?"
    r"|swapped|flipped|loses|lost|drops|identical|duplicated|repeats?|strange|weird|truncated"
    r"|(?:returns?|gives?|produces?|outputs?|yields?|prints) (?:only |all |an? )?(?:zeros?|inf|empty|none"
    r"|negative|black|stale|duplicate\w*|[-\d.]+)|(?:output|result|value)s? (?:depends?|changes?|var(?:y|ies))"
    r"|overflows?|shifted|loss (?:\w+ )?(?:spikes?|jumps?|explodes)|converge\w*|reversed"
    r"|assertion (?:trips|fails)|no effect|take effect|accuracy|不一致|不正确"
)
_RAISES = (
    r"rais(?:es|ed|ing)|throws?|threw|errors?|exception|(?:stack ?|back)trace|traceback|rejects"
    r"|internal assert|(?:can't|cannot|unable to) (?:import|load|export|pickle|save|compile|trace)|报错"
)
# The kind, how much one mention counts, and its words. Vaguer words count for less.
_WORDS: tuple[tuple[SymptomKind, float, str], ...] = (
    ("crash", 3.0, _CRASH),
    ("hang", 2.0, _HANG),
    ("memory", 2.0, _GROWTH),
    ("slow", 1.8, _SLOW),
    ("warning", 1.5, _WARNING),
    ("wrong-result", 1.0, _WRONG),
    ("exception", 0.8, _RAISES),
    ("crash", 0.5, r"crash(?:es|ed|ing)?|aborts"),
    ("exception", 0.4, r"fail(?:s|ed|ing|ure)?|blows up|(?:not|n't) work(?:ing)?"),
)
_PATTERNS = [
    (kind, weight, re.compile(rf"(?<![A-Za-z])(?:{words})(?![A-Za-z])", re.I))
    for kind, weight, words in _WORDS
]
# Phrases that borrow another kind's word, and what they mean.
_BORROWED = (
    (
        re.compile(
            r"\b(?:numeric\w*|relative|absolute|rounding|round-?off|max\w*|mean|large|approximation) errors?"
            r"|\b(?:loss|accuracy|metric|weights?|values?|lr) (?:\w+ ){0,2}(?:stuck|stall\w*|slow\w*|freez\w+)"
            r"|\buninitiali[sz]ed memory|\b(?:information|data|tokens?|state|values?|labels?) leak\w*"
            r"|\bleak\w* (?:through|into|across|between)|\bgradcheck fail\w*"
            r"|\b(?:model|validation|test|classification) performance",
            re.I,
        ),
        "wrong",
    ),
    (
        re.compile(
            r"\b(?:misleading|confusing|unhelpful|unclear|cryptic|wrong|incorrect) (?:error|exception)"
            r"|\berror messages? (?:\w+ ){1,3}(?:wrong|incorrect)",
            re.I,
        ),
        "error",
    ),
    (
        re.compile(
            r"\bslow[- ]?(?:path|tests?)|\bmemory[- ](?:format|layout|access|efficient)|\bmixed[- ]precision"
            r"|\b(?:half|single|double|full)[- ]precision|\bfor (?:speed|performance)|\bspeed up"
            r"|\bfreez\w+ (?:the |all |a |its )?(?:\w+ )?(?:layer|weight|param|backbone|model|module)",
            re.I,
        ),
        "it",
    ),
)
_WISH = re.compile(
    r"\b(?:should|ought|expect\w*|would|instead of|rather than|could|better|used to"
    r"|no longer)\b[^.;,]{0,50}$",
    re.I,
)
_UNCHECKED = re.compile(
    r"\b(?:silently|happily|quietly|wrongly|incorrectly) (?:accept|allow|succeed|run|pass|hand|return)"
    r"|\b(?:accepts?|allows?) (?:an? )?(?:invalid|illegal|out-of|negative|mismatched)|\blets? (?:\w+ )?through"
    r"|\b(?:missing|no|skips?|bypass\w*|lacks?) (?:\w+ ){0,2}(?:check|validation)\b|^no (?:error|exception)"
    r"|\bactual(?: \w+)?\W{1,6}no (?:error|exception)"
    r"|(?:not|n't|fails to|no longer) (?:raise|throw|reject|validate|error)|\bshould (?:raise|throw|reject|fail)"
    r"|\b(?:but|while|whereas) (?:[\w.`]+ ){1,4}(?:succeeds|accepts)",
    re.I,
)


def mentions(kind: SymptomKind, text: str) -> bool:
    """Whether the text says that this happens."""
    return _scores(text, most=1)[kind] > 0


def weigh(title: str, words: str) -> dict[SymptomKind, float]:
    """How strongly the words speak for each kind."""
    headline, body = _scores(title, most=1), _scores(words, most=3)
    return {kind: 3 * headline[kind] + body[kind] for kind in headline}


def _scores(text: str, *, most: int) -> dict[SymptomKind, float]:
    text = english.SPAN.sub(lambda span: span[0] if " " in span[0] else "`", text)
    for pattern, meaning in _BORROWED:
        text = pattern.sub(meaning, text)
    scores = {kind: 0.0 for kind, _, _ in _WORDS}
    for kind, weight, pattern in _PATTERNS:
        count = sum(_happens(kind, text, each) for each in pattern.finditer(text))
        scores[kind] += weight * min(most, count)
    return scores


def _happens(kind: SymptomKind, text: str, found: re.Match[str]) -> bool:
    if found[0].lower().startswith("speed"):  # "No speedup" is the complaint itself.
        return True
    return not english.negated(text, found.start()) and (
        kind == "wrong-result" or not wished(text, found.start())
    )


def wished(text: str, at: int) -> bool:
    """Whether the text at this position describes the expected behaviour, and not what happened."""
    found = _WISH.search(text, max(0, at - 65), at)
    return found is not None and not re.search(r"\b(?:but|get|got|it \w+s)\b|\n", found[0])


def tells_of_hard_crash(text: str) -> bool:
    """More than the word "crash", which is also said of exceptions."""
    return any(_happens("crash", text, each) for each in _PATTERNS[0][2].finditer(text))


def misses_an_error(text: str) -> bool:
    """The complaint is that bad input goes through."""
    return bool(_UNCHECKED.search(text))
