"""A verdict in GitHub's Markdown."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from torchbisect.render import findings, probes, wording
from torchbisect.render.summary import answer, headline, in_headline, known_so_far, listed, newest_release
from torchbisect.render.text import Phrase, code, fenced, inline, prose, prose_or_code
from torchbisect.verdict import Verdict

HOW_TO_CORRECT = (
    "To correct what ran or what counted as the failure, save this, edit it and give it to `bisect run`."
)
_SQUARES = {"good": "🟩", "bad": "🟥", "skip": "⬜"}


def markdown(
    verdict: Verdict,
    *,
    limit: int = 65_000,
    next_command: Callable[[Sequence[str]], str] | None = None,
    how_to_correct: str = HOW_TO_CORRECT,
) -> str:
    """At most `limit` bytes, and so characters however they are counted. Folded parts shrink first."""
    ending = []
    if (flags := wording.next_step(verdict)) is not None:
        command = next_command(flags) if next_command else wording.command_with(verdict, flags)
        ending = [f"{wording.next_label(verdict)}:\n\n{fenced(command, most=4000)}"]
    blocks = list(_open_part(verdict))
    room = limit
    while room >= 100:
        if text := _within(limit, [*blocks, *_folded_part(verdict, room, how_to_correct), *ending]):
            return text
        room = room * 2 // 3
    # Whole blocks go, since a cut could fall inside a code span and set its text free.
    for kept in range(len(blocks), 0, -1):
        if text := _within(limit, [*blocks[:kept], *ending]):
            return text
    return _within(limit, [code(headline(verdict), max(limit // 5, 1))])


def _within(limit: int, blocks: Sequence[str]) -> str:
    text = "\n\n".join(blocks) + "\n"
    return text if len(text.encode()) <= limit else ""


def heading(verdict: Verdict) -> Phrase:
    """The answer. While the search goes on, it starts with what is already certain."""
    known = "; ".join(known_so_far(verdict))
    return (f"{known[0].upper()}{known[1:]}. ", *answer(verdict)) if known else answer(verdict)


def _open_part(verdict: Verdict) -> Iterator[str]:
    yield f"### {inline(heading(verdict))}"
    if verdict.progress:
        count = len(verdict.probes)
        yield f"{count} run{'s' * (count != 1)} so far. Now at {prose(wording.doing(verdict.progress))}"
    if explanation := wording.explanation(verdict):
        yield prose(explanation, 1500)
    if verdict.missing and verdict.status == "inconclusive":
        yield f"**Missing:** {prose(listed(verdict.missing))}."
    if newest := newest_release(verdict):
        yield prose(newest)
    for finding, title, facts in findings.sections(verdict):
        # Suspects are folded away below, so they alone do not call for a title here.
        if facts or finding.changes or not in_headline(finding, verdict):
            yield f"**{prose(title)}**"
        if facts:
            yield "\n".join(f"- {inline(fact)}" for fact in facts)
        for caption, diff in findings.changes(finding):
            yield inline(caption) + (f"\n\n{fenced(diff, 'diff', 3000)}" if diff else "")
    if verdict.matched:
        yield f"What counted as the failure:\n\n{fenced(verdict.matched, most=1500)}"
    if strips := wording.strips(verdict):
        rows = [
            (
                prose(name),
                " &ensp;".join(f"{_SQUARES[result]}&nbsp;{prose(text)}" for result, text in stretches),
            )
            for name, stretches in strips.items()
        ]
        results = {mark.result for mark in verdict.tried}
        key = ", ".join(
            f"{_SQUARES[result]} {word}" for result, word in wording.OUTCOMES.items() if result in results
        )
        yield table(("Package", f"Versions tried ({key})"), rows)
    if caveats := wording.caveats(verdict):
        yield "**Caveats**\n\n" + "\n".join(f"- {prose(caveat, 1500)}" for caveat in caveats)
    if setting := wording.setting(verdict):
        yield " ".join(map(prose, setting))


def _folded_part(verdict: Verdict, room: int, how_to_correct: str) -> Iterator[str]:
    """`room` is roughly the characters that each fold may take."""
    for finding in verdict.findings:
        if suspects := findings.suspects(finding):
            shown = suspects[: min(room // 300 + 1, 20)]
            lines = [f"1. {inline(findings.describe(finding, each))}" for each in shown]
            intro = f"Guesses in {prose(finding.package)}, likeliest first. No run has proved any of them."
            yield _fold(f"{findings.suspects_title(finding)} ({len(suspects)})", intro, "\n".join(lines))
    if verdict.progress:
        return
    if verdict.spec or verdict.script:
        edits = "\n".join(f"- {prose(edit)}" for edit in verdict.edits[: room // 100 + 1])
        intro = f"Changed from the report:\n\n{edits}" if edits else ""
        script = fenced(verdict.spec or verdict.script or "", "python", room)
        yield _fold("Spec", how_to_correct, script, intro) if verdict.spec else _fold("Script", intro, script)
    if verdict.model_diff:
        yield _fold("What the language model changed", fenced(verdict.model_diff, "diff", room))
    for spec in verdict.other_specs:
        yield _fold("Another reading of the report", how_to_correct, fenced(spec, "python", room))
    if verdict.shrunk:
        title, script = wording.shrunk_title(verdict), fenced(verdict.shrunk, "python", room)
        # With no finding, the smaller script is the answer itself.
        yield _fold(title, script) if verdict.findings else f"{title}:\n\n{script}"
    if shells := wording.shells(verdict):
        yield _fold("Open a shell on either side", fenced("\n".join(shells), "sh", room))
    if verdict.environment:
        lines = [f"{name} {version}" for name, version in verdict.environment.items()]
        yield _fold("Environment", fenced("\n".join(lines), most=room))
    if verdict.probes:
        yield _fold(f"Every run ({len(verdict.probes)})", *_runs(verdict, room))
    if verdict.command:
        yield _fold("Repeat this", fenced(verdict.command, "sh", 4000))


def _runs(verdict: Verdict, room: int) -> list[str]:
    rows = []
    labelled = zip(verdict.probes, probes.labels(verdict.probes), strict=True)
    for (probe, label), alike in groupby(labelled, lambda pair: (pair[0].but(seconds=0.0), pair[1])):
        seconds = [each.seconds for each, _ in alike]
        times = f", {len(seconds)} times" if len(seconds) > 1 else ""
        judged = probes.is_judged(probe)
        result = f"{_SQUARES[probe.result]}&nbsp;{wording.OUTCOMES[probe.result]}" if judged else "ran"
        row = (
            prose(probe.stage),
            prose(label),
            result + times,
            f"{sum(seconds):.1f}",
            prose_or_code(probe.reason, 160),
        )
        rows.append((len(seconds), row))
    # The last runs are those that decided, so the first go when there is no room for all.
    kept: list[Sequence[str]] = []
    left_out = len(verdict.probes)
    for count, row in reversed(rows):
        if (room := room - sum(map(len, row))) < 0:
            break
        kept.insert(0, row)
        left_out -= count
    note = f"The first {left_out} are left out here; the JSON verdict has all." if left_out else ""
    return [note, table(("Stage", "What ran", "Result", "Seconds", "Why"), kept)]


def _fold(summary: str, *blocks: str) -> str:
    return "\n\n".join([f"<details><summary>{summary}</summary>", *filter(None, blocks), "</details>"])


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    # Cells are split before code spans are read, and parsers disagree on a bar that follows a backslash.
    def cell(text: str) -> str:
        return text.replace("\\|", "\\ |").replace("|", "\\|")

    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in (head, ["---"] * len(head), *rows))
