"""The git histories of one investigation, opened when first needed and held until it ends."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from datetime import date
from pathlib import Path

from torchbisect.cache.cache import Cache
from torchbisect.core.errors import BadInput, Unavailable
from torchbisect.history import History, open_history
from torchbisect.history.changes import Proposal, proposal_of, uncommitted
from torchbisect.history.upstream import repository_in
from torchbisect.options import Options
from torchbisect.profiles import Profiles


class Histories:
    def __init__(
        self,
        options: Options,
        profiles: Profiles,
        cache: Cache,
        held: ExitStack,
        metadata: Callable[[str], str],
    ) -> None:
        """`metadata` gives that of a package's newest wheel."""
        self._metadata, self._hosts = metadata, options.download_host
        self._profiles, self._cache, self._held = profiles, cache, held
        self._upstream = not options.no_upstream
        pairs = (text.split("=", 1) for text in options.repo)
        self.given = {profiles.resolve(name): where for name, where in pairs}
        self._opened: dict[str, History | Unavailable] = {}
        self._lock = threading.Lock()

    def check_given(self) -> None:
        """A mistyped path should fail at once, and not after the releases have been searched."""
        for package, where in self.given.items():
            if ":" not in where and not Path(where).expanduser().is_dir():
                raise BadInput(f"--repo {package}={where} names no folder.")

    def open(self, package: str) -> History:
        """The package's history, or `Unavailable`."""
        with self._lock:
            if package not in self._opened:
                profile, where = self._profiles[package], self.given.get(package)
                try:
                    if self._upstream and not (where or profile.repository):
                        profile = profile.but(repository=repository_in(self._metadata(package), self._hosts))
                    opening = open_history(profile, where, self._cache, upstream=self._upstream)
                    self._opened[package] = self._held.enter_context(opening)
                except Unavailable as error:
                    self._opened[package] = error
        if isinstance(history := self._opened[package], Unavailable):
            raise history
        return history

    def proposal(self, package: str, fix: str | Path) -> Proposal:
        if isinstance(fix, Path):
            self.given[package] = str(fix)
            self._opened.pop(package, None)
            repository = self.open(package).repository
            return uncommitted(repository, self._profiles[package], fix.expanduser().resolve())
        history, where = self.open(package), self.given.get(package, "")
        clone = [str(Path(where).expanduser().resolve())] * (bool(where) and ":" not in where)
        origin = (
            ["origin"]
            if history.repository.can_fetch
            else [history.origin] * (self._upstream or ":" not in history.origin)
        )
        return proposal_of(history.repository, history.tip, fix, [*clone, *origin])


def last_on_main(history: History, start: str, day: date) -> str:
    """The last commit of the main branch, from `start` on, that had landed by `day`."""
    commit = history.shift(start, 0)
    for power in reversed(range(15)):
        if history.day(later := history.shift(commit, 2**power)) <= day:
            commit = later
    return commit
