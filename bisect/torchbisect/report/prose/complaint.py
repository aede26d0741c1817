"""The reporter's account of what goes wrong, kept so that what a run does can be looked up in it."""

import re
from collections.abc import Iterator

from torchbisect.report.model import Symptom
from torchbisect.report.prose import english, keywords
from torchbisect.report.prose.quoted_values import Wording
from torchbisect.report.structure.pieces import Message

_NOT_THE_BUG = (
    r"unrelated|\b(?:rightly|correctly|properly|duly) (?:says|raises|throws|rejects|refuses|reports|errors|fails)"
    r"|\b(?:raises|throws|rejects|refuses|errors|fails)\b[^.,;]{0,40},? as (?:expected|it should)"
    r"|\bthe (?:right|proper|correct|expected) (?:error|exception)"
)
SIDE_EXPERIMENT = re.compile(
    r"work-? ?around|I (?:also|then) tried|if I .{0,80}instead|(?:different|another) (?:error|exception)"
    rf"|as (?:expected|it should)|correctly|properly|for comparison|{_NOT_THE_BUG}",
    re.I,
)
_IDENTIFIER = re.compile(r"\w*(?:[a-z]_[a-z]|[a-z][A-Z]|__)\w*")
_LONGEST = 200_000


def disowns(sentence: str) -> bool:
    """Whether the sentence says of the error that it shows that it is right, or has nothing to do with the bug."""
    clause = re.split(r"\b(?:but|whereas|while|instead of)\b", english.SPAN.sub("it", sentence))[-1]
    found = re.search(_NOT_THE_BUG, clause, re.I)
    return bool(found and not re.search(r"(?:\bnot|n't|\bnever)(?: \w+)? $", clause[: found.start()]))


def with_complaint(symptom: Symptom, title: str, own: list[Message], wording: Wording) -> Symptom:
    prose = "\n".join([title, *(piece.text for piece in own[0].of("prose"))])[:_LONGEST]
    spans = [word for span in english.SPAN.finditer(prose) for word in re.findall(r"\w{3,}", span[2])]
    names = [*spans, *_IDENTIFIER.findall(" ".join(re.findall(r"\w{3,80}", prose))), *title.split()]
    symptom = symptom.but(names=tuple(dict.fromkeys(name.strip("`'\".,:()[]").lower() for name in names)))
    # Beside a crash, or where bad input goes through, an exception is what the reporter would like to get.
    if symptom.signal or (symptom.kind != "exception" and keywords.misses_an_error(prose)):
        return symptom
    return symptom.but(complaint="\n".join([title, *_not_called_right(own, wording)])[:_LONGEST])


def _not_called_right(own: list[Message], wording: Wording) -> Iterator[str]:
    def is_right(words: str) -> bool:
        return bool(SIDE_EXPERIMENT.search(words)) or wording.which(words) == "expected"

    for piece in (piece for message in own for piece in message.of("prose", "output", "error")):
        if piece.heading.lower().startswith("expected"):
            continue
        if piece.kind == "prose":
            yield from (each for each in english.sentences(piece.text) if not is_right(each))
        elif not is_right(lead := english.last_sentence(piece.before)) and not english.names_reference(lead):
            yield piece.text
