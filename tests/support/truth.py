"""What is true of a generated world, and which statements of a verdict are not. Saying less is never false."""

from dataclasses import dataclass
from itertools import pairwise

from support.world_files import OTHER_MESSAGE
from support.worlds import HALVE, SEED, World, outcome, slots_of

FALSEHOODS = (
    "commit",
    "fixed",
    "never worked",
    "not reproduced",
    "reproduced",
    "releases",
    "package",
    "newest",
    "commit range",
)


@dataclass(frozen=True)
class Reading:
    """One fair way to take the report. A statement is true if it holds in any."""

    world: World
    version: str
    """The release from which the unbroken bad stretch is measured."""
    helper: str | None = None
    """The version at which the dependency is held. With none, each release has that of its own day."""
    broad: bool = False
    """Any wrong value counts as the failure, and not only the quoted one."""

    def has_bug(self, commit, helper=None):
        return self.world.truth(commit, helper or self.helper)[1] or (self.broad and _is_skewed(commit))

    def boundary(self, change):
        """The two releases at that end of the unbroken bad stretch, oldest first."""
        releases, versions = self.world.releases, list(self.world.releases)
        at = versions.index(self.version)
        way = versions[at::-1] if change == "regression" else versions[at:]
        for bad, good in pairwise(way if self.has_bug(releases[self.version]) else ()):
            if releases[good].tree.get(HALVE) == "absent":
                return None
            if not self.has_bug(releases[good]):
                return (good, bad) if change == "regression" else (bad, good)
        return None

    def causes(self, change):
        """The commits that may be named: each flips the result, which then stays so up to the release."""
        if not (ends := self.boundary(change)):
            return set()
        world, changed, found = self.world, change == "regression", set()
        before, after = (world.releases[version] for version in ends)
        held = [world.commits[name] for name in after.ancestors]
        for helper in {self.helper or world.helper_on(each.day) for each in (before, after)}:
            has = {commit: self.has_bug(commit, helper) == changed for commit in held}
            for commit in held:
                flips = has[commit] and commit.parents and not any(has[each] for each in commit.parents)
                lasts = flips and all(has[later] for later in held if commit.name in later.ancestors)
                if lasts and (changed or not _is_skewed(commit)):
                    found |= {commit, commit.picked_from or commit}
            found = found or {each for merge in held for each in _brought_by(merge, has) if changed}
        return found

    def flips(self, change, before, after):
        """Whether toylib's own code has the bug on the one side and not on the other."""
        bad, good = (after, before) if change == "regression" else (before, after)
        return self.has_bug(bad, "1.0") and not self.has_bug(good, "1.0") and good.tree.get(HALVE) != "absent"

    def lies_between(self, change, releases):
        ends, at = self.boundary(change), list(self.world.releases).index
        return bool(ends) and at(releases[0]) <= at(ends[0]) and at(ends[1]) <= at(releases[1])


def is_due(world, alone=True):
    """Whether the regression has one deterministic Python culprit that can be tested.

    The script plainly passes or shows the reported failure on the culprit, its parents and the two releases,
    all in the days of one version of the dependency. Mishaps excuse nothing, since a run can be repeated.
    With `alone`, no native or generated cause of the same failure is about.
    """
    reading = Reading(world, world.report)
    ends, causes = reading.boundary("regression"), reading.causes("regression")
    causes = {each for each in causes if each.name in world.releases[ends[1]].ancestors}
    if world.failure_rate < 1 or len(causes) != 1:
        return False
    (culprit,) = causes
    around = [culprit, *culprit.parents, *(world.releases[version] for version in ends)]
    python = {key: value for key, value in culprit.tree.items() if key[0].startswith("toylib/")}
    built = [value for each in around for path, value in slots_of(each.tree).items() if "toylib/" not in path]
    return (
        all(world.truth(each)[0] in ("good", "bad") for each in around)
        and len({world.helper_on(each.day) for each in around}) == 1
        and outcome(culprit.parents[0].tree | python, False)[0] == "bad"
        and not (alone and any(value.startswith(("breaks", "spoils")) for value in built))
    )


def false_statements(world, verdict, commit_of):
    """The kind of each one. `commit_of` gives the world's commit for a hash or a version of toylib."""
    told = _tells_of_other_value(verdict)
    failing = ("bad", "skews") if told else ("bad",)
    if verdict.status == "not-reproduced" and not world.misstated:
        yield "not reproduced"
    if verdict.reproduced:
        tried = verdict.reported | verdict.environment
        if world.truth(commit_of(tried["toylib"]), tried.get(world.dependency))[0] not in failing:
            yield "reproduced"
    if not all(_holds(world, mark, commit_of) for mark in verdict.newest):
        yield "newest"
    for finding in verdict.findings:
        if finding.package == "toylib":
            yield from _about_toylib(finding, _readings(world, verdict, finding.change, told), commit_of)
        elif finding.package != world.dependency or world.helper_breaks is None:
            yield "package"
        elif finding.change != "regression":
            yield finding.change.replace("-", " ")
        elif finding.releases not in (None, ("1.0", "2.0")):
            yield "releases"


def score(world, verdict, commit_of):
    """Counts for one world: the false statements of each kind, and what was there to be named."""
    false, told = list(false_statements(world, verdict, commit_of)), _tells_of_other_value(verdict)
    causes = set().union(
        *(each.causes("regression") for each in _readings(world, verdict, "regression", told))
    )
    regressions = [each for each in verdict.findings if each.change == "regression"]
    found, due = any(commit_of(each.commit) in causes for each in regressions), is_due(world)
    is_shared = is_due(world, alone=False) and not due
    by_dependency = not world.misstated and world.truth(world.releases[world.report], "1.0")[0] == "good"
    return {kind: false.count(kind) for kind in FALSEHOODS} | {
        "false": bool(false),
        "named": sum(bool(each.commit) for each in verdict.findings),
        "likely": sum(bool(each.likely) for each in verdict.findings),
        "due": due,
        "missed": due and not found,
        "due beside a native cause": is_shared,
        "missed beside a native cause": is_shared and not found,
        "with a culprit": bool(causes),
        "culprit named": found,
        "caused by a dependency": by_dependency,
        "dependency blamed": by_dependency and any(each.package == world.dependency for each in regressions),
        "probes": len(verdict.probes),
    }


def _readings(world, verdict, change, told):
    """The start of another wrong value may stand for the bug's if the verdict quotes it. A fix ends both."""
    tried = verdict.reported.get("toylib")
    version = tried if world.misstated and tried in world.releases else world.report
    broad = (False, True) if world.having("two-values") and (told or change == "fixed") else (False,)
    helpers = (None,) if world.helper_breaks is None else (None, "1.0")
    return [Reading(world, version, helper, each) for helper in helpers for each in broad]


def _about_toylib(finding, readings, commit_of):
    world, change = readings[0].world, finding.change
    if change == "never-worked":
        versions = list(world.releases)
        older = [world.releases[each] for each in versions[: versions.index(readings[0].version) + 1]]
        if any(outcome(each.tree | {SEED: "present"}, False)[0] == "good" for each in older):
            yield "never worked"
        elif finding.releases[1] != next(
            version for version, each in world.releases.items() if each.tree.get(HALVE) != "absent"
        ):
            yield "releases"
        return
    for labels in filter(None, (finding.releases, finding.nightlies, finding.between)):
        before, after = map(commit_of, labels)
        if not before or not after:
            continue
        fitting = [each for each in readings if each.flips(change, before, after)]
        if change == "fixed" and (not fitting or _is_skewed(after)):
            yield "fixed"
        elif not fitting:
            is_innocent = world.helper_breaks is not None and not world.truth(after, "1.0")[1]
            yield "package" if is_innocent else "releases"
        elif labels == finding.releases and not any(each.lies_between(change, labels) for each in fitting):
            yield "releases"
        else:
            continue
        break
    causes = set().union(*(each.causes(change) for each in readings))
    if finding.commit and commit_of(finding.commit) not in causes:
        yield "commit"
    if finding.commit_range:
        first, last = map(commit_of, finding.commit_range)
        if not any(each.name in last.ancestors - first.ancestors for each in causes):
            yield "commit range"


def _holds(world, mark, commit_of):
    """Whether a result for a newest build is true, with the dependency of its day or with the reporter's.

    Another wrong value still fails, since it is no fix.
    """
    if mark.package == "toylib":
        commit = commit_of(mark.version)
        shown = {world.truth(commit, each)[0] for each in (None, world.reporters_helper(world.report))}
    else:
        helper = mark.version if mark.package == world.dependency else world.reporters_helper(world.report)
        shown = {world.truth(world.releases[world.report], helper)[0]}
    return mark.result == "skip" or bool(shown & ({"good"} if mark.result == "good" else {"bad", "skews"}))


def _brought_by(merge, has):
    """The culprit on a branch that began while another cause was about, so that only its merge flips the result."""
    lasts = len(merge.parents) == 2 and all(has[later] for later in has if merge.name in later.ancestors)
    for clean in (each for each in merge.parents if lasts and not has[each]):
        for commit in (each for each in has if each.name in merge.ancestors - clean.ancestors):
            kept = dict(commit.edits.items() & merge.tree.items())
            if commit is not merge and outcome(clean.tree | kept, False)[1]:
                yield commit


def _is_skewed(commit):
    return any(value.startswith("skews") for value in slots_of(commit.tree).values())


def _tells_of_other_value(verdict):
    return OTHER_MESSAGE in verdict.but(probes=()).to_json()
