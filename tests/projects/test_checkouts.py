import json
import os

import pytest

from support.repos import git
from support.toy import SCRIPT
from torchbisect.projects.checkout import checkout_files
from torchbisect.projects.declared import read_declared

BINARY = b"\x89PNG\xff\x00\x01"
RANGE = ("--good=toylib==1.1.0", "--bad=1.2.0", "--only-range", "--json")


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def app(world):
    world.module("helper", "1.0", 0, "OFFSET = 0\n")
    world.module("app", "9.0", 0, "raise SystemExit('the index has a namesake')\n")
    world.file(
        "app/pyproject.toml",
        '[project]\nname = "app"\nversion = "0.3"\ndependencies = ["toylib>=1", "helper"]\n',
    )
    world.file(
        "app/src/app/__init__.py",
        """\
        import importlib.metadata, helper, toylib
        assert importlib.metadata.version("app") == "0.3"
        def half_size(path):
            return toylib.halve(len(open(path, "rb").read()) + helper.OFFSET)
        """,
    )
    world.file(
        "app/tests/test_io.py",
        """\
        import os, app
        def test_size():
            assert not os.path.exists("secret.txt")
            open("tests/mask.png", "rb+").close()
            open("left-behind", "x").close()
            assert app.half_size("tests/mask.png") == 3.5
        """,
    )
    (world.folder / "app/tests/mask.png").write_bytes(BINARY)
    world.file("app/.gitignore", "secret.txt\n")
    world.file("app/secret.txt", "")
    git(world.folder / "app", "init", "-q")
    return world.folder / "app"


@pytest.mark.parametrize("sandbox", ["none", pytest.param("docker", marks=pytest.mark.engine)])
def test_a_pytest_test_with_a_binary_fixture_is_bisected_in_a_copy(world, bisect, app, sandbox):
    toy = world.library(broken=range(13, 40))
    world.mirror("pytest", "pluggy", "iniconfig", "packaging", "pygments")
    before, more = snapshot(app), [f"--repo={toy.repo_flag}"] if sandbox == "none" else ["--until=releases"]
    code, out, err = bisect(
        "run", "--project=app", "--cmd=python -m pytest tests/test_io.py", *RANGE, *more, sandbox=sandbox
    )
    verdict = json.loads(out)
    (finding,) = verdict["findings"]
    assert (code, finding["package"], finding["releases"]) == (0, "toylib", ["1.1.0", "1.2.0"]), err
    assert finding["commit"] == (toy.commits[13] if sandbox == "none" else None)
    assert "app" not in verdict["environment"]
    assert verdict["command"].startswith("bisect run --")
    assert snapshot(app) == before


def test_the_journal_knows_a_checkout_by_its_content(world, bisect, app):
    world.library()
    world.file("app/check.py", "import app\nassert app.half_size('tests/mask.png') == 3.5\n")

    def status():
        return json.loads(
            bisect("try", "--project=app", "--cmd=python check.py", "--on=toylib==1.1.0", "--json")[1]
        )["status"]

    assert status() == "not-reproduced"
    (app / "tests/mask.png").write_bytes(BINARY * 2)
    assert status() == "found"


def test_the_checkouts_own_path_leads_to_the_copy_and_a_script_keeps_its_place(world, bisect, app):
    world.library()
    before = snapshot(app)
    assert bisect("try", "--project=app", f"--cmd=cd {app} && touch {app}/new", "--on=toylib==1.1.0")[0] == 0
    assert snapshot(app) == before
    world.file("app/scripts/near.py", "NAME = 'near'\n")
    script = "import os, near\nprint(near.NAME, sorted(os.listdir(os.path.dirname(__file__))))\n"
    out = bisect("try", world.file("app/scripts/look.py", script), "--project=app", "--on=toylib==1.1.0")[1]
    assert out.startswith("near ['look.py', 'near.py']")


def test_what_a_passing_test_prints_is_not_taken_for_the_failure(world, bisect, app):
    world.library()
    world.file(
        "app/test_ok.py",
        "import unittest\nprint('ok')\nclass T(unittest.TestCase):\n    def test(self): pass\n",
    )
    err = bisect("run", "--project=app", "--cmd=python -m unittest test_ok", *RANGE, "--runs=1")[2]
    assert "--bad 1.2.0 does not fail" in err


def test_a_checkout_past_the_limit_is_refused_before_anything_is_fetched(world, bisect, app):
    with (app / "weights.bin").open("wb") as file:
        file.truncate(501 * 2**20)
    code, _, err = bisect("run", "--project=app", "--cmd=pytest")
    assert (code, err.count("\n"), world.index.requests) == (2, 1, [])
    assert "more than 500 MB" in err


def test_among_dependencies_with_no_profile_the_user_has_to_choose(bisect, app):
    code, _, err = bisect("run", "--project=app", "--cmd=pytest", "--bad=1.2.0")
    assert (code, "needs helper and toylib: name the one to bisect" in err) == (2, True)


def test_a_checkout_of_the_package_itself_is_not_bisected_against_wheels_that_it_hides(world, bisect):
    world.library()
    world.file("own/toylib/__init__.py", "")
    code, _, err = bisect("run", "--project=own", "--cmd=python -c 'import toylib'", "--package=toylib")
    assert (code, "the checkout's own package" in err) == (2, True)


def test_the_files_are_those_tracked_or_not_ignored_in_any_kind_of_folder(world, tmp_path):
    for name in (
        "kept.py",
        "forced.log",
        "other.log",
        "gone.py",
        "sub/inner.py",
        "env/pyvenv.cfg",
        "nested/a.py",
    ):
        world.file(f"top/{name}", "")
    top = world.file("top/.gitignore", "*.log\n").parent

    def listed(root):
        return {str(path.relative_to(root)) for path in checkout_files(root)}

    assert listed(top) == {".gitignore", "kept.py", "gone.py", "sub/inner.py", "nested/a.py"}
    git(top, "init", "-q")
    git(top / "nested", "init", "-q")
    git(top, "add", "-f", "forced.log", "gone.py")
    git(top, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    (top / "gone.py").unlink()
    assert listed(top) == {".gitignore", "kept.py", "forced.log", "sub/inner.py", "nested/a.py"}
    assert listed(top / "sub") == {"inner.py"}
    assert not (tmp_path / "ran").exists()


def test_a_link_that_leaves_the_checkout_is_named_and_not_followed(world, bisect, app):
    world.library()
    (app / "outside").symlink_to(world.file("private.txt", ""))
    (app / "inside").symlink_to(app / "tests/mask.png")
    line = "--cmd=test -f inside && ! test -e outside"
    verdict = json.loads(bisect("try", "--project=app", line, "--on=toylib==1.1.0", "--json")[1])
    assert (verdict["status"], verdict["note_codes"]) == ("not-reproduced", ["files-left-out"])


@pytest.mark.parametrize(
    "files",
    [
        {
            "setup.py": "exit()\nneeds = ['one>=2']\nsetup(install_requires=needs, extras_require={'test': ['two']})"
        },
        {
            "setup.cfg": "[options]\ninstall_requires =\n  one>=2\n[options.extras_require]\ntests = two\ndocs = three"
        },
        {
            "pyproject.toml": '[tool.setuptools.dynamic]\ndependencies = {file = ["base.txt"]}',
            "base.txt": "one>=2\ntwo",
        },
        {"setup.py": "setup(install_requires=read())", "requirements.txt": "one>=2\ntwo"},
        {"requirements.txt": "one>=2  # why\n-r more.txt\n-e .\n", "more.txt": "two\n"},
        {
            "pyproject.toml": '[project]\ndependencies = ["one>=2"]\n[dependency-groups]\ntest = ["two"]\ndocs = ["three"]'
        },
        {
            "pyproject.toml": '[project]\nname = "A"\ndependencies = ["one>=2"]\n'
            'optional-dependencies = {test = ["a[x]"], x = ["two"]}'
        },
    ],
)
def test_declared_dependencies_are_read_without_running_anything(world, files):
    for name, text in files.items():
        world.file(f"project/{name}", text)
    needs, unusable = read_declared(world.folder / "project").needs()
    assert (list(map(str, needs)), unusable) == (["one>=2", "two"], [])


@pytest.mark.engine
def test_data_is_read_only_and_found_under_its_absolute_path_too(world, bisect):
    world.library()
    data = world.file("sets/images/a.txt", "7").parent
    script = f"""\
        import os, toylib
        print(open("sets/images/a.txt").read(), os.listdir("{data}"))
        try:
            open("sets/images/a.txt", "w")
        except OSError as error:
            print(error.strerror)
        """
    world.file("elsewhere/read.py", script)
    _, out, _ = bisect("try", "elsewhere/read.py", f"--data={data}", "--on=1.1.0", sandbox="docker")
    assert out.splitlines()[:2] == ["7 ['a.txt']", "Read-only file system"]


def test_a_local_script_gets_the_files_and_modules_beside_it_that_it_names(world, bisect):
    world.library(broken=range(13, 40))
    world.module("sizes", "1.0", 0, "raise SystemExit('the index has a namesake')\n")
    world.file(
        "work/sizes.py",
        f"{SCRIPT.splitlines()[0]}\ndef half(path):\n    return toylib.halve(len(open(path, 'rb').read()))\n",
    )
    world.file("work/.env", "")
    world.file("work/unnamed.txt", "")
    (world.folder / "work/mask.png").write_bytes(BINARY)
    script = "import os\ntry:\n    import sizes\nexcept ImportError:\n    exit()\n"
    script += "assert len(os.listdir()) == 3, '.env'\nprint(sizes.half('mask.png'))\n"
    verdict = json.loads(bisect("run", world.file("work/bug.py", script), *RANGE, "--until=releases")[1])
    assert verdict["matched"] == "ValueError: cannot split 7 into equal parts"
    assert "The repro was given copies of mask.png and sizes.py, which it names." in verdict["notes"]


def test_constraints_hold_what_is_named_and_the_rest_is_said(world):
    world.file("project/bounds.txt", "One==2\nother==1\n")
    needs, unusable = read_declared(
        world.file("project/requirements.txt", "one\n-c bounds.txt\n").parent
    ).needs()
    assert (list(map(str, needs)), unusable) == (["one", "One==2"], ["the rest of -c bounds.txt"])


def test_data_above_the_current_folder_and_behind_links_is_found(world, bisect, monkeypatch):
    world.library()
    (world.file("data/keep", "").parent / "train").symlink_to(world.file("far/a.txt", "").parent)
    script = world.file(
        "scripts/look.py", "import glob, toylib\nprint(len(glob.glob('../data/train/*.txt')))\n"
    )
    monkeypatch.chdir(script.parent)
    assert bisect("try", "look.py", "--data=../data", "--on=1.1.0")[1].startswith("1\n")


def test_a_command_gets_the_binary_files_that_it_names(world, bisect):
    world.library()
    (world.folder / "mask.png").write_bytes(BINARY)
    assert bisect("try", "report.md", "--cmd=wc -c mask.png", "--on=1.1.0")[1].startswith("7 mask.png")


@pytest.mark.parametrize("flag", ["--data=absent", "--project=absent", "--project=report.md"])
def test_a_wrong_path_gets_one_message(bisect, flag):
    code, _, err = bisect("run", "report.md", flag)
    assert (code, err.count("\n"), os.path.basename(flag.partition("=")[2]) in err) == (2, 1, True)
