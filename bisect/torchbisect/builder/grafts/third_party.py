"""Headers of other projects that a source includes and the wheel does not ship."""

from collections.abc import Iterable
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path

from torchbisect.builder.grafts.sources import Sources
from torchbisect.builder.submodules import Submodules, absolute_url, declared_urls
from torchbisect.cache.cache import Cache
from torchbisect.core.values import digest
from torchbisect.environments.conda import conda_prefix
from torchbisect.history.repository import SUBMODULE
from torchbisect.profiles.graft import GraftProfile, ThirdParty

ESTIMATED_BYTES = 2**25


def wanted(names: Iterable[str], wheel: Path, profile: GraftProfile) -> list[ThirdParty]:
    """Those that supply one of these included names."""
    folders = [wheel / each for each in profile.include.values() if each]
    absent = [name for name in names if not any((folder / name).is_file() for folder in folders)]
    return [
        each
        for each in profile.third_party
        if any(fnmatch(name, pattern) for name in absent for pattern in each.headers)
    ]


class ThirdPartyHeaders:
    def __init__(self, cache: Cache, *, upstream: bool) -> None:
        self._cache, self._upstream = cache, upstream

    def hold(self, project: ThirdParty, sources: Sources, held: ExitStack) -> Path | None:
        """The folder that `project.folder` lies in. None if the commit has no such submodule."""
        if project.conda:
            return held.enter_context(conda_prefix(self._cache, [project.conda], ESTIMATED_BYTES))
        repository, commit = sources.repository, sources.commit
        pin = repository.files(commit, [project.submodule]).get(project.submodule)
        if not pin or pin.mode != SUBMODULE:
            return None
        sources.read([".gitmodules"])
        if not (declared := declared_urls(repository.git, commit).get(project.submodule)):
            return None

        def make(folder: Path) -> None:
            url = absolute_url(declared, repository.origin)
            submodules = Submodules(folder / "git", repository.remote, self._upstream)
            git = submodules.holding(url, pin.blob, repository.origin)
            (folder / "tree").mkdir()
            git.working_in(folder / "tree", folder / "index").text("checkout", pin.blob, "--", project.folder)

        name = f"grafts/{digest(pin.blob, project.folder)}"
        return held.enter_context(self._cache.entry(name, make, estimate=ESTIMATED_BYTES)) / "tree"
