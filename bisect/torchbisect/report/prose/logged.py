"""Reports whose failure is something that the compiler logs, such as a graph break or a recompilation."""

import re

from torchbisect.report.model import Logged, Symptom
from torchbisect.report.prose import english, keywords
from torchbisect.report.structure import logs
from torchbisect.report.structure.pieces import Message

_IN_WORDS = {
    "graph_breaks": re.compile(r"graph[- _]?break|breaks? the graph", re.I),
    "recompiles": re.compile(r"re-?compil", re.I),
}
_MADE_AN_ERROR = {"graph_breaks": "fullgraph|nopython", "recompiles": "error_on_recompile"}
_UNSUPPORTED = re.compile(r"(?i)unsupported|(?:not|n't) support")
_COMPILES = re.compile("compile|dynamo")
_MOST_LINES = 100


def with_logged(symptom: Symptom, title: str, opening: Message) -> Symptom:
    code = "\n".join(piece.text for piece in opening.of("code"))
    if logged := _graph_break_quoted(symptom, code, title, opening):
        return symptom.but(logged=logged)
    # Logs are also pasted only to help with a failure of another kind.
    if symptom.raised or symptom.signal or symptom.kind == "hang" or not _COMPILES.search(code):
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
    # Under `fullgraph`, what Dynamo does not support is an error.
    if _UNSUPPORTED.search(title) and re.search(r"fullgraph ?= ?True", code) and not prints:
        return Symptom(kind="exception")
    if not said or re.search(r"perf_counter|time\.time|timeit", code):
        return symptom
    if re.search(rf"(?:{_MADE_AN_ERROR[said[0]]}) ?= ?True", code):
        return Symptom(kind="exception")
    return Symptom(kind="warning", logged=Logged(artifact=said[0]))


def _graph_break_quoted(symptom: Symptom, code: str, title: str, opening: Message) -> Logged | None:
    """Dynamo raises `Unsupported` for every graph break, and without `fullgraph` it only logs that.

    A traceback, or words of a crash, show that this one got out all the same.
    """
    error = symptom.raised
    if not error or error.type != "Unsupported" or not error.message or error.frames:
        return None
    words = opening.account(title)
    gets_out = re.search(rf"(?:{_MADE_AN_ERROR['graph_breaks']}) ?= ?True|export", code) or re.search(
        r"(?i)crash|abort|hard error|fall ?back|\b(?:rais|throw)", words
    )
    first, *more = (line.strip() for line in error.message.split("\n"))
    lines = (f"Unsupported: {first}", *(line for line in more if line.startswith("Explanation:")))
    return None if gets_out or not _COMPILES.search(code) else Logged(artifact="graph_breaks", lines=lines)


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
