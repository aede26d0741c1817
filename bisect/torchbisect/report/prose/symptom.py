"""What kind of trouble a report describes. What was pasted outweighs what was said."""

import re

from torchbisect.core.values import Raised
from torchbisect.pycode import syntax
from torchbisect.report.model import Symptom, SymptomKind
from torchbisect.report.prose import english, keywords, measurements, severity, signals
from torchbisect.report.prose.complaint import SIDE_EXPERIMENT, disowns
from torchbisect.report.structure import tracebacks
from torchbisect.report.structure.pieces import Message

_COMPARISON = re.compile(
    r"not (?:close|equal|almost equal|true)|Greatest (?:absolute|relative) difference| != "
    r"|do(?:es)? not match|^assert |Accuracy failed|expected .{0,80}got|mismatch|differ",
    re.I,
)
_NAMED = re.compile(rf"(?<![A-Za-z0-9_])(?<!::)({tracebacks.NAMED_ERROR})(?![A-Za-z])")
_REQUEST = re.compile(
    r"feature request|\bRFC\b|\[(?:feature|tracker|tracking|discussion|proposal)\]|^feature:|^proposal"
    r"|the feature, motivation|\U0001f680|\U0001f4da|doc(?:s|umentation)? issue|\[docs?\]|^docs?:|\btypo\b"
    r"|^how (?:do|can|to|should)\b|\[question\]|^question\b|^is (?:there|it possible)\b"
    r"|^(?:please )?(?:add|support|allow|expose) ",
    re.I | re.M,
)
_SILENT: tuple[SymptomKind, ...] = ("wrong-result", "slow", "memory", "hang")
_LAUNCHERS = ("ChildFailedError", "ProcessExitedException")


def is_request(title: str, opening: Message) -> bool:
    """A feature request, a note on the docs or a question."""
    return bool(_REQUEST.search("\n".join([title, *(piece.text for piece in opening.of("heading"))])))


def read_symptom(title: str, messages: list[Message], *, compared: bool = False) -> Symptom:
    """From the opening post, unless only a later one shows anything. `compared`: it states output."""
    first = _Evidence(title, messages[0]).symptom(compared)
    if first.kind not in ("none", "exception") or (first.raised and first.raised.message):
        return first
    if first.kind == "none" and is_request(title, messages[0]):
        return first
    later = sorted(messages[1:50], key=lambda message: not message.by_reporter)
    told = []
    for message in later:
        symptom = _Evidence("", message).symptom(False)
        if (symptom.raised and symptom.raised.message) or symptom.signal:
            return symptom
        told += [symptom] if message.by_reporter and symptom.kind != "none" else []
    return told[0] if told and not first.raised else first


class _Evidence:
    def __init__(self, title: str, message: Message) -> None:
        self.title, self.message = title, message
        self.prose = "\n\n".join(piece.text for piece in message.of("prose"))
        self.code = "\n".join(piece.text for piece in message.of("code"))
        comments = (syntax.comment_of(line) for line in self.code.split("\n") if "#" in line)
        self.comments = "\n".join(filter(None, comments))
        self.output = "\n".join(piece.text for piece in message.of("output", "error"))
        # collect_env's listing is pasted like output, but the script did not print it.
        self.has_output = any("PyTorch version" not in each.text for each in message.of("output", "error"))
        self.words = f"{self.prose}\n{self.comments}"
        self.said = self._weightiest()

    def _weightiest(self) -> SymptomKind | None:
        """The kind that the words and the measurements speak for most."""
        scores = keywords.weigh(self.title, self.words)
        run = "\n".join(piece.text for piece in self.message.of("code", "command"))
        told = (
            piece.text
            for piece in self.message.of("prose", "output")
            if "PyTorch version" not in piece.text
            and not re.match(r"(?i)versions?|env|system", piece.heading)
        )
        for kind, weight in measurements.weigh(run, "\n".join([self.title, *told])).items():
            scores[kind] += weight
        # A script that catches an exception only to print it is there to show that exception.
        if re.search(r"except \w*Exception as \w+:\s+print\(", self.code) and not self.has_output:
            scores["exception"] += 1
        return max(scores, key=scores.__getitem__) if any(scores.values()) else None

    def symptom(self, compared: bool) -> Symptom:
        pasted, warning = self._pasted_exception(), self._warning()
        named = pasted or self._named_exception()
        kind: SymptomKind
        signal = signals.signal_in(self.output.replace(pasted.message or "\0", "") if pasted else self.output)
        if pasted and keywords.misses_an_error(self.title) and self.said not in ("crash", "hang"):
            pasted, kind = None, "wrong-result"  # It is the exception that the reporter wants everywhere.
        elif pasted:
            kind = self._kind_of_exception(pasted, signal is not None)
        else:
            kind = "crash" if signal is not None else self._kind(named, warning, compared)
        everything = f"{self.title}\n{self.words}"
        return Symptom(
            kind=kind,
            raised=warning if kind == "warning" else named if kind == "exception" else pasted,
            signal=(signals.signal_in(f"{self.output}\n{everything}") or None) if kind == "crash" else None,
            intermittent=severity.is_intermittent(everything),
            has_other_trouble=any(keywords.mentions(each, everything) for each in _SILENT if each != kind),
            factor=severity.factor_in(everything) if kind in ("slow", "memory") else None,
        )

    def _kind(self, named: Raised | None, warning: Raised | None, compared: bool) -> SymptomKind:
        said = self.said
        if is_request(self.title, self.message):
            return "none"
        if warning and (said in (None, "warning", "exception") or keywords.mentions("warning", self.title)):
            return "warning"
        if said in (None, "exception", "wrong-result") and keywords.misses_an_error(
            f"{self.title}\n{self.prose}"
        ):
            return "wrong-result"
        if named and named.type == "AssertionError" and "assert" in self.code:
            return said if said in ("slow", "memory") else "wrong-result"
        if (
            named
            and (said in (None, "exception", "wrong-result") or self._only_says_crash())
            and not keywords.mentions("wrong-result", self.title)
        ):
            return "exception"
        # Reporters name the exceptions that they get, so with none named, "fails" means a failed comparison.
        checks = re.search(r"\bassert[ _]", self.code) or "Mismatched elements" in self.output
        if said in (None, "exception") and (compared or checks):
            return "wrong-result"
        # For the same reason, a titled report that only displays something is about what it displays.
        calls = re.search(r"(?m)^[^#\n(]*\(", self.code)
        if (
            said is None
            and self.title
            and calls
            and (self.has_output or self.comments or "print(" in self.code)
        ):
            return "wrong-result"
        return said or "none"

    def _only_says_crash(self) -> bool:
        return self.said == "crash" and not keywords.tells_of_hard_crash(f"{self.title}\n{self.words}")

    def _kind_of_exception(self, raised: Raised, crashed: bool) -> SymptomKind:
        said, text = self.said, f"{raised.type} {raised.message}"
        if raised.type == "KeyboardInterrupt":
            return "slow" if said == "slow" else "hang"
        if raised.type in _LAUNCHERS and (crashed or signals.signal_in(raised.message)):
            return "crash"
        if crashed and (said == "crash" or not raised.frames):
            return "crash"
        if said == "memory" and re.search(r"out ?of ?memory|MemoryError|allocate", text, re.I):
            growth = r"leak|grow|climb|increas|more (?:\w+ )?memory|creep|peak|doubl|twice|\bfit|regress"
            return "memory" if re.search(growth, f"{self.title} {self.words}", re.I) else "exception"
        if (
            said == "hang"
            and re.search(r"time[d ]{0,2}out", text, re.I)
            and keywords.mentions("hang", self.title)
        ):
            return "hang"
        if raised.type in ("AssertionError", "GradcheckError", "AccuracyError"):
            return self._kind_of_assertion(raised)
        # A script can raise anything when its own comparison fails.
        own = raised.message and re.search(
            rf"raise {raised.type}\(f?['\"]{re.escape(raised.message[:8])}", self.code
        )
        return "wrong-result" if own and re.search(r"allclose|equal\(|isnan|!=", self.code) else "exception"

    def _kind_of_assertion(self, raised: Raised) -> SymptomKind:
        """A failed comparison is a wrong result. A library's own assertion is an exception like any other."""
        file = raised.frames[-1].file if raised.frames else ""
        in_library = bool(re.search(r"-packages|[/\\]torch\w{0,10}[/\\]", file))
        if in_library and not re.search(r"testing|unittest|gradcheck", file):
            return "exception"
        checks = "assert" in self.code
        if checks and self.said in ("slow", "memory"):
            return self.said
        return (
            "wrong-result"
            if checks or (file and not in_library) or _COMPARISON.search(raised.message)
            else "exception"
        )

    def _pasted_exception(self) -> Raised | None:
        errors = [
            piece
            for piece in self.message.of("error")
            if piece.log.exceptions and not disowns(english.last_sentence(piece.before))
        ]
        # Under "Expected behavior" an exception is wanted, not seen, unless it has a traceback and nothing else does.
        errors = [each for each in errors if not re.match(r"(?i)expected", each.heading)] or [
            each for each in errors if each.log.stacks and self.said in (None, "exception")
        ]
        main = [each for each in errors if not SIDE_EXPERIMENT.search(english.last_sentence(each.before))]
        main = main or (errors[:1] if self.said in (None, "exception") else [])
        if raised := tracebacks.last_raised([each for piece in main for each in piece.log.exceptions]):
            return raised
        in_strings = self.code if '"""' in self.code or "'''" in self.code else ""
        logged = tracebacks.read_log(f"{self.comments}\n\n{in_strings}").exceptions
        if raised := tracebacks.last_raised(logged):
            return raised.but(message=raised.message.partition("\n")[0].removesuffix('"""'))
        output = "\n".join(piece.text for piece in self.message.of("output"))
        for text in (self.words, output, self.title):
            inline = [each for at, each in tracebacks.inline_exceptions(text) if _is_complained_of(text, at)]
            if inline:
                return inline[-1]
        return None

    def _named_exception(self) -> Raised | None:
        for text in (self.title, self.words):
            for named in _NAMED.finditer(text):
                if not english.negated(text, named.start()) and _is_complained_of(text, named.start()):
                    return Raised(type=named[1])
        return None

    def _warning(self) -> Raised | None:
        logged = [each for piece in self.message.of("error") for each in piece.log.warnings]
        if not logged:
            quoted = (
                re.findall(
                    r"(?:\S{1,300}:\d+: )?\b\w{0,40}Warning: [^`\n]{1,600}", f"{self.words}\n{self.title}"
                )
                if "Warning: " in f"{self.words}{self.title}"
                else []
            )
            logged = tracebacks.read_log("\n".join(each.lstrip("`") for each in quoted)).warnings
        words = _long_words(self.title)
        # Of several, the one that the title speaks of.
        return max(
            logged, key=lambda each: len(words & _long_words(f"{each.type} {each.message}")), default=None
        )


def _is_complained_of(text: str, at: int) -> bool:
    return not keywords.wished(text, at) and not disowns(english.last_sentence(text[max(0, at - 200) : at]))


def _long_words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))
