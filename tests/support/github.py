"""A local HTTP server that behaves like the parts of GitHub's REST API that the bot uses."""

import base64
import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

BOT = "github-actions[bot]"
TOKEN = "ghs_local0token0for0tests"
REPOSITORY = "owner/repo"
_BASE_PERMISSION = {"triage": "read", "maintain": "write"}


def user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def stamp(moment=None):
    return (moment or datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%SZ")


class Refusal(Exception):
    def __init__(self, status, message, **more):
        self.status, self.body = status, {"message": message, **more}


@dataclass
class Failure:
    """Status 0 drops the connection. With `after`, the request takes effect before it fails."""

    verb: str
    path: str
    status: int
    times: int = 1
    after: bool = False
    message: str = "Server Error"
    headers: dict = field(default_factory=dict)


class GitHub:
    def __init__(self, prefix="", login=BOT):
        """`prefix` is /api/v3 on Enterprise Server. `login` is whom the token belongs to."""
        self.prefix, self.login = prefix, login
        self.issues, self.comments, self.reactions, self.files, self.roles = {}, {}, [], {}, {}
        self.deleted, self.failures, self.requests, self.bodies = set(), [], [], []
        self.read_only = False
        self.lock = threading.RLock()
        self._ids = itertools.count(1000)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = self.origin + prefix

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    # What people do. Each returns the event's name and payload.

    def open_issue(self, body, title="A bug", author="reporter", labels=(), **more):
        number = len(self.issues) + 1
        url = f"{self.url}/repos/{REPOSITORY}/issues/{number}"
        self.issues[number] = {
            "number": number,
            "title": title,
            "body": body,
            "user": user(author),
            "labels": [{"name": name} for name in labels],
            "state": "open",
            "locked": False,
            "author_association": "NONE",
            "url": url,
            "comments_url": f"{url}/comments",
            "html_url": f"{self.origin}/{REPOSITORY}/issues/{number}",
            "created_at": stamp(),
            "updated_at": stamp(),
            **more,
        }
        return self._event("issues", "opened", number, author)

    def edit_issue(self, body, number=1):
        issue = self.issues[number]
        changes = {"body": {"from": issue["body"]}}
        issue.update(body=body, updated_at=stamp())
        return self._event("issues", "edited", number, issue["user"]["login"], changes=changes)

    def add_label(self, name, sender, number=1):
        self.issues[number]["labels"].append({"name": name})
        return self._event("issues", "labeled", number, sender, label={"id": 1, "name": name})

    def comment(self, body, author, number=1):
        comment = self._add_comment(number, body, author)
        return self._event("issue_comment", "created", number, author, comment=comment)

    def fail(self, *args, **kwargs):
        self.failures.append(Failure(*args, **kwargs))

    # What tests look at.

    def said(self, number=1):
        """The bodies of the token's comments."""
        with self.lock:
            return [each["body"] for each in self._thread(number) if each["user"]["login"] == self.login]

    def posts(self):
        """How many comments the token has asked to add, each of which notifies the issue's watchers."""
        return sum(verb == "POST" and path.endswith("/comments") for verb, path in self.requests)

    def writes(self):
        return [(verb, path) for verb, path in self.requests if verb != "GET"]

    def environment(self, event, folder):
        """The variables of a job that `event` started."""
        name, payload = event
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "event.json").write_text(json.dumps(payload))
        return {
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_API_URL": self.url,
            "GITHUB_SERVER_URL": self.origin,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_RUN_ID": "77",
            "GITHUB_OUTPUT": str(folder / "output"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary"),
            "GITHUB_WORKSPACE": str(folder),
            "RUNNER_TEMP": str(folder),
        }

    # The API.

    def serve(self, verb, path, query, body):
        if path == "/user":
            if self.login.endswith("[bot]"):
                raise Refusal(403, "Resource not accessible by integration")
            return 200, user(self.login)
        if verb != "GET" and self.read_only:
            raise Refusal(403, "Resource not accessible by integration")
        for route, handler in (
            (r"GET /collaborators/([^/]+)/permission", self._permission),
            (r"GET /contents/(.+)", self._contents),
            (r"GET /issues", self._list_issues),
            (r"GET /issues/(\d+)", lambda _, number: (200, self._issue(number))),
            (r"GET /issues/(\d+)/comments", self._list_comments),
            (r"POST /issues/(\d+)/comments", self._post_comment),
            (r"PATCH /issues/comments/(\d+)", self._edit_comment),
            (r"DELETE /issues/comments/(\d+)", self._delete_comment),
            (r"GET /issues/(\d+)/reactions", self._list_reactions),
            (r"POST /issues/((?:comments/)?\d+)/reactions", self._react),
            (r"DELETE /issues/\d+/reactions/(\d+)", self._unreact),
            (r"POST /issues/(\d+)/labels", self._label),
            (r"DELETE /issues/(\d+)/labels/(.+)", self._unlabel),
        ):
            if found := re.fullmatch(route.replace(" ", f" /repos/{REPOSITORY}"), f"{verb} {path}"):
                return handler(query if verb == "GET" else body, *map(unquote, found.groups()))
        raise Refusal(404, "Not Found")

    def _permission(self, _, login):
        role = self.roles.get(login, "read")
        name, permission = role if isinstance(role, tuple) else (role, _BASE_PERMISSION.get(role, role))
        return 200, {"role_name": name, "permission": permission, "user": user(login)}

    def _contents(self, _, path):
        if path not in self.files:
            raise Refusal(404, "Not Found")
        content = base64.encodebytes(self.files[path].encode()).decode()
        return 200, {"type": "file", "path": path, "encoding": "base64", "content": content}

    def _list_issues(self, query):
        issues = [self._issue(number) for number in reversed(self.issues) if number not in self.deleted]
        wanted = [each for each in issues if query.get("state", "open") in ("all", each["state"])]
        labels = {*filter(None, query.get("labels", "").split(","))}
        wanted = [each for each in wanted if labels <= {label["name"] for label in each["labels"]}]
        return 200, [each for each in wanted if each["updated_at"] >= query.get("since", "")]

    def _list_comments(self, query, number):
        thread = self._thread(self._issue(number)["number"])
        return 200, [each for each in thread if each["updated_at"] >= query.get("since", "")]

    def _post_comment(self, body, number):
        if self._issue(number)["locked"]:
            raise Refusal(403, "Unable to create comment because issue is locked.")
        return 201, self._add_comment(int(number), self._checked(body), self.login)

    def _edit_comment(self, body, comment):
        self._comment(comment).update(body=self._checked(body), updated_at=stamp())
        return 200, self._comment(comment)

    def _delete_comment(self, _, comment):
        del self.comments[self._comment(comment)["id"]]
        return 204, None

    def _list_reactions(self, query, number):
        self._issue(number)
        found = [each for each in self.reactions if each["on"] == number]
        return 200, [each for each in found if query.get("content", each["content"]) == each["content"]]

    def _react(self, body, target):
        same = {"on": target, "content": body["content"], "user": user(self.login)}
        for reaction in self.reactions:
            if same.items() <= reaction.items():
                return 200, reaction
        self.reactions.append({"id": next(self._ids), "created_at": stamp(), **same})
        return 201, self.reactions[-1]

    def _unreact(self, _, reaction):
        self.reactions = [each for each in self.reactions if each["id"] != int(reaction)]
        return 204, None

    def _label(self, body, number):
        labels = self._issue(number)["labels"]
        labels += [{"name": name} for name in body["labels"] if {"name": name} not in labels]
        return 200, labels

    def _unlabel(self, _, number, name):
        labels = self._issue(number)["labels"]
        if {"name": name} not in labels:
            raise Refusal(404, "Label does not exist")
        labels.remove({"name": name})
        return 200, labels

    def _checked(self, body):
        if len(body["body"]) > 65_536:
            message = "Body is too long (maximum is 65536 characters)"
            error = {"resource": "IssueComment", "code": "unprocessable", "field": "data", "message": message}
            raise Refusal(422, "Validation Failed", errors=[error])
        self.bodies.append(body["body"])
        return body["body"]

    def _issue(self, number):
        if int(number) in self.deleted:
            raise Refusal(410, "This issue was deleted")
        if int(number) not in self.issues:
            raise Refusal(404, "Not Found")
        given = [each["content"] for each in self.reactions if each["on"] == str(number)]
        counts = {content: given.count(content) for content in ("eyes", "rocket", "confused", "+1")}
        reactions = {"total_count": len(given), **counts}
        return self.issues[int(number)] | {"reactions": reactions, "comments": len(self._thread(int(number)))}

    def _comment(self, comment):
        if int(comment) not in self.comments:
            raise Refusal(404, "Not Found")
        return self.comments[int(comment)]

    def _thread(self, number):
        return [each for each in self.comments.values() if each["issue_url"] == self.issues[number]["url"]]

    def _add_comment(self, number, body, author):
        with self.lock:
            identity, issue = next(self._ids), self.issues[number]
            issue["updated_at"] = stamp()
            self.comments[identity] = {
                "id": identity,
                "body": body,
                "user": user(author),
                # Members whose membership is private look like this too, so it proves nothing.
                "author_association": "CONTRIBUTOR",
                "issue_url": issue["url"],
                "url": f"{self.url}/repos/{REPOSITORY}/issues/comments/{identity}",
                "html_url": f"{issue['html_url']}#issuecomment-{identity}",
                "created_at": stamp(),
                "updated_at": stamp(),
            }
            return self.comments[identity]

    def _event(self, name, action, number, sender, **more):
        repository = {"full_name": REPOSITORY, "default_branch": "main"}
        payload = {"action": action, "issue": self._issue(number), "repository": repository}
        return name, json.loads(json.dumps(payload | {"sender": user(sender), **more}))


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        github, address = self.server.github, urlsplit(self.path)
        path, query = address.path.removeprefix(github.prefix), dict(parse_qsl(address.query))
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "null")
        with github.lock:
            github.requests.append((self.command, path))
            failure = self.planned_failure(path)
            if not failure or failure.after:
                status, answer = self.answer(path, query, body)
            if failure:
                status, answer = failure.status, {"message": failure.message}
            headers = dict(failure.headers) if failure else {}
            if self.command == "GET" and isinstance(answer, list):
                size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
                cursor = {"after": size * page} if path.endswith("/issues") else {}
                if len(answer) > size * page:
                    following = f"{github.url}{path}?{urlencode(query | cursor | {'page': page + 1})}"
                    headers["Link"] = f'<{following}>; rel="next"'
                answer = answer[size * (page - 1) : size * page]
                if cursor and size * (page - 1) >= 1000 and "after" not in query:
                    status, answer = 422, {"message": "Use cursor based pagination for large datasets"}
            content = b"" if answer is None else json.dumps(answer).encode()
        if status:
            self.send_response(status)
            headers |= {"Content-Type": "application/json", "Content-Length": len(content)}
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PATCH = do_DELETE = handle_any

    def planned_failure(self, path):
        for failure in self.server.github.failures:
            if failure.times and failure.verb == self.command and re.search(failure.path, path):
                failure.times -= 1
                return failure
        return None

    def answer(self, path, query, body):
        github = self.server.github
        if self.headers.get("Authorization") not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
            return 401, {"message": "Bad credentials"}
        if not self.path.startswith(github.prefix + "/"):
            return 404, {"message": "Not Found"}
        try:
            return github.serve(self.command, path, query, body)
        except Refusal as refusal:
            return refusal.status, refusal.body

    def log_message(self, *_):
        pass
