"""The base of the frozen, typed values that the parts hand to each other."""

import hashlib
import json
import re
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

Result = Literal["good", "bad", "skip"]
Device = Literal["cpu", "cuda"]


class Value(BaseModel):
    # Unknown keys are ignored so that stored values survive the addition and removal of fields.
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)

    def but(self, **changes: Any) -> Self:
        """A copy with some fields replaced."""
        return self.model_copy(update=changes)


class Frame(Value):
    """One line of a traceback, or the place that a warning names."""

    file: str
    line: int
    function: str = ""
    source: str = ""


class Raised(Value):
    """An exception or a warning. `type` has no module prefix; frames run from outermost to innermost."""

    type: str
    message: str = ""
    frames: tuple[Frame, ...] = ()
    other_texts: tuple[str, ...] = ()
    """What else the code that raised it can say. These tell a neighbouring check from a rewording."""


class Hardware(Value):
    """A reporter's machine or this one. Empty means unknown."""

    os: str = ""
    architecture: str = ""
    cpu: str = ""
    gpus: tuple[str, ...] = ()
    gpu_memory_mb: int | None = None
    driver: str = ""
    compute_capability: str = ""


def digest(*parts: object) -> str:
    """A short, stable name for JSON-like data. Fields left at their default do not count."""

    def plain(part: object) -> object:
        return part.model_dump(mode="json", exclude_defaults=True) if isinstance(part, Value) else str(part)

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()[:20]


def without_password(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)
