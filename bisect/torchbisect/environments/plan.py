"""From a `Candidate` to the exact wheels that make it. Nothing is downloaded but metadata."""

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from torchbisect.catalog.indexes import Catalog
from torchbisect.catalog.release import Release, Wheel
from torchbisect.catalog.tags import PLATFORM, best_fit
from torchbisect.environments.lean import omitted_from
from torchbisect.environments.uv import Locked, Uv
from torchbisect.errors import Unavailable
from torchbisect.probe import Candidate, Omitted, Source
from torchbisect.values import Value, digest


class Plan(Value):
    candidate: Candidate
    wheels: tuple[Locked, ...]
    """A source that is built still has its release's wheel here, for the sake of its dependencies."""
    notes: tuple[str, ...] = ()
    lenders: tuple[Locked, ...] = ()
    """Wheels that only supply Python files for an overlay."""
    omitted: Omitted | None = None
    """What a CPU run does without. It is no part of `key`, as a lean run counts only if it made no difference."""

    @property
    def left_out(self) -> tuple[str, ...]:
        """The names of the wheels that a lean install leaves out."""
        return self.omitted.packages if self.omitted else ()

    @property
    def installed(self) -> tuple[Locked, ...]:
        return tuple(wheel for wheel in self.wheels if wheel.name not in self.left_out)

    @property
    def changes(self) -> tuple[Source, ...]:
        return tuple(source for source in self.candidate.sources if source.via != "wheel")

    @property
    def key(self) -> str:
        """Equal for candidates that come to the same files, on any machine."""
        return digest(self.candidate.python, sorted(wheel.identity for wheel in self.wheels), self.changes)

    @property
    def versions(self) -> dict[str, str]:
        return {wheel.name: wheel.version for wheel in self.wheels}


def locked(name: str, wheel: Wheel) -> Locked:
    return Locked(name=name, version=wheel.version, url=wheel.url, sha256=wheel.sha256, size=wheel.size)


class Planner:
    def __init__(self, catalog: Catalog, uv: Uv) -> None:
        self.catalog, self.uv = catalog, uv
        self._plans: dict[Candidate, Plan | Unavailable] = {}

    def plan(self, candidate: Candidate) -> Plan:
        if candidate not in self._plans:
            try:
                self._plans[candidate] = self._plan(candidate)
            except Unavailable as error:
                self._plans[candidate] = error
        if isinstance(plan := self._plans[candidate], Unavailable):
            raise plan
        return plan

    def _plan(self, candidate: Candidate) -> Plan:
        """The sources are picked here and not by uv, so they may come from any index and in any pair."""
        forced = {canonicalize_name(each.name): each for each in map(Requirement, candidate.forced)}
        direct: dict[str, Wheel] = {}
        needs = [Requirement(text) for text in candidate.requirements]
        for source in candidate.sources:
            release, direct[source.package] = self._wheel(source, candidate)
            profile = self.catalog.profiles[source.package]
            declared = self.catalog.contents.requirements(direct[source.package], candidate.python)
            needs += [*declared, *map(Requirement, profile.undeclared)]
            needs += map(Requirement, profile.commits_may_import if source.commit else ())
            for need in declared:
                name = canonicalize_name(need.name)
                if name in profile.from_own_index and (
                    wheel := self._beside(forced.get(name, need), release, candidate)
                ):
                    direct[name] = wheel
                    needs += self.catalog.contents.requirements(wheel, candidate.python)
        rest = self.uv.resolve(
            list({str(need) for need in needs if canonicalize_name(need.name) not in direct}),
            python=candidate.python,
            as_of=candidate.as_of,
            overrides=candidate.forced,
            excludes=list(direct),
        )
        lenders = [
            self._locked(source.package, self._wheel(source.but(version=source.python_from), candidate)[1])
            for source in candidate.sources
            if source.python_from
        ]
        wheels = (*(self._locked(name, wheel) for name, wheel in direct.items()), *rest.wheels)
        plan = Plan(candidate=candidate, wheels=wheels, notes=rest.notes, lenders=tuple(lenders))
        return plan.but(
            omitted=omitted_from(candidate, plan.versions, self.catalog.profiles, self.catalog.options)
        )

    def _locked(self, name: str, wheel: Wheel) -> Locked:
        return locked(name, wheel).but(size=self.catalog.contents.size(wheel))

    def _wheel(self, source: Source, candidate: Candidate) -> tuple[Release, Wheel]:
        release = self.catalog.find(source.package, source.version, candidate.variant, candidate.python)
        if release is None:
            raise Unavailable(f"No index has {source.package} {source.version}.")
        if wheel := release.wheel_for(candidate.python):
            return release, wheel
        where = f"Python {candidate.python} on {PLATFORM}" if release.pythons else PLATFORM
        raise Unavailable(f"{source.package} {source.version} has no wheel for {where}.")

    def _beside(self, need: Requirement, owner: Release, candidate: Candidate) -> Wheel | None:
        listed = self.catalog.beside(canonicalize_name(need.name), owner, candidate.variant)
        numbered = [(parse_wheel_filename(wheel.filename)[1], wheel) for wheel in listed]
        fitting = [
            (number, wheel)
            for number, wheel in numbered
            if need.specifier.contains(number, prereleases=True)
            and best_fit([wheel.filename], candidate.python)
        ]
        return max(fitting, key=lambda pair: pair[0])[1] if fitting else None
