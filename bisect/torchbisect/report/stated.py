"""The output that a reporter says they got, and the output that they say is right."""

import re
from collections.abc import Iterator
from typing import Literal

from torchbisect.report import prose, syntax, tracebacks
from torchbisect.report.mentions import VERSION
from torchbisect.report.model import Stated
from torchbisect.report.pieces import Message, Piece

Which = Literal["actual", "expected"]

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?(?:e[-+]?\d+)?|inf|nan|NaN)"
_VALUE = rf"(?:{_NUMBER}|True|False|None|(?:tensor|array|torch\.Size)\([^()]{{0,300}}\)|\[[-+\d.,e\s\[\]naif]{{1,300}}\]|\([-\d., ]{{1,80}}\))"
_VALUES = re.compile(rf"(?<![\w.\[-]){_VALUE}(?:(?:,? and |, ?| ){_VALUE}){{0,50}}(?![\w%]|\.\d|-\w)")
_BEFORE_VALUE = re.compile(
    r"(?:\b(?:be|is|are|was|were|get|gets|got|getting|see|saw|prints?|printed|returns?|returned|gives?|gave|yields?|shows?"
    r"|outputs?|produces?|produced|reports?|says|equals?|expect(?:ed|s|ing)?|want(?:ed)?|not|than|becomes?|reads?|actual"
    r"|(?:instead|value|result|answer|output|expect\w* an? \w+) of|(?:comes?|came) (?:out|back)(?: as)?|(?:evaluates|equal|sums?) to)|[:=>])"
    r"(?: (?:exactly|about|around|roughly|just|only|always|now|still|back|me|a|an|all|shape|the values?))* ?$",
    re.I,
)
_AFTER_VALUE = re.compile(
    r" (?!instead|rather|on\b|in\b|with\b|for\b|but\b|and\b|which|as\b|here|there|when|where|while|because|since|at\b|from|like|is\b|was\b|now|again|every|back|before|after|under|if\b|too|so\b|or\b)[A-Za-z]"
)
_EXPECTED = re.compile(
    r"\b(?:should(?! not|n't)|expect\w*|ought|supposed|must|ha(?:s|ve) to|want(?:ed)?|by hand|on paper|correct(?:ly)?|right (?:answer|result|value|output)"
    r"|used to|before|previous(?:ly)?|earlier|old(?:er)?|formerly|instead of|rather than|desired|reference|true (?:value|answer)"
    r"|mathematically|analytic\w*|(?:numpy|scipy|the docs?) (?:gives?|returns?|says?|prints?))\b|^ *not\b",
    re.I,
)
_ACTUAL = re.compile(
    r"\b(?:actual(?:ly)?|wrong|incorrect|unexpected|instead(?! of)|now|after|current(?:ly)?|observed|bad|bug(?:gy)?)\b",
    re.I,
)
_SHOWS = re.compile(
    r"\b(?:prints?|printed|get|gets|got|getting|see|returns?|returned|gives?|gave|yields?|shows?|outputs?|produces?|results?"
    r"|reports?|says|comes? (?:out|back)|evaluates|becomes?|reads?|ends with)\b",
    re.I,
)
_CLAUSE = re.compile(r"[;(]|, |\b(?:but|whereas|while|and)\b|(?=\binstead of\b|\brather than\b)", re.I)
_REMARK = re.compile(r"\s+(?:<-+|<=+|#+|\u2190)\s*(.*)$")
_NOT_OUTPUT = re.compile(
    r"PyTorch version|Collecting environment|\[pip3?\]|\[conda\]|^\W*(?:py)?torch\w*(?: version)?[ =:]+v?\d+\.\d+\S*(?:\s{2}.*)?$"
    r"|core dumped|Segmentation fault|^\(gdb\)|^#\d+ +0x|^Python \d\.\d|^Type \"help\"|^Name: ",
    re.I | re.M,
)
_MOST = 20


class StatedReader:
    def __init__(self, good: list[str], bad: list[str]) -> None:
        self.good, self.bad = good, bad
        self.found: dict[Which, list[tuple[Stated, bool]]] = {"actual": [], "expected": []}

    def read(self, messages: list[Message]) -> tuple[tuple[Stated, ...], tuple[Stated, ...]]:
        """The actual and the expected."""
        for message in messages:
            for piece in message.pieces:
                if piece.kind == "output":
                    self._block(piece)
                elif piece.kind == "code":
                    self._comments(piece)
                elif piece.kind == "prose":
                    for sentence in prose.sentences(piece.text):
                        self._sentence(sentence, self._heading(piece))
        return self._best("actual"), self._best("expected")

    def _best(self, which: Which) -> tuple[Stated, ...]:
        # A lone small number in a sentence could match almost any output, so it is a last resort.
        found = self.found[which]
        firm = [each for each, vague in found if not vague] or [each for each, _ in found]
        return tuple(dict.fromkeys(firm))[:_MOST]

    def _add(self, which: Which, text: str, words: str = "", *, bare: bool = False) -> None:
        end = re.search(
            r"\b(last|final|first) (?:\w+ )?(?:number|value|line|element|entry|one|row|output|print\w*)",
            words,
            re.I,
        )
        place: Literal["anywhere", "first", "last"] = "anywhere"
        if end:
            place = "first" if end[1].lower() == "first" else "last"
        if text.strip():
            vague = bare and not end and bool(re.fullmatch(r"-?\d", text))
            self.found[which].append((Stated(text=text.strip(), place=place), vague))

    def _which(self, words: str) -> Which | None:
        named = [each["version"] for each in re.finditer(VERSION, words[:300])]
        if any(each in self.good for each in named) != any(each in self.bad for each in named):
            return "expected" if any(each in self.good for each in named) else "actual"
        expected, actual = list(_EXPECTED.finditer(words)), list(_ACTUAL.finditer(words))
        if expected and not prose.negated(words, expected[-1].start()):
            outweighed = (
                actual
                and actual[-1].start() > expected[-1].start()
                and not re.match(r"sh|exp|ought", expected[-1][0], re.I)
            )
            return "actual" if outweighed else "expected"
        return "actual" if actual or expected else None

    def _heading(self, piece: Piece) -> Which | None:
        return (
            self._which(piece.heading)
            if re.match(r"\W*(?:expected|actual|current|observed)", piece.heading, re.I)
            else None
        )

    def _block(self, piece: Piece) -> None:
        if _NOT_OUTPUT.search(piece.text) or "__version__" in (piece.echo_of or ""):
            return
        lead = prose.last_sentence(piece.before)
        if re.search(r"^(?:versions?|env|system|setup)", piece.heading, re.I) and not _SHOWS.search(lead):
            return
        lead = re.split(r"\b(?:but|whereas|while)\b|;", lead)[-1]
        if re.match(r"(?i)instead of ", lead) and _SHOWS.search(lead):
            lead = ""
        which = self._which(lead) or (
            "expected" if prose.side_of(lead) == "good" and len(lead) < 60 else None
        )
        # Output under "Expected behavior" is what was printed after all when it comes straight after code.
        which = which or (self._heading(piece) if lead or piece.opens_section else None) or "actual"
        lines: list[str] = []
        for line in piece.text.split("\n"):
            caption = re.fullmatch(r"\W*([A-Za-z][\w .+]{2,40}):", line)
            labelled = re.match(r"(?i)\s*(expected|actual|got)(?: \w+)?: +(\S.*)", line)
            if caption and (side := self._which(caption[1])):
                self._add(which, "\n".join(lines))
                which, lines = side, []
            elif labelled and not piece.block:
                self._add(self._which(labelled[1]) or "actual", labelled[2])
            elif not re.fullmatch(r"\d+\.\d+\.\d\S*", line.strip()):
                remark = _REMARK.search(line[-200:])
                lines.append(line[: len(line) - len(remark[0])] if remark else line)
                if remark:
                    self._sentence(remark[1], None)
        self._add(which, "\n".join(syntax.dedent(lines) if lines else lines))

    def _comments(self, piece: Piece) -> None:
        shows = False
        lines = piece.text.split("\n")
        for number, line in enumerate(lines):
            comment = syntax.comment_of(line) if "#" in line else ""
            if not line.lstrip().startswith("#"):
                shows = bool(line) and not re.match(
                    r"\s*(?:[\w., ]+ = |import |from |def |class |for )", line[:200]
                )
            if not comment or tracebacks.inline_exceptions(comment):
                continue
            comment = re.sub(
                r"^(?:[-=]*>+|(?i:out(?:put)?|prints?|result|returns?|gives)\b:?) *", "", comment
            )
            opening = _VALUES.match(comment)
            if opening and shows and not _AFTER_VALUE.match(comment, opening.end()):
                rest = comment[opening.end() :]
                good = not _VALUES.search(
                    re.sub(VERSION, "", rest) if self._names_version(rest) else rest
                ) and (self._which(rest) == "expected" or prose.side_of(rest) == "good")
                self._add("expected" if good else "actual", opening[0])
                self._sentence(rest, None)
            elif shows or self._which(comment) or number == len(lines) - 1:
                self._sentence(comment, None)

    def _names_version(self, words: str) -> bool:
        return any(version in words for version in (*self.good, *self.bad))

    def _sentence(self, sentence: str, default: Which | None) -> None:
        values = list(self._values(sentence))
        if not values:
            return
        masked = prose.SPAN.sub(
            lambda span: (
                span[0] if self._names_version(span[0]) and "(" not in span[0] else "_" * len(span[0])
            ),
            sentence,
        )
        for start, end, _, _ in values:
            masked = masked[:start] + "_" * (end - start) + masked[end:]
        edges = [0, *(each.start() for each in _CLAUSE.finditer(masked)), len(masked)]
        previous: Which | None = None
        for start, end, text, bare in values:
            left, right = max(e for e in edges if e <= start), min(e for e in edges if e >= end)
            before, clause = masked[left:start].lstrip(",;( "), masked[left:right].lstrip(",;( ")
            which = self._which(clause if self._names_version(clause) else before) or self._which(
                masked[end:right].replace("before", "").replace("after", "")
            )
            opener = masked[:left]
            if (
                which is None
                and "_" not in opener
                and re.match(r"(?i)(?:on|in|with|before|previously|by hand)\b", opener)
            ):
                which = self._which(opener)
            if which is None and (
                _SHOWS.search(before)
                or re.search(r"\b(?:is|are|was)\b[\w ]{0,12}$", before)
                and (default or re.search(r"result|output|value|answer|but", masked[left:start]))
            ):
                which = default or "actual"
            which = (
                which
                or (previous if not before.removeprefix("and").strip() else None)
                or (default if not clause.strip("_. ") else None)
            )
            if which:
                self._add(which, text, masked[:start], bare=bare)
            previous = which

    def _values(self, sentence: str) -> Iterator[tuple[int, int, str, bool]]:
        """Where each value stands, its text, and whether it stood bare in the sentence."""
        found = []
        for span in prose.SPAN.finditer(sentence):
            if self._is_output(span[2].strip(), sentence[max(0, span.start() - 20) : span.start()]):
                found.append((span.start(), span.end(), span[2], False))
        masked = prose.SPAN.sub(lambda span: "_" * len(span[0]), sentence)
        for each in _VALUES.finditer(masked):
            before = masked[max(0, each.start() - 50) : each.start()]
            if each[0] in (*self.good, *self.bad) or re.search(
                r"(?i)(?:version|python|cuda|torch\w*|\w=)\W*(?:is )?$", before
            ):
                continue
            if (not before or _BEFORE_VALUE.search(before)) and not _AFTER_VALUE.match(masked, each.end()):
                listed = each[0] if re.search(r"[\[(]", each[0]) else " ".join(re.findall(_VALUE, each[0]))
                found.append((each.start(), each.end(), listed, True))
        yield from sorted(found)

    def _is_output(self, text: str, before: str) -> bool:
        if syntax.PRINTED_CALL.match(text) or re.fullmatch(
            r"torch\.(?:b?float|u?int|bool|complex|long|double|half)\d*", text
        ):
            return "Error" not in text
        if text in (*self.good, *self.bad) or re.search(
            r"\d\.\d+\.\d|Error|Warning|==|^--?[a-z]|core dumped", text
        ):
            return False
        if _VALUES.fullmatch(text):
            return True
        if re.search(r"[A-Za-z_\]]\(|^\w+=|\w\.[A-Za-z_]|^\w+\[|^\w+ = ", text):
            return False
        printed = re.search(r"\b(?:prints?|printed|says|outputs?|shows?)\b:? $", before)
        return bool(
            printed
            or (re.search(r"(?<!\w)\d|\b(?:True|False|nan|inf)\b", text) and " " in text)
            or re.fullmatch(r"[\[({'].*[\])}']", text)
        )
