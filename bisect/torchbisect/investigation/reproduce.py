"""Stage 1: make the reported failure happen, and let that run fix the signature."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torchbisect.catalog.release import Release
from torchbisect.catalog.tags import PLATFORM
from torchbisect.errors import BadInput, Unavailable
from torchbisect.investigation.ahead import after_the_report
from torchbisect.investigation.lab import Trial
from torchbisect.investigation.locate import at_commit, built, find_release, locate, stand_ins
from torchbisect.investigation.notebook import packages_of
from torchbisect.investigation.points import Point
from torchbisect.investigation.recipes import forcing, name_of
from torchbisect.investigation.setup import Lead
from torchbisect.judge.judgement import Signature
from torchbisect.judge.printed import Prints
from torchbisect.judge.recognise import recognise
from torchbisect.probe import Candidate
from torchbisect.search import outward

# (runs, seconds) spent on a repro that passes. 20 passes leave a 1% chance of missing a failure in five.
PATIENCE = (20, 90.0)
PATIENCE_IF_INTERMITTENT = (100, 900.0)
LEAST_TRIES = 3
FAILURES_FOR_A_RATE = 4


@dataclass(frozen=True)
class Start:
    """A version on which to try the report."""

    point: Point
    as_reported: bool = True
    note: str | None = None
    """Why it stands in for what was reported."""


@dataclass(frozen=True)
class Anchor:
    """The point that showed the failure."""

    lead: Lead
    point: Point
    candidate: Candidate


@dataclass(frozen=True)
class Miss:
    """One way of trying the report that did not show the failure."""

    lead: Lead
    start: Start
    candidate: Candidate

    @property
    def trials(self) -> list[Trial]:
        return self.lead.case.lab.trials(self.candidate)

    @property
    def passed(self) -> bool:
        return all(trial.judgement.result == "good" for trial in self.trials)


def reproduce(leads: Sequence[Lead], fitted: dict[str, str]) -> Anchor | list[Miss]:
    """`fitted` holds the versions that the reporter's traceback points to."""
    misses = []
    for lead in leads:
        for start in _starts(lead, fitted):
            for candidate in start.point.choices:
                if not lead.case.lab.trials(candidate):
                    if anchor := _attempt(miss := Miss(lead, start, candidate)):
                        return anchor
                    misses.append(miss)
                    if miss.passed:
                        break
    for lead in leads:
        passed = next((each for each in misses if each.lead is lead and each.passed), None)
        while passed and _worth_another_try(passed):
            if anchor := _attempt(passed):
                return anchor
    return misses


def on_a_release(anchor: Anchor) -> Anchor:
    """Move from the reporter's own commit to the release that was laid under it, if that fails too."""
    lead, source = anchor.lead, anchor.candidate.source(anchor.point.package)
    if not anchor.point.commit or lead.subject.bad[0].flagged or not source:
        return anchor
    release = find_release(lead.case, source.package, source.version)
    assert release
    point = _as_reported(lead, release)
    if lead.case.settle(point) != "bad":
        return anchor
    return Anchor(lead, point, lead.case.survey.chosen(point))


def learn_rate(anchor: Anchor) -> None:
    """Run it again, and more if it is flaky, so that later stages know what one pass is worth."""
    lab, trials = anchor.lead.case.lab, anchor.lead.case.lab.trials(anchor.candidate)
    if len(trials) < 2:
        lab.run([anchor.candidate], here=True)
    if isinstance(lab.signature, Prints):
        lab.adopt(lab.signature.steadied(trials[-1].run))
    while len(trials) < PATIENCE_IF_INTERMITTENT[0]:
        results = [trial.judgement.result for trial in trials]
        suspicious = "good" in results or anchor.lead.claim.symptom.intermittent
        if not suspicious or results.count("bad") >= FAILURES_FOR_A_RATE or lab.experiment.exclusive:
            return
        anchor.lead.case.announce([anchor.point], then=after_the_report(anchor.lead, anchor.point))
        lab.run([anchor.candidate] * lab.runner.workers, here=True)


def _attempt(miss: Miss) -> Anchor | None:
    lead, point, case = miss.lead, miss.start.point, miss.lead.case
    case.announce([point], then=after_the_report(lead, point))
    (trial,) = case.lab.run([miss.candidate], here=True)
    found = recognise(lead.claim, trial.run, trial.seed)
    if not isinstance(found, Signature):
        trial.judgement = found
        return None
    case.lab.adopt(found)
    if miss.start.note:
        case.notebook.note(miss.start.note)
    if miss.candidate != point.choices[0] and not point.commit:
        versions = ", ".join(f"{name} {version}" for name, version in packages_of(miss.candidate).items())
        if not miss.candidate.forced:
            case.notebook.note(
                f"The report's other pins did not run, so {versions} has the dependencies of its day."
            )
    point = point.only(miss.candidate)
    case.show([point])
    return Anchor(lead, point, miss.candidate)


def _worth_another_try(miss: Miss) -> bool:
    runs, seconds = PATIENCE_IF_INTERMITTENT if miss.lead.claim.symptom.intermittent else PATIENCE
    trials = miss.trials
    if miss.lead.case.options.runs:
        return len(trials) < miss.lead.case.options.runs
    return len(trials) < LEAST_TRIES or (
        len(trials) < runs and sum(trial.run.seconds for trial in trials) < seconds
    )


def _starts(lead: Lead, fitted: dict[str, str]) -> Iterator[Start]:
    subject, case = lead.subject, lead.case
    if subject.bad and subject.bad[0].flagged:
        yield from _flagged(lead)
        return
    for named in subject.bad:
        yield from _stated(lead, named.text)
    yield from _beside_the_fitting_companion(lead, fitted)
    if not subject.bad and (release := paired_with(lead, subject.pins | fitted)):
        note = f"The report names no version of {subject.package}, so {release.version} was paired with its companion."
        yield Start(_as_reported(lead, release), note=note)
    if (version := fitted.get(subject.package)) and (release := find_release(case, subject.package, version)):
        yield Start(
            lead.track.point(release), note=f"It was run on {release.version}, which its traceback fits."
        )
    elif not subject.bad and not paired_with(lead, subject.pins | fitted):
        releases = case.releases(subject.package)
        if not releases:
            raise Unavailable(f"{subject.package} has no wheel for {PLATFORM}.")
        for back in (0, *outward(len(releases) - 1)):
            release = releases[-1 - back]
            note = f"The report names no version that fails, and {release.version} was found to."
            yield Start(lead.track.point(release), note=note)


def _flagged(lead: Lead) -> Iterator[Start]:
    for named in lead.subject.bad:
        point = locate(lead.case, lead.track, named.text)
        python = lead.case.options.python
        assert point.release
        if python and python not in point.release.pythons and not point.commit:
            raise BadInput(f"{point.name} has no wheel for Python {python} on {PLATFORM}.")
        if not point.commit:
            yield Start(_as_reported(lead, point.release))
            continue
        # A pass on one wheel's binaries says nothing of the other's.
        yield from (Start(point.only(candidate)) for candidate in point.choices)
        if compiled := built(lead.case, point):
            yield Start(compiled)


def _stated(lead: Lead, text: str) -> Iterator[Start]:
    case, package = lead.case, lead.subject.package
    release = find_release(case, package, text)
    if release and release.pythons:
        yield Start(_as_reported(lead, release))
        return
    lacking = f"{package} {text} has no wheel for {PLATFORM}" if release else f"No index has {package} {text}"
    if not (nearest := stand_ins(case, package, text)):
        raise Unavailable(f"{lacking}.")
    if ref := case.report.built_from.get(package):
        track = replace(lead.track, choices=lambda base: _as_reported(lead, base).choices)
        try:
            point = at_commit(case, track, ref, nearest[:1])
        except Unavailable:
            lacking += f" and its commit {ref} cannot be had"
        else:
            note = f"{package} {text} is a source build: the Python files of {ref[:7]} were laid over {nearest[0].version}."
            yield Start(point, as_reported=False, note=note)
    for each in nearest:
        yield Start(
            _as_reported(lead, each),
            as_reported=False,
            note=f"{lacking}, so {each.version} stands in for it.",
        )


def _beside_the_fitting_companion(lead: Lead, fitted: dict[str, str]) -> Iterator[Start]:
    """People name the companion that they meant to install, and the traceback shows the one that ran."""
    case, package = lead.case, lead.subject.package
    name = case.catalog.profiles[package].companion or ""
    if name not in fitted or not lead.subject.bad:
        return
    text = lead.subject.bad[0].text
    if release := find_release(case, package, text) or next(iter(stand_ins(case, package, text)), None):
        note = f"It was run beside {name} {fitted[name]}, which its traceback fits."
        yield Start(_as_reported(lead, release, fitted[name]), as_reported=False, note=note)


def paired_with(lead: Lead, pins: dict[str, str]) -> Release | None:
    """The release that goes with the reporter's companion, when only that is named."""
    case, package = lead.case, lead.subject.package
    name = case.catalog.profiles[package].companion
    if not name or name not in pins:
        return None
    companion = find_release(case, name, pins[name]) or next(iter(stand_ins(case, name, pins[name])), None)
    if not companion:
        return None
    among = (
        case.catalog.nightlies(package, case.recipes.variant) if companion.nightly else case.releases(package)
    )
    return case.recipes.supporting(package, companion, among)


def _as_reported(lead: Lead, release: Release, companion: str | None = None) -> Point:
    """The reporter's own environment, even where its packages' metadata forbids it."""
    recipes = lead.case.recipes
    name = lead.case.catalog.profiles[release.package].companion
    stated = None if name in set(map(name_of, recipes.held)) else companion or recipes.pins.get(name or "")
    beside = find_release(lead.case, name, stated) if name and stated else None
    if beside and not set(beside.pythons) & set(release.pythons):
        beside = None
    pinned = recipes.candidate(release, pinned=True, beside=beside)
    pins = {
        name: version for name, version in recipes.pins.items() if f"{name}=={version}" in pinned.requirements
    }
    choices = [
        pinned,
        forcing(pinned, pins),
        recipes.candidate(release, pinned=False, beside=beside),
        *recipes.choices(release),
    ]
    return Point(release.package, release.version, lambda: choices, release)
