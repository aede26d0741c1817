"""What kind of trouble a report describes."""

import re

from torchbisect.report import prose, syntax, tracebacks
from torchbisect.report.model import Symptom, SymptomKind
from torchbisect.report.pieces import Message
from torchbisect.values import Raised

_SIGNALS = {
    "SIGSEGV": r"segmentation (?:fault|violation)|seg-? ?fault\w*|SIGSEGV|access violation|0xC0000005|(?:code|status):? \(?(?:139|-11)\b|signal 11\b",
    "SIGFPE": r"floating[ -]point exception|SIGFPE|(?:code|status):? (?:136|-8)\b",
    "SIGILL": r"illegal (?:hardware )?instruction|SIGILL|(?:code|status):? (?:132|-4)\b",
    "SIGBUS": r"bus error|SIGBUS|(?:code|status):? (?:135|-7)\b",
    "SIGABRT": r"^\W*aborted\W*$|aborted \(core|abort trap|zsh: abort|SIGABRT|terminate called|terminating (?:with|due to) uncaught|double free"
    r"|free\(\): |malloc\(\): |corrupted (?:size|double)|failed assertion|(?:code|status):? (?:134|-6)\b|signal 6\b",
    "": r"core dump\w*|Fatal Python error|Windows fatal exception|AddressSanitizer|kernel (?:died|dies|has died|appears to have died|restarts)",
}
_SIGNAL_PATTERNS = {name: re.compile(pattern, re.I | re.M) for name, pattern in _SIGNALS.items()}
_WORDS: dict[SymptomKind, str] = {
    "crash": "|".join(_SIGNALS.values())
    + r"|(?:kills?|takes? down|crash(?:es)?) the (?:whole )?(?:process|interpreter|kernel)|(?:process|interpreter|python|kernel) (?:just |simply )?(?:dies|aborts|crashes|exits)|hard crash",
    "hang": r"hang(?:s|ing)?|hung|dead-?lock\w*|freez(?:es|ing up)|froze|stall(?:s|ed)?|stuck|never (?:returns?|finish\w*|ends?|completes?|exits?|terminates?|comes back)"
    r"|(?:blocks?|waits?|spins?|runs?|loops?) (?:forever|indefinitely)|(?:infinite|endless) loop|unresponsive|(?:does not|doesn't) (?:terminate|finish)",
    "memory": r"leak(?:s|ed|ing|age)?|OOM\w*|out of memory|(?:memory|RSS|V?RAM) (?:\w+ ){0,3}(?:grow\w*|grew|increas\w+|climb\w*|doubl\w+|ris\w+|regression|spikes?|balloon\w*|creeps?|goes up|went up|freed|released)"
    r"|(?:more|much|peak|excessive|higher|twice the|\dx the|extra) (?:\w+ )?(?:memory|RSS|V?RAM)|memory (?:usage|use|consumption|footprint)|\d ?[GM]i?B of (?:\w+ )?(?:memory|V?RAM)",
    "slow": r"slow(?:er|ly|s|ed|down|ness)?|perf(?:ormance)? (?:regression|drop|degrad\w+|issue)|takes? (?:\w+ ){0,3}(?:longer|seconds|minutes|ages|as long)"
    r"|latency|throughput|crawls?|sluggish|speed (?:regression|drop)|quadratic|(?:needs|took) (?:\w+ ){0,2}(?:seconds|minutes)|(?:step|compile|import|run) ?time|\d ?(?:ms|us)\b",
    "warning": r"\w*warn(?:s|ed|ings?)?",
    "wrong-result": r"wrong(?:ly)?|incorrect(?:ly)?|mismatch\w*|differ(?:s|ent|ently|ence)?|disagree\w*|inconsisten\w+|nans?|inaccura\w+|silently|garbage|corrupt\w*"
    r"|(?:not|n't) (?:match|equal|agree|the same|correct|right|respect\w*|preserve\w*)|ignore[sd]|unexpected (?:result|output|value)s?|are (?:just )?off|off by|diverge\w*"
    r"|artifacts?|artefacts?|stripes|instead of|should (?:be|return|give|print|match|equal)|non-?deterministic|all zeros?|swapped|flipped|loses|drops|discrepanc\w+",
    "exception": r"rais(?:es|ed|ing)|throws?|threw|errors?|exception|fail(?:s|ed|ing)|crash(?:es|ed)?|blows up|traceback|(?:can't|cannot|unable to) (?:import|load)",
}
_KINDS = {kind: re.compile(rf"(?<![A-Za-z])(?:{words})(?![A-Za-z])", re.I) for kind, words in _WORDS.items()}
_WEIGHT = {
    "crash": 3.0,
    "hang": 2.0,
    "memory": 2.0,
    "slow": 1.8,
    "warning": 1.5,
    "wrong-result": 1.0,
    "exception": 0.8,
}
_COMPARISON = re.compile(
    r"not (?:close|equal)|Mismatched elements|Greatest (?:absolute|relative) difference|Not equal to tolerance| != |Jacobian mismatch"
    r"|do(?:es)? not match|is not true|not almost equal|^assert |Accuracy failed|expected .{0,80}got|mismatch|differ",
    re.I,
)
_WISH = re.compile(
    r"\b(?:should|ought|expect\w*|would|instead of|rather than|could|if|better|than a)\b[^.;,]{0,50}$", re.I
)
_NAMED = re.compile(rf"(?<![\w:])({tracebacks.NAMED_ERROR})\b")
_REQUEST = re.compile(
    r"feature request|\bRFC\b|\[feature\]|the feature, motivation|\U0001f680|\U0001f4da|doc(?:s|umentation)? issue|\[docs?\]|\btypo\b|^how (?:do|can|to)\b|\[question\]",
    re.I,
)
_INTERMITTENT = re.compile(
    r"intermittent|flak(?:y|iness)|sporadic|occasional|\bsometimes|at random|randomly (?:\w+ )?(?:fail|crash|hang|seg|die|rais|get)|(?:fails?|crash(?:es)?|hangs?) randomly"
    r"|non-?deterministic(?:ally)? (?:fail|crash|hang)|not (?:always|every (?:time|run))|race condition|every few runs|some runs|from time to time"
    r"|\b(?:once|one|two|three|\d+)(?: \w+)? (?:in|out of|of) (?:every )?(?:\d+|\w+) (?:runs|times|tries|attempts|epochs|launches)|(?:\d+ ?%|half|a third) of (?:the )?(?:runs|time)"
    r"|\b(?:one|1) (?:run|time|try) (?:in|out of) \w+",
    re.I,
)
_FACTOR = re.compile(
    r"(?<![\w.])(?P<number>\d{1,6}(?:\.\d{1,3})?|twice|two|three|four|five|ten)(?: ?(?P<unit>[x\u00d7%]|times|-?fold))? (?:\w+ )?(?:slow|longer|more|larger|higher|as (?:long|slow|much)|the (?:memory|time)|regression|increase)",
    re.I,
)
_SPELT = {"twice": 2, "two": 2, "three": 3, "four": 4, "five": 5, "ten": 10}


def read_symptom(title: str, messages: list[Message], *, has_expected: bool = False) -> Symptom:
    """From the first of the reporter's posts that shows any; failing that, from anyone's."""
    ordered = sorted(messages[:50], key=lambda message: not message.by_reporter)
    symptoms = [
        _Evidence(title if n == 0 else "", each).symptom(has_expected and n == 0)
        for n, each in enumerate(ordered)
    ]
    first = symptoms[0]
    if first.kind == "none" or (first.kind == "exception" and not (first.raised and first.raised.message)):
        shown = (each for each in symptoms[1:] if (each.raised and each.raised.message) or each.signal)
        own = (
            each
            for each, message in zip(symptoms, ordered, strict=True)
            if message.by_reporter and each.kind != "none"
        )
        return next(shown, None) or next(own, first)
    return first


class _Evidence:
    def __init__(self, title: str, message: Message) -> None:
        self.title, self.message = title, message
        self.prose = "\n\n".join(piece.text for piece in message.of("prose"))
        code = (line for piece in message.of("code") for line in piece.text.split("\n") if "#" in line)
        self.comments = "\n".join(filter(None, map(syntax.comment_of, code)))
        self.output = "\n".join(piece.text for piece in message.of("output", "error"))
        self.words = f"{self.prose}\n{self.comments}"

    def symptom(self, has_expected: bool) -> Symptom:
        scores = self._scores()
        raised, shown = self._exception()
        warning = self._warning()
        kind = self._kind(scores, raised, shown, warning, has_expected)
        everything = f"{self.title}\n{self.words}"
        return Symptom(
            kind=kind,
            raised=warning if kind == "warning" else raised if shown or kind == "exception" else None,
            signal=(_signal(self.output) or _signal(everything) or None) if kind == "crash" else None,
            intermittent=any(
                not prose.negated(everything, each.start()) for each in _INTERMITTENT.finditer(everything)
            ),
            factor=_factor(everything) if kind in ("slow", "memory") else None,
        )

    def _kind(
        self,
        scores: dict[SymptomKind, float],
        raised: Raised | None,
        shown: bool,
        warning: Raised | None,
        has_expected: bool,
    ) -> SymptomKind:
        said = max(scores, key=lambda kind: scores[kind]) if any(scores.values()) else None
        died = (
            _signal(self.output.replace(raised.message, "") if raised and raised.message else self.output)
            is not None
        )
        if raised and shown:
            return self._kind_of_exception(raised, said, died)
        if died:
            return "crash"
        if _REQUEST.search("\n".join([self.title, *(piece.text for piece in self.message.of("heading"))])):
            return "none"
        if warning and (said in (None, "warning", "exception") or _KINDS["warning"].search(self.title)):
            return "warning"
        if (
            raised
            and said in (None, "exception", "wrong-result")
            and not _KINDS["wrong-result"].search(self.title)
        ):
            return "exception"
        compared = has_expected or bool(re.search(r"Mismatched elements", self.output))
        if said in (None, "exception") and compared:
            return "wrong-result"
        if (
            said is None
            and self.message.of("code")
            and any(
                piece.kind == "output" and "version" not in piece.text and "==" not in piece.text
                for piece in self.message.pieces
            )
        ):
            return "wrong-result"
        return said or "none"

    def _kind_of_exception(self, raised: Raised, said: SymptomKind | None, died: bool) -> SymptomKind:
        if raised.type == "KeyboardInterrupt":
            return "slow" if said == "slow" else "hang"
        if died and (
            said == "crash"
            or raised.type in ("ChildFailedError", "ProcessExitedException")
            or not raised.frames
        ):
            return "crash"
        if raised.type == "ProcessExitedException" and _signal(raised.message):
            return "crash"
        if said == "memory" and re.search(
            r"out ?of ?memory|MemoryError|allocate", f"{raised.type} {raised.message}", re.I
        ):
            growing = re.search(
                r"leak|grow|climb|increas|more (?:\w+ )?memory|creep|peak|doubl",
                f"{self.title} {self.words}",
                re.I,
            )
            return "memory" if growing else "exception"
        if (
            said == "hang"
            and re.search(r"time[d ]*out", f"{raised.type} {raised.message}", re.I)
            and _KINDS["hang"].search(self.title)
        ):
            return "hang"
        if raised.type not in ("AssertionError", "GradcheckError", "AccuracyError"):
            return "exception"
        last = raised.frames[-1] if raised.frames else None
        in_library = last is not None and bool(re.search(r"-packages|[/\\]torch\w*[/\\]", last.file))
        if last and in_library and not re.search(r"testing|unittest|gradcheck", last.file):
            return "exception"
        checks = any("assert" in piece.text for piece in self.message.of("code"))
        if said in ("slow", "memory") and checks:
            return said
        return (
            "wrong-result"
            if checks or (last and not in_library) or _COMPARISON.search(raised.message)
            else "exception"
        )

    def _scores(self) -> dict[SymptomKind, float]:
        scores: dict[SymptomKind, float] = {}
        body = prose.SPAN.sub(lambda span: span[0] if " " in span[0] else "`", self.words)
        for kind, pattern in _KINDS.items():
            counts = [
                sum(
                    not prose.negated(text, each.start())
                    and not (kind != "wrong-result" and _wished(text, each.start()))
                    for each in pattern.finditer(text)
                )
                for text in (self.title, body)
            ]
            scores[kind] = _WEIGHT[kind] * (3 * min(counts[0], 1) + min(counts[1], 3))
        return scores

    def _exception(self) -> tuple[Raised | None, bool]:
        """The exception, and whether it was pasted rather than only named."""
        errors = self.message.of("error")
        main = [
            piece
            for piece in errors
            if not re.search(
                r"work-? ?around|I (?:also )?tried|if I |unrelated|different error|another error",
                prose.last_sentence(piece.before),
                re.I,
            )
            and not re.match(r"(?i)expected", piece.heading)
        ]
        logged = [each for piece in main for each in piece.log.exceptions] or [
            each
            for piece in errors[:1]
            for each in piece.log.exceptions
            if not re.match(r"(?i)expected", piece.heading)
        ]
        if raised := tracebacks.last_raised(logged):
            return raised, True
        quoted = "\n".join(
            piece.text for piece in self.message.of("code") if '"""' in piece.text or "'''" in piece.text
        )
        if raised := tracebacks.last_raised(tracebacks.read_log(f"{self.comments}\n\n{quoted}").exceptions):
            return raised.but(
                message=raised.message if raised.frames else raised.message.partition("\n")[0]
            ), True
        for text in (self.words, self.output, self.title):
            inline = [each for at, each in tracebacks.inline_exceptions(text) if not _wished(text, at)]
            if inline:
                return inline[-1], True
        for text in (self.title, self.words):
            for named in _NAMED.finditer(text):
                if not prose.negated(text, named.start()) and not _wished(text, named.start()):
                    return Raised(type=named[1]), False
        return None, False

    def _warning(self) -> Raised | None:
        logged = [each for piece in self.message.of("error") for each in piece.log.warnings]
        spans = (span[2] for span in prose.SPAN.finditer(self.prose))
        logged = logged or tracebacks.read_log("\n".join([*spans, self.comments, self.title])).warnings
        # Of several, the one that the title speaks of.
        words = set(re.findall(r"\w{4,}", self.title.lower()))
        return max(
            logged,
            key=lambda each: len(words & set(re.findall(r"\w{4,}", f"{each.type} {each.message}".lower()))),
            default=None,
        )


def _wished(text: str, at: int) -> bool:
    """It is what the reporter would have liked, not what happened."""
    found = _WISH.search(text, max(0, at - 65), at)
    return bool(found) and not re.search(r"\b(?:but|get|got|it \w+s)\b|\n", found[0] if found else "")


def _signal(text: str) -> str | None:
    """The signal's name, "" for a death of unknown cause, or None."""
    return next((name for name, pattern in _SIGNAL_PATTERNS.items() if pattern.search(text)), None)


def _factor(text: str) -> float | None:
    for found in _FACTOR.finditer(text):
        word = found["number"].lower()
        if found["unit"] or word == "twice":
            number = float(_SPELT.get(word) or word)
            return round(1 + number / 100, 4) if found["unit"] == "%" else number
    return 2.0 if re.search(r"\bdoubl(?:ed|es)\b", text) else None
