"""One issue on GitHub, through PyGithub, with retries that never repeat a comment."""

import base64
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property, partial
from typing import Any, TypeVar
from urllib.parse import parse_qsl, quote, urlsplit

import requests
from github import Auth, Github, GithubException

from torchbisect.core.errors import Fault
from torchbisect.core.values import Value
from torchbisect.report.sources.github import LONGEST_WAIT, rate_limit_wait
from torchbisect_bot import log
from torchbisect_bot.settings import Settings

T = TypeVar("T")
DEFAULT_LOGIN = "github-actions[bot]"
BACKOFF = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
# After a signal the runner allows ten seconds in all.
HURRIED_WAIT = 1.0


class User(Value):
    login: str = "ghost"
    type: str = "User"


class Label(Value):
    name: str


class Authored(Value):
    user: User | None = None

    @property
    def author(self) -> User:
        return self.user or User()


class Issue(Authored):
    number: int
    title: str = ""
    body: str | None = None
    state: str = "open"
    locked: bool = False
    created_at: datetime | None = None
    labels: tuple[Label, ...] = ()
    pull_request: dict[str, Any] | None = None
    reactions: dict[str, Any] = {}


class Comment(Authored):
    id: int
    body: str | None = None
    html_url: str = ""


class Reaction(Authored):
    id: int
    content: str
    created_at: datetime | None = None


class Role(Value):
    role_name: str = ""
    permission: str = "none"


class Refused(Fault):
    """GitHub answered, and asking again would not change the answer."""


class Gone(Refused):
    """404 or 410."""


class _Passing(Fault):
    def __init__(self, what: str, wait: float | None = None) -> None:
        super().__init__(what)
        self.wait = wait


class Hub:
    """One thread at a time may use a hub. An impatient one never retries, and keeps quiet when told to."""

    def __init__(
        self, settings: Settings, number: int, hurry: threading.Event, *, patient: bool = True
    ) -> None:
        self._settings, self._hurry, self._patient = settings, hurry, patient
        self._quiet_until = 0.0
        self._repository = f"/repos/{settings.repository}"
        self._issue = f"{self._repository}/issues/{number}"
        # PyGithub's own retry repeats a POST after any 5xx, which can post a comment twice.
        self._requester = Github(
            auth=Auth.Token(settings.token),
            base_url=settings.api_url,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester

    @cached_property
    def login(self) -> str:
        """Whose comments are the bot's own. Only a user's token may ask."""
        if not self._settings.login:
            with suppress(Refused):
                return User.model_validate(self._call("GET", "/user")).login
        return self._settings.login or DEFAULT_LOGIN

    def issue(self) -> Issue:
        return Issue.model_validate(self._call("GET", self._issue))

    def issues(self, since: datetime) -> list[Issue]:
        pages = self._pages(f"{self._repository}/issues", state="all", since=_stamp(since))
        return [Issue.model_validate(each) for each in pages]

    def comments(self, since: datetime | None = None) -> list[Comment]:
        pages = self._pages(f"{self._issue}/comments", **({"since": _stamp(since)} if since else {}))
        return [Comment.model_validate(each) for each in pages]

    def role(self, login: str) -> Role:
        try:
            path = f"{self._repository}/collaborators/{quote(login, safe='')}/permission"
            return Role.model_validate(self._call("GET", path))
        except Gone:
            return Role()

    def file(self, path: str) -> bytes | None:
        """A file of the default branch."""
        try:
            found = self._call("GET", f"{self._repository}/contents/{quote(path)}")
        except Gone:
            return None
        return base64.b64decode(found.get("content", "")) if isinstance(found, dict) else None

    def post(self, body: str, landed: Callable[[], Comment | None]) -> Comment:
        """A failed request may have got through, so `landed` is asked before every attempt."""

        def attempt() -> Comment:
            return landed() or Comment.model_validate(
                self._once("POST", f"{self._issue}/comments", body={"body": body})[1]
            )

        return self._retried(attempt)

    def edit(self, comment: int, body: str) -> None:
        self._call("PATCH", f"{self._repository}/issues/comments/{comment}", {"body": body})

    def delete(self, comment: int) -> None:
        with suppress(Gone):
            self._call("DELETE", f"{self._repository}/issues/comments/{comment}")

    def react_to_comment(self, comment: int, content: str) -> None:
        self._call("POST", f"{self._repository}/issues/comments/{comment}/reactions", {"content": content})

    def react(self, content: str) -> Reaction:
        return Reaction.model_validate(self._call("POST", f"{self._issue}/reactions", {"content": content}))

    def unreact(self, reaction: int) -> None:
        with suppress(Gone):
            self._call("DELETE", f"{self._issue}/reactions/{reaction}")

    def reactions(self, number: int, content: str) -> list[Reaction]:
        pages = self._pages(f"{self._repository}/issues/{number}/reactions", content=content)
        return [Reaction.model_validate(each) for each in pages]

    def add_labels(self, names: list[str]) -> None:
        self._call("POST", f"{self._issue}/labels", {"labels": names})

    def remove_label(self, name: str) -> None:
        with suppress(Gone):
            self._call("DELETE", f"{self._issue}/labels/{quote(name, safe='')}")

    def artifacts(self, name: str) -> list[Any]:
        """The newest hundred of this name."""
        path, query = f"{self._repository}/actions/artifacts", {"name": name, "per_page": "100"}
        return list(self._retried(partial(self._once, "GET", path, query=query))[1]["artifacts"])

    def artifact(self, artifact: int) -> bytes:
        """GitHub redirects to a storage host, to which requests does not pass the token on."""
        url = f"{self._settings.api_url}{self._repository}/actions/artifacts/{artifact}/zip"
        try:
            answer = requests.get(
                url, headers={"Authorization": f"Bearer {self._settings.token}"}, timeout=60
            )
        except requests.RequestException:
            raise Fault("The draft could not be downloaded: try again.") from None
        if not answer.ok:
            raise _explain(GithubException(answer.status_code), "GET the draft")
        return answer.content

    def _call(self, verb: str, path: str, body: object = None) -> Any:
        return self._retried(lambda: self._once(verb, path, body=body))[1]

    def _pages(self, path: str, **query: str) -> Iterator[Any]:
        query |= {"per_page": "100"}
        while True:
            headers, items = self._retried(partial(self._once, "GET", path, query=query))
            yield from items
            links = requests.utils.parse_header_links(headers.get("link", ""))
            if not (following := [link["url"] for link in links if link.get("rel") == "next"]):
                return
            # Only its query is taken, which has the cursor. Behind a proxy, the link names another host.
            query = dict(parse_qsl(urlsplit(following[0]).query))

    def _retried(self, attempt: Callable[[], T]) -> T:
        if time.monotonic() < self._quiet_until:
            raise Fault("GitHub has asked for a pause in requests.")
        delays = iter(BACKOFF if self._patient else ())
        while True:
            try:
                return attempt()
            except _Passing as fault:
                if not self._patient:
                    self._quiet_until = time.monotonic() + (fault.wait or 0)
                delay = next(delays, None)
                wait = delay if fault.wait is None else fault.wait
                longest = HURRIED_WAIT if self._hurry.is_set() else LONGEST_WAIT
                if delay is None or wait is None or wait > longest:
                    later = f"in {wait / 60:.0f} minutes" if wait and wait > 90 else "later"
                    raise Fault(f"{fault}: run the job again {later}.") from None
                log.say(f"{fault}; trying again in {wait:.0f} s.")
                self._pause(wait)

    def _pause(self, seconds: float) -> None:
        if self._hurry.is_set():
            time.sleep(seconds)
        else:
            self._hurry.wait(seconds)

    def _once(
        self, verb: str, path: str, *, query: dict[str, str] | None = None, body: object = None
    ) -> tuple[dict[str, Any], Any]:
        try:
            return self._requester.requestJsonAndCheck(verb, path, query, input=body)
        except GithubException as answer:
            raise _explain(answer, f"{verb} {path}") from None
        except (requests.RequestException, ValueError):
            raise _Passing(f"GitHub gave no whole answer to {verb} {path}") from None


def _explain(answer: GithubException, request: str) -> Fault:
    headers, status = answer.headers or {}, answer.status
    message = str(answer.data.get("message", "") if isinstance(answer.data, dict) else "")[:200].rstrip(".")
    after = float(headers["retry-after"]) if str(headers.get("retry-after")).isdigit() else None
    if status >= 500:
        return _Passing(f"GitHub answered {request} with {status}", after)
    if (wait := rate_limit_wait(answer)) is not None:
        return _Passing("GitHub's rate limit is reached", wait)
    if status in (404, 410):
        return Gone(f"The issue was deleted or moved, or the token cannot see it ({status} for {request}).")
    if "locked" in message.lower():
        return Refused("The issue is locked, so the bot cannot comment: unlock it and run the job again.")
    if "not accessible" in message:
        needed = "`actions: read`" if "/actions/" in request else "`issues: write` and `contents: read`"
        return Refused(f"The token may not {request}: give the job {needed}.")
    return Refused(f"GitHub refused {request} with {status}: {message}.")


def _stamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
