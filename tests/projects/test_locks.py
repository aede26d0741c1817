import json

import pytest

from support.toy import ERROR, SCRIPT, claims, report_of
from torchbisect.errors import BadInput
from torchbisect.projects.locks import read_lock
from torchbisect.report import read_text

UV = """\
version = 1
[[package]]
name = "app"
version = "0.1"
source = { editable = "." }
[[package]]
name = "numpy"
version = "1.26.4"
source = { registry = "https://index.example/simple" }
resolution-markers = ["python_full_version < '3.12'"]
[[package]]
name = "tool"
version = "3"
source = { git = "https://git.example/tool" }
[[package]]
name = "torch"
version = "2.1.0+cpu"
source = { registry = "https://index.example/simple" }
"""
POETRY = """\
[[package]]
name = "NumPy"
version = "1.26.4"
markers = {main = "python_full_version < \\"3.12\\""}
[[package]]
name = "tool"
version = "3"
source = {type = "git", url = "https://git.example/tool"}
[[package]]
name = "torch"
version = "2.1.0"
"""
PYLOCK = """\
lock-version = "1.0"
created-by = "pip"
[[packages]]
name = "numpy"
version = "1.26.4"
marker = "python_full_version < '3.12'"
wheels = [{url = "https://index.example/numpy-1.26.4-py3-none-any.whl", hashes = {sha256 = "0"}}]
[[packages]]
name = "tool"
vcs = {type = "git", url = "https://git.example/tool", commit-id = "0"}
[[packages]]
name = "torch"
version = "2.1.0"
wheels = [{url = "https://index.example/torch-2.1.0-py3-none-any.whl", hashes = {sha256 = "0"}}]
"""
REQUIREMENTS = """\
# made by pip-compile
--extra-index-url https://index.example/simple
-e .
NumPy==1.26.4 ; python_full_version < '3.12' \\
    --hash=sha256:00
tool @ git+https://user:secret@git.example/tool
torch==2.1.0+cpu  # via app
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [UV, POETRY, PYLOCK, REQUIREMENTS], ids=["uv", "poetry", "pylock", "pip"])
def test_every_format_gives_the_same_pins_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "lock").write_text(text, encoding, newline="\n" if encoding == "utf-8" else "\r\n")
    lock = read_lock(tmp_path / "lock")
    assert [(pin.name, pin.version, pin.marker) for pin in lock.pins] == [
        ("numpy", "1.26.4", 'python_full_version < "3.12"'),
        ("torch", "2.1.0", ""),
    ]
    assert (list(lock.foreign), lock.loose) == (["tool"], ())


@pytest.mark.parametrize(
    "text", ["", "numpy\ntorch>=2\n", UV[:-30], "[[package]]\nversion = 1\n", PYLOCK.replace("1.0", "9")]
)
def test_a_file_that_is_no_lock_is_refused_by_name(tmp_path, text):
    (tmp_path / "lock").write_text(text)
    with pytest.raises(BadInput, match=str(tmp_path / "lock")):
        read_lock(tmp_path / "lock")


def publish(world, name, broken_from=None, requires=lambda version: ()):
    for version in (1, 2, 3):
        text = f"BROKEN = {broken_from is not None and version >= broken_from}\n"
        world.module(name, f"{version}.0", 10 * version, text, requires=requires(version))


def search(world, script, good, bad, **options):
    locks = {
        name: world.file(name, "\n".join(pins.split()))
        for name, pins in (("good_lock", good), ("bad_lock", bad))
    }
    return world.run(report_of(script, "It fails.", ""), **locks, **options)


def pins(names, version):
    return " ".join(f"{name}=={version}" for name in names)


def test_one_upgrade_among_many_takes_few_probes_and_is_followed_to_its_commit(world):
    toy = world.library(broken=range(13, 40))
    for name in (others := [f"dep{each}" for each in range(15)]):
        publish(world, name)
    good, bad = pins(others, "1.0") + " toylib==1.0.0", pins(others, "3.0") + " toylib==1.4.0"
    verdict = search(world, SCRIPT, good, bad, repo=[toy.repo_flag])
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert verdict.findings[0].commit == toy.commits[13]
    assert sum(probe.stage == "upgrades" for probe in verdict.probes) <= 7
    assert "The lock files differ in 16 packages, and it takes only toylib 1.0.0 to 1.4.0." in verdict.notes


def test_two_upgrades_that_break_it_only_together_are_both_named(world):
    for name, broken_from in (("aa", 2), ("bb", None), ("cc", 3), ("dd", None)):
        publish(world, name, broken_from)
    names, script = ("aa", "bb", "cc", "dd"), "import aa, cc\nassert not (aa.BROKEN and cc.BROKEN)\n"
    verdict = search(world, script, pins(names, "1.0"), pins(names, "3.0"))
    assert claims(verdict) == {("aa", "regression", "1.0", "2.0"), ("cc", "regression", "2.0", "3.0")}
    assert all("takes-both" in each.note_codes for each in verdict.findings)


def test_two_upgrades_that_each_break_it_are_both_named(world):
    for name, broken_from in (("aa", 2), ("bb", None), ("cc", 3)):
        publish(world, name, broken_from)
    names, script = ("aa", "bb", "cc"), "import aa, cc\nassert not (aa.BROKEN or cc.BROKEN)\n"
    verdict = search(world, script, pins(names, "1.0"), pins(names, "3.0"))
    assert claims(verdict) == {("aa", "regression", "1.0", "2.0"), ("cc", "regression", "2.0", "3.0")}


@pytest.mark.parametrize("bound", ["==", ">="])
def test_a_package_that_only_brings_the_culprit_along_is_not_blamed(world, bound):
    publish(world, "aa", requires=lambda version: [f"inner{bound}{version}.0"])
    publish(world, "inner", 3)
    verdict = search(
        world, "import aa, inner\nassert not inner.BROKEN\n", "aa==1.0 inner==1.0", "aa==3.0 inner==3.0"
    )
    assert claims(verdict) == {("inner", "regression", "2.0", "3.0")}


def test_a_downgrade_and_a_package_that_came_are_differences_too(world):
    world.library(broken=range(13))
    publish(world, "plugin")
    assert claims(search(world, SCRIPT, "toylib==1.4.0", "toylib==1.0.0")) == {
        ("toylib", "fixed", "1.1.0", "1.2.0")
    }
    script = "import importlib.util, toylib\nassert not importlib.util.find_spec('plugin')\n"
    verdict = search(world, script, "toylib==1.3.0", "toylib==1.4.0 plugin==2.0")
    assert claims(verdict) == {("plugin", "regression", "absent", "2.0")}


def test_a_pin_that_cannot_be_had_is_said_and_never_gives_a_pass_or_a_finding(world):
    world.library()
    publish(world, "aa", 3)
    verdict = search(
        world, f"{SCRIPT}import aa\nassert not aa.BROKEN\n", "toylib==1.0.0 aa==1.0", "toylib==1.4.0 aa==3.1"
    )
    assert (verdict.status, verdict.findings) == ("inconclusive", ())
    assert any(each.endswith("aa 3.1 (ran with 1.0).") for each in verdict.notes)


def test_locks_that_differ_in_an_address_give_no_pass(world):
    world.library()
    good, bad = (
        f"toylib=={version} tool@git+https://git.example/tool@{ref}"
        for version, ref in (("1.0.0", "a"), ("1.4.0", "b"))
    )
    verdict = search(world, "import toylib\ntoylib.halve(7)\n", good, bad, runs=1)
    assert (verdict.status, "differ in tool" in verdict.reason) == ("inconclusive", True)


def test_a_script_that_prints_the_same_with_both_is_not_said_to_fail(world):
    world.library()
    locks = {
        name: world.file(name, f"toylib=={each}")
        for name, each in (("good_lock", "1.0.0"), ("bad_lock", "1.4.0"))
    }
    verdict = world.run("", script=world.file("ok.py", SCRIPT), **locks)
    assert (verdict.reproduced, verdict.reason_code) == (False, "locks-print-alike")


def test_a_wheel_from_a_path_is_not_taken_for_its_namesake_on_the_index(tmp_path):
    (tmp_path / "uv.lock").write_text(
        UV.replace('git = "https://git.example/tool"', 'path = "tool-3-py3-none-any.whl"')
    )
    assert list(read_lock(tmp_path / "uv.lock").foreign) == ["tool"]


def test_swapped_flags_and_locks_that_both_fail_are_told_apart(world):
    world.library(broken=range(13, 40))
    with pytest.raises(BadInput, match="not swapped"):
        search(world, SCRIPT, "toylib==1.4.0", "toylib==1.0.0")
    assert search(world, SCRIPT, "toylib==1.3.0", "toylib==1.4.0").reason_code == "good-lock-fails"


def pasted(*blocks):
    fences = "".join(f"{caption}\n```\n{text.replace(' ', chr(10))}\n```\n\n" for caption, text in blocks)
    return report_of(
        f"import aa\nif aa.BROKEN:\n    raise {ERROR.replace(': ', '(' + chr(39))}')\n", versions=fences
    )


GOOD, BAD = "aa==1.0 bb==1.0 toylib==1.2.0", "aa==3.0 bb==3.0 toylib==1.2.0"


@pytest.mark.parametrize(
    "blocks",
    [
        [("This works:", GOOD), ("This fails:", BAD)],
        [("Mine:", BAD), ("Theirs:", GOOD)],
        [("The diff:", "-aa==1.0 +aa==3.0 -bb==1.0 +bb==3.0 toylib==1.2.0")],
    ],
)
def test_pasted_locks_are_searched_whichever_comes_first(world, blocks):
    world.library()
    publish(world, "aa", 2)
    publish(world, "bb")
    assert claims(world.run(pasted(*blocks))) == {("aa", "regression", "1.0", "2.0")}


def test_pasted_locks_bring_in_only_the_packages_that_are_allowed(world):
    world.library()
    publish(world, "aa", 2)
    publish(world, "bb")
    verdict = world.run(pasted(("Before:", GOOD), ("After:", BAD)), allow_package=["aa", "toylib"])
    assert claims(verdict) == {("aa", "regression", "1.0", "2.0")}
    assert "pins-unhonoured" in verdict.note_codes
    assert not [each for each in map(str, world.index.requests) if "bb" in each.split("/")]


def test_lists_that_differ_only_in_torch_are_left_to_the_usual_search():
    lists = [
        (caption, f"torch=={version} numpy==1.26.4 pillow==10.0.0")
        for caption, version in (("Works:", "2.0.1"), ("Fails:", "2.1.0"))
    ]
    assert read_text(pasted(*lists)).locks is None


def test_the_commands_for_the_two_sides_give_those_sides(world, bisect):
    publish(world, "aa", 2)
    publish(world, "cc", 3)
    world.file("bug.py", "import aa, cc\nassert not (aa.BROKEN and cc.BROKEN)\n")
    locks = [
        f"--{side}-lock={world.file(side, f'aa=={version}{chr(10)}cc=={version}')}"
        for side, version in (("good", 1), ("bad", 3))
    ]
    shells = json.loads(bisect("run", "bug.py", *locks, "--json")[1])["findings"][0]["shells"]
    tried = [json.loads(bisect("try", *each.split()[2:], "--json")[1])["status"] for each in shells]
    assert tried == ["not-reproduced", "found"]
