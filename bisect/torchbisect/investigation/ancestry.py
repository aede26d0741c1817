"""Where a commit stands among releases. Dates cannot say: a release is cut weeks before it is published."""

from bisect import bisect_left

from torchbisect.catalog.release import Release
from torchbisect.errors import Unavailable
from torchbisect.investigation.case import Case
from torchbisect.investigation.points import Track


def released_before(case: Case, track: Track, commit: str) -> list[Release]:
    """The releases that are older than the first one to hold `commit`."""
    history, releases = case.workshop.histories.open(track.package), case.releases(track.package)
    day, tags = history.day(commit), history.tags_holding(commit)

    def holds(release: Release) -> bool:
        if release.number in tags:
            return tags[release.number]
        if release.day and release.day < day:
            return False
        try:
            placement = case.workshop.store.place(track.package, track.choices(release)[-1])
        except Unavailable:
            placement = None
        # A wheel that the clone does not reach is most likely newer than all of it.
        return not placement or history.is_ancestor(commit, placement.commit)

    if all(each.day or each.number in tags for each in releases):
        first = next((at for at, each in enumerate(releases) if holds(each)), len(releases))
    else:
        first = bisect_left(releases, True, key=holds)  # Each question costs a download.
    if first == len(releases) and not history.is_ancestor(commit, history.tip):
        # No release will ever hold a commit on a side branch, however old it is.
        return [each for each in releases if not each.day or each.day <= day]
    return releases[:first]
