"""The spec that a verdict carries: the one that was tried, with what runs have settled of its guesses."""

from datetime import date

from torchbisect.core.probe import Candidate
from torchbisect.investigation.events import Note, note
from torchbisect.investigation.locate import find_release
from torchbisect.investigation.points import Point
from torchbisect.investigation.runs import Sample
from torchbisect.investigation.stages.hypotheses import Hypothesis
from torchbisect.judge.checks import check_matching
from torchbisect.judge.judgement import OTHER_NUMBERS
from torchbisect.spec import Spec, stated
from torchbisect.spec.writing import write_check

# With any other reason the run lacked something, and no check would help.
_MAY_BE_THE_FAILURE = (
    "",
    OTHER_NUMBERS,
    "other-failure",
    "another-result",
    "absent-api",
    "timeout",
    "no-output",
)


def as_it_ran(hypothesis: Hypothesis, point: Point) -> Spec:
    """`point` is where the failure was seen, or was sought in vain."""
    given, candidates, runs = hypothesis.spec, hypothesis.candidates, hypothesis.runs
    spec, candidate, package = (
        stated(given, candidates.profiles),
        runs.chosen(point),
        hypothesis.subject.package,
    )
    # Modules that lie beside the script are no packages, and must not be sought on an index.
    packages = tuple(name for name in spec.repro.packages if name in runs.experiment.repro.packages)
    check = given.check or (runs.signature and runs.signature.written()) or spec.check
    spec = spec.but(check=check, repro=spec.repro.but(packages=packages))
    if spec.good_lock or candidate.installed:
        return spec
    pairs = (each.rpartition("==") for each in spec.good)
    good = given.good and spec.good
    good = good or tuple(
        f"{name}=={version}" for name, _, version in pairs if find_release(candidates, name, version)
    )
    beside = tuple(
        each
        for each in spec.bad
        if "==" in each and candidates.profiles.resolve(each.partition("==")[0]) != package
    )
    return spec.but(
        bad=(f"{package}=={point.label}", *beside),
        good=tuple(each for each in good if each != f"{package}=={point.label}"),
        python=spec.python and candidate.python,
        versions={name: version for name, version in _versions(candidate).items() if name in spec.versions},
        date=candidates.day if candidates.day != date.min else spec.date,
    )


def check_on_offer(hypothesis: Hypothesis, miss: Sample) -> Note | None:
    """The check that would match a run that did not fail as asked. A report that simply passes gets none."""
    written, judgement = hypothesis.spec.check, miss.judgement
    if judgement.code not in _MAY_BE_THE_FAILURE or (not written and judgement.code in ("", "timeout")):
        return None
    offered = check_matching(miss.run, written)
    return note("check-would-match", check=write_check(offered)) if offered and offered != written else None


def _versions(candidate: Candidate) -> dict[str, str]:
    pinned = dict(each.split("==", 1) for each in candidate.requirements if "==" in each)
    return pinned | {source.package: source.version for source in candidate.sources[1:]}
