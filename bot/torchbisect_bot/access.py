"""Who may give commands, and how many runs the bot starts by itself."""

from datetime import UTC, datetime, timedelta

from torchbisect_bot import log
from torchbisect_bot.config import ROLES, Automatic, Commands
from torchbisect_bot.events import Ignored
from torchbisect_bot.hub import Gone, Hub, Issue, Reaction

# A run that learns nothing leaves no comment, and these jobs cannot write the Actions cache. So each
# automatic run is recorded as a reaction of the bot's on the issue: a dated mark that notifies nobody.
MARKS = ("eyes", "rocket")


def may_command(hub: Hub, login: str, policy: Commands) -> bool:
    role = hub.role(login)
    if role.role_name in policy.custom_roles:
        return True
    # A custom role has a name of its own, and the permission of the role that it extends.
    name = role.role_name if role.role_name in ROLES else role.permission
    return name in ROLES[ROLES.index(policy.role) :]


def claim_run(hub: Hub, issue: Issue, policy: Automatic, *, again: bool) -> int | None:
    """Record one automatic run and return its mark, or raise `Ignored` when a cap is reached.

    The mark is made first and only older ones count, so a burst of issues cannot all slip under a cap.
    With `again`, as after an edit, a run that is already marked does not cover this one.
    """
    try:
        taken = {mark.content for mark in _marks(hub, issue.number, MARKS)} if again else set()
        if not (free := [content for content in MARKS if content not in taken]):
            raise Ignored(f"This issue has had its {len(MARKS)} automatic runs.")
        mine = hub.react(free[0])
        since = datetime.now(UTC) - timedelta(days=1)
        authors = [
            other.author.login
            for other in hub.issues(since)
            for mark in _marks(
                hub, other.number, tuple(each for each in MARKS if other.reactions.get(each, 1))
            )
            if mark.id < mine.id and (mark.created_at is None or mark.created_at >= since)
        ]
    except Gone:
        log.warn("This server does not list issues or reactions, so automatic runs are not counted.")
        return None
    for count, cap, name in (
        (len(authors), policy.per_day, "per-day"),
        (authors.count(issue.author.login), policy.per_author, "per-author"),
    ):
        if count >= cap:
            hub.unreact(mine.id)
            raise Ignored(
                f"The cap of {cap} automatic runs (automatic.{name}) is reached; /bisect still works."
            )
    return mine.id


def _marks(hub: Hub, number: int, contents: tuple[str, ...]) -> list[Reaction]:
    found: list[Reaction] = []
    for content in contents:
        try:
            found += hub.reactions(number, content)
        except Gone:
            # An issue that was deleted since it was listed must not lift the caps.
            break
    return [each for each in found if each.author.login.lower() == hub.login.lower()]
