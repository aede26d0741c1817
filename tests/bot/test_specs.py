import re
import textwrap

import pytest

from support.specs import checking
from support.toy import REPORT
from torchbisect.spec import read_spec

RAISES = '{ raises = "ValueError" }'


def test_the_comments_spec_can_be_edited_and_posted_back(github, job):
    github.open_issue(REPORT)
    job(github.comment("/bisect until=releases", "maintainer"))
    folded = re.search(r"<summary>Spec</summary>\n\n(.*)\n\n```python\n((?s:.*?))```", github.said()[-1])
    assert "post it under `/bisect`" in folded[1] and read_spec(folded[2]).check.raises == "ValueError"
    edited = folded[2].replace("raises", "should_raise").replace("1.2.0", "1.1.0")
    job(github.comment(f"/bisect until=releases\r\n\r\n{textwrap.indent(edited, '    ')}", "maintainer"))
    assert github.said()[-1].startswith("### Fixed in toylib 1.2.0") and "should_raise" in github.said()[-1]


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ('data = ["/etc"]', "cannot be set in a comment"),
        ('project = "."', "cannot be set in a comment"),
        ('before = "x = 1"\n# before_on = ["toylib"]', "cannot be set in a comment"),
        ('package = "requests"', "is not bisected here"),
        ('with = ["stranger"]', "is not among the"),
        ('timeout = "30d"', "may be at most"),
        ("flakey = true", "line 7"),
    ],
)
def test_a_pasted_spec_gets_no_more_than_keys_would(github, job, key, said):
    github.open_issue(REPORT)
    done = job(github.comment(f"/bisect\n```python\n{checking(RAISES, key)}```", "maintainer"))
    assert done.outputs["status"] == "refused" and said in github.said()[-1]


def test_neither_a_stranger_nor_the_runners_own_python_is_let_in(github, job):
    github.open_issue(REPORT)
    assert (
        job(github.comment(f"/bisect\n```\n{checking(RAISES)}```", "stranger")).outputs["status"] == "refused"
    )
    for line in ("try installed", "verify installed", "verify main bad=installed=/bin/sh"):
        assert job(github.comment(f"/bisect {line}", "maintainer")).outputs["status"] == "refused"


def test_a_spec_without_a_fence_counts_and_a_check_alone_is_refused(github, job):
    github.open_issue(REPORT)
    job(
        github.comment(
            f"/bisect try 1.1.0\n\n{checking(RAISES.replace('raises', 'should_raise'))}", "maintainer"
        )
    )
    assert "finishing without ValueError" in github.said()[-1]
    done = job(github.comment(f"/bisect\n```toml\ncheck = {RAISES}\n```", "maintainer"))
    assert done.outputs["status"] == "refused" and "whole spec" in github.said()[-1]
