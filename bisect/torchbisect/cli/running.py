"""The commands that run one report."""

import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import click
from rich.console import Console

from torchbisect.cli.reading import read_source_and_flags
from torchbisect.core.errors import BadInput
from torchbisect.core.masking import HIDDEN, mask
from torchbisect.engine import Control, Outcome, investigate, shell_on, shrink, try_on, verify
from torchbisect.options import Options
from torchbisect.render import markdown, plain, progress_display, terminal, wording
from torchbisect.render.plot import svg
from torchbisect.render.text import one_line
from torchbisect.verdict import Verdict

LARGEST_FILE = 2**20
UNWRAPPED = 10_000


def run_investigation(
    source: str,
    values: dict[str, Any],
    *,
    as_json: bool,
    as_markdown: bool,
    on: Sequence[str] = (),
    fix: str = "",
    plot: TextIO | None = None,
) -> int:
    check_format(as_json, as_markdown)
    report, options = read_source_and_flags(source, values)
    with _attended(options) as (control, show):
        if on:
            outcome = try_on(report, options, on, control, source)
        elif fix:
            outcome = verify(report, options, _as_fix(fix), control, source)
        else:
            outcome = investigate(report, options, control, source)
        show(outcome.verdict)
    if on:
        _show_output(outcome, to_stderr=as_json or as_markdown)
    _print(outcome.verdict, as_json=as_json, as_markdown=as_markdown)
    if plot and (image := svg(outcome.verdict)):
        plot.write(image)
    elif plot:
        notice("No picture was written, as no number was compared between versions.")
    return outcome.verdict.exit_code


def run_shrink(source: str, values: dict[str, Any], *, as_json: bool) -> int:
    report, options = read_source_and_flags(source, values)
    with _attended(options) as (control, show):
        show(verdict := shrink(report, options, control, source).verdict)
    if as_json:
        click.echo(verdict.to_json())
    elif verdict.shrunk:
        for line in (
            f"{wording.shrunk_title(verdict)}: {one_line(verdict.matched or '')}",
            *wording.caveats(verdict),
        ):
            notice(line)
        if HIDDEN in verdict.shrunk:
            notice(f"Where {HIDDEN} stands for a secret, put the real value back before you run it.")
        click.echo(plain(verdict.shrunk) if sys.stdout.isatty() else verdict.shrunk, nl=False)
    else:
        _print(verdict, file=sys.stderr)
    return 0 if verdict.shrunk else 1


def run_shell(source: str, values: dict[str, Any], on: Sequence[str]) -> int:
    report, options = read_source_and_flags(source, values)
    statuses = []
    with ExitStack() as attending:
        control, _ = attending.enter_context(_attended(options))

        def attend(command: Sequence[str], open_shell: Callable[[], int]) -> None:
            attending.close()
            line = command[-1] if command[0] == "sh" else shlex.join(command)
            notice(f"The repro is `{line}`. Nothing that you change here is kept, and `exit` leaves.")
            statuses.append(open_shell())

        verdict = shell_on(report, options, on, control, source, attend).verdict
    if not statuses:
        _print(verdict, file=sys.stderr)
    return statuses[0] if statuses else 1


def check_format(as_json: bool, as_markdown: bool) -> None:
    if as_json and as_markdown:
        raise BadInput("--json and --markdown cannot be used together.")


@contextmanager
def _attended(options: Options) -> Iterator[tuple[Control, Callable[[Verdict], None]]]:
    files = {} if options.project else _files_named_in(options.cmd or "")
    with stop_on_signals() as stop, progress_display() as show:
        yield Control(stop=stop, on_progress=show, notify=notice, files=files, local=True), show


def _as_fix(text: str) -> str | Path:
    """A branch may share its name with a folder, so only a clone's own folder is taken for a path."""
    is_path = text.startswith((".", "/", "~")) or os.path.exists(os.path.join(text, ".git"))
    return Path(text) if is_path else text


def _print(
    verdict: Verdict, *, as_json: bool = False, as_markdown: bool = False, file: TextIO | None = None
) -> None:
    if as_json or as_markdown:
        click.echo(verdict.to_json() if as_json else markdown(verdict))
    else:
        # In a pipe or a file, each sentence stays on one line.
        Console(file=file, width=None if (file or sys.stdout).isatty() else UNWRAPPED).print(
            terminal(verdict)
        )


def notice(text: str) -> None:
    click.echo(plain(mask(text)), err=True)


def _show_output(outcome: Outcome, *, to_stderr: bool) -> None:
    for run in outcome.runs[-1:]:
        for text in filter(str.strip, (run.stdout, run.stderr)):
            click.echo(plain(text).rstrip("\n") + "\n", err=to_stderr)


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """The first signal ends with the verdict so far. A second Ctrl-C does not wait for it."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _files_named_in(line: str) -> dict[str, str]:
    """The text files under the current folder that a command line names. The engine takes all others itself."""
    files = {}
    with suppress(ValueError):
        for word in shlex.split(line):
            path = Path(word.partition("::")[0].rpartition("=")[2])
            with suppress(OSError, UnicodeError):
                inside = not path.is_absolute() and ".." not in path.parts
                if inside and path.is_file() and path.stat().st_size <= LARGEST_FILE:
                    files[str(path)] = path.read_text(encoding="utf-8")
    return files
