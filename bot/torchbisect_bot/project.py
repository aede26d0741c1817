"""A project's own failing test, bisected for the workflow that ran it. GitHub's API is not used."""

import threading
import time
from pathlib import Path
from typing import Any

from torchbisect.core.errors import BadInput
from torchbisect.engine import investigate
from torchbisect.options import parse_options
from torchbisect.render import headline
from torchbisect.report import Report
from torchbisect_bot import log
from torchbisect_bot.commands import Written, parse_command
from torchbisect_bot.config import DEFAULT_PATH, parse_config
from torchbisect_bot.keys import read_request, values_of, without_dashes
from torchbisect_bot.outputs import Outputs
from torchbisect_bot.settings import Settings
from torchbisect_bot.supervisor import Supervisor


def option_values(settings: Settings) -> dict[str, Any]:
    """All of them come from the workflow and its checkout, so the limits on commands do not apply."""
    if "cmd" not in settings.test:
        raise BadInput("The inputs project, data, good-lock, bad-lock and suite need the input cmd.")
    command = parse_command(Written(line=" ".join(settings.arguments.split("\n"))))
    if command.verb != "run":
        raise BadInput(
            f"With the input cmd, arguments takes only keys such as good=2.8, and not {command.verb}."
        )
    path = Path(settings.config or DEFAULT_PATH)
    config = parse_config(path.read_bytes() if path.is_file() else b"", str(path))
    values = {"project": ".", "compile": "files"} | values_of(read_request(command)) | settings.test
    return values | settings.engine | config.download_options


def bisect_test(settings: Settings, outputs: Outputs, signalled: threading.Event, deadline: float) -> None:
    values = option_values(settings)
    supervisor = Supervisor(signalled, deadline, ())
    try:
        options = parse_options(values)
        left = max(deadline - time.monotonic(), 1.0)
        options = options.but(budget=min(options.budget or left, left))
        outcome = supervisor.run(lambda control: investigate(Report(), options, control), lambda: None, left)
    except BadInput as problem:
        raise BadInput(without_dashes(str(problem))) from None
    outputs.record(outcome)
    log.say(headline(outcome.verdict))
