"""`bisect-bot`: handles the one event that started an Actions job."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from torchbisect.core.errors import BadInput, BisectError
from torchbisect.core.github_token import withhold_token
from torchbisect.core.masking import hiding, mask
from torchbisect.render.text import prose
from torchbisect_bot import log, replies
from torchbisect_bot.config import DEFAULT_PATH, Config, parse_config
from torchbisect_bot.events import Ignored, read_trigger
from torchbisect_bot.handlers import on_command, on_issue
from torchbisect_bot.hidden import secrets_in
from torchbisect_bot.hub import Gone, Hub
from torchbisect_bot.investigation import Job
from torchbisect_bot.outputs import Outputs
from torchbisect_bot.project import bisect_test
from torchbisect_bot.settings import Settings, read_settings
from torchbisect_bot.supervisor import let_engine_finish
from torchbisect_bot.thread import Voice
from torchbisect_bot.upgrade import explain_upgrade

USAGE = """\
Usage: bisect-bot

Answers the GitHub event that started an Actions job. It takes no arguments: it reads the job's
GITHUB_* variables, GITHUB_TOKEN included, and the Action's inputs as BISECT_BOT_*. See docs/bot.md."""


def main() -> None:
    if sys.argv[1:]:
        wanted = sys.argv[1] in ("-h", "--help")
        print(USAGE, file=sys.stdout if wanted else sys.stderr)
        sys.exit(0 if wanted else 2)
    environ = dict(os.environ)
    withhold_token()
    signalled = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # Setting an event takes a lock, which the interrupted code may be holding.
        signal.signal(number, lambda *_: threading.Thread(target=signalled.set).start())
    code = run(environ, signalled)
    let_engine_finish()
    sys.exit(code)


def run(environ: Mapping[str, str], signalled: threading.Event) -> int:
    """0 when the event was dealt with, whatever the verdict; 1 after a fault; 2 for a wrong set-up."""
    try:
        settings = read_settings(environ)
    except BadInput as problem:
        log.error(str(problem))
        _report_failure(environ, problem, signalled)
        return 2
    outputs, held = Outputs(settings), ExitStack()
    held.enter_context(
        hiding(secrets_in(settings.arguments, settings.test.get("cmd", ""), f"TOKEN={settings.token}"))
    )
    try:
        _handle(settings, outputs, signalled, held)
    except (Ignored, Gone) as reason:
        log.say(str(reason))
        outputs.summarise(prose(mask(str(reason))))
    except Exception as problem:
        if not isinstance(problem, BisectError):
            log.say(traceback.format_exc())
        log.error(str(problem))
        outputs.summarise(prose(mask(str(problem))))
        if not outputs.values["verdict"]:
            outputs.values["status"] = "error"
        if not outputs.values["comment-url"]:
            _report_failure(environ, problem, signalled)
        return 2 if isinstance(problem, BadInput) else 1
    finally:
        outputs.publish()
        held.close()
    return 0


def _handle(settings: Settings, outputs: Outputs, signalled: threading.Event, held: ExitStack) -> None:
    deadline = time.monotonic() + settings.time_limit
    if settings.suite:
        explain_upgrade(settings, outputs, signalled, deadline)
        return
    if settings.test:
        bisect_test(settings, outputs, signalled, deadline)
        return
    trigger = read_trigger(settings)
    held.enter_context(hiding(secrets_in(trigger.written.line)))
    outputs.values["issue"] = str(trigger.number)
    hub = Hub(settings, trigger.number, signalled)
    try:
        issue = hub.issue()
    except Gone:
        if trigger.kind == "dispatch":
            raise BadInput(f"{settings.repository} has no issue {trigger.number}.") from None
        raise
    if issue.pull_request is not None:
        raise Ignored("Pull requests are not bisected.")
    try:
        config, problem = _read_config(settings, hub), None
    except BadInput as wrong:
        config, problem = Config(), wrong
    job = Job(settings, trigger, config, hub, outputs, signalled, deadline)
    if trigger.kind in ("comment", "dispatch"):
        on_command(job, issue, problem)
    elif problem:
        raise problem
    else:
        on_issue(job, issue)


def _report_failure(environ: Mapping[str, str], problem: Exception, signalled: threading.Event) -> None:
    """The last try at answering a command. It does without the inputs, which may be what is wrong."""
    needed = ("BISECT_BOT_LOGIN", "BISECT_BOT_ISSUE")
    # Under another name an input is not checked, but a password in it is still masked.
    inputs = {
        name: value
        for name, value in environ.items()
        if name.startswith("BISECT_BOT_") and name not in needed
    }
    masked = {f"BISECT_UNUSED_{name}": value for name, value in inputs.items()}
    # The log already has the first failure, which is the one to mend.
    with suppress(BisectError, Ignored):
        settings = read_settings({**environ, **dict.fromkeys(inputs, ""), **masked})
        trigger = read_trigger(settings)
        if trigger.kind in ("comment", "dispatch"):
            hub = Hub(settings, trigger.number, signalled, patient=False)
            text = f"{replies.failure(problem)}\n\n{replies.footer(None, settings.run_url)}"
            Voice(hub, trigger.key, settings.scrub).report_failure(text)


def _read_config(settings: Settings, hub: Hub) -> Config:
    """From the default branch, unless the workflow names a file of the runner's or has checked one out.

    The configuration grants roles, so a workspace that an earlier job may have filled does not count.
    """
    name = settings.config or DEFAULT_PATH
    local = settings.workspace / name if settings.workspace else Path(name)
    content = local.read_bytes() if local.is_absolute() and local.is_file() else hub.file(name)
    if content is None and name != DEFAULT_PATH:
        raise BadInput(
            f"The configuration {name} is neither on the default branch nor a file's absolute path."
        )
    return parse_config(content or b"", name)
