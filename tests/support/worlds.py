"""Seeded histories of a small package, with their truth worked out from every commit's real behaviour.

A world is a list of incidents. Each changes lines ("slots") in files of its own, so any can be dropped,
which is how a world that goes wrong is shrunk. `support.table` answers for a world without running
anything, `support.real_world` makes it into a git repository and wheels, and `support.truth` checks a verdict.
"""

import random
from dataclasses import dataclass, field, replace
from functools import cached_property

NATIVE, GENERATOR = "csrc/", "tools/"
INIT = "toylib/__init__.py"
HALVE, SEED = (INIT, "halve"), (INIT, "seed")
KINDS = {
    "python": 10,
    "markdown": 1,
    "native": 3,
    "generated": 2,
    "first-use": 2,
    "dependency": 1,
    "look-alike": 2,
    "broken": 3,
    "merge": 3,
    # The error becomes a warning or is swallowed, and the result is None.
    "silenced": 2,
    # The culprit adds the line that raises, or a call of the script's own hook, which then fails.
    "new-line": 2,
    # The script calls `seed` on its way, which old releases lack.
    "new-helper": 1,
    # `halve` itself is new, and mostly broken from the start.
    "new-api": 1,
    # The first releases stop with an unrelated error, which the report may mention.
    "old-error": 1,
    # Two wrong values trip the script's one assert.
    "two-values": 1,
    # The reporter has a dependency's broken release, however old the package is.
    "upgrade": 1,
}
ONCE = ("new-helper", "new-api", "old-error", "two-values", "upgrade")
SYMPTOMS = {"error": 16, "assert": 1, "value": 1, "wrong-comment": 1, "right-comment": 1}


def behave(lines, helper_is_broken):
    """What a package with these slots does. The real package runs this very function."""
    said = {tuple(value.split()[:2]) for value in lines.values()}
    bugs = {name for word, name in said if word == "breaks" and ("avoids", name) not in said}
    uses = {name for word, name in said if word == "uses"}
    words = {word for word, _ in said}
    fails = bool(bugs) or helper_is_broken or any(("spoils", name) in said for name in uses)
    latent = fails or bool(words & {"warns", "swallows"})
    if "stops" in words:
        return "old-error", latent
    if "crashes" in words or any(("lacks", name) in said for name in uses):
        return "untestable", latent
    if "resembles" in words:
        return "look-alike", latent
    if fails:
        return "bad", latent
    return next((word for word in ("warns", "swallows", "skews") if word in words), "good"), latent


def outcome(tree, helper_is_broken):
    """(what the script shows on these files; whether the bug is in them)."""
    if tree.get(HALVE) == "absent":
        return "no-api", False
    shown, latent = behave(slots_of(tree), helper_is_broken)
    return "no-helper" if tree.get(SEED) == "absent" else shown, latent


@dataclass(frozen=True)
class Incident:
    kind: str
    at: int
    until: int | None = None
    again: int | None = None
    """Where it comes back after `until`."""
    style: str = "revert"
    """How it ends: `revert` with a message, `silent` revert, a `fix` in place, or a `workaround` elsewhere.

    For the kinds in `_stories`, it picks among their forms.
    """


@dataclass
class Commit:
    name: str
    parents: tuple["Commit", ...]
    day: int
    edits: dict
    message: str = "Change"
    picked_from: "Commit | None" = None
    tree: dict = field(default_factory=dict)
    """The value of each (path, line)."""
    ancestors: frozenset = frozenset()
    """By name, its own included."""

    __hash__, __eq__ = object.__hash__, object.__eq__

    def __repr__(self):
        return self.name


@dataclass(frozen=True)
class World:
    length: int
    cuts: tuple[int, ...]
    """The commits of the main branch that are released."""
    incidents: tuple[Incident, ...]
    reported: int
    """Which of the failing releases the report names, counted round."""
    picks: tuple[tuple[int, int], ...] = ()
    """Patch releases: (which release, the later commit that is cherry-picked onto it)."""
    nightly_every: int = 0
    failure_rate: float = 1.0
    builds: bool = False
    seed: int = 0
    symptom: str = "error"
    indirect: bool = False
    """The dependency that may break is `deep`, which only `helper` asks for."""
    gives_dependency: str = ""
    """How the report gives that dependency's version: as a `pin`, in `prose`, or not at all."""
    misstated: bool = False
    """The report names a release that works."""
    mishap_rate: float = 0.0
    """The chance that any one run times out or fails for a reason of the machine's."""

    def having(self, *kinds):
        return [each for each in self.incidents if each.kind in kinds]

    @cached_property
    def main(self):
        edits, messages = [{} for _ in range(self.length)], {}
        for number, incident in enumerate(self.incidents):
            for at, changes, message in _edits(incident, f"i{number}"):
                edits[at] |= changes
                messages[at] = message or messages.get(at)
        edits[0][("toylib/misc.py", "noise")] = "none 0"
        paths = sorted({path for path, _ in edits[0]} - {INIT})
        commits = []
        for at in range(self.length):
            dice = random.Random(f"{self.seed} {at}")
            path = dice.choice([*paths, "toylib/misc.py", "docs/news.md"])
            noise = {(each, "noise"): f"none {at}" for each in (paths if at == 0 else [path])}
            parents = tuple(commits[-1:])
            for number, merge in enumerate(self.incidents):
                if merge.kind == "merge" and merge.until == at and len(parents) == 1:
                    side = commits[merge.at]
                    for step in range(3):
                        culprit = step == 1 and merge.style != "fix"
                        line, value = ("slot", f"breaks i{number}") if culprit else ("noise", f"none s{step}")
                        side = _commit(
                            f"s{number}.{step}", (side,), at, {(f"toylib/i{number}.py", line): value}
                        )
                    edits[at] |= {(f"toylib/i{number}.py", "slot"): side.tree[f"toylib/i{number}.py", "slot"]}
                    # A pull leaves the main branch's own commits on the second parent.
                    parents = (side, parents[0]) if merge.style == "silent" else (parents[0], side)
            base = commits[-1].tree if commits else {}
            commits.append(_commit(f"c{at}", parents, at, noise | edits[at], messages.get(at), base))
        return commits

    @cached_property
    def releases(self):
        """The commit of each version, oldest first."""
        found = {}
        for number, cut in enumerate(self.cuts):
            found[f"1.{number}.0"] = commit = self.main[cut]
            for patch, original in enumerate(
                (self.main[at] for which, at in self.picks if which == number), 1
            ):
                slots = {key: value for key, value in original.edits.items() if key[1] == "slot"}
                slots[("toylib/misc.py", "noise")] = f"none p{patch}"
                commit = _commit(f"p{number}.{patch}", (commit,), max(original.day, commit.day), slots)
                commit.picked_from, found[f"1.{number}.{patch}"] = original, commit
        return found

    @cached_property
    def nightlies(self):
        return self.main[1 :: self.nightly_every] if self.nightly_every else []

    @cached_property
    def commits(self):
        """Every commit by name, parents first."""
        found = {}

        def add(commit):
            for parent in commit.parents:
                if parent.name not in found:
                    add(parent)
            found[commit.name] = commit

        for commit in (*self.main, *self.releases.values()):
            add(commit)
        return found

    @cached_property
    def helper_breaks(self):
        """The day on which the dependency's broken release comes out."""
        return min((each.at for each in self.having("dependency", "upgrade")), default=None)

    @property
    def dependency(self):
        return "deep" if self.indirect else "helper"

    def helper_on(self, day):
        return "2.0" if self.helper_breaks is not None and day >= self.helper_breaks else "1.0"

    def truth(self, commit, helper=None):
        """(what a run of the commit, properly built, shows; whether the bug is in it)."""
        return outcome(commit.tree, (helper or self.helper_on(commit.day)) == "2.0")

    def reporters_helper(self, version):
        return "2.0" if self.having("upgrade") else self.helper_on(self.releases[version].day)

    @cached_property
    def report(self):
        """The version that the report names, or None if no release is fit to be named."""
        fit = [
            version
            for version, commit in self.releases.items()
            if self.truth(commit, self.reporters_helper(version))[0] == ("good" if self.misstated else "bad")
        ]
        return fit[self.reported % len(fit)] if fit else None

    def smaller(self):
        """Worlds with one thing less."""
        for at, incident in enumerate(self.incidents):
            rest = self.incidents[:at], self.incidents[at + 1 :]
            yield replace(self, incidents=(*rest[0], *rest[1]))
            if incident.again:
                yield replace(self, incidents=(*rest[0], replace(incident, again=None), *rest[1]))
        plain = World(
            self.length, self.cuts, (), 0, symptom="assert" if self.having("two-values") else "error"
        )
        settings = ("picks", "nightly_every", "failure_rate", "builds", "mishap_rate")
        for name in (*settings, "symptom", "indirect", "gives_dependency", "misstated"):
            if getattr(self, name) != getattr(plain, name):
                yield replace(self, **{name: getattr(plain, name)})
        for at in range(1, 0 if self.picks else len(self.cuts) - 1):
            yield replace(self, cuts=self.cuts[:at] + self.cuts[at + 1 :])


def generate(seed):
    """A world with a report, which nearly always names a release that shows the bug."""
    dice = random.Random(seed)
    while True:
        length = dice.choice((30, 60, 120))
        cuts = (0, *sorted(dice.sample(range(2, length - 1), dice.randint(1, 9))), length - 1)
        incidents = []
        kinds = dice.choices(list(KINDS), list(KINDS.values()), k=dice.randint(1, 4))
        kinds = [kind for at, kind in enumerate(kinds) if kind not in ONCE or kind not in kinds[:at]]
        (symptom,) = dice.choices(list(SYMPTOMS), list(SYMPTOMS.values()))
        if "two-values" in kinds:
            symptom, kinds = "assert", [kind for kind in kinds if kind not in ("silenced", "new-line")]
        elif "silenced" in kinds or "new-line" in kinds:
            symptom = "error"
        for kind in kinds:
            at = dice.randrange(2, length - 2)
            longest = 8 if kind in ("broken", "look-alike", "merge") else dice.choice((6, length))
            until = min(at + dice.randint(1, longest), length - 1)
            again = until + dice.randint(1, 8) if dice.random() < 0.35 else None
            stays = kind in ("python", "markdown", "native", "generated", "new-line") and dice.random() < 0.4
            style = dice.choice(("revert", "silent", "fix", "workaround"))
            again = again if again and again < length and not stays else None
            incidents.append(Incident(kind, at, None if stays else until, again, style))
        if any(each.kind == "new-line" and each.style in ("fix", "silent") for each in incidents):
            symptom = "hook"
        # A patch release comes out before the next minor one, with a change from the commits between them.
        moments = {at for each in incidents if each.kind == "python" for at in (each.at, each.until) if at}
        picks = [(sum(cut < at for cut in cuts) - 1, at) for at in sorted(moments) if dice.random() < 0.2]
        world = World(
            length,
            cuts,
            tuple(incidents),
            reported=dice.randrange(12),
            picks=tuple(picks),
            nightly_every=dice.choice((0, 0, 1, 3)),
            failure_rate=dice.choice((1.0,) * 8 + (0.5, 0.3)),
            builds=dice.random() < 0.4,
            seed=seed,
            symptom=symptom,
            indirect=dice.random() < 0.4,
            gives_dependency=dice.choice(("", "", "pin", "prose")),
            misstated=dice.random() < (0.3 if symptom == "right-comment" else 0.02),
            mishap_rate=dice.choice((0.0,) * 8 + (0.02, 0.05)),
        )
        if world.report:
            return world


def shrink(world, fails):
    """The smallest world found of which `fails` still holds."""
    while simpler := next((each for each in world.smaller() if each.report and fails(each)), None):
        world = simpler
    return world


def slots_of(tree):
    return {path: value for (path, line), value in tree.items() if line == "slot"}


def _commit(name, parents, day, edits, message=None, base=None):
    tree = (parents[0].tree if base is None else base) | edits
    ancestors = frozenset({name}).union(*(parent.ancestors for parent in parents))
    return Commit(name, parents, day, edits, message or "Change", tree=tree, ancestors=ancestors)


def _edits(incident, name):
    """(commit, edits, message) for each step of the incident. Its files are there from the first commit."""
    kind, at, until = incident.kind, incident.at, incident.until
    path = {"markdown": "toylib/{}.md", "native": NATIVE + "{}.cpp", "generated": GENERATOR + "{}.txt"}
    slot, other = (path.get(kind, "toylib/{}.py").format(name), "slot"), (f"toylib/{name}_caller.py", "slot")
    sound, kernel = f"works {name}", (f"{NATIVE}{name}.cpp", "slot")
    yield 0, {slot: sound, other: sound} | ({kernel: f"lacks {name}"} if kind == "first-use" else {}), None
    if kind == "first-use":
        # An operator is added, then Python starts to use it, and then it is broken natively.
        yield at - 1, {kernel: sound}, None
        yield at, {slot: f"uses {name}"}, None
        yield until, {kernel: f"spoils {name}"}, None
    elif story := _stories(incident, name, slot).get(kind):
        yield from ((when, edits, None) for when, edits in story if when is not None)
    elif kind not in ("dependency", "upgrade", "merge"):
        wrong = f"{({'look-alike': 'resembles', 'broken': 'crashes'}).get(kind, 'breaks')} {name}"
        wrong += " itself" * (kind == "new-line")
        yield at, {slot: wrong}, None
        around = incident.style == "workaround" and wrong.startswith("breaks")
        if until:
            mended = (
                {other: f"avoids {name}"} if around else {slot: sound + " now" * (incident.style == "fix")}
            )
            yield until, mended, 'Revert "Change"' if incident.style == "revert" else None
        if until and incident.again:
            yield (
                incident.again,
                {other: sound} if around else {slot: wrong + " again" * (incident.style == "fix")},
                None,
            )


def _stories(incident, name, slot):
    """(commit, edits) for each kind that has steps of its own. In all of them, `again` is a real fix."""
    at, until, style = incident.at, incident.until, incident.style
    breaks, skews, stops, works = ({slot: f"{word} {name}"} for word in ("breaks", "skews", "stops", "works"))
    hushed = {slot: f"{'warns' if style in ('revert', 'fix') else 'swallows'} {name}"}
    first, second = (until, at) if style == "fix" else (at, until)
    stories = {
        "silenced": [(at, breaks), (until, hushed)],
        "new-helper": [(0, {SEED: "absent"}), (first, breaks), (second, {SEED: "present"})],
        "new-api": [(0, {HALVE: "absent"}), (at, {HALVE: "present"}), (first, breaks)],
        "old-error": [(0, stops), (at, works), (until, breaks)],
        "two-values": [(first, skews), (second, breaks)],
    }
    return {kind: [*steps, (incident.again, works)] for kind, steps in stories.items()}
