"""The issue's comments: the report that they tell, and the bot's own part in them."""

from collections.abc import Callable, Sequence

from torchbisect.profiles import Profiles
from torchbisect.report import Post, read_thread
from torchbisect.report.model import Report
from torchbisect_bot import log
from torchbisect_bot.commands import find_command
from torchbisect_bot.hub import Comment, Hub, Issue
from torchbisect_bot.state import Kind, Own, own_comments


def read_report(issue: Issue, comments: Sequence[Comment], login: str, profiles: Profiles) -> Report:
    own = {each.comment.id for each in own_comments(comments, login)}
    posts = [Post(author=issue.author.login, body=issue.body or "")]
    posts += [
        Post(author=comment.author.login, body=comment.body)
        for comment in comments
        if comment.body
        and comment.id not in own
        and comment.author.type != "Bot"
        and not find_command(comment.body)
    ]
    return read_thread(issue.title, posts, profiles).but(fetched=True)


class Voice:
    """Posts for one event: at most one progress comment, and one answer."""

    def __init__(self, hub: Hub, key: str, scrub: Callable[[str], str]) -> None:
        self._hub, self._key, self._scrub = hub, key, scrub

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

    def tidy(self) -> None:
        """Remove the progress comment, and the later answer if two jobs raced for one event."""
        mine = [each for each in self.own() if each.key == self._key]
        answers = [each for each in mine if each.kind == "answer"]
        for each in mine:
            if each not in answers[:1]:
                self._hub.delete(each.comment.id)

    def _mine(self, kind: Kind) -> list[Comment]:
        return [each.comment for each in self.own() if (each.kind, each.key) == (kind, self._key)]
