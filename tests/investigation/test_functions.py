"""Histories in which, as in torch's, no commit's Python files run in any wheel but its own."""

import pytest

from support.toy import FAILS, WORKS
from torchbisect.render import markdown

TWO = {"1.1.0": 10, "1.2.0": 20}
RAISES = 'raise ValueError(f"cannot split {number} into equal parts")'


def library(world, core, more=lambda commit: {}):
    def files(commit):
        check = f"from toylib.made import AT\nassert AT == {commit}, 'wrong binaries'\n"
        return {"toylib/__init__.py": f"{check}from toylib.core import *\n"} | more(commit)

    return world.library(
        core=core, more=files, generated=lambda commit: {"toylib/made.py": f"AT = {commit}\n"}, releases=TWO
    )


def finding_of(world, toy):
    (finding,) = world.run(repo=[toy.repo_flag], no_build=True).findings
    return finding


def busy(commit, last="return number / 2"):
    """Twelve functions that run and change all the time. One of them changes its parameters."""
    extra = ", 0" * (commit >= 16)
    steps = "".join(f"def step{each}(number):\n    return number + {commit} * 0\n\n" for each in range(11))
    calls = "".join(f"    step{each}(number)\n" for each in range(11))
    odd = f"def odd(a{extra.replace('0', 'b')}):\n    pass\n\ndef calls_odd():\n    odd(1{extra})\n\n"
    halve = f"def halve(number):\n{calls}    calls_odd()\n    return last(number)\n"
    return f"{steps}{odd}def last(number):\n    {last}\n\n{halve}"


def test_the_commit_is_found_among_the_versions_of_the_one_function_and_its_lines_are_shown(world):
    toy = library(world, lambda commit: busy(commit, RAISES) if commit >= 13 else busy(commit))
    verdict = world.run(repo=[toy.repo_flag], no_build=True)
    (finding,) = verdict.findings
    assert (finding.commit, finding.proved_by) == (toy.commits[13], "function")
    assert [(each.path, each.name) for each in finding.changes] == [("toylib/core.py", "last")]
    assert f"-    return number / 2\n+    {RAISES}\n```" in markdown(verdict)


def test_with_no_clone_the_function_and_its_diff_are_still_given(world):
    library(world, lambda commit: busy(commit, RAISES) if commit >= 13 else busy(commit))
    (finding,) = world.run().findings
    assert (finding.commit, [each.name for each in finding.changes]) == (None, ["last"])
    assert "functions-flip" in finding.note_codes


def test_a_renaming_is_not_blamed_for_a_later_change_to_the_renamed_function(world):
    def core(commit):
        name = "divide" if commit >= 13 else "split"
        return (FAILS if commit >= 17 else WORKS).replace(
            "halve", name
        ) + f"def halve(n):\n    return {name}(n)\n"

    toy = library(world, core)
    assert finding_of(world, toy).commit == toy.commits[17]


def test_moving_work_to_another_function_is_not_blamed_when_that_one_later_drops_it(world):
    """Commit 13 moves the rounding from `first` to `second`, and commit 17 takes it out."""

    def core(commit):
        first, second = ("n + 1" if rounds else "n" for rounds in (commit < 13, 13 <= commit < 17))
        steps = f"def first(n):\n    return {first}\n\ndef second(n):\n    return {second}\n\n"
        return f"{steps}def halve(number):\n    if second(first(number)) == number:\n        {RAISES}\n"

    toy = library(world, core)
    finding = finding_of(world, toy)
    assert finding.commit in (toy.commits[17], None) and toy.commits[17] in (
        finding.commit,
        *finding.suspects,
    )


def test_a_commit_that_also_changes_native_code_is_only_likely(world):
    toy = library(
        world,
        lambda commit: FAILS if commit >= 13 else WORKS,
        lambda commit: {"csrc/a.cpp": f"// {commit >= 13}"},
    )
    finding = finding_of(world, toy)
    assert (finding.commit, finding.likely, finding.missing_check) == (None, toy.commits[13], "enough")


def test_a_changed_default_in_another_module_is_found(world):
    toy = library(
        world,
        lambda _: f"from toylib import config\ndef halve(number):\n    if config.strict:\n        {RAISES}\n",
        lambda commit: {"toylib/config.py": f"noise = {commit}\nstrict = {commit >= 15}\n"},
    )
    finding = finding_of(world, toy)
    assert (finding.commit, finding.changes[0].name) == (toy.commits[15], "strict")


def two_places(first, second):
    """`halve` fails if either of two helpers says so."""
    return lambda commit: (
        f"def first():\n    return {first(commit)}\n\ndef second():\n    return {second(commit)}\n\n"
        f"def halve(number):\n    if any([first(), second()]):\n        {RAISES}\n    return number / 2\n"
    )


def gated(bug, gate):
    return lambda commit: (
        f"def bug():\n    return {bug(commit)}\n\ndef gate():\n    return {gate(commit)}\n\n"
        f"def halve(number):\n    if all([bug(), gate()]):\n        {RAISES}\n    return number / 2\n"
    )


@pytest.mark.parametrize(
    ("core", "culprit"),
    [
        pytest.param(
            two_places(lambda at: 12 <= at < 18, lambda at: at >= 15), 12, id="copied, then removed"
        ),
        pytest.param(gated(lambda at: at >= 12, lambda at: not 14 <= at < 18), 18, id="mended for a while"),
        pytest.param(gated(lambda at: at >= 14, lambda at: not 12 <= at < 18), 18, id="broken while unused"),
    ],
)
def test_code_that_is_alike_in_both_wheels_may_have_mattered_in_between(world, core, culprit):
    toy = library(world, core)
    assert finding_of(world, toy).commit == toy.commits[culprit]


def test_folding_a_module_level_statement_into_a_default_is_not_blamed(world):
    def core(commit):
        statement = "config.STRICT = True\n" * (13 <= commit < 17)
        return f"from toylib import config\n{statement}def halve(number):\n    if config.STRICT:\n        {RAISES}\n"

    toy = library(world, core, lambda commit: {"toylib/config.py": f"STRICT = {commit >= 17}\n"})
    finding = finding_of(world, toy)
    assert finding.commit is None
    assert "set-elsewhere" in finding.note_codes


def test_a_library_that_exits_before_the_failing_code_has_fixed_nothing(world):
    gives_up = "def halve(number):\n    raise SystemExit(0)\n"
    world.library(core=lambda commit: gives_up if commit >= 25 else FAILS if commit >= 13 else WORKS)
    assert [each.change for each in world.run(until="releases").findings] == ["regression"]


def test_functions_that_cannot_be_swapped_do_not_push_a_native_suspect_down(world):
    def core(commit):
        check = f"    assert AT == {commit}, 'wrong binaries'\n"
        return f"from toylib.made import AT\ndef halve(number):\n{check}    if AT >= 15:\n        {RAISES}\n"

    def native(commit):
        return {
            "csrc/halve.cpp": 'void halve() { fail("cannot split into equal parts"); }\n' * (commit >= 15)
        }

    toy = library(world, core, native)
    finding = finding_of(world, toy)
    assert (finding.commit, finding.suspects[0]) == (None, toy.commits[15])


def test_a_new_method_that_is_only_looked_up_and_names_its_namesake_is_found(world):
    def core(commit):
        method = f"    def batch(self, number):\n        number or number.batch()\n        {RAISES}\n"
        halve = "def halve(number):\n    return getattr(Part(), 'batch', float)(number)\n"
        return f"class Part:\n    size = 1\n{method * (commit >= 13)}{halve}"

    library(world, core)
    (finding,) = world.run().findings
    assert [each.name for each in finding.changes] == ["Part.batch"]
