"""A saved page or e-mail, cut into its title and posts."""

import re
from typing import NamedTuple


class Post(NamedTuple):
    author: str
    body: str


_NAME = r"(?P<name>[A-Za-z0-9][\w-]{0,38}(?:\[bot\])?)"
_WHO = rf"(?:#{{1,4}} )?\**@?{_NAME}\**(?: \(\w{{1,20}}\))?"
_WHEN = r"(?: (?:on|at|in|last|yesterday|now|\d|an? |[A-Z][a-z]{2} \d|[\u2022\u00b7(])[^\n]{0,60})?"
_BYLINES = (
    re.compile(rf"{_WHO} (?:commented|replied|opened this issue|opened){_WHEN}:?\**"),
    re.compile(rf"(?:#{{1,4}} )?\**(?:Comment|Reply|Posted) (?:by|from) \**@?{_NAME}\**{_WHEN}:?\**"),
    re.compile(rf"(?:#{{1,4}} |\*\*)@{_NAME}:?\**{_WHEN}:?"),
    re.compile(rf"author:\t{_NAME}"),
)
_BRACKETED = re.compile(r"\[(?P<name>[A-Za-z][\w-]{1,38})\]")
_NOT_NAMES = frozenset(
    {"nan", "inf", "true", "false", "none", "conda", "pip", "pip3", "snip", "edit", "update", "image", "code"}
)
_MAIL_QUOTE = re.compile(r"^(?:On [^\n]{5,120} wrote:|-{3,8} ?(?:Original Message|原始邮件) ?-{3,8})$", re.M)


def split_thread(text: str) -> tuple[str, list[Post]]:
    """The title, and at least one post."""
    lines = text.lstrip("\n").split("\n")
    title = ""
    if lines[0].startswith("# ") and not (len(lines) > 1 and lines[1].startswith(("import ", "from "))):
        title = lines.pop(0)[2:].strip()
    posts: list[tuple[str, list[str]]] = [("", [])]
    fenced = False
    # A page that puts authors in brackets does so from its first post. Anywhere else, "[eager]" is a caption.
    in_brackets = any(map(_BRACKETED.fullmatch, [line for line in lines if line.strip()][:3]))
    for number, line in enumerate(lines):
        if line.lstrip().startswith(("```", "~~~")) and line.count("```") < 2 and "<--" not in line:
            fenced = not fenced
        name = None if fenced else _byline(line, bracketed=in_brackets and not (number and lines[number - 1]))
        if name:
            posts.append((name, []))
        else:
            posts[-1][1].append(line)
    above = [line for line in posts[0][1] if line.strip()]
    # A line or two above the first byline are the page's heading; more is the opening post itself.
    if len(posts) > 1 and (not above or (not title and len(above) <= 2)):
        title = title or (above[0].strip() if above else "")
        posts.pop(0)
    return title, [Post(name or "reporter", "\n".join(body)) for name, body in posts]


def without_quoted_mail(body: str) -> str:
    """A reply by e-mail repeats what others wrote."""
    quote = _MAIL_QUOTE.search(body)
    return body[: quote.start()] if quote and body[: quote.start()].strip() else body


def _byline(line: str, *, bracketed: bool) -> str | None:
    if len(line) > 140:
        return None
    if bracketed and (found := _BRACKETED.fullmatch(line)) and found["name"].lower() not in _NOT_NAMES:
        return found["name"]
    for pattern in _BYLINES:
        if (found := pattern.fullmatch(line)) and found["name"].lower() not in ("i", "we", "he", "she"):
            return found["name"]
    return None
