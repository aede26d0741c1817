"""Other dependencies with which to try a report, where it does not fail with those of its release's day."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from fnmatch import fnmatch

from torchbisect.catalog.release import Release
from torchbisect.core.errors import Unavailable
from torchbisect.investigation.candidates import Candidates
from torchbisect.spec import Spec

# These come with a build of torch, and a report's list may be of another variant than the one that runs.
_TIED_TO_THE_BUILD = ("nvidia-*", "cuda-*", "*triton*")


def with_every_pin(candidates: Candidates, release: Release, spec: Spec) -> Candidates:
    """With each version that the report gives of anything that the release or the script pulls in."""
    pins, installed = spec.leads.mentioned | candidates.pins, set[str]()
    for day in (date.min, date.today()):
        with suppress(Unavailable):
            later = replace(candidates, day=day).candidate(release, pinned=True)
            installed.update(candidates.environments.plan(later).versions)
    own = {source.package for source in candidates.candidate(release, pinned=True).sources}
    names = {
        name
        for name in installed & pins.keys() - own
        if not any(fnmatch(name, pattern) for pattern in _TIED_TO_THE_BUILD)
    }
    return replace(
        candidates, pins=candidates.pins | {name: pins[name] for name in names}, also_pinned=frozenset(names)
    )


def of_later_days(candidates: Candidates, release: Release, spec: Spec) -> Iterator[Candidates]:
    """What an install of the release would have pulled in on the report's day, and would today."""
    for day in dict.fromkeys((spec.date or date.today(), date.today())):
        if release.day and day > release.day:
            yield replace(candidates, day=day)
