"""`bisect run` and `bisect try`."""

import shlex
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from torchbisect.cli.flags import given
from torchbisect.engine import Control, Outcome, investigate, try_on
from torchbisect.errors import BadInput
from torchbisect.options import parse_options, with_environment
from torchbisect.profiles import Profiles
from torchbisect.render import markdown, plain, progress_display, terminal
from torchbisect.report import read_source

LARGEST_FILE = 2**20
UNWRAPPED = 10_000


def run_investigation(
    source: str, values: dict[str, Any], *, as_json: bool, as_markdown: bool, on: Sequence[str] = ()
) -> int:
    if as_json and as_markdown:
        raise BadInput("--json and --markdown cannot be used together.")
    options = parse_options(given(values))
    report = read_source(
        source, Profiles(options.profile), upstream=not with_environment(options).no_upstream
    )
    with _stop_on_signals() as stop, progress_display() as show:
        control = Control(
            stop=stop, on_progress=show, notify=_notice, files=_files_named_in(options.cmd or "")
        )
        outcome = (
            try_on(report, options, on, control, source)
            if on
            else investigate(report, options, control, source)
        )
        show(outcome.verdict)
    if on:
        _show_output(outcome, to_stderr=as_json or as_markdown)
    if as_json or as_markdown:
        click.echo(outcome.verdict.to_json() if as_json else markdown(outcome.verdict))
    else:
        # In a pipe or a file, each sentence stays on one line.
        Console(width=None if sys.stdout.isatty() else UNWRAPPED).print(terminal(outcome.verdict))
    return outcome.verdict.exit_code


def _notice(text: str) -> None:
    click.echo(plain(text), err=True)


def _show_output(outcome: Outcome, *, to_stderr: bool) -> None:
    for run in outcome.runs[-1:]:
        for text in filter(str.strip, (run.stdout, run.stderr)):
            click.echo(plain(text).rstrip("\n") + "\n", err=to_stderr)


@contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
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
    """The text files under the current folder that a command line names."""
    files = {}
    with suppress(ValueError):
        for word in shlex.split(line):
            path = Path(word.partition("::")[0].rpartition("=")[2])
            with suppress(OSError, UnicodeError):
                inside = not path.is_absolute() and ".." not in path.parts
                if inside and path.is_file() and path.stat().st_size <= LARGEST_FILE:
                    files[str(path)] = path.read_text(encoding="utf-8")
    return files
