"""From the event that started the job to what it asks of the bot."""

import time
from typing import Any, Literal

from pydantic import ValidationError

from torchbisect.core.errors import BadInput
from torchbisect.core.values import Value
from torchbisect_bot.commands import Written, find_command
from torchbisect_bot.hub import Comment, Issue, Label, User
from torchbisect_bot.settings import Settings


class Ignored(Exception):
    """The event needs no answer. The message says why, for the log."""


class Trigger(Value):
    kind: Literal["opened", "edited", "labeled", "comment", "dispatch"]
    number: int
    sender: str = ""
    key: str = "automatic"
    """The same for every delivery of one event, so that each gets one answer."""
    written: Written = Written()
    comment: int | None = None
    label: str = ""
    earlier_body: str = ""


class _Event(Value):
    action: str = ""
    sender: User = User()
    issue: Issue | None = None
    comment: Comment | None = None
    label: Label | None = None
    changes: dict[str, Any] | None = None
    inputs: dict[str, Any] | None = None


def read_trigger(settings: Settings) -> Trigger:
    try:
        event = _Event.model_validate_json(settings.event_path.read_bytes())
    except OSError as problem:
        raise BadInput(f"The event file {settings.event_path} cannot be read: {problem.strerror}.") from None
    except ValidationError:
        raise BadInput(f"The file {settings.event_path} does not hold a GitHub event.") from None
    if settings.event_name not in ("issues", "issue_comment"):
        return _dispatch(event, settings)
    if not event.issue:
        raise BadInput(f"The {settings.event_name} event names no issue.")
    if event.issue.pull_request is not None:
        raise Ignored("Pull requests are not bisected.")
    if event.sender.type == "Bot" or (event.comment and event.comment.author.type == "Bot"):
        raise Ignored("A bot caused this event.")
    trigger = Trigger(kind="opened", number=event.issue.number, sender=event.sender.login)
    if settings.event_name == "issue_comment":
        return _comment(event, trigger)
    if event.action == "opened":
        return trigger
    if event.action == "edited" and (body := (event.changes or {}).get("body")):
        return trigger.but(kind="edited", earlier_body=body.get("from") or "")
    if event.action == "labeled" and event.label:
        return trigger.but(kind="labeled", label=event.label.name)
    raise Ignored(f"This change to the issue ({event.action}) starts nothing.")


def _comment(event: _Event, trigger: Trigger) -> Trigger:
    if event.action != "created" or not event.comment:
        raise Ignored("Only a new comment can hold a command.")
    if not (written := find_command(event.comment.body or "")):
        raise Ignored("The comment holds no command.")
    return trigger.but(
        kind="comment",
        sender=event.comment.author.login,
        key=f"comment-{event.comment.id}",
        written=written,
        comment=event.comment.id,
    )


def _dispatch(event: _Event, settings: Settings) -> Trigger:
    inputs = event.inputs or {}
    number = (settings.issue or str(inputs.get("issue") or "")).strip().removeprefix("#")
    if not number and settings.event_name != "workflow_dispatch":
        raise Ignored(f"The {settings.event_name} event starts nothing unless the input issue is given.")
    if not (number.isascii() and number.isdigit()):
        raise BadInput("The input issue must be the number of an issue in this repository.")
    line = (settings.arguments or str(inputs.get("arguments") or "")).strip().removeprefix("/bisect")
    return Trigger(
        kind="dispatch",
        number=int(number),
        sender=event.sender.login,
        key=f"run-{settings.run_id or time.time_ns()}",
        written=Written(line=line.strip()),
    )
