"""Reports as other programs save them: a notebook, what `gh issue view` prints, a web page."""

import re
from datetime import date, datetime
from email.parser import HeaderParser
from typing import NamedTuple

from pydantic import BaseModel, Field, ValidationError

from torchbisect.core.errors import BadInput
from torchbisect.report.sources.notebooks import is_notebook, notebook_as_markdown
from torchbisect.report.sources.thread import Post, split_thread
from torchbisect.report.structure.pieces import pieces_of
from torchbisect.report.text import clean

_GH_COMMENT = re.compile(r"^(?=author:\t\S+\nassociation:)", re.M)
_GH_SCREEN = re.compile(r"(.{1,300}?) \S{0,150}#\d+\n(?:Open|Closed) \u2022 (\S+).{0,200}? opened .*\n")
_GH_BYLINE = re.compile(r"^([\w-]+)(?: commented)?(?: \([\w -]+\))? \u2022 .*", re.M)
_SAVE_AS_JSON = "save what `gh issue view NUMBER --json title,body,author,comments,createdAt` prints"


class Thread(NamedTuple):
    title: str
    posts: list[Post]
    day: date | None = None


class _Author(BaseModel):
    login: str = ""


class _Comment(BaseModel):
    body: str | None
    author: _Author | None = None

    def post(self, unnamed: str) -> Post:
        return Post(self.author.login if self.author and self.author.login else unnamed, self.body or "")


class _Issue(_Comment):
    title: str = ""
    comments: list[_Comment] | int = 0
    """The REST API gives only their number."""
    created: datetime | None = Field(default=None, alias="createdAt")


def thread_of(text: str) -> Thread:
    text = text.lstrip("\ufeff")
    if re.match(r"\s*(?:<!--.{0,500}?-->\s*)?(?:<!doctype html|<html\b)|From: <Saved by", text, re.I | re.S):
        raise BadInput(
            "The report is a saved web page, whose markup hides the script; give the issue's URL, "
            f"or {_SAVE_AS_JSON}."
        )
    if is_notebook(text):
        return Thread(*split_thread(clean(notebook_as_markdown(text))))
    if re.match(r'\s*\{\s*"\w+"\s*:', text):
        return _gh_json(text)
    text = clean(text)
    if re.match(r"title:\t.*\nstate:\t", start := text.lstrip()) or _GH_COMMENT.match(start):
        return _gh_text(start)
    if screen := _GH_SCREEN.match(start):
        return _gh_screen(screen[1], screen[2], start[screen.end() :])
    return Thread(*split_thread(text))


def _gh_json(text: str) -> Thread:
    try:
        issue = _Issue.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"][:1])
        raise BadInput(
            f"The report is JSON, but not that of `gh issue view --json title,body` ({where}{first['msg']})."
        ) from None
    comments = [each.post("ghost") for each in issue.comments] if isinstance(issue.comments, list) else []
    return Thread(issue.title, [issue.post("reporter"), *comments], issue.created and issue.created.date())


def _gh_text(text: str) -> Thread:
    """Each post is a few header lines, a line of two dashes, and its body."""
    parts = [part.partition("\n--\n") for part in _GH_COMMENT.split(text + "\n") if part]
    headers = [HeaderParser().parsestr(head) for head, _, _ in parts]
    posts = [
        Post(str(header.get("author", "ghost")), body.rstrip().removesuffix("\n--"))
        for header, (_, _, body) in zip(headers, parts, strict=True)
    ]
    if "title" in headers[0]:
        return Thread(str(headers[0]["title"]), posts)
    # Into a pipe or a file, `--comments` prints the comments alone. One of them may be a whole report.
    if not (whole := next((each for each in posts if _shows_a_failure(each.body)), None)):
        raise BadInput(
            "The report has an issue's comments and not the issue, which `gh issue view --comments` leaves out of a "
            f"pipe or a file; {_SAVE_AS_JSON}."
        )
    return Thread("", [whole, *(each for each in posts if each is not whole)])


def _shows_a_failure(body: str) -> bool:
    return {"code", "error"} <= {piece.kind for piece in pieces_of(body, opening=True)}


def _gh_screen(title: str, author: str, rest: str) -> Thread:
    """On a terminal, each body is indented below its author, and its fences are gone."""
    parts = [author, *_GH_BYLINE.split(rest)]
    bodies = (
        "\n".join(line[2:] for line in body.split("\n") if line[:2] in ("", "  ")) for body in parts[1::2]
    )
    return Thread(title, [Post(name, body) for name, body in zip(parts[::2], bodies, strict=True)])
