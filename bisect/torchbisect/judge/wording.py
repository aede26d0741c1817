"""Whether two exceptions or warnings are one failure, though the wording drifts between releases."""

import re

from torchbisect.core.values import Frame, Raised
from torchbisect.judge.exceptions import missing_file, missing_name, own_frames, script_frame, summary
from torchbisect.judge.messages import name_replaced, without_trailer, word_replaced, words
from torchbisect.sandbox.tracebacks import last_exception

# An exception is known by its name's ending, or by its place: after a quoted traceback, or a compiler's "raised:".
_WRAPPED = re.compile(
    r"(?:(?:most recent call last\):\n(?: .*\n)+|raised:\n)(?:[\w<>]+\.)*([A-Z]\w*)(?:: ?|$)"
    r"|^\s*(?:[\w.]+\.)?(\w+(?:Error|Exception)): )(.*)",
    re.M,
)
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[-#\d.]*[a-z]")
ALIKE, NEARLY_EQUAL, RELATED = 0.7, 0.85, 0.45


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
        _quoted(found, raised, chain)
        for raised in chain
        for found in _WRAPPED.finditer(raised.message[:20_000])
    ]
    return [*chain, *quoted]


def _quoted(found: re.Match[str], wrapper: Raised, chain: tuple[Raised, ...]) -> Raised:
    """It has its own frames if the message or the chain holds them. Only those tell two bare asserts apart."""
    name, message = found[1] or found[2], found[3]
    known = (*last_exception(f"Traceback ({found[0]}"), *chain) if "\n " in found[0] else chain
    own = (each for each in known if each.type == name and each.message.startswith(message) and each.frames)
    return next(own, wrapper).but(type=name, message=message)


def root_summary(chain: tuple[Raised, ...], length: int = 200) -> str:
    """A wrapper's first line says the same whatever it wraps, so this gives what is inside."""
    outer, root = chain[0], unwrapped(chain[:1])[-1]
    if root.type in summary(outer):
        return summary(outer, length)
    return f"{summary(root, length)} (inside {outer.type})"


def as_reported(stated: Raised, chain: tuple[Raised, ...], script: str = "") -> Raised | None:
    """The exception in `chain` that the report shows, perhaps cut short or from another version."""
    for raised in unwrapped(chain):
        if _is_another(stated, raised, script):
            continue
        score = likeness(stated.message, raised.message)
        quoted = words(stated.message) <= words(raised.message)
        if stated.type == raised.type and (
            quoted or score >= ALIKE or (score >= RELATED and _same_origin(stated, raised))
        ):
            return raised
        if len(words(stated.message)) >= 4 and score >= NEARLY_EQUAL:
            return raised
    return None


def same_failure(
    reference: tuple[Raised, ...], chain: tuple[Raised, ...], script: str = ""
) -> tuple[Raised, Raised] | None:
    """The exception of each run that shows them to have failed alike, by place, type and message together."""
    if not reference or not chain:
        return None
    here, there = own_frames(reference[0]), own_frames(chain[0])
    # One helper of the script's may check several cases, so the call that led to it counts as well.
    is_same_line = not here or not there or all(_same_statement(here[end], there[end]) for end in (0, -1))
    if not is_same_line and not _differ_by_a_callback(reference[0], chain[0]):
        return None
    # A wrapper says the same whatever it wraps, so the root cause is what has to come back.
    root, raised = unwrapped(reference)[-1], unwrapped(chain)
    if match := next((each for each in raised if alike(root, each, script)), None):
        return root, match
    outer = reference[0]
    if _WRAPPED.search(outer.message[:20_000]) or len(words(outer.message)) < 4:
        return None
    if root.type == raised[-1].type and _is_another(root, raised[-1], script):
        return None
    return next(((outer, each) for each in raised if alike(outer, each, script)), None)


def alike(reference: Raised, raised: Raised, script: str = "") -> bool:
    if _is_another(reference, raised, script):
        return False
    if _same_assert(reference, raised):
        return True
    if _is_about_something_else(reference, raised):
        return False
    score = likeness(reference.message, raised.message)
    if reference.type != raised.type:
        return score >= NEARLY_EQUAL and len(words(reference.message)) >= 3
    # One function may hold several checks. Whether other words are a rewording is for traced runs to show.
    is_related = score >= RELATED and not word_replaced(reference.message, raised.message)
    return score >= ALIKE or (is_related and _same_origin(reference, raised))


def _is_another(one: Raised, other: Raised, script: str) -> bool:
    """However many words they share."""
    is_a_neighbour = _can_also_say(one, other) or _can_also_say(other, one)
    return is_a_neighbour or _names_differ(one, other, script) or _raised_elsewhere(one, other)


def _can_also_say(one: Raised, other: Raised) -> bool:
    """The code that raised the one has the other's own words too, so these are two checks and no rewording."""
    ours, said = words(one.message), without_trailer(other.message)
    pieces = (each.strip() for text in one.other_texts for each in _PLACEHOLDER.split(text))
    telling = [each for piece in pieces if piece in said and (each := words(piece)) - ours]
    # A phrase that only adds to the message may be a hint that one check gives now and then.
    return any(each & ours or word_replaced(one.message, other.message) for each in telling)


def _is_about_something_else(one: Raised, other: Raised) -> bool:
    """A replaced word is no rewording if the same `raise` filled it in, or if another function says it."""
    if not one.frames or not other.frames or not word_replaced(one.message, other.message):
        return False
    first, second = one.frames[-1], other.frames[-1]
    shared = words(one.message) & words(other.message)
    # A `raise` that only passes a message on, as Dynamo's does, shows nothing of how that was made.
    if not all(
        each.source.startswith("raise") and len(words(each.source) & shared) > 1 for each in (first, second)
    ):
        return False
    return first.source == second.source or first.function != second.function


def _differ_by_a_callback(one: Raised, other: Raised) -> bool:
    """The package raises the very same error for the same call, once by way of the script's own code and once not."""
    short, long = sorted((own_frames(one), own_frames(other)), key=len)
    is_the_packages = all(each.frames[-1] not in own_frames(each) for each in (one, other))
    is_same = (one.type, one.message) == (other.type, other.message) and bool(words(one.message))
    if not (is_same and is_the_packages and len(short) < len(long) and long[: len(short)] == short):
        return False
    frames = max(one, other, key=lambda each: len(own_frames(each))).frames
    return frames[frames.index(long[len(short)]) - 1] not in short


def _same_assert(one: Raised, other: Raised) -> bool:
    """pytest writes a failed `assert`'s message itself, and each version of it explains at another length."""
    is_rewritten = all(each.message.startswith("assert ") and each.frames for each in (one, other))
    return is_rewritten and one.type == other.type and one.frames[-1] == other.frames[-1]


def _names_differ(one: Raised, other: Raised, script: str) -> bool:
    """A missing API, a missing file and a real bug can share a type and nearly every word."""
    if (file := _file_name(other)) is not None and file != _file_name(one):
        return True
    if not one.message:
        return False
    if missing_name(one) != missing_name(other) and (missing_name(other) or one.type != other.type):
        return True
    return name_replaced(one.message, other.message, script)


def _raised_elsewhere(one: Raised, other: Raised) -> bool:
    """A library's bare `assert` has no message, so only its place tells it from the next one."""
    if words(one.message) or not one.frames or not other.frames or other.frames[-1] == script_frame(other):
        return False
    first, second = one.frames[-1], other.frames[-1]
    return (
        first.source.startswith("assert")
        and first.function != second.function
        and first.source != second.source
    )


def _file_name(raised: Raised) -> str | None:
    """The missing file without its folder, or the random part of a temporary name."""
    path = missing_file(raised)
    return path and re.sub(r"tmp\w{8}", "tmp", re.split(r"[\\/]", path.rstrip("/"))[-1])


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

    return one.file == other.file and (
        one.line == other.line or (one.function == other.function and unbalanced(one) and unbalanced(other))
    )


def _basename(frame: Frame) -> str:
    return re.split(r"[\\/]", frame.file)[-1]
