import json

import pytest

from support.toy import ERROR, SCRIPT, claims, report_of
from torchbisect.core.errors import BadInput
from torchbisect.projects.locks import parse_lock, read_lock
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


NOTICE = "\n[notice] A new release of pip is available: 23.0 -> 24.2\n[notice] To update, run: pip install -U pip\n"
LISTS = {
    "freeze": f"$ pip freeze\nWARNING: Ignoring -orch\nnumpy==1.26.4\nodd===0.23ubuntu1\ntorch==2.1.0{NOTICE}",
    "old-freeze": "numpy==1.26.4\nodd==0.23ubuntu1\ntorch==2.1.0\n",
    "editable": "numpy==1.26.4\n# Editable install with no version control (odd==1.0)\n-e /home/me/x\ntorch==2.1.0\n",
    "list": f"DEPRECATION: old\nPackage Version\n------- -------\nnumpy 1.26.4\nodd 0.23ubuntu1\ntorch 2.1.0{NOTICE}",
    "list-editable": "Package Version Editable project location\n--- --- ---\nnumpy 1.26.4\nodd 1.0 /src\ntorch 2.1.0\n",
    "list-json": json.dumps(
        [
            {"name": "numpy", "version": "1.26.4"},
            {"name": "odd", "version": "1.0", "editable_project_location": "/src"},
            {"name": "torch", "version": "2.1.0"},
        ]
    )
    + NOTICE,
    "conda-list": "# packages in environment at /opt/conda:\n#\n# Name  Version  Build  Channel\n"
    "numpy  1.26.4  pypi_0  pypi\nodd  3.0.13  h7f8727e_0\npytorch  2.1.0  py3.11_cpu_0  pytorch\n",
    "conda-private": "# Name Version Build Channel\nnumpy 1.26.4 py311h_0\nodd 1.0 py_0 acme\ntorch 2.1.0 pypi_0 pypi\n",
    "conda-export": "# platform: linux-64\nnumpy=1.26.4=py311h64a7726_0\nodd=3.0=h7f_0\ntorch=2.1.0=pypi_0\n",
    "conda-env": "name: a\nchannels:\n  - defaults\ndependencies:\n  - numpy=1.26.4=py311h_0\n  - odd=3.0=h7f_0\n"
    "  - pip:\n      - torch==2.1.0+cpu\nprefix: /opt/conda\n",
    "conda-json": json.dumps(
        [
            {"name": name, "version": version, "build_string": build, "channel": "pkgs/main"}
            for name, version, build in (
                ("numpy", "1.26.4", "py311_0"),
                ("odd", "3", "h7_0"),
                ("pytorch", "2.1.0", "cpu_py311_0"),
            )
        ]
    ),
    "pipenv": json.dumps(
        {
            "_meta": {"sources": []},
            "default": {
                "numpy": {"version": "==1.26.4"},
                "odd": {"path": "../odd"},
                "torch": {"version": "==2.1.0"},
            },
        }
    ),
}


@pytest.mark.parametrize("kind", LISTS)
def test_a_list_of_installed_packages_keeps_its_pins_beside_an_odd_entry(tmp_path, kind):
    (tmp_path / "lock").write_text(LISTS[kind], "utf-16", newline="\r\n")
    lock = read_lock(tmp_path / "lock")
    assert [(pin.name, pin.version) for pin in lock.pins] == [("numpy", "1.26.4"), ("torch", "2.1.0")]
    assert lock.unpinned == ["odd"]


def test_a_conda_environment_without_builds_gives_its_python_and_no_native_library():
    lock = parse_lock(
        "dependencies:\n- libgcc=13.1\n- librosa=0.10.1\n- openssl=3.0.1\n- python=3.9.18\n- scipy>=1\n"
    )
    assert ([pin.name for pin in lock.pins], lock.python) == (["librosa"], "==3.9.*")
    assert list(lock.foreign) == ["libgcc", "openssl", "python", "conda's scipy>=1"]


def entry(name, version, more=""):
    return f'[[package]]\nname = "{name}"\nversion = "{version}"\n{more}\n'


@pytest.mark.parametrize(
    ("more", "fits"),
    [
        ("""markers = "extra == 'fast'" """, True),
        ("""markers = "extra == 'cpu' and extra != 'cuda'" """, True),
        ("""markers = "extra == 'a' and extra == 'B_b'" """, True),
        ("""markers = "extra == 'fast' and sys_platform == 'win32'" """, False),
        ("""marker = "'default' in dependency_groups" """, True),
        ("""marker = "'fast' in extras and python_version < '3.7'" """, False),
        ("""groups = ["main", "dev"]\nmarkers = {dev = "sys_platform == 'win32'"}""", True),
        ("""groups = ["dev"]\nmarkers = {dev = "sys_platform == 'win32'"}""", False),
    ],
)
def test_a_pin_holds_if_some_choice_of_extras_and_groups_has_it_here(more, fits):
    assert ("aa" in parse_lock(entry("aa", "1.0", more)).fitting("3.11")) == fits


def search_files(world, script, good, bad, **options):
    locks = {"good_lock": world.file("good.lock", good), "bad_lock": world.file("bad.lock", bad)}
    return world.run(report_of(script, "It fails.", ""), until="releases", **locks, **options)


def test_each_choice_among_a_locks_pins_is_said_and_their_order_does_not_decide(world):
    publish(world, "aa", 3)
    publish(world, "bb")
    rest = entry("bb", "1.0", """markers = "extra == 'x'" """) + entry(
        "cc", "1", """markers = "os_name == 'nt'" """
    )
    for order in (("1.0", "3.0"), ("3.0", "1.0")):
        bad = "".join(entry("aa", each) for each in order) + rest
        verdict = search_files(world, "import aa, bb\nassert not aa.BROKEN\n", entry("aa", "1.0") + rest, bad)
        assert claims(verdict) == {("aa", "regression", "2.0", "3.0")}
        assert {"pins-ambiguous", "pins-optional", "pins-excluded"} <= set(verdict.note_codes)
        assert any(each.endswith("so it ran with aa 3.0 (of 1.0 and 3.0).") for each in verdict.notes)


@pytest.mark.parametrize(
    "hidden",
    [
        entry("aa", "2.0") + entry("aa", "3.0"),
        entry("aa", "1.0") + entry("aa", "2.0", """markers = "os_name == 'nt'" """),
        entry("aa", "1.0+cu121"),
    ],
    ids=["extras", "marker", "local"],
)
def test_a_difference_that_was_not_run_gives_no_pass(world, hidden):
    publish(world, "aa")
    verdict = search_files(world, "import aa\nassert not aa.BROKEN\n", entry("aa", "1.0"), hidden, runs=1)
    assert (verdict.status, "differ in aa" in verdict.reason) == ("inconclusive", True)


@pytest.mark.parametrize(
    "source",
    [
        'registry = "https://private.example/simple"',
        'type = "legacy", url = "https://private.example/simple"',
        'editable = "../acme"',
        'editable = "."',
    ],
)
def test_a_name_that_a_lock_takes_from_elsewhere_is_never_sought(world, source):
    publish(world, "aa", 3)
    for name in ("acme", "acme_core"):
        publish(world, name)
    good, bad = (
        entry("acme-core", "1.0", f"source = {{{source}}}")
        + entry("aa", each, f'source = {{registry = "{world.index.url}"}}')
        for each in ("1.0", "3.0")
    )
    verdict = search_files(world, "import acme_core, acme, aa\nassert not aa.BROKEN\n", good, bad)
    assert (verdict.status, "acme_core" in verdict.reason) == ("inconclusive", True)
    assert not [path for _, path, _ in world.index.requests if "acme" in path]
    assert ("indexes-unused" in verdict.note_codes) == ("private" in source)


def test_a_lock_from_an_index_of_its_own_needs_that_index_named(world, monkeypatch):
    publish(world, "aa", 3)
    good, bad = (f"-i https://private.example/simple\naa=={each}\n" for each in ("2.0", "3.0"))
    script = "import aa\nassert not aa.BROKEN\n"
    monkeypatch.setenv("UV_DEFAULT_INDEX", world.index.url)
    with pytest.raises(BadInput, match=r"takes its packages from https://private\.example/simple"):
        search_files(world, script, good, bad, index_url=None)
    assert world.index.requests == []
    assert claims(search_files(world, script, good, bad)) == {("aa", "regression", "2.0", "3.0")}


@pytest.mark.parametrize(
    ("second", "said"),
    [
        (
            "raise KeyError('second')",
            "Holding back aa is not enough: with the other upgrades, it fails in another way (KeyError",
        ),
        ("import absent_module", "Holding back aa may not be enough"),
    ],
)
def test_what_the_other_upgrades_do_is_told_unless_they_pass(world, second, said):
    publish(world, "aa", 3)
    world.module("bb", "2.0", 20, "def go():\n    pass\n")
    world.module("bb", "3.0", 30, f"def go():\n    {second}\n")
    script = "import aa, bb\nassert not aa.BROKEN\nbb.go()\n"
    verdict = search(world, script, "aa==2.0 bb==2.0", "aa==3.0 bb==3.0", until="releases")
    assert claims(verdict) == {("aa", "regression", "2.0", "3.0")}
    assert sum(each.startswith(said) for each in verdict.notes) == 1


def test_an_upgrade_without_which_the_repro_cannot_run_is_not_called_a_cause(world):
    world.module("aa", "2.0", 20)
    world.module("aa", "3.0", 30, "NEW = True\n")
    world.module("bb", "2.0", 20, "BROKEN = False\n")
    world.module(
        "bb", "3.0", 30, "import aa\nif not hasattr(aa, 'NEW'):\n    raise KeyError('old')\nBROKEN = True\n"
    )
    verdict = search(
        world, "import bb\nassert not bb.BROKEN\n", "aa==2.0 bb==2.0", "aa==3.0 bb==3.0", until="releases"
    )
    assert [(each.package, "takes-both" in each.note_codes) for each in verdict.findings] == [("bb", False)]
    assert any(each.startswith("With only bb upgraded, it fails in another way") for each in verdict.notes)
