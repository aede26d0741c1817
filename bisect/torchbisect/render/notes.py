"""The words for each note of an investigation, by its code. Codes are stable; the words may change.

A template's `{name:how}` formats a fact with one of `_FORMS`. A fact that is itself a note is worded in place.
"""

from collections.abc import Callable, Mapping
from string import Formatter
from typing import Any, Protocol

from torchbisect.catalog.tags import PLATFORM
from torchbisect.render import project_notes, reading_notes
from torchbisect.render.summary import listed, short
from torchbisect.render.text import one_line


class Notelike(Protocol):
    @property
    def code(self) -> str: ...

    @property
    def facts(self) -> Mapping[str, object]: ...


def _frames_fit(
    author: str | None, package: str, versions: list[str], claimed: str | None, unread: int, releases: int
) -> str:
    if not versions:
        fits = f"no release of {package} on the index"
    elif len(versions) <= 2:
        fits = f"{package} {listed(versions)}"
    else:
        fits = f"{len(versions)} releases of {package}, from {versions[0]} to {versions[-1]}"
    against = f", {'and not' if versions else 'not even'} the {claimed} that is claimed" if claimed else ""
    lacking = f". Of {releases} releases, {unread} could not be read" if unread else ""
    return f"{author or 'The reporter'}'s frames fit {fits}{against}{lacking}"


def _fix_base(base: str, commits: int) -> str:
    what = {0: "uncommitted work", 1: "one commit"}.get(commits, f"{commits} commits")
    return f"The change is {what} on top of {short(base)}"


def _relative(commit: str, relation: str, other: str, day: str) -> str:
    return f"{short(commit)} {'' if relation == 'reverts' else 'was '}{relation} {short(other)} ({day})"


TEMPLATES: dict[str, str | Callable[..., str]] = {
    # Flags that cannot be used.
    "bad-command": "--cmd is not a command line: {why}",
    "bad-passes": (
        "--bad {version} does not fail ({runs} runs passed), so there is nothing to bisect. Check that "
        "--good and --bad are not swapped"
    ),
    "before-failed": "The script given to --before did not run: {why}",
    "before-unavailable": "No index has a wheel for --before-on {spec}",
    "check-needs-good": 'A check with differs_from = "good" needs a version that works: give `good`',
    "good-flag-fails": (
        "--good {good:short} fails just as {bad:short} does ({failure:quote}), so there is nothing to bisect"
    ),
    "good-flag-prints-alike": (
        "--good {good:short} ends normally and prints just what {bad:short} does, so there is nothing to"
        " bisect"
    ),
    "good-is-bad": "The good version, {version}, is the one that fails, so there is nothing to bisect",
    "locks-alike": "The two lock files pin the same versions, so there is nothing to bisect",
    "locks-share-nothing": "No package of the two lock files is in both and can be installed here",
    "locks-swapped": "It fails with --good-lock and passes with --bad-lock: check that the two are not swapped",
    "measure-alike": "--good {good:short} and {bad:short} measure alike, so there is nothing to bisect",
    "no-wheel": f"{{name}} has no wheel for {PLATFORM}",
    "no-wheel-for-python": f"{{name}} has no wheel for Python {{python}} on {PLATFORM}",
    "not-a-date": "{text} is not a date",
    "nothing-to-bisect": "The repro imports no package that could be bisected: name one with --package",
    "subject-pinned": "--with cannot hold {package}, which is being bisected: use --bad or --package",
    "subject-is-the-project": (
        "{package} is the checkout's own package, which hides every version of it: name a dependency with --package"
    ),
    "test-needs-commit": "--test needs the commit of {name}, and the history does not reach it",
    "test-needs-history": "--test needs the history of {package}. {why}",
    "unknown-commit": "The history of {package} has no commit {ref}",
    "unknown-package": "{index} has no package named {package}",
    "unknown-python": "--python cannot be {python}: it must be from {first} to {last}",
    "unknown-version": "No index has a wheel of {name}: its releases go from {first} to {last}",
    "version-needed": "The repro needs {package} too: give its version as well",
    "which-dependency": "The project needs {packages:list}: name the one to bisect with --package, or give lock files",
    # Why there is no finding.
    "error-of-another-version": (
        "The report also calls {later} bad, where the script passes. So the failure of {name} ({failure:quote}) may "
        "not be the one that it is about"
    ),
    "needs-device": "The repro was not run, as a pass without its device would prove nothing",
    "no-cuda-build-runs": "No CUDA build of {name} runs on this GPU and driver",
    "noisy": "The results were too noisy to place a boundary",
    "none-better": "No version tried does clearly better than {name} on {quantity}",
    "none-passes": "No version that could be tested passes",
    "not-on-index": "No index has {name}",
    "package-not-allowed": (
        "The repro needs {package}, which is not among the packages that a report may ask for: allow it "
        "with --allow-package, or for the bot in extra-packages"
    ),
    "passed-once": "It passed in one run",
    "passes": "It passes {runs} times in {runs} on {name}",
    "passes-but-prints-alike": (
        "It does not raise the quoted error on {name}, but prints just what the report shows, which may be the bug"
    ),
    "passes-lean": (
        "It passes {runs} times on {name} without the NVIDIA libraries and Triton, but was not seen to with them"
    ),
    "passes-without-pins": "It passes on {name} with the dependencies of its day, but with the report's versions {why}",
    "passes-on-cpu": "It passes {runs} times on the CPU, which says nothing about the reporter's device",
    "substitute-passes": "{substitution}. It passes there, {runs} times in {runs}",
    "supported-pairs-fail": "It also fails with the supported pairs nearby, or they cannot be run",
    "unavailable": "{why}",
    "unsteady-output": "The output differs from run to run, so versions cannot be compared by it",
    "untestable": "{name} could not be tested: {why}",
    # Why it ended early.
    "budget-spent": "The budget was spent",
    "budget-spent-downloading": "The budget was spent while downloading {name} ({received:bytes} in {seconds:time})",
    "fault": "{why}",
    "stopped": "It was stopped",
    # The report and the set-up.
    "check-would-match": "If what happened instead is the failure, a spec says so with {check:quote}",
    "dependencies-of-a-later-day": "It fails with the dependencies of {day}, and not with those of the release's day",
    "failure-undescribed": "The report quotes no such message, so it is only taken to be the one that is meant",
    "frames-fit": _frames_fit,
    "frames-unmatched": "The traceback was not matched against releases. {why}",
    "index-unreachable": "{text}",
    "install-it-here": "The repro ran outside a container, so install what it lacks on this machine",
    "installed": "It ran in the environment of {python}, as that is installed",
    "lean": "These CPU runs left out the NVIDIA libraries and Triton; --full-install includes them",
    "nightly-variant": "There are no current {wanted} nightlies, so those for {chosen} were used",
    "no-cuda-variants": "No index lists CUDA variants of {package}, so its default build was used",
    "other-cuda-variant": "{wanted} cannot be had or run here, so {chosen} was used",
    "pins-dropped": "The report's other pins did not run, so {name} has the dependencies of its day",
    "python-unavailable": "Python {python} cannot be had, so the nearest version that can was used",
    "raised-in-other-project": "The failing frame lies in another project, {project} ({path}, line {line})",
    "raised-in-own-code": "The failing frame lies in the reporter's own code ({path}, line {line})",
    "resolution": "{text}",
    "source-build": (
        "{name} is a source build, so the Python files of {commit:.7} were run with the binaries of {version}"
    ),
    "source-build-unavailable": "No index has {name} and its commit {commit} cannot be had",
    "substitute": "{lacking}, so {version} stands in for it",
    "test-taken": "The test is {test} as it stood at {commit:short}",
    "traceback-fits": "It was run with {name}, which its traceback fits",
    "traceback-is-like": "It was run with {name}, whose code is most like that in its traceback",
    "unsupported": "{name} requires {needs}, so running it with {other} is unsupported",
    "version-found": "The report names no version that fails, and {version} was found to",
    "version-of-the-day": "The report names no version that fails, so {version}, a release of its time, was used",
    "version-on-other-side": "It fails on {version}, which the report names but did not seem to call bad",
    "version-paired": "The report names no version of {package}, so {version} was used, which goes with its {other}",
    **project_notes.TEMPLATES,
    **reading_notes.TEMPLATES,
    # Verifying a fix.
    "carried-applied": "its Python changes applied to {name}",
    "carried-build": "the change and its base both built from source",
    "carried-functions": "the functions that it changes put into {name}, as it and as its base has them",
    "carried-graft": "its C++ changes recompiled into {name}",
    "carried-installed": "{without} against {within}, which may differ in more than one change",
    "carried-undone": "its Python changes undone on {name}",
    "carried-whole": "its Python files, and its base's, on the binaries of {name}",
    "fix-avoids-the-failure": "With the change, {why} ({how})",
    "fix-base": _fix_base,
    "fix-beyond-grafts": "It changes {paths:list}, which only a full build can carry",
    "fix-changes-nothing": "It changes nothing that is installed",
    "fix-disagrees": "The wheels disagree. {one}. {other}",
    "fix-fails": "The repro still fails with the change ({how})",
    "fix-fails-otherwise": "With the change, {why} ({how})",
    "fix-is-elsewhere": "The repro goes from failing to passing with another commit's change, that of {commit:short}",
    "fix-moves-submodules": "It changes .gitmodules, so it is not built: check it out and verify the branch if you trust it",
    "fix-needs-build": "Its native changes can only be carried by a full build",
    "fix-needs-good": "Nothing says which output or time is right: assert it in the script, or give --good",
    "fix-never-runs": "The repro runs none of the native code that it changes",
    "fix-only-changes": "It changes the output ({how}), but nothing says what is right: assert it, or give --good",
    "fix-only-pins": "It changes only pinned dependencies: try those with --with",
    "fix-passes": "The repro fails {failures} of {runs} runs without the change, and passes {passes} with it ({how})",
    "fix-uncarried": "The change could not be put into any wheel near its base",
    "fix-undecided": "{seen}, but other commits between that wheel and the change may be the reason",
    "fix-unneeded": "The repro passes without the change too ({how})",
    # Shrinking.
    "measure-unshrinkable": "A time or a size cannot be shrunk, as every cut changes it: make the script assert a ratio",
    "nothing-to-shrink": "There is no Python script to shrink: give one with --script",
    "shrinking": "{lines} lines after {runs} runs",
    "shrunk-unchecked": (
        "No version was found to pass, so only whole statements were cut. Read the smaller script, which may be wrong "
        "in its own right"
    ),
    # Releases and nightlies.
    "api-appeared": "{api} appeared in {version}, and it already fails there",
    "backend": "The first torch.compile backend to show it is {backend}, which points to {part}",
    "backend-untestable": "The torch.compile backend {backend} could not be tested: {why}",
    "compiler-pass": "It appears with application {count} of the compiler's {subsystem}: {name:quote}",
    "compiler-subsystem": "It goes away without the compiler's {subsystem}",
    "no-compiler-pass": "No subsystem of {backend} was seen to bring it",
    "fails-back-to": "It fails as far back as {name}. {next} could not be tested: {why}",
    "fails-differently": (
        "{name} fails there too, differently: {message:quote}, where {bad} has {first:quote}. That was not shown "
        "to be the same fault"
    ),
    "reworded": (
        "{name} fails there too, differently: {message:quote}, where {bad} has {first:quote}. In traced runs both "
        "come from one place in {function:quote}, so they count as one failure"
    ),
    "fails-on-oldest": "It fails on {name}, the oldest release that can be run here",
    "fails-up-to": "It fails up to {name}. {next} could not be tested: {why}",
    "good-fails": "{name} is said to work, but it fails too",
    "good-prints-alike": "{name} is said to work, but it prints the same",
    "good-unavailable": "{name} is said to work but cannot be had, so the nearest releases were tried",
    "good-untestable": "{name} is said to work, but could not be tested: {why}",
    "inseparable": "{other} went from {old} to {new} here too, and the two cannot be run apart",
    "direction-guessed": (
        "No version is said to work, so {better} numbers were only guessed to be better: --good settles that"
    ),
    "measured-step": "Medians: {before}, {after}; Welch's t-test gives p = {chance:.1g}",
    "median": "{amount} on {name} ({runs} runs)",
    "nightlies-gone": "The nightlies of that time can no longer be had",
    "nightlies-show-a-dependency": "Among nightlies it changes from {before} to {after}, but a dependency causes that",
    "nightlies-unclear": "The nightlies gave no clear boundary",
    "no-backend": "No torch.compile backend shows it when forced",
    "no-nightly-alike": "No nightly around {version} that can be had behaves as it does",
    "noisy-end": "Runs did not settle where it ended",
    "noisy-start": "Runs did not settle where it began",
    "none-passes-beside": "With {held} kept fixed, no {package} from {first} to {last} was found to pass",
    "older-than-nightlies": "The change is older than {version}, the oldest nightly of that time that can be had",
    "oldest-fails": "{version} is the oldest release that can be had, and it already fails there",
    "other-cleared": (
        "{other} changed here too, but its Python files make no difference and its compiled code is not used"
    ),
    "other-words": "{name} fails in other words, which are taken for the same failure: {message:quote}",
    "other-numbers": "{name} fails too, with other numbers: {message:quote}",
    "other-swapped-in-vain": "{other} went from {old} to {new} here too, but swapping it alone changes nothing",
    "others-changed": "{names:list} changed here too, and swapping could not rule that out",
    "output-taken": "What {name} prints was taken as the right output",
    "pass-is-no-fix": "{name} is not known to have a fix: {why}",
    "python-changed": "Python changed here too, from {old} to {new}",
    "refuted": "{name} passed at first and not in later runs, so the boundary beside it was dropped",
    "releases-unrun": "Within the failing stretch, {versions:list} did not run, so a working release may lie there",
    "takes-both": "It takes this change together with that of {other}",
    "versions-untestable": "Of the versions between {before} and {after}, {count} could not be tested",
    # Commits.
    "binaries": "Both sides ran on the binaries of {name}",
    "build-over-budget": "The next build would take about {seconds:time}, more than the budget has left",
    "build-refused": "{why}",
    "builds-alike": "Builds of the two ends do not differ as the wheels do: the reduced build may lack the bug",
    "builds-failed": "Builds could not decide: {why}",
    "builds-off": "Going further takes builds from source, which are switched off",
    "cherry-picked": "It reached the release branch as {commit:short}, which was also proved",
    "commits-untestable": "The {count:commits} inside this range could not be tested",
    "control-differs": "Recompiled unchanged, {files:list} did not behave as in {version}, so changes there were skipped",
    "control-untestable": "{files:list} could not be grafted onto {version}, even unchanged: {why}",
    "graft-never-runs": "Grafted onto {version}, {files:list} never ran, so changes there were skipped",
    "grafts-impossible": "Single C++ files could not be recompiled. {why}",
    "grafts-in-vain": (
        "No recompiled C++ file singled out a commit. Generated code, submodules and GPU sources cannot be "
        "recompiled one file at a time"
    ),
    "functions-alike": "Swapping the {count:functions} that ran and differ between the wheels changes nothing",
    "functions-flip": "Swapping the code below flips the result on both wheels, which differ in {count:functions} that ran",
    "functions-flip-one-wheel": (
        "Swapping the functions below flips the result on {name}, but was not seen to on the other wheel"
    ),
    "functions-untraced": "The traced run of {name} did not finish, so single functions were not swapped",
    "functions-undecided": "The wheels differ in {count:functions} that ran, but no swap that could run flips the result",
    "history-lacks-wheels": (
        "The history has no commits that can be placed between {before} and {after}. "
        "The clone may be shallow, or lack their branch"
    ),
    "no-history": "{why}",
    "other-clones-only": "--repo names only {packages:list}.",
    "pin-moved": "{package} moved its pin of {name} from {old} to {new} in {commit:short}: {subject:quote}",
    "python-makes-no-difference": "On one wheel's binaries, the Python changes in this range make no difference",
    "relative": _relative,
    # Why a commit is only likely.
    "outside-the-releases": (
        "Among nightlies the result flips at {commit:short}, which is not known to lie between the releases"
    ),
    "differs-cold": "One side of the boundary behaved otherwise when its compiler started cold",
    "not-needed": "The result flips at {commit:short}, but undoing that commit on {version} changes nothing",
    "avoids-the-failure": "The result flips at {commit:short}, but on the side that does not fail, {why}",
    "work-avoided": "it passes without running the line that failed",
    "work-gives-none": "it passes, but the call that failed only returns None; if that is right, assert it in the script",
    "work-only-warns": "it passes, but the same error shows as a warning or in its output",
    "work-only-catches": "it passes, but the package still raises the same error and only catches it",
    "work-untraced": "it passes, but the traced run that would show it to run the line that failed did not finish",
    "later-unknown": (
        "The traced run of the failure did not finish, so the commits that may undo {commit:short} are not known"
    ),
    "later-untestable": "{later:short} changes code that the failure runs after {commit:short}, and could not be tested",
    "undoing-unfinished": "The result flips at {commit:short}, but the run of {version} without it did not finish",
    "surroundings-untestable": (
        "The edits of {commit:short} flip the result, but the other code could not be run as it was then"
    ),
    "changes-native-code": (
        "Its Python change flips the result, but {commit:short} also changes native code, which was not swapped"
    ),
    "rest-undoes-it": "Part of {commit:short} flips the result, but not together with the other functions that it changes",
    "rest-untestable": (
        "Part of {commit:short} flips the result, but the other functions that it changes could not be run with it"
    ),
    "surroundings-undo-it": "The edits of {commit:short} flip the result, but not with the other code as it was then",
    "set-elsewhere": "The edits of {commit:short} flip the result, but a module-level statement then set the same name",
    "native-may-take-over": (
        "The result flips at {commit:short}, but in {version} a later change to native code may be the cause instead"
    ),
    "changes-nothing": "The result flips at {commit:short}, but it changes none of the code that was picked to swap",
    "merge": "{commit:short} is a merge, and the commit that it brought in could not be singled out",
    "not-enough": "The result flips at {commit:short} in the wheel of {here}, but not in that of {there}",
    "other-failure-flips": "The failure that ends at {commit:short} has other numbers than the reported one",
    "other-wheel-untestable": (
        "The result flips at {commit:short} in the wheel of {here}, but that could not be tried in that of {there}"
    ),
    "outside-the-wheels": "{commit:short} may not lie between the two wheels, and its change alone flips neither",
    "rewritten-later": "{later:short} changes the same code as {commit:short} again, and could not be ruled out",
    "sides-differ-otherwise": "The two sides of {commit:short} differed in more than that commit",
    "undone-later": "The result also flips at {commit:short}, but is back as it was by {later:short}",
    # Progress, and the sides of a count.
    "building": "Building {name}, which takes about {seconds:time}",
    "grafting": "grafting {files:list} onto {name}",
    "matching-frames": "matching a traceback against the releases of {package}",
    "parent": "its parent",
    "reading-history": "reading the history of {package}",
    "running": "{names:list}",
    "wheel": "{version}",
    "wheel-without": "{version} without {commit:short}",
    "code-of-commit": "that code as of {commit:short}",
    "with-commit": "{commit:short}",
}
_FORMS: dict[str, Callable[[Any], str]] = {
    "all": lambda items: listed(phrase(each) if hasattr(each, "facts") else each for each in items),
    "bytes": lambda size: f"{size / 2**20:.0f} MB",
    "commits": lambda count: "commit" if count == 1 else f"{count} commits",
    "functions": lambda count: "one function" if count == 1 else f"{count} functions",
    "list": lambda items: listed(items if len(items) <= 8 else [*items[:7], f"{len(items) - 7} more"]),
    "packages": lambda count: "one package" if count == 1 else f"{count} packages",
    "quote": lambda text: f"`{one_line(text, 300).replace('`', chr(39))}`",
    "short": short,
    "time": lambda seconds: f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min",
}


class _Wording(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec in _FORMS:
            return _FORMS[format_spec](value)
        return phrase(value) if hasattr(value, "facts") else format(value, format_spec)


def phrase(note: Notelike) -> str:
    template = TEMPLATES[note.code]
    return template(**note.facts) if callable(template) else _Wording().format(template, **note.facts)


def sentence(note: Notelike) -> str:
    return phrase(note).removesuffix(".") + "."
