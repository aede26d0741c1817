"""The `build` section of a profile."""

from datetime import date
from typing import Annotated, Self

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, ConfigDict

from torchbisect.core.values import Value


def is_inside_tree(path: str) -> bool:
    return not {"", ".", ".."} & set(path.split("/"))


def _checked(path: str) -> str:
    if not is_inside_tree(path := path.removesuffix("/")):
        raise ValueError("must be a path inside the repository, such as third_party/library")
    return path


def _requirement(text: str) -> str:
    try:
        Requirement(text)
    except InvalidRequirement:
        raise ValueError("give a requirement, such as numpy or numpy<2") from None
    return text


PathInTree = Annotated[str, AfterValidator(_checked)]
BuildRequirements = tuple[Annotated[str, AfterValidator(_requirement)], ...]


class Era(Value):
    """Settings laid over the others for searches from `since` up to, but not including, `before`."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    since: date = date.min
    before: date = date.max
    compiler: str | None = None
    variables: dict[str, str] = {}
    requires: BuildRequirements = ()
    folders: tuple[PathInTree, ...] = ()
    cpu_minutes: float | None = None


class BuildProfile(Value):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    command: str | None = None
    """A shell line that leaves one wheel in `$WHEEL_DIR`. Default: the repository's entry point."""
    compiler: str | None = None
    """A version of gcc on conda-forge, or `system`."""
    variables: dict[str, str] = {}
    """`MAX_JOBS` defaults to one for each core and 2 GB."""
    requires: BuildRequirements = ()
    """Packages beside those of `pyproject.toml`."""
    skip_submodules: tuple[str, ...] = ()
    """Patterns. A nested submodule goes by its whole path."""
    placeholders: tuple[str, ...] = ()
    """Empty files to put in each skipped submodule."""
    license_placeholders: bool = False
    """Make an empty file for each unmatched pattern of `project.license-files`."""
    folders: tuple[PathInTree, ...] = ()
    """Folders to create, for a build that would otherwise download into them."""
    keep: tuple[str, ...] = ()
    """Patterns for outputs to reuse. Safe only where the build tracks headers, as ninja does."""
    eras: tuple[Era, ...] = ()
    """Settings for searches from `since` until `before`."""
    cpu_minutes: float | None = None
    """The cost of a clean build, until one has been timed."""
    gigabytes: float = 0.25
    """The room to reserve for the tree."""

    def as_of(self, day: date) -> Self:
        """What decides the wheel on `day`: eras are applied, and the figures for estimates are left out."""
        compiler, variables, requires, folders = self.compiler, self.variables, self.requires, self.folders
        for era in self._eras_on(day):
            compiler = era.compiler or compiler
            variables = variables | era.variables
            requires += era.requires
            folders += era.folders
        return type(self)(
            **self.model_dump(
                include={"command", "skip_submodules", "placeholders", "license_placeholders", "keep"}
            ),
            compiler=compiler,
            variables=variables,
            requires=requires,
            folders=folders,
        )

    def cpu_minutes_on(self, day: date) -> float | None:
        figures = (era.cpu_minutes for era in reversed(self._eras_on(day)))
        return next(filter(None, figures), self.cpu_minutes)

    def _eras_on(self, day: date) -> list[Era]:
        return [era for era in self.eras if era.since <= day < era.before]
