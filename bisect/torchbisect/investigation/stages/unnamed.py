"""Where to try a report that names no version. Each try costs an install, so the order matters."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from torchbisect.investigation.axes.releases import first_lacking
from torchbisect.investigation.events import Inconclusive, note
from torchbisect.investigation.stages.hypotheses import Hypothesis
from torchbisect.investigation.stages.provenance import nearest_to_frames
from torchbisect.investigation.stages.start import Start

MOST_TRIED = 12


@dataclass
class _Sweep:
    """Positions in the list of releases, and what the runs so far say of them."""

    minors: list[int]
    queue: list[int]
    tried: list[int] = field(default_factory=list)
    passed: set[int] = field(default_factory=set)
    failed: set[int] = field(default_factory=set)
    """In another way than the report describes."""
    floor: int = -1
    """Up to here, what the script uses had not been written yet."""

    @property
    def has_found_a_turn(self) -> bool:
        return any(low in self.failed and high in self.passed for low, high in pairwise(self.minors))

    def next(self) -> int | None:
        if queued := [at for at in self.queue if at not in self.tried and at > self.floor]:
            return queued[0]
        gaps = {
            (low, high): inside
            for low, high in pairwise(sorted({self.floor, *self.tried}))
            if (inside := [at for at in self.minors if max(low, self.floor) < at < high])
        }
        # Where another failure turns into a pass, that code was being worked on, and the report may be of then.
        turning = [(low, high) for low, high in gaps if low in self.failed and high in self.passed]
        # Between two passes only a short-lived regression can hide. Below them all, so can a lasting bug.
        widest = max(
            reversed(turning or gaps),
            key=lambda ends: len(gaps[ends]) * (1 if ends[0] in self.passed else 3),
            default=None,
        )
        return gaps[widest][len(gaps[widest]) // 2] if widest else None


def unnamed_starts(hypothesis: Hypothesis) -> Iterator[Start]:
    """The releases around the report's day, the newest, those most like its traceback, and then the gaps, halved."""
    candidates, runs, package = hypothesis.candidates, hypothesis.runs, hypothesis.subject.package
    if not (releases := candidates.releases(package)):
        raise Inconclusive(note("no-wheel", name=package))
    series, last, day = candidates.series(package), len(releases) - 1, hypothesis.spec.date
    minors = [at for at, each in enumerate(releases) if not at or not each.number.micro]
    by_then = [at for at, each in enumerate(releases) if day and each.day and each.day <= day][-1:]
    # Many reporters run a nightly, which is most like the next minor release.
    of_the_day = [*by_then, *[at for at in minors if by_then and at > by_then[0]][:1]]
    sweep, ran = _Sweep(minors, [*of_the_day, last]), -1
    symptom, script = hypothesis.spec.leads.symptom, hypothesis.spec.repro.script
    is_unquoted = symptom.kind == "exception" and not symptom.raised and "assert" not in script

    def last_lacking(start: int, api: str) -> int:
        """Below a release that ran the script. `api` counts as needed even if only a function of the script uses it."""
        lacking = first_lacking(
            [series.point(each) for each in releases[start::-1]], runs.experiment, candidates, api
        )
        return start - lacking[0] if lacking else -1

    while len(sweep.tried) < MOST_TRIED and (at := sweep.next()) is not None:
        sweep.tried.append(at)
        why = (
            note("version-of-the-day", version=releases[at].version)
            if at in of_the_day
            else note("version-found", version=releases[at].version)
        )
        # The first try is followed by the newest release, or by ones that depend on how it ends.
        sweep.passed.add(at)
        ahead = None if len(sweep.tried) == 1 else sweep.next()
        then = () if ahead is None else (series.point(releases[ahead]),)
        point, is_a_guess = series.point(releases[at]), len(sweep.tried) > 1
        is_blind = is_a_guess and at not in of_the_day
        yield Start(point, why=why, is_a_guess=is_a_guess, is_blind=is_blind, then=then)
        why_skipped = runs.why_skipped(point) if runs.state(point) == "skip" else None
        if why_skipped:
            sweep.passed.remove(at)
            sweep.failed |= {at} if why_skipped.code == "other-failure" else set()
        if not (absent := why_skipped and why_skipped.absent):
            sweep.floor = sweep.floor if ran >= 0 else max(sweep.floor, last_lacking(at, "torch.compile"))
            ran = max(ran, at)
        elif at < ran:
            sweep.floor = max(at, last_lacking(ran, absent))
        if is_unquoted and sweep.has_found_a_turn:
            return  # That release is the one to offer. No other's error could be known for the report's either.
        if len(sweep.tried) == 1:
            possible = [releases[each] for each in minors if each > sweep.floor]
            alike = [] if day else nearest_to_frames(hypothesis.spec, candidates.catalog, possible)
            sweep.queue += [*map(releases.index, alike[:2])] or [last - 1]
