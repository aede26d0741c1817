"""A checkout's development dependencies are only guessed to be needed, so one with no wheel must not stop every run."""

from collections.abc import Collection
from dataclasses import replace

from torchbisect.catalog.release import Release
from torchbisect.core.errors import Unavailable
from torchbisect.investigation.candidates import Candidates, name_of
from torchbisect.investigation.events import Emit, note
from torchbisect.investigation.locate import find_release
from torchbisect.spec.subject import Subject


def without_uninstallable(
    candidates: Candidates, subject: Subject, optional: Collection[str], emit: Emit
) -> Candidates:
    """They are left out on every version alike, so that no boundary is of their making."""
    if not optional:
        return candidates

    def lacking(names: Collection[str]) -> Candidates:
        return replace(
            candidates, extras=tuple(each for each in candidates.extras if name_of(each) not in names)
        )

    def installs(release: Release, left_out: Collection[str]) -> bool:
        try:
            candidates.environments.plan(lacking(left_out).candidate(release, pinned=False))
        except Unavailable:
            return False
        return True

    texts = [each.text for each in (*subject.bad, *subject.good)] or ["latest"]
    dropped: set[str] = set()
    for release in filter(None, (find_release(candidates, subject.package, text) for text in texts)):
        if not installs(release, dropped) and installs(release, optional):
            dropped |= {name for name in optional if not installs(release, {*optional} - {name})}
    if dropped:
        emit(note("needs-uninstallable", lines=sorted(dropped)))
    return lacking(dropped)
