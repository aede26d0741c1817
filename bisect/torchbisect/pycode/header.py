"""The comment block in which a script states its needs (PEP 723)."""

import re
import tomllib
from typing import Any, NamedTuple

# Pasting indents the block, and editors drop the space after a `#` that ends a line.
_BLOCK = re.compile(
    r"^[^\S\n]*#[^\S\n]*///[^\S\n]*script[^\S\n]*\n(?P<body>(?:[^\S\n]*(?:#.*)?\n)*?)[^\S\n]*#[^\S\n]*///[^\S\n]*$\n{0,2}",
    re.M,
)
_TABLE = re.compile(r"^[^\S\n]*#[^\S\n]*\[[ \t]*(?:tool\.)?(?:torch)?bisect[ \t]*[].]", re.M)


class Header(NamedTuple):
    toml: str
    """Padded with empty lines, so that its line numbers are those of the file."""
    rest: str
    """The script without it."""


def with_plain_newlines(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def split_header(text: str) -> Header | None:
    if not (found := _BLOCK.search(text)):
        return None
    body = re.sub(r"(?m)^[^\S\n]*#[^\S\n]?", "", found["body"])
    return Header(
        "\n" * text.count("\n", 0, found.start("body")) + body, text[: found.start()] + text[found.end() :]
    )


def script_header(text: str) -> dict[str, Any]:
    """Its table, which is empty if there is none or it is not TOML."""
    try:
        return tomllib.loads(header.toml) if (header := split_header(text)) else {}
    except (ValueError, RecursionError):
        return {}


def line_of_spec_table(text: str) -> int | None:
    """Where `[tool.bisect]` stands, or something that was meant to be it."""
    found = _TABLE.search(text := with_plain_newlines(text))
    if not found and (header := split_header(text)):
        # Its keys stand above every table, where nothing else would read them.
        text = re.split(r"(?m)^\[", header.toml)[0]
        found = re.search(r"(?m)^(?:check|bad|good)\s*=", text)
    return text.count("\n", 0, found.start()) + 1 if found else None
