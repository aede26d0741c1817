"""One investigation on one issue: its progress comment, its verdict, and its labels."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from torchbisect.core.errors import BadInput, Fault
from torchbisect.core.probe import SCRIPT
from torchbisect.engine import Control, Outcome, investigate, shrink, try_on, verify
from torchbisect.options import Options, with_environment
from torchbisect.profiles import Profiles
from torchbisect.render import headline
from torchbisect.render.comment import heading
from torchbisect.render.text import flat
from torchbisect.report import follow_links, with_script
from torchbisect.report.model import Report
from torchbisect.verdict import Verdict
from torchbisect_bot import log, replies
from torchbisect_bot.access import may_command
from torchbisect_bot.commands import find_command, parse_command
from torchbisect_bot.config import Config, Labels
from torchbisect_bot.drafts import Draft
from torchbisect_bot.events import Trigger
from torchbisect_bot.hidden import concealed
from torchbisect_bot.hub import Comment, Gone, Hub
from torchbisect_bot.keys import Request, within_limits
from torchbisect_bot.notes import Notes, with_notes
from torchbisect_bot.outputs import Outputs, needs_gpu
from torchbisect_bot.progress import ProgressComment
from torchbisect_bot.settings import Settings
from torchbisect_bot.state import State
from torchbisect_bot.supervisor import Supervisor
from torchbisect_bot.thread import Voice

# How often the latest verdict is looked at, which takes no request.
LOOK_SECONDS = 0.25


@dataclass(frozen=True)
class Job:
    """What stays the same while one event is handled."""

    settings: Settings
    trigger: Trigger
    config: Config
    hub: Hub
    outputs: Outputs
    signalled: threading.Event
    deadline: float

    @property
    def voice(self) -> Voice:
        return Voice(self.hub, self.trigger.key, self.settings.scrub)

    def keyed(self, key: str) -> "Job":
        return replace(self, trigger=self.trigger.but(key=key))

    def answer(self, body: str, replacing: Comment | None = None) -> None:
        comment = self.voice.rewrite(replacing, body) if replacing else self.voice.post("answer", body)
        self.outputs.values["comment-url"] = comment.html_url
        log.say(f"Answered at {self.outputs.values['comment-url']}")
        self.tidy()

    def verdict_comment(
        self, verdict: Verdict, state: State, footer: Callable[[str], str], *above: str
    ) -> str:
        """`footer` is given the mentions. `above` are paragraphs that stand over it."""
        cc = replies.mentions(self.config) if verdict.findings else ""
        ending = "\n\n".join([*[replies.invitation(self.config)] * state.asks, *above, footer(cc)])
        return replies.verdict_comment("answer", self.trigger.key, verdict, state, ending)

    def label(self, verdict: Verdict) -> None:
        labels = self.config.labels
        try:
            if names := _labels(verdict, labels):
                self.hub.add_labels(names)
            if verdict.reproduced and labels.needs_repro and labels.needs_repro not in names:
                self.hub.remove_label(labels.needs_repro)
        except Fault as fault:
            log.warn(f"The labels could not be changed. {fault}")

    def tidy(self) -> None:
        try:
            self.voice.tidy()
        except Fault as fault:
            log.warn(f"The progress comment could not be removed. {fault}")


class Investigation:
    def __init__(
        self,
        job: Job,
        state: State,
        report: Report,
        options: Options,
        last_seen: int,
        notes: Notes,
    ) -> None:
        """A `/bisect cancel` counts when its id is above `last_seen`. `notes` go into the verdict."""
        self._job, self._report, self._options = job, report, options
        self._notes = notes
        self._request = state.request or Request()
        self._state = state.but(request=concealed(self._request))
        self._asked = job.trigger.kind in ("comment", "dispatch")
        self._supervisor = Supervisor(job.signalled, job.deadline, state.entries)
        self._watcher = Hub(job.settings, job.trigger.number, job.signalled, patient=False)
        self._last_seen = last_seen
        self._is_settled = True
        self._since: datetime | None = None
        self._progress = ProgressComment(
            self._watcher, Voice(self._watcher, job.trigger.key, job.settings.scrub)
        )
        self._next_poll = time.monotonic() + job.config.commands.progress_every

    @property
    def state(self) -> State:
        """With every run that has ended so far."""
        return self._with(self._supervisor.entries)

    def run(self) -> Outcome:
        job = self._job
        if self._asked:
            text = self._waiting("Bisecting. This comment shows progress.")
            self._progress.take_over(job.voice.post("progress", text))
        try:
            every = min(LOOK_SECONDS, job.config.commands.progress_every)
            outcome = self._supervisor.run(self._work, self._tick, every)
        finally:
            self._is_settled = self._progress.close()
        verdict = with_notes(outcome.verdict, self._notes)
        if self._request.script and verdict.command:
            verdict = verdict.but(command=f"{verdict.command} --script={SCRIPT}")
        outcome = replace(outcome, verdict=within_limits(verdict, self._options, job.config))
        job.outputs.record(outcome)
        log.say(headline(outcome.verdict))
        return outcome

    def hand_over(self) -> None:
        """Leave the answer to the GPU job, which handles the same event and takes up this comment."""
        log.say("The report needs a GPU, so the answer is left to the next job.")
        if self._progress.comment:
            text = "This needs a CUDA GPU, and is waiting for a runner that has one."
            self._job.hub.edit(self._progress.comment.id, self._job.settings.scrub(self._waiting(text)))

    def withdraw(self) -> None:
        """Remove the progress comment of a run that ends with no answer."""
        if not self._job.outputs.values["comment-url"]:
            self._job.tidy()

    def conclude(self, outcome: Outcome, replacing: Comment | None = None) -> None:
        job, verdict = self._job, outcome.verdict
        finished = not verdict.stopped and verdict.status in ("found", "not-reproduced")
        # A finished run's journal would only weigh down the comment, unless a next step is on offer.
        entries = outcome.entries if not finished or verdict.next_flags else ()
        if verdict.stopped:
            # It may have been stopped before it had gone through the earlier runs again.
            entries = tuple(dict.fromkeys((*self._supervisor.entries, *entries)))
        state = self._with(entries).but(finished=finished and self._request.verb == "run")
        state = state.but(asks=bool(verdict.missing) and not verdict.reproduced and not self._request.script)
        if job.config.draft:
            self._keep_as_draft(verdict, state)
            return
        body = job.verdict_comment(verdict, state, self._footer)
        # An edit notifies nobody, so it will do only where nobody is waiting for the answer or is mentioned.
        is_quiet = not self._asked and not (verdict.findings and job.config.notify) and self._is_settled
        job.answer(body, replacing=self._progress.comment if is_quiet and not replacing else replacing)

    def label(self, verdict: Verdict) -> None:
        if self._request.verb == "run" and not self._job.config.draft:
            self._job.label(verdict)

    def _keep_as_draft(self, verdict: Verdict, state: State) -> None:
        """Whoever gave a command is told where the verdict is, and nothing of what it says."""
        job = self._job
        draft = Draft(issue=job.trigger.number, run_url=job.settings.run_url, verdict=verdict, state=state)
        job.outputs.record_draft(draft)
        if self._asked:
            text = f"The verdict is a draft in the job's summary. {replies.how_to_post(job.settings.run_id)}"
            job.answer(replies.note("answer", job.trigger.key, f"{text}\n\n{self._footer()}", state))

    def _with(self, entries: Sequence[str]) -> State:
        """A comment is public, and a secret in its compressed state could not be masked."""
        public = tuple(entry for entry in entries if self._job.settings.scrub(entry) == entry)
        return self._state.but(entries=() if self._request.verb == "try" else public)

    def _work(self, control: Control) -> Outcome:
        job, request = self._job, self._request
        profiles = Profiles(self._options.profile)
        if request.script:
            report = with_script(self._report, request.script, profiles)
        else:
            upstream = not with_environment(self._options).no_upstream
            report = follow_links(self._report, profiles, upstream=upstream)
        report = report.but(fetched=True, variant=request.variant or report.variant)
        left = max(job.deadline - time.monotonic(), 1.0)
        options = self._options.but(budget=min(self._options.budget or left, left))
        source = f"{job.settings.repository}#{job.trigger.number}"
        if request.verb == "try":
            return try_on(report, options, request.versions_to_try, control, source)
        if request.verb == "verify":
            return verify(report, options, request.specs[0], control, source)
        if request.verb == "shrink":
            return shrink(report, options, control, source)
        return investigate(report, options, control, source)

    def _tick(self) -> None:
        if is_due := time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + self._job.config.commands.progress_every
            self._look_for_cancel()
        verdict = None if self._job.config.draft else self._supervisor.latest
        # A run that nobody asked for keeps silent until it has something to say.
        if not (verdict and verdict.progress and (self._progress.comment or verdict.reproduced)):
            return
        title = flat(heading(verdict))
        if is_due or (verdict.reproduced and self._progress.claim_early_edit(title)):
            footer = self._footer("`/bisect cancel` stops it" * self._job.config.triggers.commands)
            body = replies.verdict_comment("progress", self._job.trigger.key, verdict, self.state, footer)
            self._progress.show(title, self._job.settings.scrub(body))

    def _look_for_cancel(self) -> None:
        # The runner's clock need not agree with GitHub's.
        asked_at = datetime.now(UTC) - timedelta(minutes=10)
        try:
            comments = self._watcher.comments(self._since)
        except Gone:
            self._supervisor.stop("The issue was deleted.")
            return
        for comment in comments:
            if comment.id > self._last_seen and self._cancels(comment):
                self._supervisor.stop("A `/bisect cancel` stopped the run.")
            self._last_seen = max(self._last_seen, comment.id)
        self._since = asked_at

    def _cancels(self, comment: Comment) -> bool:
        written = find_command(comment.body or "")
        if not written or comment.author.type == "Bot" or not self._job.config.triggers.commands:
            return False
        with suppress(BadInput):
            if parse_command(written).verb == "cancel":
                return may_command(self._watcher, comment.author.login, self._job.config.commands)
        return False

    def _waiting(self, text: str) -> str:
        return replies.note("progress", self._job.trigger.key, f"{text}\n\n{self._footer()}", self.state)

    def _footer(self, *more: str) -> str:
        return replies.footer(self._request if self._asked else None, self._job.settings.run_url, *more)


def _labels(verdict: Verdict, labels: Labels) -> list[str]:
    judged = [mark.result for mark in verdict.newest if mark.result != "skip"]
    changes = set() if verdict.only_a_change else {finding.change for finding in verdict.findings}
    wanted = (
        (labels.reproduced, verdict.reproduced),
        (labels.not_reproduced, verdict.status == "not-reproduced"),
        (labels.regression, "regression" in changes),
        (labels.fixed, "fixed" in changes and judged[-1:] != ["bad"] and not verdict.is_on_another_device),
        (labels.needs_repro, verdict.status == "no-repro" and not verdict.needs_device),
        (labels.needs_gpu, needs_gpu(verdict)),
    )
    return [name for name, applies in wanted if name and applies]
