"""One build from start to end, and the keeping of its outcome."""

import errno
import os
import re
import shutil
import sysconfig
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from torchbisect.builder import costs
from torchbisect.builder.entry_point import EntryPoint, commit_day, entry_point
from torchbisect.builder.logs import SetUpFault, why_it_failed
from torchbisect.builder.request import BuildRequest
from torchbisect.builder.room import lack_of_room
from torchbisect.builder.runners import POLL_SECONDS, BuildRunner, ContainerRunner, LocalBuildRunner
from torchbisect.builder.submodules import Submodules
from torchbisect.builder.toolchain import (
    GLIBC,
    SYSTEM,
    compiler_of,
    held_toolchain,
    parallel_jobs,
    tool_bytes,
)
from torchbisect.builder.tree import GITLINK, Part, gather
from torchbisect.builder.workspace import Workspace
from torchbisect.cache.cache import Cache
from torchbisect.core.errors import Fault, NoRoom, Stopped, Unavailable
from torchbisect.core.values import digest
from torchbisect.environments.uv import Resolution, Uv
from torchbisect.environments.venv import held_interpreter, held_wheels
from torchbisect.history.git import Git, GitFailed
from torchbisect.profiles import Profiles
from torchbisect.profiles.build import BuildProfile

if TYPE_CHECKING:
    from torchbisect.sandbox.images import Images

# Raise it when a change here could give another wheel, or mend a failure, for the same request.
FORMAT = 2
FAILURE = "failure.txt"
LOG = "build.log"
# Raise it when the trees of earlier releases can no longer be built in.
TREE_FORMAT = 1


class Builder:
    def __init__(
        self,
        cache: Cache,
        profiles: Profiles,
        index_url: str,
        images: "Images | None",
        stop: threading.Event,
        *,
        upstream: bool = True,
    ) -> None:
        """Without `images`, builds are local processes. BISECT_NO_UPSTREAM overrules `upstream`."""
        self._cache, self._profiles, self._stop = cache, profiles, stop
        self._uv = Uv(cache, index_url, stop)
        self._local = images is None
        self._runner: BuildRunner = ContainerRunner(images, stop) if images else LocalBuildRunner(stop)
        forbidden = os.environ.get("BISECT_NO_UPSTREAM", "").lower() not in ("", "0", "false", "no")
        self.upstream = upstream and not forbidden
        self._units: dict[str, int] = {}
        self._shares: dict[tuple[str, str], float] = {}
        self._set_up_faults: dict[str, str] = {}

    @property
    def runner(self) -> BuildRunner:
        return self._runner

    def settings_key(self, request: BuildRequest) -> str:
        """A name for all but the commit that decides the wheel: request, profile, compiler and sandbox."""
        settings = self._settings(request)
        compiler = self._runner.system if settings.compiler == SYSTEM else GLIBC
        return digest(FORMAT, self._workspace_name(request), settings, compiler)

    def refusal(self, request: BuildRequest) -> str | None:
        """Why no budget would get this built, and the remedy. None if the build is worth starting."""
        if request.variant != "cpu":
            return (
                f"{request.package} cannot be built for {request.variant}, as source builds are CPU-only: "
                "if the bug shows without a GPU, pass --device cpu."
            )
        if self.is_built(request):
            return None
        tools = tool_bytes(self._settings(request).compiler)
        if lack := lack_of_room(self._cache, self._workspace_name(request), self._tree_bytes(request), tools):
            return f"Building {request.package} {lack}"
        return self._set_up_faults.get(self.settings_key(request))

    def entry_name(self, request: BuildRequest) -> str:
        """The cache entry with the build's log and either its wheel or why there is none."""
        key = digest(self.settings_key(request), request.commit)
        return f"builds/{self._profiles.resolve(request.package)}-{key}"

    def is_built(self, request: BuildRequest) -> bool:
        """Whether `wheel` will answer without compiling, be it with a kept failure."""
        return self._cache.has(self.entry_name(request))

    def estimate(self, request: BuildRequest, git_dir: Path) -> float:
        """Seconds that `wheel` would take now. It costs at most one comparison of two trees."""
        if self.is_built(request):
            return 0
        git, name = self._git(git_dir), self._workspace_name(request)
        state = Workspace(self._cache.root / name).state
        clean = state.timings.clean or self._guess_clean(request, git)
        if not state.commit:
            return clean
        return state.timings.rebuild_seconds(self._share(request, git, state.commit, state.timings), clean)

    @contextmanager
    def wheel(self, request: BuildRequest, git_dir: Path, origin: str | None = None) -> Iterator[Path]:
        """Hold the commit's wheel. `origin` is the clone's address, for submodules named relative to it."""
        label = f"{request.package} at {request.commit[:12]}"
        if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", request.commit):
            raise ValueError(f"A build needs a full commit hash, not {request.commit!r}.")
        if request.variant != "cpu":
            raise Unavailable(self.refusal(request))
        with ExitStack() as held:
            try:
                kept = held.enter_context(self._outcome(request, self._git(git_dir), origin))
            except GitFailed as error:
                raise Fault(f"git failed while {label} was prepared for a build: {error.reason}.") from None
            except Unavailable as error:
                raise Unavailable(f"{label} cannot be built. {error}") from None
            except OSError as error:
                kind = NoRoom if error.errno in (errno.ENOSPC, errno.EDQUOT) else Fault
                raise kind(
                    f"The files for building {label} could not be written: {error.strerror}."
                ) from None
            if (kept / FAILURE).exists():
                raise Unavailable(
                    f"{label} failed to build: {(kept / FAILURE).read_text()}; log: {kept / LOG}"
                )
            yield next(kept.glob("*.whl"))

    @contextmanager
    def _outcome(self, request: BuildRequest, git: Git, origin: str | None) -> Iterator[Path]:
        entry = self._cache.entry(self.entry_name(request), lambda at: self._make(request, git, origin, at))
        with ExitStack() as held:
            with ExitStack() as turn:
                if not self.is_built(request):
                    self._wait_for_turn(request, turn)
                kept = held.enter_context(entry)
            yield kept

    def _wait_for_turn(self, request: BuildRequest, turn: ExitStack) -> None:
        """The cache's own locks would wait out another's build with no regard for `stop`."""
        while not self._stop.is_set():
            with suppress(BlockingIOError):
                return turn.enter_context(
                    self._cache.lock(f"{self._workspace_name(request)}.turn", wait=False)
                )
            self._stop.wait(POLL_SECONDS)
        raise Stopped

    def _make(self, request: BuildRequest, git: Git, origin: str | None, kept: Path) -> None:
        if known := self._set_up_faults.get(self.settings_key(request)):
            raise Fault(known)
        with self._cache.workspace(
            self._workspace_name(request), estimate=self._tree_bytes(request)
        ) as folder:
            workspace = Workspace(folder)
            self._runner.settle(folder)
            try:
                failure = self._build(request, git, origin, workspace)
            except SetUpFault as fault:
                # Where another commit has built with the same tools, the rest of the search can go on.
                if workspace.state.commit:
                    raise Unavailable(str(fault)) from None
                self._set_up_faults[self.settings_key(request)] = str(fault)
                raise
            if failure:
                (kept / FAILURE).write_text(failure)
            else:
                shutil.move(workspace.wheels()[0], kept)
            shutil.move(workspace.log, kept / LOG)

    def _build(self, request: BuildRequest, git: Git, origin: str | None, workspace: Workspace) -> str | None:
        """Leave a wheel in the workspace, or return why the commit gives none."""
        settings = self._settings(request)
        submodules = Submodules(workspace.submodules, git, self.upstream)
        sources = gather(git, request.commit, origin, submodules, settings.skip_submodules)
        entry = entry_point(sources.parts[0], settings)
        wheels = self._dependencies(request, entry, sources.parts[0]).wheels
        host_will_do = self._local and Path(sysconfig.get_path("include"), "Python.h").exists()
        with (
            held_toolchain(self._cache, settings.compiler or SYSTEM) as toolchain,
            held_interpreter(self._cache, request.python, host_will_do=host_will_do) as prefix,
            held_wheels(self._uv, wheels) as packages,
        ):
            started, before, cold = time.monotonic(), workspace.state, not workspace.ccache.exists()
            workspace.note(tools="")
            tools = digest(workspace.install(toolchain, prefix, request.python, packages), settings)
            workspace.watch_headers(sources)

            # A failure is only the commit's own if it also happens without the outputs of other commits.
            for fresh in (before.tools != tools, True):
                reused = workspace.tree.check_out(sources, settings, fresh=fresh)
                status = self._runner.run(workspace.new_job(entry, settings, (prefix, *toolchain.prefixes)))
                failure = why_it_failed(workspace.log, status) if status else None
                if not (failure and reused):
                    break
        if not failure and (count := len(workspace.wheels())) != 1:
            failure = f"the build left {count} wheels in $WHEEL_DIR"
        workspace.note(tools=tools)
        if not failure:
            seconds, timings = time.monotonic() - started, before.timings
            if cold:
                timings = timings.but(clean=seconds)
            elif before.commit:
                timings = timings.after_rebuild(self._share(request, git, before.commit, timings), seconds)
            workspace.note(commit=request.commit, timings=timings.but(units=costs.count_units(sources.files)))
        return failure

    def _dependencies(self, request: BuildRequest, entry: EntryPoint, top: Part) -> Resolution:
        wanted, held = (*entry.requires, *request.requirements), request.requirements
        try:
            return self._uv.resolve(wanted, python=request.python, as_of=request.era, overrides=held)
        except Unavailable:
            # A commit may ask for a tool that came out after the search's era began.
            if (day := commit_day(top)) <= request.era:
                raise
            return self._uv.resolve(wanted, python=request.python, as_of=day, overrides=held)

    def _settings(self, request: BuildRequest) -> BuildProfile:
        settings = self._profiles[request.package].build.as_of(request.era)
        return settings.but(compiler=settings.compiler or compiler_of(request.era))

    def _git(self, git_dir: Path) -> Git:
        """With the user's settings, as a partial clone fetches what a checkout lacks."""
        return Git(git_dir, personal=True, stop=self._stop)

    def _tree_bytes(self, request: BuildRequest) -> int:
        return int(self._profiles[request.package].build.gigabytes * 2**30)

    def _workspace_name(self, request: BuildRequest) -> str:
        package = self._profiles.resolve(request.package)
        shared = request.but(package=package, commit="", requirements=tuple(sorted(request.requirements)))
        # A local build may lean on this machine's libraries, so it cannot stand in for a container's.
        return f"trees/{package}-{digest(TREE_FORMAT, shared, self._local)}"

    def _guess_clean(self, request: BuildRequest, git: Git) -> float:
        if minutes := self._profiles[request.package].build.cpu_minutes_on(request.era):
            return minutes * 60 / parallel_jobs()
        name = self._workspace_name(request)
        if name not in self._units:
            paths = git.maybe("ls-tree", "-r", "-z", "--name-only", request.commit) or ""
            self._units[name] = costs.count_units(paths.split("\0"))
        return costs.START_SECONDS + self._units[name] * costs.CPU_SECONDS_PER_UNIT

    def _share(self, request: BuildRequest, git: Git, last: str, timings: costs.Timings) -> float:
        pair = (last, request.commit)
        if pair not in self._shares:
            # Without renames, this reads no file's content, which a partial clone would have to fetch.
            listing = git.maybe("diff-tree", "-r", "-z", "--no-renames", *pair)
            if listing is None:
                return 1
            fields = listing.split("\0")
            changes = [
                (path, details.startswith(f":{GITLINK}"))
                for details, path in zip(fields[::2], fields[1::2], strict=False)
            ]
            native = self._profiles[request.package].native_paths
            self._shares[pair] = costs.share_to_rebuild(changes, timings.units, native)
        return self._shares[pair]
