"""The `graft` section of a profile."""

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
    """A pattern for the extension module that loads the native code."""
    libraries: tuple[str, ...] = ()
    """Patterns for the libraries that hold it. Default: the module."""
    sources: tuple[str, ...]
    """Patterns for the sources that may be grafted."""
    out_of_reach: tuple[str, ...] = ()
    """Patterns for those to leave out."""
    include: dict[str, str | None] = {}
    """Each include folder, and where the wheel ships its headers, or null."""
    flags: tuple[str, ...] = ()
    """The compiler's."""
    prelude: str = ""
    """C++ that is compiled ahead of each source."""
    reported: tuple[Reported, ...] = ()
    r"""`flags` for each match of `pattern` in the wheel's `file`, with `\1` for a group."""
    third_party: tuple[ThirdParty, ...] = ()
    """Where `headers` that the wheel lacks come from: a `submodule` or a `conda` package."""
    variants: dict[str, str] = {}
    """The flags for each CPU capability, by its suffix in the symbol table."""
    variant_sources: tuple[str, ...] = ()
    """Patterns for the sources that are compiled once for each capability."""
