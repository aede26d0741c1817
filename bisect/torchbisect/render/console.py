"""A verdict, and the progress toward it, in a terminal or a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.live import Live
from rich.padding import Padding
from rich.segment import Segment
from rich.spinner import Spinner
from rich.style import Style
from rich.text import Text

from torchbisect.render import findings, probes, wording
from torchbisect.render.plot import TerminalPlot
from torchbisect.render.summary import headline, known_so_far, newest_release, short, span
from torchbisect.render.text import Phrase, Span, flat, one_line, plain, shorten
from torchbisect.verdict import Download, ProbeRecord, Verdict

_COLOURS = {"good": "green", "bad": "red", "skip": "yellow"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "dim"}
_SECONDS_BETWEEN_DOWNLOAD_LINES = 15


@dataclass(frozen=True)
class _Wrapped:
    """Wrapping can bring `::` to the start of a line, where a runner would read it as a command."""

    inner: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for line in console.render_lines(self.inner, options, pad=False):
            if "".join(segment.text for segment in line).lstrip().startswith("::"):
                yield Segment(">")
            yield from line
            yield Segment.line()


@dataclass(frozen=True)
class _Unbroken:
    """A command that still runs when it is copied from a narrow terminal."""

    command: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # A backslash and a line break vanish in a shell, except between single quotes.
        width, line, quote, escaped = max(options.max_width - 4, 6), "", "", False
        for character in plain(self.command):
            if character == "\n":
                yield _Wrapped(Text(line, "bold"))
                line = ""
                continue
            if cell_len(line) >= width and not escaped:
                single = "'" * (quote == "'")
                yield _Wrapped(Text(f"{line}{single}\\", "bold"))
                # An empty pair of quotes keeps a colon from starting the line.
                line = single or (quote or "'") * 2 * (character == ":")
            line += character
            if not escaped and character in (quote or "'\""):
                quote = "" if quote else character
            escaped = not escaped and character == "\\" and quote != "'"
        yield _Wrapped(Text(line, "bold"))


def terminal(verdict: Verdict) -> RenderableType:
    parts: list[RenderableType] = [Text(headline(verdict), "bold")]
    if verdict.progress:
        parts.append(Text(one_line(wording.doing(verdict.progress))))
    if explanation := wording.explanation(verdict):
        parts.append(Text(one_line(explanation, 2000)))
    parts += [Text(one_line(each)) for each in filter(None, [newest_release(verdict)])]
    for finding, title, lines in findings.sections(verdict):
        parts += ["", Text(one_line(title), "bold")]
        if suspects := findings.suspects(finding):
            lines.append((f"{findings.suspects_title(finding)}, likeliest first:",))
            lines += [("- ", *findings.describe(finding, each)) for each in suspects[:5]]
        parts += [_indented(_styled(line)) for line in lines]
        for caption, diff in findings.changes(finding):
            parts += ["", _indented(_styled(caption))]
            for row in plain(shorten(diff, 3000)).splitlines():
                parts.append(_indented(Text(row, _DIFF_COLOURS.get(row[:1], ""))))
    if verdict.matched:
        parts += [
            "",
            "What counted as the failure:",
            _indented(Text(plain(shorten(verdict.matched, 1500)), "red")),
        ]
    if verdict.check and not verdict.progress:
        parts += [] if verdict.matched else ["", "What would have counted as the failure:"]
        parts.append(_indented(Text(one_line(verdict.check, 2000))))
        parts.append(
            _indented(Text("To change that, run an edited spec. `bisect extract --spec` prints one.", "dim"))
        )
    if strips := wording.strips(verdict):
        parts += ["", "Versions tried:"]
    for name, stretches in strips.items():
        marks = [
            Text(f"{wording.OUTCOMES[result]} {one_line(text)}", _COLOURS[result])
            for result, text in stretches
        ]
        parts.append(_indented(Text.assemble(f"{one_line(name)}: ", Text(" | ").join(marks))))
    parts.append(TerminalPlot(verdict))
    if caveats := wording.caveats(verdict):
        parts += ["", "Caveats:", *(_indented(Text(one_line(caveat, 2000))) for caveat in caveats)]
    scripts = [
        (wording.shrunk_title(verdict), verdict.shrunk),
        ("What the language model changed", verdict.model_diff),
    ]
    scripts += [("Another reading of the report", each) for each in verdict.other_specs]
    for title, text in ((f"{title}:", text) for title, text in scripts if text):
        parts += ["", title, _indented(Text(plain(shorten(text, 5000)).rstrip()))]
    edits = [f"Edits to the script: {'; '.join(verdict.edits)}."] if verdict.edits else []
    if asides := [*wording.setting(verdict), *edits]:
        parts += ["", *(Text(one_line(aside, 2000), "dim") for aside in asides)]
    return Group(_Wrapped(Group(*parts)), *_commands(verdict))


def _commands(verdict: Verdict) -> list[RenderableType]:
    commands: list[RenderableType] = []
    if shells := wording.shells(verdict):
        commands += [
            "",
            "A shell on the side that passes, and on the one that fails:",
            *map(_Unbroken, shells),
        ]
    if (flags := wording.next_step(verdict)) is not None:
        commands += ["", f"{wording.next_label(verdict)}:", _Unbroken(wording.command_with(verdict, flags))]
    return commands


def _probe_line(probe: ProbeRecord, label: str) -> Text:
    stage = f"{one_line(probe.stage)}: " if probe.stage else ""
    result = probe.result if probes.is_judged(probe) else "ran"
    reason = f"  {one_line(probe.reason, 200)}" if probe.reason and result in ("bad", "skip") else ""
    return Text.assemble(
        (f"{result:<4}", _COLOURS.get(result, "dim")),
        f"  {stage}{one_line(label)}",
        (f"  {probe.seconds:.1f}s{reason}", "dim"),
    )


def _so_far(verdict: Verdict) -> str:
    if not (clauses := known_so_far(verdict)):
        return ""
    for finding in verdict.findings:
        before, after = finding.between or span(finding) or (None, None)
        if before and after:
            verb = "broke" if finding.change == "regression" else "fixed it"
            commit = f", at {short(finding.commit)}" if finding.commit else ""
            clauses.append(f"{finding.package} {verb} between {short(before)} and {short(after)}{commit}")
    return f"So far: {'; '.join(clauses)}."


@contextmanager
def progress_display(console: Console | None = None) -> Iterator[Callable[[Verdict], None]]:
    """A line on standard error for each new run, and for each change in what is known.

    A terminal also gets a live line for what comes next, and a log gets lines for downloads in its place.
    """
    console = console or Console(stderr=True)
    spinner = Spinner("dots", Text("Starting"))
    shown, said = 0, ""
    logged: dict[str, Download] = {}

    def show(verdict: Verdict) -> None:
        nonlocal shown, said
        if len(verdict.probes) > shown:
            for probe, label in list(zip(verdict.probes, probes.labels(verdict.probes), strict=True))[shown:]:
                console.print(_probe_line(probe, label), soft_wrap=True)
            shown = len(verdict.probes)
        if not verdict.progress:
            return
        if (known := _so_far(verdict)) and known != said:
            said = known
            console.print(Text(one_line(known), "bold"), soft_wrap=True)
        spinner.update(text=Text(one_line(wording.doing(verdict.progress))))
        download = verdict.progress.download
        if download and not console.is_terminal and _is_news(download, logged.get(download.name)):
            logged[download.name] = download
            console.print(Text(one_line(wording.downloading(download))), soft_wrap=True)

    if not console.is_terminal:
        yield show
        return
    with Live(
        _Wrapped(spinner), console=console, transient=True, redirect_stdout=False, refresh_per_second=8
    ):
        yield show


def _is_news(download: Download, last: Download | None) -> bool:
    """Whether a download deserves a line in a log, after the `last` line about the same version."""
    if download.done:
        return download != last
    since = last.seconds if last and not last.done and last.seconds <= download.seconds else 0
    return download.seconds - since >= _SECONDS_BETWEEN_DOWNLOAD_LINES


def _indented(text: Text) -> Padding:
    return Padding(text, (0, 0, 0, 2), expand=False)


def _styled(line: Phrase) -> Text:
    text = Text(flat(line))
    for part in line:
        if isinstance(part, Span) and part.url:
            text.highlight_words([one_line(part.text)], Style(color="cyan", link=part.url))
    return text
