"""A post, cut into its fenced blocks and the loose text between them."""

import html
import re
from functools import cache
from typing import NamedTuple

from markdown_it import MarkdownIt

from torchbisect.core.errors import BadInput

MAX_DEPTH = 100

_LANGUAGE = re.compile(r" ?[\w+#.-]{0,20}(?: +(?:title|file|linenums|\{)[^\n]{0,80})?")
_LAYOUT_TAG = re.compile(
    r"</?(?:details|summary|p|br|b|strong|em|div|sub|h[1-6])(?: [^<>\n]{0,80})?/?>", re.I
)
_PRE = re.compile(r"<pre\b[^<>\n]{0,80}>(?:<code\b[^<>\n]{0,80}>)?|(?:</code>)?</pre>", re.I)


class Region(NamedTuple):
    lines: list[str]
    fenced: bool = False
    language: str = ""


@cache
def _parser() -> MarkdownIt:
    # Only fences are wanted. People's code is too often valid Markdown of another kind to trust the rest.
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH + 2})
    return parser.disable(["inline", "text_join", "html_block", "reference", "lheading", "code"])


def regions(body: str, *, keep_quotes: bool) -> list[Region]:
    """Without `keep_quotes`, block quotes are left out: in a reply they are someone else's words."""
    lines = _mend_fences(_pre_as_fences(_without_comments(body)).split("\n"))
    found: list[Region] = []
    done = 0
    for token in _parser().parse("\n".join(lines)):
        if token.level > MAX_DEPTH:
            raise BadInput(f"The report nests quotes or lists more than {MAX_DEPTH} levels deep; flatten it.")
        if token.type != "fence" or not token.map:
            continue
        start, end = token.map
        found.append(_loose(lines[done:start], keep_quotes))
        if keep_quotes or not lines[start].lstrip().startswith(">"):
            language = token.info.lower().split()[0] if token.info.strip() else ""
            found.append(Region(token.content.rstrip("\n").split("\n"), True, language))
        done = end
    found.append(_loose(lines[done:], keep_quotes))
    return [region for region in found if any(region.lines)]


def _loose(lines: list[str], keep_quotes: bool) -> Region:
    kept = []
    for line in lines:
        if line.startswith("> ") or line == ">":
            line = line[2:] if keep_quotes else ""
        line = _LAYOUT_TAG.sub("", line).replace("<code>", "`").replace("</code>", "`")
        if line.count("`") == 1 and (line.startswith("`") or line.endswith("`")):
            line = line.replace("`", "")  # Single backticks around several lines of code.
        kept.append(line.rstrip())
    return Region(kept)


def _pre_as_fences(body: str) -> str:
    parts = _PRE.split(body)
    if len(parts) % 2 == 0:
        return body
    return "\n```\n".join(html.unescape(part) if n % 2 else part for n, part in enumerate(parts))


def _without_comments(body: str) -> str:
    kept, done = [], 0
    while (start := body.find("<!--", done)) >= 0 and (end := body.find("-->", start)) >= 0:
        kept.append(body[done:start])
        done = end + 3
    return "".join(kept) + body[done:]


def _mend_fences(lines: list[str]) -> list[str]:
    """Give a line of its own to each fence that shares one with code or prose."""
    mended: list[str] = []
    inside = False
    for line in lines:
        if line.count("```") != 1 or "````" in line:
            mended.append(line)
            continue
        before, after = line.split("```")
        own_line = not before.strip(" \t>-*.0123456789") and not (inside and before.strip(" \t>"))
        if not own_line and after and (inside or not _LANGUAGE.fullmatch(after)):
            mended.append(line)
            continue
        if not own_line:
            mended.append(before)
            before = ""
        if after and (inside or not _LANGUAGE.fullmatch(after)):
            mended += [before + "```", after.strip().removeprefix("python ")]
        else:
            mended.append(before + "```" + after)
        inside = not inside
    return mended
