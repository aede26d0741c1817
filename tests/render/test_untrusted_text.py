"""Whatever a report, a run or a commit message says, it stays text."""

import io
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from support.verdicts import BROKE, CULPRIT, FOUND, OTHER, mark, probe
from torchbisect.core.values import Hardware
from torchbisect.render import headline, markdown, plain, terminal
from torchbisect.verdict import CodeChange, Commit, Tally

PIECES = [
    *("@name", "#12", "GH-12", "a/b#3", "https://example.invalid/x", "www.example.invalid", ":tada:", "$x$"),
    *("![a](b)", "[a](b)", "<img src=x>", "</details>", "<!--", "&#64;name", "**", "_", "~~", "[^1]", "1."),
    *(
        "`",
        "``",
        "```",
        "~~~",
        "|",
        "\\",
        "\n",
        "\r",
        " ",
        "    ",
        "# ",
        "> ",
        "- ",
        "+",
        "(",
        ")",
        "!",
        "x",
        ".",
    ),
    *("::error::", ":", "##[error]", "#", "[", "\x1b[2J", "\x1b]0;t\x07", "\x1b", "\x9b", "\u202e", "\0"),
    *("[bold]", "\u2028", "\u00a0", "\ud800"),
]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def saying(text):
    text = f"{text}\na {text}"
    commit = Commit(hash=CULPRIT, subject="").but(
        subject=text, author=text, date=text, first_release=text, approvers=(text, text)
    )
    change = CodeChange(path="", name="", diff="").but(path=text, name=text, diff=text)
    tally = Tally(label="", failures=1, runs=1).but(label=text)
    finding = BROKE.but(
        package=text,
        releases=(text, text),
        commits={CULPRIT: commit, OTHER: commit},
        suspects=(OTHER,),
        counts=(tally, tally),
        held={text: text},
        notes=(text,),
        changes=(change,),
        repository=f"https://github.com/{text}",
    )
    tried = mark("1", "bad").but(package=text, version=text)
    run = probe("1", "skip").but(packages={text: text}, reason=text, stage=text, functions=(text,))
    return FOUND.but(
        status="inconclusive",
        findings=(finding, finding.but(commit=None, likely=CULPRIT, change="fixed")),
        probes=(run, run.but(python=text, as_of=text, variant=text, backend=text, pins={text: text})),
        reported={text: text},
        newest=(tried,),
        tried=(tried,),
        machine=Hardware().but(cpu=text),
        environment={text: text},
        **dict.fromkeys(("matched", "reason", "script", "command"), text),
        notes=(f"{text} too",),
        **dict.fromkeys(("edits", "differences", "next_flags"), (text,)),
    )


def outline(tokens):
    return [(token.type, token.content if token.type == "html_block" else "") for token in tokens]


def commands_the_runner(text):
    return "##[" in text or any(line.lstrip().startswith("::") for line in text.splitlines())


@settings(max_examples=150, deadline=None, database=None)
@given(texts)
@example("\\|@name")
@example("` @name `")
@example("a:` `tada:")
@example("\\`a b`@name`")
def test_text_changes_no_structure_in_a_comment(text):
    comment = markdown(saying(text))
    tokens = PARSER.parse(comment)
    assert outline(tokens) == outline(PARSER.parse(markdown(saying("harmless"))))
    for child in (child for token in tokens for child in token.children or ()):
        assert child.type in ("text", "code_inline", "strong_open", "strong_close")
        if child.type == "text":
            assert not re.search(r"[@#$<\[*~`]|GH-\d|://|www\.|:\w+:", child.content)
    assert not commands_the_runner(comment)
    assert comment.encode().count(b"\x1b") == 0


@settings(max_examples=60, deadline=None, database=None)
@given(texts, st.integers(12, 60))
def test_text_gives_no_orders_to_a_terminal_or_a_runner(text, width):
    console = Console(file=io.StringIO(), width=width)
    console.print(terminal(saying(text)))
    for written in (console.file.getvalue(), plain(text), headline(saying(text))):
        assert not commands_the_runner(written)
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", written)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\x1b[31mred\x1b[0m", "red"),
        ("at::Tensor x[::2]\n\tnext", "at::Tensor x[::2]\n\tnext"),
        ("ok\r  ::add-mask::x", "ok\n  : :add-mask::x"),
        ("a #\x1b[0m#[error]b", "a ## [error]b"),
    ],
)
def test_plain_keeps_what_is_harmless(text, expected):
    assert plain(text) == expected
