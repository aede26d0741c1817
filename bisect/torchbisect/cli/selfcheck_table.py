"""The table of `bisect doctor --full`, as Markdown to paste into a bug report."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path

import click

from torchbisect import __version__
from torchbisect.catalog.settings import general_index
from torchbisect.cli.running import notice, stop_on_signals
from torchbisect.cli.selfcheck import Row, SelfCheck
from torchbisect.core.errors import BadInput
from torchbisect.core.masking import hiding, mask
from torchbisect.core.values import Hardware
from torchbisect.engine import Control
from torchbisect.environments.installed import python_of
from torchbisect.options import Options, is_installed, secrets_of
from torchbisect.render import progress_display
from torchbisect.render.comment import table
from torchbisect.render.text import prose
from torchbisect.sandbox.machine import this_machine


def show_self_check(options: Options, on: str | None) -> int:
    if on is not None:
        if not is_installed(on):
            raise BadInput(f"--on cannot be {on!r} here: give installed, or installed=PYTHON.")
        python_of(on)
    machine, rows = this_machine(), []
    with hiding(secrets_of(options, general_index(options))):
        with stop_on_signals() as stop, progress_display() as show:
            check = SelfCheck(options, machine, Control(stop=stop, on_progress=show, local=True))
            for row in check.installed(on) if on else check.everything():
                notice(f"{row.name}: {row.result}")
                rows.append(row)
        click.echo(_table(machine, rows))
    return 1 if stop.is_set() or any(row.result == "FAIL" for row in rows) else 0


def _table(machine: Hardware, rows: Sequence[Row]) -> str:
    about = [f"torchbisect {__version__}", f"Python {platform.python_version()}"]
    about += filter(None, (machine.os, machine.architecture, machine.cpu))
    about += [f"compute capability {machine.compute_capability}"] * bool(machine.compute_capability)
    cells = [
        (row.name, row.result, "" if row.seconds is None else f"{row.seconds:.0f} s", _cell(row.detail))
        for row in rows
    ]
    return f"{_cell(', '.join(about))}\n\n{table(('Check', 'Result', 'Time', 'Detail'), cells)}"


def _cell(text: str) -> str:
    # The table is meant to be published, and the home folder holds the user's name.
    return prose(re.sub(rf"(?<![\w/]){re.escape(str(Path.home()))}(?=/)", "~", mask(text)), 1200)
