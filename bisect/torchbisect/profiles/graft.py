"""The `graft` section of a profile. The keys are explained in docs/grafts.md."""

import re
from typing import Self

from pydantic import ConfigDict, model_validator

from torchbisect.core.values import Value


class Reported(Value):
    """Flags that the wheel itself gives away: `flags` for each match of `pattern` in its `file`."""

    model_config = ConfigDict(extra="forbid")

    file: str
    pattern: re.Pattern[str]
    flags: str = r"\g<0>"


class ThirdParty(Value):
    """Where headers come from that the wheel does not ship: a submodule at its pinned commit, or conda-forge."""

    model_config = ConfigDict(extra="forbid")

    headers: tuple[str, ...]
    submodule: str = ""
    conda: str = ""
    folder: str = "include"
    flags: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.submodule) == bool(self.conda):
            raise ValueError("give either submodule or conda")
        return self


class GraftProfile(Value):
    model_config = ConfigDict(extra="forbid")

    module: str
    libraries: tuple[str, ...] = ()
    sources: tuple[str, ...]
    out_of_reach: tuple[str, ...] = ()
    include: dict[str, str | None] = {}
    flags: tuple[str, ...] = ()
    reported: tuple[Reported, ...] = ()
    third_party: tuple[ThirdParty, ...] = ()
    variants: dict[str, str] = {}
    variant_sources: tuple[str, ...] = ()
