"""The output that a reporter says they got, and the output that they say is right."""

import re
from typing import Literal

from torchbisect.pycode import syntax
from torchbisect.report.model import Stated
from torchbisect.report.prose import english
from torchbisect.report.prose.quoted_values import COUNTS_SOMETHING, SHOWS, VALUES, Which, Wording
from torchbisect.report.structure import tracebacks
from torchbisect.report.structure.pieces import Message, Piece

_REMARK = re.compile(r"(?<=\S) {1,40}(?:<-+|<=+|#+|\u2190) *(.*)$")
_NOT_OUTPUT = re.compile(
    r"PyTorch version|Collecting environment|\[pip3?\]|\[conda\]"
    r"|^[ *-]{0,8}(?:py)?torch\w{0,12}(?: version)?[ =:]{1,40}v?\d+\.\d+\S*+(?: {2}.*)?$|core dumped"
    r"|Segmentation fault|^\(gdb\)|^#\d+ +0x|^Python \d\.\d|^Type \"help\"|^Name: ",
    re.I | re.M,
)
_PLACE = re.compile(
    r"\b(last|final|first) (?:\w+ )?(?:number|value|line|element|entry|one|row|output|print\w*)", re.I
)
_ARROW = re.compile(r"^(?:[-=]*>+|(?i:out(?:put)?|prints?|result|returns?|gives)\b:?) *")
_SHOWS_NOTHING = re.compile(r"\s*(?:[\w., ]+ = |import |from |def |class |for |with |return )")
_COMMENTS_EXPECT = re.compile(
    r"\bcomments (?:\w+ ){0,2}(?:what (?:I|we) (?:would )?expect"
    r"|(?:the )?(?:expected|correct) (?:values?|outputs?|results?)[.,:])"
    r"|\bexpected (?:values?|outputs?|results?) (?:\w+ ){0,2}in (?:the )?comments",
    re.I,
)
_MOST = 20


class StatedReader:
    def __init__(self, wording: Wording) -> None:
        self.wording = wording
        self.found: dict[Which, list[tuple[Stated, bool]]] = {"actual": [], "expected": []}
        self.session: tuple[int, Which, int] | None = None
        """Where the output of the session that is being read was last put."""
        self.in_comments: Which = "actual"
        """What a bare value in a comment is."""

    def read(self, messages: list[Message]) -> tuple[tuple[Stated, ...], tuple[Stated, ...]]:
        """The actual and the expected."""
        for message in messages:
            previous = None
            wished = any(_COMMENTS_EXPECT.search(piece.text) for piece in message.of("prose"))
            self.in_comments = "expected" if wished else "actual"
            for piece in message.pieces:
                if piece.kind == "output":
                    self._block(piece, previous)
                elif piece.kind == "code":
                    self._comments(piece)
                elif piece.kind == "prose":
                    default = self._heading(piece)
                    for sentence in english.sentences(piece.text):
                        self._sentence(sentence, default)
                previous = piece
        return self._best("actual"), self._best("expected")

    def _best(self, which: Which) -> tuple[Stated, ...]:
        # A lone digit in a sentence could match almost any output, so it is a last resort.
        found = self.found[which]
        firm = [each for each, vague in found if not vague] or [each for each, _ in found]
        return tuple(dict.fromkeys(firm))[:_MOST]

    def _add(self, which: Which, text: str) -> None:
        if text.strip():
            self.found[which].append((Stated(text=text.strip()), False))

    def _sentence(self, sentence: str, default: Which | None = None) -> None:
        if sum(map(len, self.found.values())) > 10 * _MOST:
            return
        for which, value in self.wording.read(sentence[:1000], default):
            end = _PLACE.search(sentence, 0, value.start)
            place: Literal["anywhere", "first", "last"] = "anywhere"
            if end:
                place = "first" if end[1].lower() == "first" else "last"
            vague = value.bare and not end and len(value.text.lstrip("-")) == 1
            self.found[which].append((Stated(text=value.text.strip(), place=place), vague))

    def _heading(self, piece: Piece) -> Which | None:
        if re.match(r"\W{0,6}(?:expected|actual|current|observed)", piece.heading, re.I):
            return self.wording.which(piece.heading[:100])
        return None

    def _caption(self, words: str) -> Which | None:
        words = re.split(r"\b(?:but|whereas|while)\b|;", words)[-1]
        # "Instead of a matrix I get" introduces what happened; "instead of" alone, what should have.
        if SHOWS.search(re.split(r"(?i)instead of|rather than", words)[-1]):
            words = re.sub(r"(?i)(?:instead of|rather than)(?: the (?:expected|correct))?", "", words)
        worked = english.names_reference(words) or (english.side_of(words) == "good" and len(words) < 60)
        return self.wording.which(words) or ("expected" if worked else None)

    def _block(self, piece: Piece, previous: Piece | None) -> None:
        if _NOT_OUTPUT.search(piece.text) or "__version__" in (piece.echo_of or ""):
            return
        lead = ""
        if previous and previous.kind == "prose":
            lead = english.last_sentence(piece.before)
        elif (
            previous
            and previous.kind == "code"
            and previous.block == piece.block
            and previous.text.startswith("#")
        ):
            lead = previous.text[:200].partition("\n")[0]
        if re.match(r"versions?|env|system|setup", piece.heading, re.I) and not SHOWS.search(lead):
            return
        # Output under "Expected behavior" is what was printed after all when it comes straight after code.
        headed = self._heading(piece) if previous and previous.kind in ("prose", "heading") else None
        which = self._caption(lead) or headed or "actual"
        lines: list[str] = []
        for line in piece.text.split("\n"):
            caption = re.fullmatch(r"\W{0,4}([A-Za-z][\w .+()]{2,40}):|# (.{1,80})", line)
            if caption and (side := self._caption(caption[1] or caption[2])):
                self._add(which, "\n".join(lines))
                which, lines = side, []
            elif caption and (caption[2] or re.fullmatch(r"(?i)outputs?|results?|prints", caption[1])):
                continue
            elif not re.fullmatch(r"\d+\.\d+\.\d\S*", line.strip()):
                remark = _REMARK.search(line)
                lines.append(line[: remark.start()] if remark else line)
                if remark:
                    self._sentence(remark[1])
        text = "\n".join(syntax.dedent(lines) if lines else lines)
        # A session leads up to its failure by way of lines that are right, so only the whole of it counts.
        if piece.echo_of and self.session == (piece.block, which, len(self.found[which])):
            text = f"{self.found[which].pop()[0].text}\n{text}"
        self._add(which, text)
        self.session = (
            (piece.block, which, len(self.found[which])) if piece.echo_of and text.strip() else None
        )

    def _comments(self, piece: Piece) -> None:
        comments: list[tuple[str, bool]] = []
        shows, unclosed, trailing = False, 0, list[str]()
        for line in piece.text.split("\n"):
            comment = syntax.comment_of(line) if "#" in line else ""
            if not line.lstrip().startswith("#"):
                shows = bool(line) and not _SHOWS_NOTHING.match(line[:200])
                shows, unclosed = shows or _ARROW.sub("", comment).startswith("tensor("), 0
            if comment and unclosed > 0 and len(comments[-1][0]) < 1000:
                comments[-1] = (f"{comments[-1][0]}\n{comment}", comments[-1][1])
            elif comment:
                comments.append((comment, shows))
                trailing += [comment] * (shows and not line.lstrip().startswith("#"))
                unclosed = 0
            unclosed += sum(map(comment.count, "([")) - sum(map(comment.count, ")]"))
        if self.in_comments == "actual" and self._wishes_beside_bare_values(trailing):
            return
        found, texts = self.found[which := self.in_comments], list[str]()
        start = len(found)
        for comment, shown in comments:
            if not tracebacks.inline_exceptions(comment):
                before = len(found)
                self._comment(_ARROW.sub("", comment), shown)
                texts += dict.fromkeys(each.text for each, _ in found[before:])
        # Where values recur, as True and False do, only their order and number tell wrong output from right.
        if len(set(texts)) < len(texts) or (which == "expected" and texts):
            del found[start:]
            self._add(which, "\n".join(texts))

    def _wishes_beside_bare_values(self, comments: list[str]) -> bool:
        """Beside a comment that only says what should be printed, a bare value may be right or wrong.

        All of them in order are then given as both, so that output which bears them all out proves nothing.
        """
        values, bare, wishes = list[str](), 0, 0
        for comment in (_ARROW.sub("", each) for each in comments):
            said = list(self.wording.read(comment[:1000]))
            if VALUES.fullmatch(comment):
                values, bare = [*values, comment], bare + 1
            elif [which for which, _ in said] == ["expected"] and not VALUES.match(comment):
                values, wishes = [*values, said[0][1].text], wishes + 1
            elif said or VALUES.match(comment):
                return False
        if bare and wishes:
            self._add("actual", "\n".join(values))
            self._add("expected", "\n".join(values))
        return bool(bare and wishes)

    def _comment(self, comment: str, after_output: bool) -> None:
        opening = VALUES.match(comment)
        if opening and after_output and not COUNTS_SOMETHING.match(comment, opening.end()):
            rest = comment[opening.end() : opening.end() + 300]
            judged = re.split(r"[,;]", rest)[0] if any(self.wording.read(rest)) else rest
            alone = not any(self.wording.read(judged))
            self._add((self._caption(judged) if alone else None) or self.in_comments, opening[0])
            self._sentence(rest)
        elif after_output or self.wording.which(comment[:300]):
            self._sentence(comment)
