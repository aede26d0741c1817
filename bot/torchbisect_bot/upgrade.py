"""A suite that an upgrade breaks, explained in the job's summary and in one comment on the pull request."""

import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rich.console import Console

from torchbisect.core.errors import BadInput
from torchbisect.engine import Control
from torchbisect.options import parse_options
from torchbisect.render import progress_display
from torchbisect.render.suite import headline, markdown
from torchbisect.suite import SuiteVerdict, explain_suite
from torchbisect.suite.reports import write_reports
from torchbisect_bot import log
from torchbisect_bot.hub import Comment, Hub, Refused
from torchbisect_bot.keys import without_dashes
from torchbisect_bot.outputs import Outputs
from torchbisect_bot.project import option_values
from torchbisect_bot.settings import Settings
from torchbisect_bot.upgrade_pull import PullRequest, changed_locks, read_pull_request

MARK = "<!-- torchbisect:suite -->"
LONGEST_COMMENT = 60_000


def explain_upgrade(
    settings: Settings, outputs: Outputs, signalled: threading.Event, deadline: float
) -> None:
    pull, values = read_pull_request(settings), option_values(settings)
    if pull and pull.is_from_a_fork and values["sandbox"] != "docker":
        raise BadInput("A pull request from a fork runs only in containers: leave out the input sandbox.")
    with ExitStack() as held:
        if pull and not any(map(values.get, ("good", "bad", "good_lock"))):
            values |= changed_locks(pull, Path(values["project"]), values.get("bad_lock"), held)
            # The base's lock file is a copy, which a reader of the comment does not have.
            suite = _explain(values, signalled, deadline)
            suite = suite.but(
                command=suite.command and suite.command.replace(str(values["good_lock"]), "BASE_LOCK")
            )
        else:
            suite = _explain(values, signalled, deadline)
    _record(suite, settings, outputs)
    if pull and pull.is_from_a_fork:
        log.say("A fork's token cannot comment, so the answer is only in the job's summary.")
    elif pull:
        outputs.values["issue"] = str(pull.number)
        _comment(suite, pull, settings, outputs, signalled)


def _explain(values: dict[str, Any], signalled: threading.Event, deadline: float) -> SuiteVerdict:
    try:
        options, left = parse_options(values), max(deadline - time.monotonic(), 1.0)
        options = options.but(budget=min(options.budget or left, left))
        # Some runners give a step a terminal, and a spinner would fill their log.
        with progress_display(Console(stderr=True, force_terminal=False)) as show:
            return explain_suite(options, Control(stop=signalled, on_progress=show, notify=log.say))
    except BadInput as problem:
        raise BadInput(without_dashes(str(problem))) from None


def _record(suite: SuiteVerdict, settings: Settings, outputs: Outputs) -> None:
    """Before anything is posted, so that the answer survives GitHub's refusing it."""
    folder = settings.results_dir
    suite = write_reports(SuiteVerdict.model_validate_json(settings.scrub(suite.to_json())), folder)
    page = markdown(suite, limit=900_000)
    outputs.values |= {
        "status": suite.status,
        "headline": headline(suite),
        "commit": next((each.finding.commit for each in suite.causes if each.finding.commit), ""),
        "stopped": str(bool(suite.stopped)).lower(),
        "verdict": str(folder / "suite.json"),
        "results-dir": str(folder),
    }
    outputs.write(folder / "suite.json", suite.to_json() + "\n")
    outputs.write(folder / "suite.md", page)
    outputs.summarise(page)
    log.say(headline(suite))


def _comment(
    suite: SuiteVerdict, pull: PullRequest, settings: Settings, outputs: Outputs, signalled: threading.Event
) -> None:
    hub = Hub(settings, pull.number, signalled)
    reports = " The job's artifact has a report to file upstream for each cause." * bool(suite.causes)
    link = f" [Job log]({settings.run_url})" * bool(settings.run_url)
    footer = f"<sub>As of {pull.head.sha}.{reports}{link}</sub>"
    body = settings.scrub("\n\n".join([markdown(suite, limit=LONGEST_COMMENT), footer, MARK]))

    def ours() -> Comment | None:
        own = (each for each in hub.comments() if each.author.login.lower() == hub.login.lower())
        return next((each for each in own if (each.body or "").rstrip().endswith(MARK)), None)

    try:
        if comment := ours():
            # A job is cancelled when a newer push has started another, whose answer must stay.
            if comment.body != body and not signalled.is_set():
                hub.edit(comment.id, body)
        elif (suite.causes or suite.unexplained) and not signalled.is_set():
            comment = hub.post(body, ours)
    except Refused:
        log.warn(
            "The answer is only in the job's summary. For a comment, give the job `pull-requests: write`."
        )
        return
    outputs.values["comment-url"] = comment.html_url if comment else ""
