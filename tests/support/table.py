"""The real pipeline and judge over a generated world, with a table in place of wheels, git and processes."""

import functools
import hashlib
import random
from types import SimpleNamespace

from packaging.requirements import Requirement

from support.interpreter import interpret
from support.repos import FIRST_DAY
from support.toy import day_of
from support.truth import score
from support.world_files import built_files, dependency_files, files_of, report_text, wheel_files
from support.worlds import GENERATOR, INIT, NATIVE, outcome
from torchbisect.catalog.release import Release, Wheel
from torchbisect.core.errors import Stopped, Unavailable
from torchbisect.core.probe import Run, Trace
from torchbisect.core.values import Hardware
from torchbisect.environments.plan import Plan
from torchbisect.environments.uv import Locked
from torchbisect.history import Entry, Placement
from torchbisect.investigation import pipeline
from torchbisect.investigation.events import Concluded, Inconclusive, Interrupted, note
from torchbisect.investigation.stages.hypotheses import Request
from torchbisect.investigation.tester import Host, Tested
from torchbisect.options import Options
from torchbisect.profiles import Profiles
from torchbisect.pycode.functions.code import Code
from torchbisect.render.fold import Fold
from torchbisect.report import read_text
from torchbisect.spec import propose
from torchbisect.verdict import Commit

PROFILES = Profiles()


@functools.cache
def _report(text):
    return read_text(text, PROFILES)


def nightly_version(commit):
    return f"9.0.0.dev{day_of(commit.day):%Y%m%d}"


def wheels_of(world):
    """The commit of every version of toylib."""
    return world.releases | {nightly_version(each): each for each in world.nightlies}


@functools.cache
def _release(package, version, day):
    wheel = Wheel(filename=f"{package}-{version}-py3-none-any.whl", url="", version=version)
    return Release(package=package, version=version, day=day_of(day), wheels=(wheel,))


class Table:
    """It is the catalog, the environments, the history and the tester at once. A commit's hash comes from its name."""

    profiles, index_url, repository = PROFILES, "table", SimpleNamespace(can_fetch=False)

    def __init__(self, world, probes=None, **options):
        self.world, self.probes_left = world, probes
        self.options = Options(no_build=not world.builds, **options)
        self.wheels = wheels_of(world)
        self.by_hash = {self.hash(commit): commit for commit in world.commits.values()}
        self.tip, self.contents = self.hash(world.main[-1]), self
        helpers = {"1.0": -1} | ({} if world.helper_breaks is None else {"2.0": world.helper_breaks})
        self.listed = {
            "toylib": {
                version: _release("toylib", version, each.day) for version, each in self.wheels.items()
            },
            "helper": {"1.0": _release("helper", "1.0", -1)},
            world.dependency: {
                version: _release(world.dependency, version, day) for version, day in helpers.items()
            },
        }
        self.plan, self.built = functools.cache(self._plan), set()

    def verdict(self):
        report, host = _report(report_text(self.world)), Host(self, Hardware(), "none")
        fold = Fold(report, PROFILES)
        try:
            outside = pipeline.Outside(self, self, host.hardware, lambda _: host)
            pipeline.investigate(
                Request(propose(report, self.options, PROFILES), self.options), outside, fold.add
            )
        except Inconclusive as ended:
            fold.add(Concluded("inconclusive", ended.why))
        except Stopped:
            fold.add(Interrupted(note("stopped")))
        return fold.verdict()

    def commit_of(self, label):
        """The commit that a hash or a version of toylib stands for."""
        return self.by_hash.get(label) or self.wheels.get(label)

    @staticmethod
    def hash(commit):
        return hashlib.sha1(commit.name.encode()).hexdigest()

    # The tester.

    def test(self, trials, prefetch=()):
        for trial in (each for each in trials if not each.replay_only):
            if self.probes_left == 0:
                raise Stopped
            self.probes_left = self.probes_left and self.probes_left - 1
            try:
                yield Tested(trial, self._run(trial))
            except Unavailable as error:
                yield Tested(trial, Run(ending="unavailable", detail=str(error), exit_code=None))

    def _run(self, trial):
        world, tree, plan = self.world, self._installed(trial.candidate), self.plan(trial.candidate)
        is_broken = plan.versions[world.dependency] == "2.0"
        # A traced run repeats the run whose seed it takes.
        luck = random.Random(f"{world.seed} {plan.key} {trial.seed if trial.trace else trial.attempt}")
        if outcome(tree, is_broken)[0] == "bad" and luck.random() >= world.failure_rate:
            tree, is_broken = tree | {key: "works now" for key in tree if key[1] == "slot"}, False
        # Noise is a comment on a line of its own, so leaving it out lets more runs be shared.
        tree = {key: value for key, value in tree.items() if key[1] != "noise"}
        files = wheel_files(tree, world.symptom, "") | dependency_files(world, "2.0" if is_broken else "1.0")
        run = interpret(trial.experiment.repro.script, frozenset(files.items()), trial.trace)
        dice = random.Random(f"{world.seed} {plan.key} {trial.seed} {trial.attempt} {trial.trace}")
        return _mishap(run, trial, dice) if dice.random() < world.mishap_rate else run

    def _installed(self, candidate):
        source = candidate.source("toylib")
        tree, commit = self.wheels[source.version].tree, self.by_hash.get(source.commit)
        if source.via == "build":
            self.built.add(source.commit)
            return commit.tree
        if source.via == "overlay":
            other = (commit or self.wheels[source.python_from]).tree
            ending = "" if commit else ".py"
            return tree | {
                key: other[key] for key in other if key[0].startswith("toylib/") and key[0].endswith(ending)
            }
        if source.via == "function":
            other = (commit or self.wheels[source.python_from]).tree
            brought = [key for key in source.brought if other.get(key) != "absent"]
            return tree | {key: other[key] for key in (*source.swapped, *brought) if key in other}
        if source.via == "wheel":
            return tree
        sides = (commit.tree, commit.parents[0].tree)
        start, goal = sides if source.via == "revert" else sides[::-1]
        changed = [key for key in goal if key[0].startswith("toylib/") and goal[key] != start[key]]
        changed = [key for key in changed if key in source.swapped or not source.swapped]
        if any(tree[key] not in (start[key], goal[key]) for key in changed):
            raise Unavailable("It conflicts.")
        if all(tree[key] == goal[key] for key in changed):
            raise Unavailable("It changes nothing.")
        return tree | {key: goal[key] for key in changed}

    # The catalog.

    def exists(self, package, variant):
        return package in self.listed

    def releases(self, package, variant):
        return [each for each in self.listed.get(package, {}).values() if not each.nightly]

    def nightlies(self, package, variant):
        return [each for each in self.listed.get(package, {}).values() if each.nightly]

    def nightlies_since(self, package, variant, *_):
        return self.nightlies(package, variant)

    def find(self, package, version, *_):
        return self.listed.get(package, {}).get(version)

    def lacks(self, release, api, *_, **__):
        package, _, name = api.partition(".")
        is_ours = package == release.package == "toylib"
        return is_ours and self.wheels[release.version].tree.get((INIT, name)) == "absent"

    def requirements(self, wheel, python):
        needs = {"toylib": ["helper"], "helper": ["deep"] * self.world.indirect}
        return list(map(Requirement, needs.get(wheel.filename.partition("-")[0], ())))

    # The environments.

    def _plan(self, candidate):
        dated = self.world.helper_on((candidate.as_of - FIRST_DAY).days)
        versions = {"helper": "1.0", self.world.dependency: dated}
        pins = (*candidate.requirements, *candidate.locked, *candidate.forced)
        versions |= dict(text.split("==") for text in pins if "==" in text)
        versions |= {source.package: source.version for source in candidate.sources}
        wheels = tuple(
            Locked(name=name, version=each, url="", sha256=name + each) for name, each in versions.items()
        )
        return Plan(candidate=candidate, wheels=wheels)

    def is_built(self, candidate):
        return candidate.source("toylib").commit in self.built

    def history(self, package):
        if package != "toylib":
            raise Unavailable(f"{package} has no repository.")
        return self

    def place(self, package, candidate):
        commit = self.wheels[candidate.version(package)]
        on_main = self.hash(self.world.main[self._on_main(commit)])
        return Placement(
            commit=self.hash(commit), on_main=on_main, exact=True, earliest=on_main, latest=on_main
        )

    def untracked(self, package, candidate):
        commit = self.wheels[candidate.version(package)]
        return built_files(commit.tree, commit.name)

    def code(self, package, candidate):
        is_ours = package == "toylib"
        return Code(self.reader(self.hash(self.wheels[candidate.version(package)])) if is_ours else {}.get)

    def is_cached(self, release, python):
        return False

    def cost(self, candidate):
        return 0

    def refusal(self, candidate):
        return None

    def seconds_left(self):
        return None

    # The history.

    def day(self, commit):
        return day_of(self.by_hash[commit].day)

    def parent(self, commit):
        return next(map(self.hash, self.by_hash[commit].parents), None)

    def is_ancestor(self, older, newer):
        return self.by_hash[older].name in self.by_hash[newer].ancestors

    def merge_base(self, one, other):
        shared = self.by_hash[one].ancestors & self.by_hash[other].ancestors
        return self.hash(
            max((self.world.commits[name] for name in shared), key=lambda each: len(each.ancestors))
        )

    def shift(self, commit, count):
        at = self._on_main(self.by_hash[commit]) + count
        return self.hash(self.world.main[max(0, min(at, self.world.length - 1))])

    def between(self, old, new):
        entries, start, commit = [], self.by_hash[old], self.by_hash[new]
        while commit is not start:
            parent = next(each for each in commit.parents if start.name in each.ancestors)
            merged = tuple(self.hash(each) for each in commit.parents if each is not parent)
            entries.append(self.step(self.hash(parent), self.hash(commit)).but(merged=merged))
            commit = parent
        return entries[::-1]

    def step(self, parent, commit):
        paths = {path for path, _ in self._changed(Entry(hash=commit, parent=parent, day=FIRST_DAY))}
        compiles = any(path.startswith(NATIVE) for path, _ in self.world.main[0].tree)
        python = {path for path in paths if path.startswith("toylib/")}
        # As in a real repository, a generator is only known for one in a project that compiles something.
        native = {
            path for path in paths if path.startswith(NATIVE) or (compiles and path.startswith(GENERATOR))
        }
        return Entry(
            hash=commit,
            parent=parent,
            day=self.day(commit),
            python=bool(python),
            native=bool(native),
            paths=python | native,
        )

    def rewriting(self, entry, later):
        return [
            each for each in later if each.paths & entry.paths and self._changed(each) & self._changed(entry)
        ]

    def rank(self, entries, clues):
        """No better than chance, so that no answer owes anything to a good guess."""
        return [max(0.0, random.Random(f"{self.world.seed} {each.hash}").random() - 0.5) for each in entries]

    def describe(self, commit):
        original = self.by_hash[commit].picked_from
        return Commit(
            hash=commit, subject=self.by_hash[commit].name, picked_from=original and self.hash(original)
        )

    def reader(self, commit):
        files = files_of(self.by_hash[commit].tree, self.world.symptom)
        return {path: text.encode() for path, text in files.items()}.get

    def edited_lines(self, entries, paths):
        return []

    def relatives(self, commit):
        return []

    def _changed(self, entry):
        before, after = self.by_hash[entry.parent].tree, self.by_hash[entry.hash].tree
        return {key for key, _ in before.items() ^ after.items()}

    def _on_main(self, commit):
        return max(at for at, each in enumerate(self.world.main) if each.name in commit.ancestors)


def _mishap(run, trial, dice):
    """The run, had the machine stalled or run short of memory before the script's first call."""
    trace = run.trace and Trace(script_lines=run.trace.script_lines[:1])
    if dice.random() < 0.5:
        seconds = trial.experiment.timeout
        detail = f"It was still running after {seconds:g} s."
        return Run(ending="timeout", detail=detail, exit_code=None, seconds=seconds, trace=trace)
    detail = "It was killed, most likely for lack of memory."
    return Run(ending="memory", detail=detail, exit_code=None, trace=trace)


def play(world):
    table = Table(world)
    return score(world, table.verdict(), table.commit_of)
