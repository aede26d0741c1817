"""The parts of an error message that tell one failure from another: its words, names and numbers."""

import re
from difflib import SequenceMatcher

from torchbisect.core.masking import mask
from torchbisect.core.values import Raised

_NOISE = re.compile(
    r"\b0x[0-9a-fA-F]{4,}"  # addresses
    r"|(?<![\w.~\\/-])[\w.~-]*[\\/][\w.~+\\/-]+\.\w+\"?(?::\d+)*"  # paths
    r"|\b\w+\.(?:py|cpp|cc|cuh?|h)\b(?::\d+)*|\bline \d+|\b\d+\.\d+\.\d+[\w.+]*"  # places and versions
    r"|\(Triggered internally.*|\(Could this error message be improved.*"
    r"|INTERNAL ASSERT FAILED at|please report a bug to \w+"
)
# What follows the message itself: advice, native stacks and quoted source.
_TRAILER = re.compile(
    r"\n\s*\n|\n(?:Exception raised from|frame #|Set TORCH|For debugging|Compile with|You can suppress"
    r"|from user code|CUDA kernel errors|Search for|\s*Hint:|\s*File \"|at \S+:\d+)"
    r"|\bPlease (?:open|file|report|submit)\b|^from user code"
)
# Words that unrelated messages share.
_FILLER = re.compile(
    r"\b(?:a|an|the|to|be|is|are|was|of|in|on|at|for|and|or|but|it|this|that|with|as|by|please"
    r"|has|have|not|must|should|expected|got|true|false)\b"
)
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
_VARYING = re.compile(r"\*\*\*|\.\.\.|…|\btmp\w{8}\b|-?\d+\.\d+(?:e[-+]?\d+)?|\d{5,}")
LONGEST_QUOTE = 160
_MEASURED = re.compile(
    r"\b(?:p?id|tid|port|rank|worker|process|thread|seed|handle|address|errno|time\w*|took|elapsed"
    r"|(?:milli)?seconds?|ms|bytes|[kmg]i?b|allocate|diff|differences?|tolerance|[ar]tol|close|mismatched)\b"
    r"|\d ?s\b|%",
    re.I,
)

_PIECE = re.compile(
    r"(?P<quote>['\"`])(?P<quoted>[\w.:-]*[A-Za-z][\w.:-]*)(?:\(\))?(?P=quote)"
    r"|(?P<qualified>(?!e\.g\b|i\.e\b)[A-Za-z_]\w*(?:(?:::|\.)[A-Za-z_]\w*)+)|\w+"
)
# Names that a compiler or the standard library makes up, and that change with no change in the failure.
_GENERATED = re.compile(
    r"(?:buf|arg|primals_|tangents_|tmp|[sui])\d[\d_]*|tmp\w{8}|triton_\w+|\w*[0-9a-f]{12}\w*"
)
# A kernel keeps its stem as it moves between back ends: _th_addmm, addmm_cpu, addmm_impl_cpu_.
_AFFIXES = frozenset({"", "th", "thnn", "impl", "cpu", "cuda", "kernel", "out"})
# Capitalised names that say which data or operator was at fault. These do not get renamed.
_KIND_OF_DATA = re.compile(
    r"(?:Complex)?(?:B?Float|Half|Double|Long|Q?U?Int|Short|Char|Byte|Bool)(?:\d\w*|Tensor)?"
    r"|NoneType|Meta|Sparse(?:Csr)?|\w*(?:CPU|CUDA|MPS|XLA)|\w+Backward\d*"
)


def without_trailer(message: str) -> str:
    return _TRAILER.split(message.strip()[:4000], maxsplit=1)[0]


def _core(message: str) -> str:
    return re.sub(r"(?<=\d)x(?=\d)", " ", _NOISE.sub(" ", without_trailer(message)))


def words(message: str) -> frozenset[str]:
    text = _FILLER.sub(" ", _NUMBER.sub(" ", _core(message).lower()))
    return frozenset(re.findall(r"[a-z_][a-z0-9_]*", text))


def numbers(message: str) -> list[str]:
    return _NUMBER.findall(_core(message))


def only_numbers_differ(one: str, other: str) -> bool:
    return words(one) == words(other) and numbers(one) != numbers(other)


def numbers_identify(raised: Raised) -> bool:
    """Whether the numbers are shapes, counts or other whole values, which stay the same for as long as the cause does."""
    found, text = numbers(raised.message), _core(raised.message)
    return (
        bool(found) and not _MEASURED.search(text) and all(re.fullmatch(r"-?\d{1,9}", each) for each in found)
    )


def name_replaced(one: str, other: str, script: str = "") -> bool:
    """Whether a quoted, qualified or called name of one message stands where the other has a different name.

    Names that are only added, dropped or reordered are rewording, as are a move and a renamed class.
    """
    first, second = (list(_PIECE.finditer(_core(message)))[:300] for message in (one, other))
    texts = [[piece["quoted"] or piece[0] for piece in pieces] for pieces in (first, second)]
    changes = SequenceMatcher(None, texts[0], texts[1], autojunk=False).get_opcodes()
    for _, start, end, other_start, other_end in changes:
        gone = _names_not_in(first[start:end], texts[1])
        new = _names_not_in(second[other_start:other_end], texts[0])
        if gone and new and not all(any(_renamed(old, each, script) for each in new) for old in gone):
            return True
        lost, gained = {*texts[0][start:end]} - {*texts[1]}, {*texts[1][other_start:other_end]} - {*texts[0]}
        if _any_called(lost, script) and _any_called(gained, script):
            return True
    return False


def _any_called(names: set[str], script: str) -> bool:
    """Dynamo names a function without quotes, as in `BuiltinVariable(sorted)` and `builtin: sorted`."""
    return any(re.search(rf"(?<!\w){re.escape(name)}\(", script) for name in names if not name.isdigit())


def word_replaced(one: str, other: str) -> bool:
    """Whether each message has a plain word that the other lacks. Names of classes and made-up names do not count."""

    def own(message: str, rest: str) -> bool:
        plain = set(re.findall(r"\b[a-z_][a-z0-9_]*\b", _core(message)))
        lacking = plain & (words(message) - words(rest))
        return any(not _GENERATED.fullmatch(each) for each in lacking)

    return own(one, other) and own(other, one)


def _names_not_in(pieces: list[re.Match[str]], others: list[str]) -> list[str]:
    names = filter(None, (piece["quoted"] or piece["qualified"] for piece in pieces))
    return [
        name
        for name in names
        if not _GENERATED.fullmatch(name) and not any(_same_name(name, other) for other in others)
    ]


def _parts(name: str) -> list[str]:
    """The components of a name, less an operator's overload such as the `.Tensor` of `aten::add.Tensor`."""
    return name.partition(".")[0].split("::") if "::" in name else name.split(".")


def _same_name(one: str, other: str) -> bool:
    def stem(name: str) -> list[str]:
        return [word for word in name.lower().split("_") if word not in _AFFIXES] or [name.lower()]

    first, second = _parts(one), _parts(other)
    # A name at another depth has moved. At one depth, `encoder.weight` is not `decoder.weight`.
    same_place = first[:-1] == second[:-1] or len(first) != len(second) or first[-1][:1].isupper()
    return same_place and stem(first[-1]) == stem(second[-1])


def _renamed(old: str, new: str, script: str) -> bool:
    """Two class names may be one class, unless the script uses both."""
    names = [_parts(name)[-1].lstrip("_") for name in (old, new)]
    classes = all(re.match(r"[A-Z].*[a-z]", name) and not _KIND_OF_DATA.fullmatch(name) for name in names)
    return classes and not all(re.search(rf"\b{re.escape(name)}\b", script) for name in names)


def quotable(message: str) -> str:
    """The longest part of its first line that should be the same in any run, on any machine.

    Secrets are masked first, as a part of one could not be told any more.
    """
    line = without_trailer(mask(message)).partition("\n")[0]
    parts = _VARYING.sub("\0", _NOISE.sub("\0", line)).split("\0")
    return max((each.lstrip(" :,)").rstrip(" :,(") for each in parts), key=len)[:LONGEST_QUOTE].strip()
