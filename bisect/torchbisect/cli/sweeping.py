"""`bisect sweep`."""

import sys
from collections.abc import Sequence
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from torchbisect.catalog.settings import general_index
from torchbisect.cli.flags import given
from torchbisect.cli.running import UNWRAPPED, check_format, notice, stop_on_signals
from torchbisect.core.errors import BadInput
from torchbisect.core.masking import hiding, masked
from torchbisect.core.probe import Candidate
from torchbisect.options import parse_duration, parse_options, secrets_of, with_environment
from torchbisect.profiles import Profiles
from torchbisect.render.table import markdown_table, terminal_table
from torchbisect.render.text import one_line
from torchbisect.session.session import Control
from torchbisect.sweep import SECONDS_EACH, Row, sweep
from torchbisect.sweep.sources import comment_on_fixed, is_repository, read_reports, sources_in


def run_sweep(
    place: str,
    values: dict[str, Any],
    *,
    labels: Sequence[str],
    each: str | None,
    comments: int,
    as_json: bool,
    as_markdown: bool,
) -> int:
    check_format(as_json, as_markdown)
    if (labels or comments) and not is_repository(place):
        raise BadInput("--label and --comment are for OWNER/REPO, and not for a folder.")
    # One full build would take longer than all the rest.
    options, seconds = parse_options({"compile": "files"} | given(values)), _seconds(each)
    upstream = not with_environment(options).no_upstream
    sources = sources_in(place, labels, notice, upstream=upstream)
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("reading", total=len(sources))
        reports = dict(read_reports(sources, Profiles(options.profile), upstream=upstream))

        def on_batch(candidate: Candidate, count: int) -> None:
            names = " + ".join(f"{source.package} {source.version}" for source in candidate.sources)
            bar.update(task, description=one_line(f"{count} on {names}"))

        def on_row(row: Row) -> None:
            row = masked(row)
            bar.advance(task)
            done = f"{bar.tasks[0].completed:g}/{len(sources)}"
            console.print(
                f"{done} {row.state}: {one_line(row.source)}", markup=False, highlight=False, soft_wrap=True
            )
            if as_json:
                click.echo(row.model_dump_json(by_alias=True))

        with stop_on_signals() as stop, hiding(secrets_of(options, general_index(options))):
            control = Control(stop=stop, notify=notice, local=True)
            rows = masked(sweep(reports, options, control, on_row, seconds_each=seconds, on_batch=on_batch))
    if as_markdown:
        click.echo(markdown_table(rows))
    else:
        shown = sys.stderr if as_json else sys.stdout
        Console(file=shown, width=None if shown.isatty() else UNWRAPPED).print(terminal_table(rows))
    if comments and not stop.is_set():
        comment_on_fixed(rows, comments, notice, upstream=upstream)
    if is_unfinished := any(row.verdict.stopped for row in rows):
        notice(
            "Some reports were cut short. The same command resumes them, and --each gives each one longer."
        )
    return int(is_unfinished)


def _seconds(text: str | None) -> float:
    try:
        return float(str(parse_duration(text))) if text else SECONDS_EACH
    except ValueError as error:
        raise BadInput(f"--each cannot be {text!r}: {error}.") from None
