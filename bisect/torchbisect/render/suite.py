"""A suite's causes on one page, for a terminal and in Markdown."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from torchbisect.render import findings
from torchbisect.render.comment import _fold, table
from torchbisect.render.console import _indented, _styled, _Unbroken, _Wrapped
from torchbisect.render.summary import commit_link, listed, sentence, short, span
from torchbisect.render.summary import headline as headline_of
from torchbisect.render.text import Phrase, Span, code, fenced, flat, inline, one_line, prose

if TYPE_CHECKING:
    from torchbisect.suite.model import Cause, SuiteVerdict, Unexplained

SHOWN = 3


def tests(count: int) -> str:
    return f"{count:,} test{'s' * (count != 1)}"


def headline(suite: "SuiteVerdict") -> str:
    explained, left = (sum(len(each.tests) for each in part) for part in (suite.causes, suite.unexplained))
    if not explained + left:
        if suite.status == "not-reproduced" and suite.flaky:
            return f"No test fails every time after the upgrade, but {tests(len(suite.flaky))} did so once."
        if suite.status == "not-reproduced":
            return f"The upgrade breaks none of the {tests(suite.tests)}."
        return one_line(f"Inconclusive: {suite.reason or suite.stopped}")
    causes = "one cause" if len(suite.causes) == 1 else f"{len(suite.causes)} causes"
    opening = (
        f"{explained + left:,} of {tests(suite.tests)} fail{'s' * (explained + left == 1)} after the upgrade"
    )
    if not explained:
        return f"{opening}, and no cause was found."
    return (
        f"{opening}, from {causes}."
        if not left
        else f"{opening}: {explained:,} from {causes}, and {left:,} unexplained."
    )


def upgrade(suite: "SuiteVerdict") -> str:
    steps = [
        f"{name} {short(suite.good.get(name, 'absent'))} to {short(suite.bad.get(name, 'absent'))}"
        for name in suite.bad | suite.good
    ]
    more = [f"{len(steps) - SHOWN} more"] * (len(steps) > SHOWN)
    return f"Compared: {listed([*steps[:SHOWN], *more])}." if steps else ""


def releases(cause: "Cause") -> str:
    before, after = span(cause.finding) or (None, "")
    return f"{cause.finding.package} {short(before or 'absent')} to {short(after)}"


def change(cause: "Cause") -> Phrase:
    """The commit or the functions, as far as they are known."""
    finding = cause.finding
    if finding.commit:
        return findings.describe(finding, finding.commit)
    likely = ("likely ", commit_link(finding, finding.likely), " (not proved)") if finding.likely else ()
    if cause.precision != "function" or not finding.changes:
        return likely or ("not narrowed further",)
    first, more = finding.changes[0], len(finding.changes) - 1
    named: Phrase = (Span(first.name), " in ", Span(first.path)) if first.name else (Span(first.path),)
    return (*named, *[f" and {more} more"] * bool(more), *((", ", *likely) if likely else ()))


def cure(cause: "Cause") -> str:
    if not (newer := cause.newer):
        return "not tried"
    if newer.cured:
        return f"yes, as of {newer.cured_in}"
    some = f", where {newer.passing} of them pass" * bool(newer.passing)
    return (
        f"no, up to {newer.newest}{some}" if newer.cured is False else f"not known for {newer.newest}{some}"
    )


def _facts(cause: "Cause") -> Iterator[Phrase]:
    for failure, count in list(cause.failures.items())[:SHOWN]:
        yield f"{tests(count)}: ", Span(failure)
    if len(cause.failures) > SHOWN:
        yield (f"{tests(len(cause.tests) - sum(list(cause.failures.values())[:SHOWN]))} with other errors.",)
    if cause.unstarted:
        yield (f"{tests(cause.unstarted)} cannot even be loaded, so other causes may hide behind this one.",)
    if cause.precision == "release":
        yield ("These tests flip between the two releases. More than one change may lie behind them.",)
    finding = cause.finding
    if cause.precision == "function" and len(finding.changes) > 1:
        yield ("These functions were swapped together. More than one change may lie behind them.",)
    for text, name in zip(finding.notes, finding.note_codes, strict=True):
        if name in ("inseparable", "others-changed", "takes-both", "versions-untestable"):
            yield (text,)


def _left(each: "Unexplained") -> Phrase:
    reached = (" So far: ", headline_of(each.verdict)) if each.verdict and each.verdict.findings else ()
    return (*sentence([(f"{tests(len(each.tests))}: ", Span(each.failure))]), " ", each.why, *reached)


def _set_aside(suite: "SuiteVerdict") -> list[tuple[str, Sequence[str]]]:
    parts = (
        ("Failing on both sides", suite.unrelated),
        ("Flaky, or dependent on tests in other files", suite.flaky),
    )
    return [(f"{title}: {tests(len(ids))}", ids) for title, ids in parts if ids]


def terminal(suite: "SuiteVerdict") -> RenderableType:
    def some(ids: Sequence[str]) -> list[RenderableType]:
        lines = [*ids[:SHOWN], *[f"and {len(ids) - SHOWN:,} more"] * (len(ids) > SHOWN)]
        return [_indented(Text(one_line(each), "dim")) for each in lines]

    parts: list[RenderableType] = [
        Text(headline(suite), "bold"),
        *[Text(one_line(upgrade(suite)))] * bool(suite.bad),
    ]
    for number, cause in enumerate(suite.causes, 1):
        lines: list[Phrase] = [("Change: ", *change(cause)), *_facts(cause)]
        lines += [(f"Cured by a newer release: {cure(cause)}",)] * bool(cause.newer)
        lines += [(f"Avoid it with: {cause.constraint}",)] * bool(cause.constraint)
        lines += [(f"Report to file upstream: {cause.report}",)] * bool(cause.report)
        parts += ["", Text(one_line(f"{number}. {releases(cause)} breaks {tests(len(cause.tests))}"), "bold")]
        parts += [*(_indented(_styled(line)) for line in lines), *some(cause.tests)]
    parts += ["", Text("Unexplained", "bold")] * bool(suite.unexplained)
    for each in suite.unexplained[:10]:
        parts += [_indented(Text(flat(_left(each)))), *some(each.tests)]
    parts += [_indented(Text("The JSON has the rest."))] * (len(suite.unexplained) > 10)
    for title, ids in _set_aside(suite):
        parts += ["", Text(title, "bold"), *some(ids)]
    if caveats := _caveats(suite):
        parts += ["", "Caveats:", *(_indented(Text(one_line(each, 2000))) for each in caveats)]
    commands: list[RenderableType] = []
    if suite.stopped and suite.command:
        commands += ["", "To resume:", _Unbroken(suite.command)]
    return Group(_Wrapped(Group(*parts)), *commands)


def _caveats(suite: "SuiteVerdict") -> list[str]:
    return [
        each
        for each in (suite.reason, suite.stopped, *suite.notes[:20])
        if each and one_line(each) not in headline(suite)
    ]


def markdown(suite: "SuiteVerdict", *, limit: int = 65_000) -> str:
    """At most `limit` bytes. The lists of tests shrink first, and then whole blocks go from the end."""
    for most in (200, 30, SHOWN):
        blocks = list(_blocks(suite, most))
        if len("\n\n".join(blocks).encode()) < limit:
            break
    while len("\n\n".join(blocks).encode()) >= limit:
        blocks.pop()
    return "\n\n".join(blocks) + "\n"


def _blocks(suite: "SuiteVerdict", most: int) -> Iterator[str]:
    def ids(names: Sequence[str]) -> str:
        more = [f"and {len(names) - most:,} more"] * (len(names) > most)
        return fenced(
            "\n".join([*(one_line(each, 300) for each in names[:most]), *more]), most=310 * (most + 1)
        )

    yield f"### {prose(headline(suite))}"
    if suite.bad:
        yield prose(upgrade(suite))
    rows = [
        (
            str(number),
            f"{len(each.tests):,}",
            prose(releases(each)),
            inline(change(each)),
            prose(cure(each)),
            code(each.constraint or ""),
        )
        for number, each in enumerate(suite.causes, 1)
    ]
    if rows:
        yield table(
            ("Cause", "Tests", "Releases", "Change", "Cured by a newer release", "Avoid it with"), rows
        )
    for number, cause in enumerate(suite.causes, 1):
        diffs = [
            inline(caption) + (f"\n\n{fenced(diff, 'diff', 15 * most + 300)}" if diff else "")
            for caption, diff in findings.changes(cause.finding)
        ]
        facts = "\n".join(f"- {inline(each)}" for each in _facts(cause))
        yield f"**Cause {number}**\n\n{facts}\n\n" + _fold(
            "The change and its tests", *diffs, ids(cause.tests)
        )
    if suite.unexplained:
        yield "**Unexplained**"
    for each in suite.unexplained:
        yield f"{inline(_left(each))}\n\n" + _fold("Tests", ids(each.tests))
    for title, names in _set_aside(suite):
        yield _fold(title, ids(names))
    if caveats := _caveats(suite):
        yield "**Caveats**\n\n" + "\n".join(f"- {prose(each, 1500)}" for each in caveats)
    if suite.command:
        yield _fold("To resume" if suite.stopped else "Repeat this", fenced(suite.command, "sh", 4000))
