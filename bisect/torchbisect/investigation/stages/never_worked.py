"""Whether a failure that goes back as far as it can be tested has always been there."""

import ast
import re
from collections.abc import Sequence

from torchbisect.core.probe import Run
from torchbisect.investigation.axes.releases import Unbounded
from torchbisect.investigation.candidates import Candidates
from torchbisect.investigation.events import Note, note
from torchbisect.investigation.runs import Runs
from torchbisect.judge.checks.raises import Raises
from torchbisect.judge.quoting import is_output_quoted_in
from torchbisect.pycode import syntax
from torchbisect.pycode.apis import called
from torchbisect.report.model import Leads


def why_it_never_worked(found: Unbounded, candidates: Candidates, runs: Runs, leads: Leads) -> Note | None:
    """None unless there is no older release, or the one before lacks the very API that fails."""
    last, signature, failure = found.last, runs.signature, runs.failure(found.last)
    # Output that nobody quoted as wrong, or a time that nothing beats, is not a thing that never worked.
    if not (signature and failure and last.release) or signature.needs_comparison or last.kind != "release":
        return None
    script, profiles = runs.experiment.repro.script, candidates.profiles
    if isinstance(signature, Raises) and _may_be_intended(failure.run, script, leads.symptom.complaint):
        return None
    if found.beyond:
        absent = runs.why_skipped(found.beyond).absent
        modules = profiles.modules(last.package)
        is_new = absent and is_the_failing_api(absent, failure.run, script, modules, leads.title)
        return note("api-appeared", api=absent, version=last.label) if is_new else None
    # An older release that has only sources, or wheels for other machines, may have worked.
    listed = candidates.catalog.releases(last.package, candidates.variant)
    is_first = not any(each.number < last.release.number for each in listed)
    return note("oldest-fails", version=last.label) if is_first else None


def is_the_failing_api(absent: str, failure: Run, script: str, modules: Sequence[str], title: str) -> bool:
    """Whether the failure is in this API, and not in an older one that the script reaches by way of it."""
    if not (tree := syntax.parse(script)):
        return False
    name, apis = absent.rpartition(".")[2], called(tree, modules)
    own = {name}.union(*(api[api.index(name) :] for api in apis if name in api))
    others = {api[-1] for api in apis if name not in api}
    errors = (*failure.raised, *failure.caught, *failure.warnings)
    frames = [frame for each in errors for frame in each.frames] + list(failure.stack)
    inside = [frame for frame in frames if frame.file.startswith("site-packages/")]
    entered = {word for each in inside for word in re.findall(r"\w+", f"{each.file} {each.function}")}
    said = set(re.findall(r"\w+", " ".join(each.message for each in errors)))
    if not others or own & entered or (own & said and not others & entered):
        return True
    titled = {word.lower() for word in re.findall(r"\w+", title)}
    is_keyword = any(isinstance(node, ast.keyword) and node.arg == name for node in ast.walk(tree))
    rivals = others & entered or {each.lower() for each in others} & titled
    return bool({each.lower() for each in own} & titled) and (is_keyword or not rivals)


def _may_be_intended(failure: Run, script: str, complaint: str) -> bool:
    """An error that every release raises on purpose may be the report's example of what is right.

    That is taken to be so where the script got further with another call, and the report shows what that gave.
    """
    frames = failure.raised[0].frames if failure.raised else ()
    is_deliberate = bool(frames) and frames[-1].source.startswith("raise")
    expects_it = bool(frames) and re.search(
        rf"except [\w., (]*\b{re.escape(failure.raised[0].type)}\b", script
    )
    return bool(expects_it) or (is_deliberate and is_output_quoted_in(failure.stdout, complaint))
