"""What each kind of trigger leads to: whether to run, and whether to speak."""

import traceback
from collections.abc import Sequence
from functools import partial

from torchbisect.core.errors import BadInput, BisectError, Fault
from torchbisect.core.masking import hiding
from torchbisect.core.values import digest
from torchbisect.engine import Outcome
from torchbisect.options import Options
from torchbisect.profiles import Profiles
from torchbisect.report.model import NO_SCRIPT, Report
from torchbisect.verdict import Verdict
from torchbisect_bot import log, replies
from torchbisect_bot.access import claim_run, may_command
from torchbisect_bot.commands import Command, parse_command
from torchbisect_bot.drafts import find_draft
from torchbisect_bot.events import Ignored
from torchbisect_bot.hidden import revealed, revealed_script, secrets_in, secrets_in_script
from torchbisect_bot.hub import Comment, Issue
from torchbisect_bot.investigation import Investigation, Job
from torchbisect_bot.keys import Request, options_for, read_request, without_dashes
from torchbisect_bot.outputs import needs_gpu
from torchbisect_bot.state import Own, State, own_comments
from torchbisect_bot.thread import notes_on_thread, read_report


def on_command(job: Job, issue: Issue, config_problem: BadInput | None) -> None:
    """A `/bisect` comment or a dispatch, which always gets an answer."""
    trigger, policy = job.trigger, job.config.commands
    if trigger.kind == "comment" and not job.config.triggers.commands:
        raise Ignored("Commands are switched off (triggers.commands).")
    comments = job.hub.comments()
    own = own_comments(comments, job.hub.login)
    _refuse_repeat(job, own)
    # Only someone with write access can dispatch a workflow.
    allowed = trigger.kind == "dispatch" or may_command(job.hub, trigger.sender, policy)
    if trigger.comment:
        try:
            job.hub.react_to_comment(trigger.comment, "eyes" if allowed else "confused")
        except Fault as fault:
            log.warn(f"The reaction could not be added. {fault}")
    if not allowed:
        _reply(job, "refused", f"`/bisect` needs the {policy.role} role or higher in this repository.")
        return
    if config_problem:
        _reply(job, "error", replies.problem(str(config_problem)))
        raise config_problem
    try:
        command = parse_command(trigger.written)
        if command.verb in ("help", "cancel"):
            text = replies.help_text(job.config) if command.verb == "help" else _cancelled(job, own)
            _reply(job, "answered", text)
            return
        if command.verb == "post":
            _post_draft(job, command, own)
            return
        request = _resumed(command, own, comments) if command.verb == "resume" else read_request(command)
        options = options_for(request, job.config, job.settings.engine, automatic=False)
    except BadInput as problem:
        _reply(job, "refused", replies.problem(str(problem)))
        return
    report = read_report(issue, comments, job.hub.login, Profiles(options.profile))
    # A resumed request has secrets that this command does not.
    with hiding(secrets_in(request.line)), hiding(secrets_in_script(request.script)):
        _run_and_answer(job, issue, request, report, options, comments)


def on_issue(job: Job, issue: Issue) -> None:
    """A new issue, an edit or a label."""
    trigger, config = job.trigger, job.config
    if issue.locked:
        raise Ignored("The issue is locked.")
    if trigger.kind == "labeled":
        if trigger.label.casefold() not in (name.casefold() for name in config.triggers.labels):
            raise Ignored("This label is not one of triggers.labels.")
        if may_command(job.hub, trigger.sender, config.commands):
            _on_label(job, issue)
            return
        # An issue form applies labels in its author's name, whoever that is.
        if config.triggers.opened:
            raise Ignored("The label came with the new issue, which has a run of its own.")
    elif not getattr(config.triggers, trigger.kind):
        raise Ignored(f"This trigger is switched off (triggers.{trigger.kind}).")
    if issue.state != "open" or {label.name for label in issue.labels} & set(config.automatic.skip_labels):
        raise Ignored("The issue is closed, or has one of automatic.skip-labels.")
    _run_unasked(job, issue)


def _on_label(job: Job, issue: Issue) -> None:
    comments = job.hub.comments()
    options = options_for(Request(), job.config, job.settings.engine, automatic=False)
    report = read_report(issue, comments, job.hub.login, Profiles(options.profile))
    job = job.keyed(f"label-{_fingerprint(report)}")
    _refuse_repeat(job, own_comments(comments, job.hub.login))
    _refuse_known(own_comments(comments, job.hub.login), report)
    _run_and_answer(job, issue, Request(), report, options, comments)


def _run_unasked(job: Job, issue: Issue) -> None:
    trigger, comments = job.trigger, job.hub.comments()
    # A job that was killed leaves its progress comment, which its rerun takes up.
    own = [
        each
        for each in own_comments(comments, job.hub.login)
        if (each.kind, each.key) != ("progress", trigger.key)
    ]
    asks = [each for each in own if each.state and each.state.asks and trigger.kind == "edited"]
    if any(_ran(each) or each.key == trigger.key for each in own if each not in asks):
        raise Ignored("The bot has already run on this issue; /bisect runs it again.")
    options = options_for(Request(), job.config, job.settings.engine, automatic=True)
    profiles = Profiles(options.profile)
    report = read_report(issue, comments, job.hub.login, profiles)
    if trigger.kind == "edited":
        earlier = read_report(issue.but(body=trigger.earlier_body), comments, job.hub.login, profiles)
        if _what_counts(earlier) == _what_counts(report):
            raise Ignored("The edit changed neither the script, the failure nor the versions.")
    if asks:
        job = job.keyed(f"edit-{_what_counts(report)}")
        _refuse_repeat(job, own)
    investigation = _investigation(job, issue, Request(), report, options, comments)
    # A new answer takes the place of a question that the bot put by itself.
    questions = [each.comment for each in asks if each.key.startswith(("automatic", "edit-"))]
    can_ask_model = options.model and report.symptom.kind != "none"
    if report.repros or report.links or report.corrections or report.other_scripts or can_ask_model:
        mark = claim_run(job.hub, issue, job.config.automatic, again=trigger.kind == "edited")
        try:
            _answer_if_worth_it(job, investigation, report, mark)
        finally:
            investigation.withdraw()
        for question in questions if job.outputs.values["comment-url"] else ():
            job.hub.delete(question.id)
    else:
        _ask_if_worth_it(job, investigation, report, next(iter(questions), None))


def _ask_if_worth_it(
    job: Job, investigation: Investigation, report: Report, question: Comment | None
) -> None:
    """An earlier question is edited, as a new comment would notify all who watch the issue."""
    verdict = Verdict(status="no-repro", missing=report.missing)
    job.outputs.record_verdict(verdict)
    log.say("The issue holds nothing to run.")
    if _names_one_thing(verdict) and job.config.automatic.per_day:
        investigation.conclude(Outcome(verdict=verdict, entries=(), runs=()), question)
    investigation.label(verdict)


def _names_one_thing(verdict: Verdict) -> bool:
    """Most issues have no script and need none, so only one that nearly has a repro is asked for the rest."""
    return bool(verdict.missing) and verdict.missing != (NO_SCRIPT,)


def _post_draft(job: Job, command: Command, own: Sequence[Own]) -> None:
    if command.words[1:] or not all(each.isascii() and each.isdigit() for each in command.words):
        raise BadInput("`/bisect post` takes only the number of a run, which its summary gives.")
    if not job.config.draft:
        raise BadInput(
            "There is nothing to post: verdicts are posted at once, unless `draft` is set in the configuration."
        )
    run, draft = find_draft(job.hub, job.trigger.number, "".join(command.words))
    if any(each.key == f"draft-{run}" for each in own):
        raise BadInput("That draft has been posted already.")
    job, request = job.keyed(f"draft-{run}"), draft.state.request or Request()
    footer = partial(replies.footer, request, draft.run_url)
    job.outputs.values["status"] = "answered"
    job.answer(
        job.verdict_comment(draft.verdict, draft.state, footer, replies.disclosure(job.trigger.sender))
    )
    if request.verb == "run":
        job.label(draft.verdict)


def _answer_if_worth_it(job: Job, investigation: Investigation, report: Report, mark: int | None) -> None:
    try:
        outcome = investigation.run()
    except BadInput as problem:
        raise Ignored(f"Nothing was run. {problem}") from None
    verdict = outcome.verdict
    if job.settings.hand_over and needs_gpu(verdict):
        investigation.hand_over()
        if mark and job.trigger.kind == "edited":
            # The GPU job claims this run anew.
            job.hub.unreact(mark)
        return
    # Code that runs well is news only when the report said that it fails.
    contradicted = verdict.status == "not-reproduced" and report.symptom.kind != "none"
    if verdict.reproduced or verdict.findings or contradicted or _names_one_thing(verdict):
        _refuse_known(job.voice.own(), report)
        investigation.conclude(outcome)
    else:
        log.say("Nothing was learnt that is worth a comment.")
    investigation.label(verdict)


def _run_and_answer(
    job: Job, issue: Issue, request: Request, report: Report, options: Options, comments: Sequence[Comment]
) -> None:
    investigation = _investigation(job, issue, request, report, options, comments)
    try:
        outcome = investigation.run()
        if job.settings.hand_over and needs_gpu(outcome.verdict):
            investigation.hand_over()
            return
        if job.trigger.kind == "labeled":
            # The run for a new issue that came with the label may have finished meanwhile.
            _refuse_known(job.voice.own(), report)
        investigation.conclude(outcome)
    except Ignored:
        investigation.withdraw()
        raise
    except BadInput as problem:
        _reply(job, "refused", replies.problem(without_dashes(str(problem))), investigation.state)
        return
    except Exception as problem:
        if not isinstance(problem, BisectError):
            log.say(traceback.format_exc())
        text = f"{replies.failure(problem)}\n\nTo try again:\n\n```text\n/bisect resume\n```"
        _reply(job, "error", text, investigation.state)
        raise Fault(str(problem) if isinstance(problem, BisectError) else "The bot failed.") from None
    investigation.label(outcome.verdict)


def _investigation(
    job: Job, issue: Issue, request: Request, report: Report, options: Options, comments: Sequence[Comment]
) -> Investigation:
    states = [each.state for each in own_comments(comments, job.hub.login) if each.state]
    entries = dict.fromkeys(entry for state in states[-10:] for entry in state.entries if not options.fresh)
    fingerprint = _fingerprint(report) if request == Request() else ""
    state = State(request=request, report=fingerprint, entries=tuple(entries))
    last_seen = job.trigger.comment or max((comment.id for comment in comments), default=0)
    return Investigation(
        job, state, report, options, last_seen, notes_on_thread(issue, comments, job.hub.login)
    )


def _reply(job: Job, status: str, text: str, state: State | None = None) -> None:
    job.outputs.values["status"] = status
    job.outputs.summarise(text)
    footer = replies.footer(state.request if state else None, job.settings.run_url)
    job.answer(replies.note("answer", job.trigger.key, f"{text}\n\n{footer}", state))


def _resumed(command: Command, own: Sequence[Own], comments: Sequence[Comment]) -> Request:
    earlier = [each.state for each in own if _ran(each) or each.state is None]
    # A `try` in between does not displace the search that was stopped.
    searches = [state for state in earlier if not (state and state.request and state.request.verb == "try")]
    if not earlier:
        raise BadInput("There is no run to resume on this issue: start one with `/bisect`.")
    state = (searches or earlier)[-1]
    if not state or not state.request:
        raise BadInput(
            "The saved state is damaged or from another version of the bot: start anew with `/bisect`."
        )
    changes = read_request(command)
    request = state.request.changed(changes.keys, changes.script)
    script = changes.script or revealed_script(request.script, own, comments)
    return revealed(request, changes.keys, own, comments).but(script=script)


def _cancelled(job: Job, own: Sequence[Own]) -> str:
    if any(each.kind == "progress" for each in own):
        return "Stopping. The run will post what it has found so far."
    # The run may have seen the command while this job was still in the queue.
    if job.trigger.comment and any(_ran(each) and each.comment.id > job.trigger.comment for each in own):
        return "The run has ended, and has posted what it found."
    return "No `/bisect` is in progress here. A run that started by itself, if there is one, will stop."


def _refuse_repeat(job: Job, own: Sequence[Own]) -> None:
    for each in own:
        if (each.kind, each.key) == ("answer", job.trigger.key):
            job.outputs.values["comment-url"] = each.comment.html_url
            # The job that answered may have been killed before it could tidy up.
            job.voice.tidy()
            raise Ignored("This event already has its answer.")


def _refuse_known(own: Sequence[Own], report: Report) -> None:
    if any(each.state and each.state.finished and each.state.report == _fingerprint(report) for each in own):
        raise Ignored("This script already has its verdict; /bisect runs it again.")


def _ran(own: Own) -> bool:
    return bool(own.state and own.state.request)


def _what_counts(report: Report) -> str:
    """All that an edit can change of a try."""
    symptom = report.symptom.but(complaint="", names=(), has_other_trouble=False)
    return digest(_fingerprint(report), symptom if report.repros else report.missing, report.bad, report.good)


def _fingerprint(report: Report) -> str:
    return digest([repro.script for repro in report.repros], report.links)
