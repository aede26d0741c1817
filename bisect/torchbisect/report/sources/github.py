"""Issues, gists and attachments from GitHub. The token goes to the API that it was made for, and nowhere else."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from time import sleep
from typing import NamedTuple, TypeVar
from urllib.parse import urljoin, urlsplit

import requests
from github import Auth, Github, GithubException
from github.Issue import Issue

from torchbisect.core.errors import BadInput, Fault
from torchbisect.core.github_token import github_token
from torchbisect.report.sources.saved import Thread
from torchbisect.report.sources.thread import Post
from torchbisect.report.text import MAX_BYTES, decode

T = TypeVar("T")
PUBLIC_API = "https://api.github.com"
MAX_SCRIPT_BYTES = 200_000
SWEEP_MARK = "<!-- torchbisect sweep -->"
_MOST_COMMENTS = 300
_SECONDS = 30
_PAUSES = (1.0, 2.0, 4.0)
LONGEST_WAIT = 15 * 60.0
_LONGEST_SILENT_WAIT = 10.0
_HOSTS = re.compile(r"(?:api\.|gist\.)?github\.com|[\w-]+\.githubusercontent\.com")


class NotFetched(Exception):
    """Why a link gave no script, as a clause."""


class RateLimited(Fault):
    """GitHub takes no more requests for now, and may ban a client that goes on asking."""


class Listed(NamedTuple):
    """An issue as the list of issues gives it: whole, but for its comments."""

    number: int
    thread: Thread
    has_comments: bool


def _configured_api() -> str:
    return os.environ.get("GITHUB_API_URL", "").rstrip("/")


def api_for(host: str, *, upstream: bool) -> tuple[str, str | None]:
    """The API that serves the issues of a web host ("" for the default one), and its token."""
    configured = _configured_api()
    own = configured or PUBLIC_API
    host = host.lower().removeprefix("www.")
    server = urlsplit(os.environ.get("GITHUB_SERVER_URL", "")).netloc
    is_own = host in ("", urlsplit(own).netloc.removeprefix("api."), urlsplit(own).netloc) or (
        configured and host == server
    )
    # With no upstream, the configured API stands in for the public one.
    if configured and (is_own or (host == "github.com" and not upstream)):
        return configured, github_token()
    if not is_own and host != "github.com":
        raise BadInput(f"{host} is not GitHub; for GitHub Enterprise, set GITHUB_API_URL to its API.")
    if not upstream:
        raise BadInput(
            "An issue cannot be fetched under --no-upstream; save it to a file, or set GITHUB_API_URL."
        )
    return PUBLIC_API, github_token() if is_own else None


def fetch_issue(host: str, repository: str, number: int, *, upstream: bool) -> Thread:
    """The title and the posts, less those of bots, and less late comments that would make it too large."""
    with connected(host, f"issue {repository}#{number}", upstream=upstream) as client:
        issue = client.get_repo(repository).get_issue(number)
        return _with_comments(patiently(lambda: _opening(issue)), issue, None)


def list_issues(
    repository: str, labels: Sequence[str], most: int, notify: Callable[[str], None], *, upstream: bool
) -> list[Listed]:
    """The open issues that have every one of `labels`, at a hundred a request."""
    with connected("", f"folder or repository {repository}", upstream=upstream) as client:
        pages = client.get_repo(repository).get_issues(state="open", labels=list(labels))

        def read() -> list[Listed]:
            # The list holds pull requests too. Asking each entry whether it is one would cost a request.
            issues = (each for each in pages if "/pull/" not in each.html_url)
            return [Listed(each.number, _opening(each), each.comments > 0) for each in islice(issues, most)]

        return patiently(read, notify)


def fetch_comments(
    repository: str, listed: Listed, notify: Callable[[str], None], *, upstream: bool
) -> Thread:
    with connected("", f"issue {repository}#{listed.number}", upstream=upstream) as client:
        return _with_comments(listed.thread, client.get_repo(repository).get_issue(listed.number), notify)


def _opening(issue: Issue) -> Thread:
    post = Post(issue.user.login if issue.user else "ghost", issue.body or "")
    return Thread(issue.title or "", [post], issue.created_at and issue.created_at.date())


def _with_comments(opening: Thread, issue: Issue, notify: Callable[[str], None] | None) -> Thread:
    posts, pages = list(opening.posts), issue.get_comments()
    room = MAX_BYTES - len(f"{opening.title}{posts[0].body}".encode("utf-8", "replace"))
    for comment in patiently(lambda: list(islice(pages, _MOST_COMMENTS)), notify):
        if (comment.user and comment.user.login.endswith("[bot]")) or SWEEP_MARK in (comment.body or ""):
            continue
        room -= len((comment.body or "").encode("utf-8", "replace"))
        if room < 0:
            break
        posts.append(Post(comment.user.login if comment.user else "ghost", comment.body or ""))
    return opening._replace(posts=posts)


def rate_limit_wait(answer: GithubException) -> float | None:
    """The seconds for which GitHub wants no more requests. None if this refusal is not a rate limit."""
    headers = answer.headers or {}
    after, reset = str(headers.get("retry-after")), str(headers.get("x-ratelimit-reset"))
    is_spent = str(headers.get("x-ratelimit-remaining")) == "0"
    is_said = after.isdigit() or is_spent or "rate limit" in str(answer.data).lower()
    if not (answer.status == 429 or (answer.status == 403 and is_said)):
        return None
    if after.isdigit():
        return float(after)
    return max(float(reset) - time.time() + 1, 0) if is_spent and reset.isdigit() else 60.0


def patiently(read: Callable[[], T], notify: Callable[[str], None] | None = None) -> T:
    """Try `read` again after a server's or the network's failure, and wait out a rate limit.

    PyGithub's own retry waits for any time in silence. Here a long wait needs a `notify` that tells of it.
    """
    for pause in _PAUSES:
        try:
            return read()
        except requests.RequestException:
            sleep(pause)
        except GithubException as answer:
            wait = pause if answer.status >= 500 else rate_limit_wait(answer)
            if wait is None or wait > (LONGEST_WAIT if notify else _LONGEST_SILENT_WAIT):
                raise
            if notify and wait > _LONGEST_SILENT_WAIT:
                notify(f"GitHub's rate limit is reached: waiting {wait:.0f} s.")
            sleep(wait)
    return read()


@contextmanager
def connected(host: str, name: str, *, upstream: bool) -> Iterator[Github]:
    """A client whose errors become sentences about `name`. It never repeats a request."""
    api, token = api_for(host, upstream=upstream)
    try:
        auth = Auth.Token(token) if token else None
        with Github(
            base_url=api, auth=auth, retry=None, per_page=100, seconds_between_requests=None, lazy=True
        ) as client:
            yield client
    except GithubException as error:
        if (wait := rate_limit_wait(error)) is not None:
            advice = f"{'' if token else 'set GITHUB_TOKEN or '}try again in {max(wait / 60, 2):.0f} minutes"
            raise RateLimited(f"GitHub's rate limit is reached; {advice}.") from None
        if error.status in (404, 410):
            raise BadInput(f"There is no {name}, or it is private and GITHUB_TOKEN cannot read it.") from None
        if error.status == 401:
            raise BadInput("GitHub refused GITHUB_TOKEN; renew it or unset it.") from None
        raise Fault(f"GitHub answered {error.status} when asked for {name}.") from None
    except requests.RequestException:
        raise Fault(
            f"{api} cannot be reached to fetch {name}; save the issue to a file and give that."
        ) from None
    except (AssertionError, RuntimeError, ValueError, TypeError):
        # PyGithub's ways of rejecting an answer that is not the API's, or that points to another host.
        raise Fault(f"{api} did not answer as GitHub's API does when asked for {name}.") from None


def fetch_scripts(link: str, *, upstream: bool) -> list[str]:
    """The Python files behind a link. What a stranger links to must be public, so it gets no token.

    Anyone who has a gist's address can read it, so there the token only raises the rate limit.
    """
    gist = re.fullmatch(r"https://gist\.github\.com/(?:[\w-]+/)?([0-9a-f]+)", link)
    if not gist:
        return [decode(_download(link, MAX_SCRIPT_BYTES, upstream=upstream))]
    api, token = api_for("github.com", upstream=upstream or not _configured_api())
    try:
        files = json.loads(_download(f"{api}/gists/{gist[1]}", MAX_BYTES, token, upstream=upstream))["files"]
        scripts = [each for name, each in files.items() if name.endswith(".py") or len(files) == 1]
        whole = [str(each["content"]) for each in scripts if not each.get("truncated")]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise NotFetched("the answer was not a gist") from None
    small = [text for text in whole if len(text) <= MAX_SCRIPT_BYTES]
    if scripts and not small:
        raise NotFetched(f"it is larger than {MAX_SCRIPT_BYTES // 1000} KB")
    return small[:10]


def may_contact(url: str, *, upstream: bool) -> bool:
    parts, configured = urlsplit(url), urlsplit(_configured_api())
    if configured.netloc and parts[:2] == configured[:2]:
        return True
    return upstream and parts.scheme == "https" and bool(_HOSTS.fullmatch(parts.netloc))


def _download(url: str, limit: int, token: str | None = None, *, upstream: bool) -> bytes:
    deadline = time.monotonic() + _SECONDS
    try:
        for hop in range(5):
            if not may_contact(url, upstream=upstream):
                raise NotFetched(
                    "it leads away from GitHub" if hop or upstream else "--no-upstream forbids fetching it"
                )
            headers = {"Authorization": f"token {token}"} if token and not hop else {}
            # An `auth` that adds nothing keeps requests from looking for credentials in ~/.netrc.
            with requests.get(
                url, headers=headers, stream=True, allow_redirects=False, timeout=15, auth=lambda each: each
            ) as answer:
                if answer.is_redirect:
                    url = urljoin(url, answer.headers["location"])
                    continue
                # Not every kind of token may read gists.
                if headers and answer.status_code in (401, 403, 404):
                    continue
                if answer.status_code != 200:
                    raise NotFetched(f"GitHub answered {answer.status_code}")
                data = b""
                for chunk in answer.iter_content(16_384):
                    data += chunk
                    if len(data) > limit:
                        raise NotFetched(f"it is larger than {limit // 1000} KB")
                    if time.monotonic() > deadline:
                        raise NotFetched("it took too long to arrive")
                return data
    except (requests.RequestException, ValueError):
        raise NotFetched("GitHub cannot be reached") from None
    raise NotFetched("it redirects too often")
