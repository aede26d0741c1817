"""Releases that fail at the script's same line in other words."""

import pytest

from support.toy import FAILS, WORKS, claims, report_of
from torchbisect.render import markdown

NEW_WORDS = 'def halve(number):\n    raise ValueError("Unsupported operand\\nHint: only even ones have equal parts")\n'
OTHER_FAULT = (
    "def halve(number):\n    if number > 5:\n"
    '        raise ValueError("Unsupported operand\\nHint: only even ones have equal parts")\n'
    '    raise ValueError(f"cannot split {number} into equal parts")\n'
)


def history(later):
    return lambda commit: WORKS if commit < 13 or commit >= 35 else FAILS if commit < 25 else later


def test_a_reworded_error_is_the_same_failure_and_both_messages_are_shown(world):
    world.library(core=history(NEW_WORDS))
    verdict = world.run(until="releases")
    assert claims(verdict) == {
        ("toylib", "regression", "1.1.0", "1.2.0"),
        ("toylib", "fixed", "1.3.0", "1.4.0"),
    }
    (said,) = [line for line in markdown(verdict).splitlines() if "fails there too, differently" in line]
    assert "Unsupported operand" in said and "cannot split 7" in said and "count as one failure" in said


def test_a_new_message_may_quote_the_whole_of_a_short_old_one(world):
    old, new = (
        f'def halve(number):\n    {name}("{text}")\ndef {name}(why):\n    raise ValueError(why)\n'
        for name, text in (
            ("refuse", "Number.halve"),
            ("decline", "Unsupported Number.halve on an odd operand"),
        )
    )
    world.library(core=lambda at: WORKS if at < 13 or at >= 35 else old if at < 25 else new)
    verdict = world.run(report_of(outcome="```\nValueError: Number.halve\n```"), until="releases")
    assert ("toylib", "fixed", "1.3.0", "1.4.0") in claims(verdict) and "reworded" in verdict.note_codes


def test_another_fault_at_the_same_line_is_told_of_and_moves_no_boundary(world):
    world.library(core=history(OTHER_FAULT))
    verdict = world.run(until="releases")
    assert ("toylib", "fixed", "1.2.0", "1.4.0") in claims(verdict)
    assert "not shown to be the same fault" in markdown(verdict)


REPORTED, NEARLY_THE_SAME = (
    'f"cannot split {number} into equal parts"',
    'f"cannot split {number} into small parts"',
)
WRAPPED = """
inner = halve
def halve(number):
    try:
        return inner(number)
    except ValueError as error:
        raise RuntimeError({}
"""


def with_another_check(raising, more="", failing_from=13):
    """It trips in 1.1.0 alone. Every version has both checks."""

    def core(commit):
        checks = ((5 < commit < 13, raising), (commit >= failing_from, REPORTED))
        body = "".join(
            f"    if number > {5 if trips else 9}:\n        raise ValueError({text})\n"
            for trips, text in checks
        )
        return WORKS.replace(":\n", ":\n" + body, 1) + more

    return core


@pytest.mark.parametrize(
    ("raising", "more"),
    [
        ('f"cannot split {number}: too large"', ""),
        (f"\n{NEARLY_THE_SAME}\n", ""),
        ("f\"never {'split'} {number} into equal parts\"", ""),
        ('f"cannot split {number} into equal parts: above the size limit"', ""),
        ("SMALL % number", 'SMALL = "cannot split %d into small parts"\n'),
        (NEARLY_THE_SAME, WRAPPED.format('"the backend failed to run this operation") from error')),
        (NEARLY_THE_SAME, WRAPPED.format('f"backend raised:\\nValueError: {error}") from None')),
    ],
    ids=["other words", "on two lines", "one word", "more words", "a constant", "chained", "quoted"],
)
def test_a_like_message_from_another_check_in_the_same_function_is_another_failure(world, raising, more):
    world.library(core=with_another_check(raising, more))
    assert claims(world.run(until="releases")) == {("toylib", "regression", "1.0.0", "1.2.0")}


def test_a_neighbouring_check_does_not_reproduce_the_report(world):
    world.library(core=with_another_check(NEARLY_THE_SAME, failing_from=0))
    verdict = world.run(until="releases", bad=["1.1.0"])
    assert (verdict.status, verdict.findings) == ("inconclusive", ())


def test_a_slight_rewording_needs_no_traced_run(world):
    world.library(core=history(FAILS.replace("equal parts", "even parts")))
    verdict = world.run(until="releases")
    assert ("toylib", "fixed", "1.3.0", "1.4.0") in claims(verdict)
    assert "reworded" not in verdict.note_codes
