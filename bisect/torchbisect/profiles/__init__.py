"""What is special to a package, as data. A package with no profile gets the defaults."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import yaml
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, ConfigDict, ValidationError

from torchbisect.core.errors import BadInput
from torchbisect.core.values import Value
from torchbisect.core.yamlfiles import load_yaml, mistakes
from torchbisect.profiles.build import BuildProfile, BuildRequirements
from torchbisect.profiles.graft import GraftProfile


def _version(text: str) -> str:
    try:
        Version(text or "0")
    except InvalidVersion:
        raise ValueError("give a version, such as 1.4.0") from None
    return text


class GpuOnly(Value):
    """The dependencies that a CPU run can do without, and the modules and libraries that they hold."""

    model_config = ConfigDict(extra="forbid")

    packages: tuple[str, ...] = ()
    """Patterns for the dependencies that a CPU run leaves out."""
    modules: tuple[str, ...] = ()
    """Their import names. Only the profile's own package may fail to import them."""
    libraries: dict[str, tuple[str, ...]] = {}
    """How each library's symbols begin, as in `libnccl: [nccl]`, or `[]` if all have versions."""
    hollow: tuple[str, ...] = ()
    """How the names of the package's own libraries begin whose GPU code is left out."""


class Profile(Value):
    """A package with no profile gets these defaults. Path patterns are `fnmatch`'s: `*` crosses folders."""

    model_config = ConfigDict(extra="forbid")

    name: str
    """Its name on the index."""
    modules: tuple[str, ...] = ()
    """Its top-level import names, if not that name."""
    aliases: tuple[str, ...] = ()
    """What reports call it."""
    repository: str | None = None
    """Its git address, if not the one in its metadata."""
    branches: tuple[str, ...] = ("main", "master")
    """The first that exists is the main line."""
    release_index: str | None = None
    """An index of its own, laid out as PyTorch's is. So are the next two."""
    nightly_index: str | None = None
    candidate_index: str | None = None
    nightly_order: Literal["date", "version"] = "date"
    """What places a nightly among releases."""
    oldest: Annotated[str, AfterValidator(_version)] | None = None
    """The oldest release worth trying."""
    companion: str | None = None
    """The package that it is released in pairs with. A search moves both."""
    undeclared: BuildRequirements = ()
    """What it needs without declaring it."""
    commits_may_import: BuildRequirements = ()
    """What some commits import although no release does."""
    test_needs: BuildRequirements = ()
    """What `--test` needs beside pytest."""
    swappable: tuple[str, ...] = ()
    """The dependencies to suspect first, and whose pins in a report are kept. Default: all."""
    swappable_on_gpu: tuple[str, ...] = ()
    """Patterns for those that matter only on a GPU."""
    from_own_index: tuple[str, ...] = ()
    """Dependencies to take from its own index."""
    same_variant: tuple[str, ...] = ()
    """Packages that must come from the same variant and channel."""
    gpu_only: GpuOnly = GpuOnly()
    native_paths: tuple[str, ...] = ()
    """Paths that act only in a build, beside C, C++, CUDA and build files."""
    native_callers: tuple[str, ...] = ()
    """Patterns for all installed Python files that use its compiled code. Default: any may."""
    inert_paths: tuple[str, ...] = ()
    """Paths that cannot affect it, beside docs, tests and CI."""
    compiled_at_run_time: dict[str, tuple[str, ...]] = {}
    """For each Python file that runs a compiler, patterns for the headers to swap, a group each."""
    pin_files: dict[str, str] = {}
    """Files that pin a dependency, as `path: package`."""
    build: BuildProfile = BuildProfile()
    graft: GraftProfile | None = None
    """Without it, the package gets no grafts."""

    @property
    def import_names(self) -> tuple[str, ...]:
        return self.modules or (self.name.replace("-", "_"),)


class Profiles:
    """The shipped profiles, and the user's files laid over them."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self.known = {profile.name: profile for profile in (*_shipped(), *map(_load, files))}

    def __getitem__(self, package: str) -> Profile:
        name = self.resolve(package)
        return self.known.get(name) or Profile(name=name)

    def modules(self, *packages: str) -> tuple[str, ...]:
        """The import names of these packages, and of all that have a profile."""
        return tuple(name for each in (*packages, *self.known) for name in self[each].import_names)

    def resolve(self, name: str) -> str:
        """The package that people mean by `name`, such as torch for "PyTorch"."""
        name = canonicalize_name(name)
        if name in self.known:
            return name
        return next((each.name for each in self.known.values() if name in each.aliases), name)


@cache
def _shipped() -> tuple[Profile, ...]:
    return tuple(_load(path) for path in sorted(Path(__file__).parent.glob("*.yaml")))


class _Loader(yaml.SafeLoader):
    """Dates stay text until they are validated, as YAML would refuse a 13th month without saying where."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _load(path: Path) -> Profile:
    try:
        values, tree = load_yaml(path.read_bytes(), f"The profile {path}", _Loader)
    except OSError as error:
        raise BadInput(f"The profile {path} cannot be read: {error.strerror}.") from None
    try:
        profile = Profile.model_validate(values)
    except ValidationError as error:
        raise BadInput(f"The profile {path} is wrong {mistakes(error, tree)}.") from None
    return profile.but(name=canonicalize_name(profile.name))
