"""Reports as other programs save them: a notebook, what `gh issue view` prints, a web page."""

import re
from datetime import date, datetime
from email.parser import HeaderParser
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from torchbisect.errors import BadInput
from torchbisect.report.sources.thread import Post, split_thread
from torchbisect.report.structure.transcripts import WRITEFILE
from torchbisect.report.text import clean

_GH_COMMENT = re.compile(r"^(?=author:\t\S+\nassociation:)", re.M)
_FENCE = "~" * 40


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
            "or save what `gh issue view NUMBER --json title,body,author,comments,createdAt` prints."
        )
    if re.match(r'\s*\{\s*"\w+"\s*:', text):
        return _notebook(text) if re.search(r'(?<!\\)"(?:cells|nbformat)"\s*:', text) else _gh_json(text)
    text = clean(text)
    return _gh_text(text) if re.match(r"title:\t.*\nstate:\t", text) else Thread(*split_thread(text))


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
    parts = [part.partition("\n--\n") for part in _GH_COMMENT.split(text + "\n")]
    headers = [HeaderParser().parsestr(head) for head, _, _ in parts]
    posts = [
        Post(str(header.get("author", "ghost")), body.rstrip().removesuffix("\n--"))
        for header, (_, _, body) in zip(headers, parts, strict=True)
    ]
    return Thread(str(headers[0]["title"]), posts)


def _notebook(text: str) -> Thread:
    """The notes, and then the code cells as one IPython session."""
    import nbformat  # It takes longer to import than a report to read.

    try:
        notebook = nbformat.reads(text, as_version=4, capture_validation_error={})  # type: ignore[no-untyped-call]
        notes = [cell.source for cell in notebook.cells if cell.cell_type == "markdown"]
        cells = [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]
        installs = [line for cell in cells for line in re.findall(r"(?m)^[!%](pip .*)", cell.source)]
        session = "\n".join(map(_entry, cells))
        files = [cell.source.strip() for cell in cells if WRITEFILE.match(cell.source.strip())]
        python = notebook.metadata.get("language_info", {}).get("version")
    except (ValueError, AttributeError, KeyError, TypeError, nbformat.ValidationError):
        raise BadInput("The notebook is damaged or cut short; save it again from Jupyter.") from None
    blocks = [f"{_FENCE}\n{block}\n{_FENCE}" for block in ("\n".join(installs), *files, session) if block]
    body = "\n\n".join([*notes, *blocks, f"Python version: {python}" if python else ""])
    return Thread(*split_thread(clean(body)))


def _entry(cell: Any) -> str:
    source = cell.source.strip()
    if re.match(r"%%(?!time|capture)", source):
        return ""  # The cell is in another language, or is a file.
    shown = [
        "\n".join(each.traceback)
        if each.output_type == "error"
        else each.get("text") or each.get("data", {}).get("text/plain", "")
        for each in cell.get("outputs", ())
    ]
    return "\n".join(["In [1]: " + source.replace("\n", "\n   ...: "), *(each.rstrip() for each in shown)])
