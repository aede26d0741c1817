"""The `graft` section of a profile. The keys are explained in docs/grafts.md."""

import re

from pydantic import ConfigDict

from torchbisect.core.values import Value


class Reported(Value):
    """Flags that the wheel itself gives away: `flags` for each match of `pattern` in its `file`."""

    model_config = ConfigDict(extra="forbid")

    file: str
    pattern: re.Pattern[str]
    flags: str = r"\g<0>"


class GraftProfile(Value):
    model_config = ConfigDict(extra="forbid")

    module: str
    libraries: tuple[str, ...] = ()
    sources: tuple[str, ...]
    out_of_reach: tuple[str, ...] = ()
    include: dict[str, str | None] = {}
    flags: tuple[str, ...] = ()
    reported: tuple[Reported, ...] = ()
    variants: dict[str, str] = {}
    variant_sources: tuple[str, ...] = ()
