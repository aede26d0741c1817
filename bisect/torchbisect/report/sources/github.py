"""Issues, gists and attachments from GitHub. The token goes to the API that it was made for, and nowhere else."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from urllib.parse import urljoin, urlsplit

import requests
from github import Auth, Github, GithubException, RateLimitExceededException

from torchbisect.errors import BadInput, Fault
from torchbisect.report.sources.saved import Thread
from torchbisect.report.sources.thread import Post
from torchbisect.report.text import MAX_BYTES, decode

PUBLIC_API = "https://api.github.com"
MAX_SCRIPT_BYTES = 200_000
SWEEP_MARK = "<!-- torchbisect sweep -->"
_MOST_COMMENTS = 300
_SECONDS = 30
_HOSTS = re.compile(r"(?:api\.|gist\.)?github\.com|[\w-]+\.githubusercontent\.com")


class NotFetched(Exception):
    """Why a link gave no script, as a clause."""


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
        return configured, os.environ.get("GITHUB_TOKEN")
    if not is_own and host != "github.com":
        raise BadInput(f"{host} is not GitHub; for GitHub Enterprise, set GITHUB_API_URL to its API.")
    if not upstream:
        raise BadInput(
            "An issue cannot be fetched under --no-upstream; save it to a file, or set GITHUB_API_URL."
        )
    return PUBLIC_API, os.environ.get("GITHUB_TOKEN") if is_own else None


def fetch_issue(host: str, repository: str, number: int, *, upstream: bool) -> Thread:
    """The title and the posts, less those of bots, and less late comments that would make it too large."""
    with connected(host, f"issue {repository}#{number}", upstream=upstream) as client:
        issue = client.get_repo(repository).get_issue(number)
        title, day = issue.title or "", issue.created_at and issue.created_at.date()
        posts = [Post(issue.user.login if issue.user else "ghost", issue.body or "")]
        room = MAX_BYTES - len(f"{title}{posts[0].body}".encode("utf-8", "replace"))
        for comment in islice(issue.get_comments(), _MOST_COMMENTS):
            if (comment.user and comment.user.login.endswith("[bot]")) or SWEEP_MARK in (comment.body or ""):
                continue
            room -= len((comment.body or "").encode("utf-8", "replace"))
            if room < 0:
                break
            posts.append(Post(comment.user.login if comment.user else "ghost", comment.body or ""))
    return Thread(title, posts, day)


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
    except RateLimitExceededException:
        raise Fault(
            f"GitHub's rate limit stopped the fetch of {name}; set GITHUB_TOKEN or try later."
        ) from None
    except GithubException as error:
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
    """The Python files behind a link. No token is sent: what a stranger links to must be public."""
    gist = re.fullmatch(r"https://gist\.github\.com/(?:[\w-]+/)?([0-9a-f]+)", link)
    if not gist:
        return [decode(_download(link, MAX_SCRIPT_BYTES, upstream=upstream))]
    api = PUBLIC_API if upstream else _configured_api() or PUBLIC_API
    try:
        files = json.loads(_download(f"{api}/gists/{gist[1]}", MAX_BYTES, upstream=upstream))["files"]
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


def _download(url: str, limit: int, *, upstream: bool) -> bytes:
    deadline = time.monotonic() + _SECONDS
    try:
        for hop in range(5):
            if not may_contact(url, upstream=upstream):
                raise NotFetched(
                    "it leads away from GitHub" if hop or upstream else "--no-upstream forbids fetching it"
                )
            # An `auth` that adds nothing keeps requests from looking for credentials in ~/.netrc.
            with requests.get(
                url, stream=True, allow_redirects=False, timeout=15, auth=lambda each: each
            ) as answer:
                if answer.is_redirect:
                    url = urljoin(url, answer.headers["location"])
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
