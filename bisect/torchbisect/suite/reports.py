"""For each cause, a report that is ready to file upstream and its test as a spec. Nothing is posted."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from torchbisect.core.errors import BadInput
from torchbisect.render import findings, wording
from torchbisect.render.suite import releases, tests
from torchbisect.render.summary import short, span
from torchbisect.render.text import code, fenced, inline, prose
from torchbisect.suite.model import Cause, SuiteVerdict

# A new file in the checkout would change what the journal knows it by, and the next run would start over.
_IGNORE = "# Made by bisect suite.\n*\n"
_OURS = re.compile(r"cause-\d+(?:\.md|\.py|-script\.py)")
_PATH_KEY = re.compile(r"^# ((?:project|data) = .*[\"'\]])$", re.M)


def check_folder(folder: Path) -> None:
    """Before anything runs, so that no result is left with nowhere to go."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise BadInput(f"Reports cannot be written to {folder}: name another folder with --reports.")


def write_reports(suite: SuiteVerdict, folder: Path) -> SuiteVerdict:
    """The verdict with the paths of what was written."""
    if not suite.causes:
        return suite
    try:
        if not folder.exists():
            folder.mkdir(parents=True)
            (folder / ".gitignore").write_text(_IGNORE)
        if (folder / ".gitignore").is_file() and (folder / ".gitignore").read_bytes() == _IGNORE.encode():
            for stale in [each for each in folder.iterdir() if _OURS.fullmatch(each.name)]:
                stale.unlink()
        causes = [_written(each, folder / f"cause-{number}") for number, each in enumerate(suite.causes, 1)]
    except OSError as error:
        return suite.but(
            notes=(*suite.notes, f"The reports could not be written to {folder}: {error.strerror}.")
        )
    return suite.but(causes=tuple(causes))


def _written(cause: Cause, stem: Path) -> Cause:
    report, spec = stem.with_suffix(".md"), stem.with_suffix(".py")
    texts = {
        report: "\n\n".join(_report(cause)) + "\n",
        spec: _PATH_KEY.sub(lambda line: _starting_from(stem.parent, line[1]), cause.verdict.spec or ""),
        stem.with_name(f"{stem.name}-script.py"): cause.script,
    }
    for path, text in texts.items():
        if text:
            path.unlink(missing_ok=True)
            path.write_text(text, encoding="utf-8", errors="replace")
    return cause.but(report=str(report), spec=str(spec))


def _starting_from(folder: Path, line: str) -> str:
    """A spec's paths start from its own folder."""
    ((name, value),) = tomllib.loads(line).items()
    value = (
        [os.path.relpath(each, folder) for each in value]
        if name == "data"
        else os.path.relpath(value, folder)
    )
    return f"# {tomlkit.dumps({name: value}).strip()}"


def _report(cause: Cause) -> Iterator[str]:
    verdict, finding = cause.verdict, cause.finding
    before, after = span(finding) or (None, "")
    good, bad = (before, after) if finding.change == "regression" else (after, before)
    failure = next(iter(cause.failures))
    yield f"# {prose(f'Regression from {releases(cause)}')}: {code(failure, 120)}"
    yield prose(
        f"{tests(len(cause.tests))} of ours pass{'es' * (len(cause.tests) == 1)} with {finding.package} "
        f"{short(good or 'absent')} and fail{'s' * (len(cause.tests) == 1)} with {short(bad or 'absent')}."
        + _today(cause)
    )
    yield fenced("\n".join(cause.failures), most=3000)
    if cause.script:
        yield "## To reproduce"
        yield "This script needs nothing of our project. It was run on both sides of the change below, and flips there too."
        yield fenced(cause.script, "python", 60_000)
    yield "## What changed"
    # Advice on our own flags is of no use upstream.
    told = finding.but(notes=tuple(each for each in finding.notes if not re.search(r"\s--\w", each)))
    for _, _, facts in findings.sections(verdict.but(findings=(told,))):
        yield "\n".join(f"- {inline(fact)}" for fact in facts)
    for caption, diff in findings.changes(finding):
        yield inline(caption) + (f"\n\n{fenced(diff, 'diff', 3000)}" if diff else "")
    yield f"Each of the tests was run on both sides of this {cause.precision}, and fails on only one."
    yield "## The test"
    yield f"{code(cause.tests[0])}, as a spec that `bisect run` obeys in a checkout of our project:"
    yield fenced(verdict.spec or "", "python")
    yield "## Versions"
    yield fenced("\n".join(f"{name}=={version}" for name, version in verdict.environment.items()))
    yield " ".join(map(prose, wording.setting(verdict)))


def _today(cause: Cause) -> str:
    if not (newer := cause.newer) or newer.cured is None:
        return ""
    return (
        f" It is fixed as of {newer.cured_in}."
        if newer.cured
        else f" It still fails on the newest release, {newer.newest}."
    )
