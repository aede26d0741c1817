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
    modules: tuple[str, ...] = ()
    libraries: dict[str, tuple[str, ...]] = {}
    hollow: tuple[str, ...] = ()
    """How the names of the package's own libraries begin whose GPU code is left out."""


class Profile(Value):
    """The keys are explained in docs/profiles.md. Path patterns are `fnmatch`'s: `*` crosses folders."""

    model_config = ConfigDict(extra="forbid")

    name: str
    modules: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    repository: str | None = None
    branches: tuple[str, ...] = ("main", "master")
    release_index: str | None = None
    nightly_index: str | None = None
    candidate_index: str | None = None
    nightly_order: Literal["date", "version"] = "date"
    oldest: Annotated[str, AfterValidator(_version)] | None = None
    companion: str | None = None
    undeclared: BuildRequirements = ()
    commits_may_import: BuildRequirements = ()
    test_needs: BuildRequirements = ()
    swappable: tuple[str, ...] = ()
    swappable_on_gpu: tuple[str, ...] = ()
    from_own_index: tuple[str, ...] = ()
    same_variant: tuple[str, ...] = ()
    gpu_only: GpuOnly = GpuOnly()
    native_paths: tuple[str, ...] = ()
    native_callers: tuple[str, ...] = ()
    inert_paths: tuple[str, ...] = ()
    compiled_at_run_time: dict[str, tuple[str, ...]] = {}
    pin_files: dict[str, str] = {}
    build: BuildProfile = BuildProfile()
    graft: GraftProfile | None = None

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
