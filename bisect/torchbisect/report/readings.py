"""The ways in which a report's symptom and versions can be read. They are only ranked here, and runs choose."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchbisect.core.values import Raised
from torchbisect.report.model import Symptom
from torchbisect.report.prose import english, keywords, measurements
from torchbisect.report.prose.complaint import SIDE_EXPERIMENT, disowns
from torchbisect.report.prose.versions import Versions
from torchbisect.report.structure import tracebacks
from torchbisect.report.structure.pieces import Message

_MOST_ERRORS = 6
# A script that raises one of these lacks something, whoever else has met it too.
_SLIPS = ("ImportError", "ModuleNotFoundError", "NameError", "SyntaxError", "FileNotFoundError")


def likeliest(symptom: Symptom, opening: Message) -> Symptom:
    """The reading of the words, unless the code shows that its error is not the script's failure."""
    code = "\n".join(piece.text for piece in opening.of("code"))
    if symptom.kind != "exception" or not (error := symptom.raised) or not code:
        return symptom
    if not error.message and not error.frames and symptom.has_other_trouble and _ignores(code, error):
        return symptom.but(kind="wrong-result", raised=None, has_other_trouble=False)
    if "CUDA" in error.message and "cuda" not in code:
        others = [each for each in _errors([opening]) if "CUDA" not in each.message]
        return symptom.but(raised=others[-1]) if others else symptom
    return symptom


def rivals(first: Symptom, title: str, own: list[Message], stated: Symptom) -> tuple[Symptom, ...]:
    """The other readings. `stated` has the values that the report quotes."""
    words, found = own[0].account(title), list[Symptom]()
    base = Symptom(names=first.names, intermittent=first.intermittent)
    if first.signal:
        return ()  # Beside a crash, an exception is what the reporter would like to get.
    if first.complaint:
        errors = [each for each in dict.fromkeys(_errors(own)) if each != first.raised]
        found += [base.but(kind="exception", raised=each) for each in errors[:_MOST_ERRORS]]
    if first.kind != "exception" and not first.raised and keywords.mentions("exception", words):
        found.append(base.but(kind="exception"))
    is_in_passing = first.raised and not first.raised.frames
    if (
        first.kind == "exception"
        and is_in_passing
        and stated.actual
        and keywords.mentions("wrong-result", words)
    ) or (first.kind == "exception" and not first.raised and stated.actual):
        found.append(base.but(kind="wrong-result", actual=stated.actual, expected=stated.expected))
    if first.kind in ("wrong-result", "none") and not first.raised and measurements.weigh("", words)["slow"]:
        found.append(base.but(kind="slow"))
    return tuple(found)


def wanted_errors(title: str, opening: Message) -> tuple[str, ...] | None:
    """If the report may be about an error that went missing, the classes that it names."""
    if not keywords.misses_an_error(words := opening.account(title)):
        return None
    pasted = (each.type for piece in opening.of("error") for each in piece.log.exceptions)
    return tuple(dict.fromkeys([*re.findall(rf"\b{tracebacks.NAMED_ERROR}\b", words), *pasted]))[
        :_MOST_ERRORS
    ]


def consistent(versions: Versions, opening: Message) -> Versions:
    """Less a good version that is also bad, and with a version that only has another error put last."""
    good = {
        name: each
        for name, each in versions.good.items()
        if f"{each}.0" not in (versions.bad.get(name), versions.latest_bad.get(name))
    }
    bad = dict(versions.bad)
    for name, latest in versions.latest_bad.items():
        if name in bad and bad[name] != latest and name not in versions.built_from:
            said = [each for each in english.sentences(opening.account("")) if bad[name] in each]
            if said and all(disowns(each) and latest not in each for each in said):
                bad[name] = latest
    return replace(versions, good=good, bad=bad)


def _ignores(code: str, error: Raised) -> bool:
    return bool(re.search(rf"except {re.escape(error.type)}:\s+pass\b", code))


def _errors(messages: list[Message]) -> Iterator[Raised]:
    """Those that are quoted with a message, and not as right or as the outcome of another experiment."""
    for piece in (piece for message in messages[:50] for piece in message.of("error")[:50]):
        is_aside = SIDE_EXPERIMENT.search(lead := english.last_sentence(piece.before))
        if is_aside or english.names_reference(lead) or piece.heading.lower().startswith("expected"):
            continue
        if (
            (last := tracebacks.last_raised(piece.log.exceptions))
            and last.message
            and last.type not in _SLIPS
        ):
            yield last
