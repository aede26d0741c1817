"""Whether two exceptions or warnings are one failure, though the wording drifts between releases."""

import re

from torchbisect.judge.obstacles import missing_name, script_frame
from torchbisect.values import Frame, Raised

_NOISE = re.compile(
    r"0x[0-9a-fA-F]+"  # addresses
    r"|(?<![\w.~\\/-])[\w.~-]*[\\/][\w.~+\\/-]+\.\w+\"?(?::\d+)*"  # paths
    r"|\(Triggered internally.*|\(Could this error message be improved.*"
    r"|INTERNAL ASSERT FAILED at|please report a bug to \w+"
)
# What follows the message itself: advice, native stacks and quoted source.
_TRAILER = re.compile(
    r"\n\s*\n|\n(?:Exception raised from|frame #|Set TORCH|For debugging|Compile with|You can suppress"
    r"|from user code|CUDA kernel errors|Search for|\s*Hint:|\s*File \"|at \S+:\d+)"
    r"|\bPlease (?:open|file|report|submit)\b"
)
# Words that unrelated messages share.
_FILLER = re.compile(
    r"\b(?:a|an|the|to|be|is|are|was|of|in|on|at|for|and|or|but|it|this|that|with|as|by|please"
    r"|has|have|not|must|should|expected|got|true|false)\b"
)
_WRAPPED = re.compile(r"^\s*(?:[\w.]+\.)?(\w+(?:Error|Exception)): (.*)", re.M)
ALIKE, NEARLY_EQUAL, RELATED = 0.7, 0.85, 0.45


def words(message: str) -> frozenset[str]:
    core = _TRAILER.split(message.strip()[:4000], maxsplit=1)[0]
    return frozenset(re.findall(r"[a-z_][a-z0-9_]*", _FILLER.sub(" ", _NOISE.sub(" ", core).lower())))


def likeness(one: str, other: str) -> float:
    """The share of the shorter message's words that the longer has too, since messages grow and get cut."""
    first, second = words(one), words(other)
    if not first or not second:
        return float(first == second)
    shorter, longer = sorted((len(first), len(second)))
    # A couple of common words inside a long message prove little.
    return len(first & second) / (shorter if shorter >= 4 else min(longer, 4))


def unwrapped(chain: tuple[Raised, ...]) -> list[Raised]:
    """The chain, with the exceptions that a worker or a compiler only quotes in its own message."""
    quoted = [
        Raised(type=found[1], message=found[2], frames=raised.frames)
        for raised in chain
        for found in _WRAPPED.finditer(raised.message[:20_000])
    ]
    return [*chain, *quoted]


def as_reported(stated: Raised, chain: tuple[Raised, ...]) -> bool:
    """Whether a run raised what the report shows, which may be cut short or come from another version."""
    for raised in unwrapped(chain):
        if _names_differ(stated, raised):
            continue
        score = likeness(stated.message, raised.message)
        quoted = words(stated.message) <= words(raised.message)
        if stated.type == raised.type and (
            quoted or score >= ALIKE or (score >= RELATED and _same_origin(stated, raised))
        ):
            return True
        if len(words(stated.message)) >= 4 and score >= NEARLY_EQUAL:
            return True
    return False


def same_failure(reference: tuple[Raised, ...], chain: tuple[Raised, ...]) -> bool:
    """Whether two runs of one script failed alike, by place, type and message together."""
    if not reference or not chain:
        return False
    here, there = script_frame(reference[0]), script_frame(chain[0])
    if here and there and not _same_statement(here, there):
        return False
    # A wrapper says the same whatever it wraps, so the root cause is what has to come back.
    roots = [unwrapped(reference)[-1]]
    if not _WRAPPED.search(reference[0].message[:20_000]):
        roots += [reference[0]] if len(words(reference[0].message)) >= 4 else []
    return any(alike(root, raised) for root in roots for raised in unwrapped(chain))


def alike(reference: Raised, raised: Raised) -> bool:
    if _names_differ(reference, raised):
        return False
    score = likeness(reference.message, raised.message)
    if reference.type != raised.type:
        return score >= NEARLY_EQUAL and len(words(reference.message)) >= 3
    return score >= ALIKE or (score >= RELATED and _same_origin(reference, raised))


def _names_differ(one: Raised, other: Raised) -> bool:
    """A missing API and a real bug can share a type and nearly every word."""
    return (
        missing_name(one) != missing_name(other)
        and bool(missing_name(other) or one.type != other.type)
        and bool(one.message)
    )


def _same_origin(one: Raised, other: Raised) -> bool:
    """Both come from a `raise` in one function of a library. Unrelated native errors share their frames."""
    if not one.frames or not other.frames or other.frames[-1] == script_frame(other):
        return False
    first, second = one.frames[-1], other.frames[-1]
    in_python = first.source.startswith("raise") and second.source.startswith("raise")
    return in_python and first.function == second.function and _basename(first) == _basename(second)


def _same_statement(one: Frame, other: Frame) -> bool:
    """Before 3.8, Python names the last line of a statement and not the first."""

    def unbalanced(frame: Frame) -> bool:
        brackets = sum(map(frame.source.count, "([{")) - sum(map(frame.source.count, ")]}"))
        return brackets != 0 or frame.source.endswith((",", "\\")) or frame.source.startswith("@")

    return one.line == other.line or (
        one.function == other.function and unbalanced(one) and unbalanced(other)
    )


def _basename(frame: Frame) -> str:
    return re.split(r"[\\/]", frame.file)[-1]
