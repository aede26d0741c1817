"""Reports whose failure is something that the compiler logs, such as a graph break or a recompilation."""

import re

from torchbisect.report.model import Logged, Symptom
from torchbisect.report.prose import english, keywords
from torchbisect.report.prose.complaint import SIDE_EXPERIMENT
from torchbisect.report.structure import logs
from torchbisect.report.structure.pieces import Message

_IN_WORDS = {
    "graph_breaks": re.compile(r"graph[- _]?break|breaks? the graph", re.I),
    "recompiles": re.compile(r"re-?compil", re.I),
}
_MADE_AN_ERROR = {"graph_breaks": "fullgraph|nopython", "recompiles": "error_on_recompile"}
_MOST_LINES, _LONGEST = 100, 20_000


def with_logged(symptom: Symptom, title: str, opening: Message) -> Symptom:
    code = "\n".join(piece.text for piece in opening.of("code"))
    if _quotes_a_graph_break(symptom, code) and symptom.raised:
        reason = symptom.raised.message.partition("\n")[0]
        return symptom.but(logged=Logged(artifact="graph_breaks", lines=(reason,)))
    # Logs are also pasted only to help with a failure of another kind.
    if symptom.raised or symptom.signal or symptom.kind == "hang" or not re.search("compile|dynamo", code):
        return symptom
    checks = bool(re.search(r"\bassert", code))
    # What `explain` prints is the compiler's account of itself, and no result.
    prints = "print(" in code and "explain(" not in code
    if checks or (prints and keywords.mentions("wrong-result", title)):
        return symptom
    said = [
        artifact
        for artifact, pattern in _IN_WORDS.items()
        if (found := pattern.search(title)) and not english.negated(title, found.start())
    ]
    if logged := _quoted(opening, said, prints=prints):
        return Symptom(kind="warning", logged=logged)
    said = said or _only_complaint(title, opening)
    if not said or re.search(r"perf_counter|time\.time|timeit", code):
        return symptom
    if re.search(rf"(?:{_MADE_AN_ERROR[said[0]]}) ?= ?True", code):
        return Symptom(kind="exception")
    return Symptom(kind="warning", logged=Logged(artifact=said[0]))


def _quotes_a_graph_break(symptom: Symptom, code: str) -> bool:
    """Dynamo raises `Unsupported` for every graph break, and without `fullgraph` it only logs that."""
    error = symptom.raised
    is_quoted = symptom.kind == "exception" and error and error.type == "Unsupported" and error.message
    is_raised = re.search(rf"(?:{_MADE_AN_ERROR['graph_breaks']}) ?= ?True|export", code)
    return bool(is_quoted and re.search(r"compile|dynamo", code) and not is_raised)


def _only_complaint(title: str, opening: Message) -> list[str]:
    """Below the title these words are mostly an aside, so they count only if no other trouble is spoken of."""
    words = "\n".join(piece.text for piece in opening.of("prose"))[:_LONGEST]
    has_other = any(score for kind, score in keywords.weigh(title, words).items() if kind != "slow")
    if has_other or any("PyTorch version" not in each.text for each in opening.of("output", "error")):
        return []
    mentions = [
        (artifact, sentence, found.start())
        for sentence in english.sentences(f"{title}\n\n{words}")
        for artifact, pattern in _IN_WORDS.items()
        for found in pattern.finditer(sentence)
    ]
    # A report of a missing guard wants one more recompilation, and speaks of others that are right.
    is_wanted = any(
        english.negated(sentence, at) or keywords.wished(sentence, at) or SIDE_EXPERIMENT.search(sentence)
        for _, sentence, at in mentions
    )
    said = {artifact for artifact, _, _ in mentions}
    return [*said] if len(said) == 1 and not is_wanted else []


def _quoted(opening: Message, said: list[str], *, prints: bool) -> Logged | None:
    blocks = [logs.records(piece.text) for piece in opening.pieces]
    names = list(dict.fromkeys(name for block in blocks for name in block))
    complaints = [name for name in (*said, *names) if name in names and name in logs.COUNTERS]
    if not (artifact := next(iter(complaints or ([] if prints else names)), None)):
        return None
    first, *others = (block[artifact] for block in blocks if artifact in block)
    if complaints:
        lines = [line for block in (first, *others) for line in block]
    else:
        # A second dump is there for comparison, so only what sets the first apart can be the failure.
        shared = {line for block in others for line in block}
        lines = [line for line in first if line not in shared]
    return Logged(artifact=artifact, lines=tuple(lines[:_MOST_LINES]))
