"""The only place where a commit gets named. Every method's claim goes through the same six checks."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from torchbisect.investigation.events import note
from torchbisect.investigation.methods.flip import Doubt, Flip, not_run
from torchbisect.investigation.work import NOT_TRACED, why_no_work
from torchbisect.judge.judgement import OTHER_NUMBERS
from torchbisect.verdict import CheckResult, ProofCheck


@dataclass(frozen=True)
class Proof:
    """The commit is named only if nothing is `missing`."""

    flip: Flip
    missing: ProofCheck | None = None
    doubt: Doubt | None = None
    picked_as: str | None = None

    @property
    def checks(self) -> dict[ProofCheck, CheckResult]:
        """The first check that does not pass ends the proof."""
        passed = takewhile(lambda name: name != self.missing, _CHECKS)
        results: dict[ProofCheck, CheckResult] = dict.fromkeys(_CHECKS, "not-run")
        results.update(dict.fromkeys(passed, "passed"))
        return results | ({self.missing: self.doubt.result} if self.missing and self.doubt else {})


def prove(flip: Flip) -> Proof:
    for name, check in _CHECKS.items():
        if doubt := check(flip):
            return Proof(flip, name, doubt)
    # This comes last, as cold runs are the slowest.
    if not flip.runs.holds_cold(flip.edge):
        return Proof(flip, "flips", Doubt(note("differs-cold")))
    original = _original(flip)
    return Proof(original, picked_as=flip.commit) if original else Proof(flip)


def _is_this_failure(flip: Flip) -> Doubt | None:
    """The judge has ruled out other errors. This rules out the same words with numbers that are not the report's."""
    other = any(each.code == OTHER_NUMBERS for each in flip.runs.judgements(flip.edge.bad))
    if other and flip.runs.exactly().state(flip.edge.bad) != "bad":
        return Doubt(note("other-failure-flips", commit=flip.commit))
    return None


def _did_the_work(flip: Flip) -> Doubt | None:
    """The judge has seen that the passing side caught nothing new. It must also have run what failed."""
    if not (why := why_no_work(flip.edge, flip.runs, flip.commits.environments.profiles)):
        return None
    said = note("avoids-the-failure", commit=flip.commit, why=why)
    return not_run(said) if why == NOT_TRACED else Doubt(said)


def _lasts(flip: Flip) -> Doubt | None:
    """The commit is in the release that has the change, and no later commit brings the earlier result back."""
    history, outer, (earlier, later) = flip.commits.history, flip.commits.outer, flip.commits.states
    outside = Doubt(note("outside-the-releases", commit=flip.commit), outer)
    if outer and history.is_ancestor(flip.commit, outer.old):
        return outside
    # Nightlies go on past the release. One whose own commit is unknown may still have this one as a cherry-pick.
    if outer and not history.is_ancestor(flip.commit, outer.commits[-1]):
        without, wheel = outer.undone(flip.commit)
        if outer.exact or flip.runs.settle(without) != earlier or flip.runs.state(wheel) != later:
            return outside
    return flip.check_lasts()


def _is_no_carrier(flip: Flip) -> Doubt | None:
    """A merge is the cause only if each branch that it joins still had the earlier result."""
    for parent in flip.entry.merged:
        if (state := flip.result_of_branch(parent)) != flip.commits.states[0]:
            why = note("merge", commit=flip.commit)
            return not_run(why) if state == "skip" else Doubt(why, flip.commits.through(flip.entry, parent))
    return None


def _original(flip: Flip) -> Flip | None:
    """A cherry-pick gives way to its original, if that flips the result against its own parent too."""
    history = flip.commits.history
    if not (original := history.describe(flip.commit).picked_from) or not (
        parent := history.parent(original)
    ):
        return None
    found = flip.of_original(original, parent)
    return None if not found or _is_this_failure(found) or _did_the_work(found) else found


# Those that can send the search elsewhere come first, so that no run is spent on the wrong commit.
_CHECKS: dict[ProofCheck, Callable[[Flip], Doubt | None]] = {
    "flips": lambda flip: flip.check_flips(),
    "not-a-carrier": _is_no_carrier,
    "lasts": _lasts,
    "same-failure": _is_this_failure,
    "did-the-work": _did_the_work,
    "enough": lambda flip: flip.check_enough(),
}
