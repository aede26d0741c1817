"""Which later commits could have undone a commit, told by their lines and not by their messages."""

import pytest

from support.repos import submodule

BEFORE = "def halve(number):\n    return number / 2\n\ndef double(number):\n    return number * 2\n"
AFTER = BEFORE.replace("number / 2", "number // 2")


def rewriting(repo, opened, before, change, later):
    """The positions among `later` of those that rewrite `change`."""
    first = repo.commit({"pkg/__init__.py": ""} | before)
    last = repo.commits([(files, "Change") for files in (change, *later)])[-1]
    history = opened()
    entry, *others = history.between(first, last)
    return [others.index(each) for each in history.rewriting(entry, others)]


@pytest.mark.parametrize(
    ("later", "found"),
    [
        ([BEFORE], [0]),
        ([AFTER.replace("number // 2", "number >> 1")], [0]),
        ([AFTER + "\ndef exactly(number):\n    return number / 2\n"], [0]),
        ([None], [0]),
        ([AFTER.replace("* 2", "+ number"), BEFORE.replace("* 2", "+ number")], [1]),
        ([AFTER.replace("* 2", "+ number")], []),
    ],
    ids=["reverted", "rewritten", "put back elsewhere", "deleted", "among others", "other lines"],
)
def test_a_later_commit_counts_if_it_takes_out_or_puts_back_a_line(repo, opened, later, found):
    before, change, *others = ({"pkg/core.py": text} for text in (BEFORE, AFTER, *later))
    assert rewriting(repo, opened, before, change, others) == found


def test_other_files_and_short_lines_do_not_count(repo, opened):
    before = {"pkg/core.py": BEFORE + ")\n", "pkg/copy.py": AFTER}
    later = [{"pkg/copy.py": BEFORE}, {"pkg/core.py": AFTER.replace("* 2", "+ number") + ")\n"}]
    assert rewriting(repo, opened, before, {"pkg/core.py": AFTER}, later) == []


@pytest.mark.parametrize(
    "versions",
    [
        [{"pkg/core.py": text} for text in ("A = 1\n", "A = 2\n", "A = 2\nLONG_NAME = 3\n")],
        [
            {"pkg/core.py": text}
            for text in ("first()\nsecond()\n", "second()\nfirst()\n", "second()\nfirst()\nthird()\n")
        ],
        [{"vendor": submodule(digit * 40)} for digit in "123"],
    ],
    ids=["short lines", "moved lines", "submodule"],
)
def test_a_change_that_lines_cannot_describe_is_rewritten_by_any_later_one_there(repo, opened, versions):
    before, change, later = versions
    assert rewriting(repo, opened, before, change, [{"pkg/other.py": "unrelated = 1\n"}, later]) == [1]
