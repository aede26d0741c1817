"""`bisect suite`."""

import sys
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from torchbisect.cli.flags import given
from torchbisect.cli.running import UNWRAPPED, check_format, notice, stop_on_signals
from torchbisect.options import parse_options
from torchbisect.render import progress_display
from torchbisect.render.suite import markdown, terminal
from torchbisect.session.session import Control
from torchbisect.suite import explain_suite
from torchbisect.suite.reports import check_folder, write_reports


def run_suite(values: dict[str, Any], *, reports: str, as_json: bool, as_markdown: bool) -> int:
    check_format(as_json, as_markdown)
    # One full build would take longer than all the other causes together.
    options = parse_options({"compile": "files"} | given(values))
    check_folder(folder := Path(reports).expanduser())
    with stop_on_signals() as stop, progress_display() as show:
        suite = explain_suite(options, Control(stop=stop, on_progress=show, notify=notice, local=True))
    suite = write_reports(suite, folder)
    if as_json or as_markdown:
        click.echo(suite.to_json() if as_json else markdown(suite, limit=900_000))
    else:
        Console(width=None if sys.stdout.isatty() else UNWRAPPED).print(terminal(suite))
    return suite.exit_code
