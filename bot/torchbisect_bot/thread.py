"""The issue's comments: the report that they tell, and the bot's own part in them."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from torchbisect.core.errors import Fault
from torchbisect.profiles import Profiles
from torchbisect.report import Post, read_thread
from torchbisect.report.model import Report
from torchbisect.report.sources.github import SWEEP_MARK
from torchbisect.report.text import MAX_BYTES
from torchbisect_bot import log, replies
from torchbisect_bot.commands import find_command
from torchbisect_bot.hub import Comment, Gone, Hub, Issue
from torchbisect_bot.notes import Notes
from torchbisect_bot.state import Kind, Own, own_comments

_EVIDENCE = re.compile(r"\bimport \w|Traceback|\wError\b|\b\d{1,4}\.\d{1,2}\.\d")


def read_report(issue: Issue, comments: Sequence[Comment], login: str, profiles: Profiles) -> Report:
    posts = _that_fit(issue.title, _posts(issue, comments, login))
    day = issue.created_at and issue.created_at.date()
    return read_thread(issue.title, posts, profiles, day=day).but(fetched=True)


def notes_on_thread(issue: Issue, comments: Sequence[Comment], login: str) -> Notes:
    """What the verdict must say of how `read_report` read the thread."""
    posts = _posts(issue, comments, login)
    unread = len(posts) - len(_that_fit(issue.title, posts))
    sentence = f"The thread is too long to read whole: {unread} of its {len(posts) - 1} comments went unread."
    return {sentence: "comments-unread"} if unread else {}


def _posts(issue: Issue, comments: Sequence[Comment], login: str) -> list[Post]:
    own = {each.comment.id for each in own_comments(comments, login)}
    return [Post(author=issue.author.login, body=issue.body or "")] + [
        Post(author=comment.author.login, body=comment.body)
        for comment in comments
        if comment.body
        and comment.id not in own
        and comment.author.type != "Bot"
        and SWEEP_MARK not in comment.body
        and not find_command(comment.body)
    ]


def _that_fit(title: str, posts: Sequence[Post]) -> list[Post]:
    """Room goes to the opening post, then to code, errors and versions, then to the reporter, then to the shortest."""
    sizes = [len(post.body.encode("utf-8", "replace")) for post in posts]

    def rank(at: int) -> tuple[bool, bool, bool, int]:
        return at > 0, not _EVIDENCE.search(posts[at].body), posts[at].author != posts[0].author, sizes[at]

    room, kept = MAX_BYTES - len(title.encode("utf-8", "replace")), []
    for at in sorted(range(len(posts)), key=rank):
        if at == 0 or sizes[at] <= room:
            room -= sizes[at]
            kept.append(at)
    return [posts[at] for at in sorted(kept)]


class Voice:
    """Posts for one event: at most one progress comment, and one answer."""

    def __init__(self, hub: Hub, key: str, scrub: Callable[[str], str]) -> None:
        self._hub, self._key, self._scrub = hub, key, scrub
        self._failure_key = f"{key}-failed"

    def own(self) -> list[Own]:
        return own_comments(self._hub.comments(), self._hub.login)

    def post(self, kind: Kind, body: str) -> Comment:
        posted = self._hub.post(self._scrub(body), lambda: next(iter(self._mine(kind)), None))
        if posted.author.login.lower() != self._hub.login.lower():
            log.warn(
                f"The token comments as {posted.author.login}: give that as the input login, "
                "or the bot will not know its own comments."
            )
        return posted

    def rewrite(self, progress: Comment, answer: str) -> Comment:
        """Make the progress comment the answer, or post one if someone has deleted it."""
        try:
            self._hub.edit(progress.id, self._scrub(answer))
        except Gone:
            return self.post("answer", answer)
        return progress

    def report_failure(self, text: str) -> None:
        """Say why there is no answer. It has a key of its own, so that a rerun of the job still gives one."""

        def said() -> Comment | None:
            # Being unable to read the thread may be the very failure.
            with suppress(Fault):
                answers = (each for each in self.own() if each.kind == "answer")
                return next(
                    (each.comment for each in answers if each.key in (self._key, self._failure_key)), None
                )
            return None

        self._hub.post(self._scrub(replies.note("answer", self._failure_key, text)), said)

    def tidy(self) -> None:
        """Remove the progress comment, any report of a failure, and the later answer if two jobs raced."""
        mine = [each for each in self.own() if each.key in (self._key, self._failure_key)]
        answers = [each for each in mine if (each.kind, each.key) == ("answer", self._key)]
        for each in mine:
            if each not in answers[:1]:
                self._hub.delete(each.comment.id)

    def _mine(self, kind: Kind) -> list[Comment]:
        return [each.comment for each in self.own() if (each.kind, each.key) == (kind, self._key)]
