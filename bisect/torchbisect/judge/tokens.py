"""Printed output as a row of values and words, whatever the format it was printed in."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from torchbisect.judge.incidental import without_incidentals

_DECORATION = re.compile(
    r"\b(?:grad_fn=<[^>]*>+|device='?[\w:]+'?|requires_grad=True)"
    r"|\[torch\.[\w.]+Tensor of size [^\]]*\]|Variable containing:|\bnp\.\w+(?=\()|\btorch\.(?=Size)"
)
_DTYPE_SUFFIX = re.compile(r",\s*dtype=[\w.]+(?=\s*[,)])")
_TOKEN = re.compile(
    r"Size\(\[\]\)|(?P<number>[-+]?(?<![\w.])(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?\b(?i:inf|nan)\b)|(?P<word>[^\W\d]\w*)"
    # Brackets are only format, unless they are empty.
    r"|\[\]|\{\}|(?<![\w)\]>])\(\)"
)
_WRAPPERS = frozenset({"tensor", "array", "size", "torch", "dtype"})
_VALUE_WORD = re.compile(r"true|false|none|(?:b?float|u?int|complex)\d+|bool|size\(\[\]\)|\[\]|\{\}|\(\)")


@dataclass(frozen=True)
class Token:
    text: str
    number: float | None = None
    place: tuple[int, int] = (0, 0)
    """Its line, and its position among that line's tokens."""

    @property
    def is_value(self) -> bool:
        return self.number is not None or bool(_VALUE_WORD.fullmatch(self.text))

    @property
    def rounding(self) -> float:
        """How far the true value may lie from what was printed. Few decimals are taken as exact."""
        digits, _, exponent = self.text.partition("e")
        decimals = len(digits.partition(".")[2])
        return 0.51 * 10.0 ** min(int(exponent or 0) - decimals, 300) if decimals >= 2 else 0.0


def tokenize(text: str, *, dtypes: bool = False) -> list[Token]:
    tokens = []
    text = without_incidentals(text)
    text = _DECORATION.sub(" ", text if dtypes else _DTYPE_SUFFIX.sub(" ", text))
    for index, line in enumerate(text.splitlines()):
        for position, found in enumerate(_TOKEN.finditer(line)):
            word = found[0].lower()
            if found["number"]:
                tokens.append(Token(word, float(word), (index, position)))
            elif word not in _WRAPPERS:
                tokens.append(Token(word, None, (index, position)))
    return tokens


def equal(one: Token, other: Token, *, tolerant: bool) -> bool:
    if one.number is None or other.number is None:
        return one.text == other.text
    if not (math.isfinite(one.number) and math.isfinite(other.number)):
        return str(one.number) == str(other.number)
    if not tolerant or (one.number.is_integer() and other.number.is_integer()):
        return one.number == other.number
    slack = max(one.rounding, other.rounding, 1e-6)
    return math.isclose(one.number, other.number, rel_tol=1e-4, abs_tol=slack)


def all_equal(first: Sequence[Token], second: Sequence[Token], *, tolerant: bool) -> bool:
    return len(first) == len(second) and all(
        equal(one, other, tolerant=tolerant) for one, other in zip(first, second, strict=True)
    )


def places(wanted: Sequence[Token], tokens: Sequence[Token], *, tolerant: bool) -> list[range]:
    """Every stretch of `tokens` that reads as `wanted`."""
    return [
        range(start, start + len(wanted))
        for start in range(len(tokens) - len(wanted) + 1)
        if wanted
        and all(equal(token, tokens[start + at], tolerant=tolerant) for at, token in enumerate(wanted))
    ]
