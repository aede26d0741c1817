import json
import venv

import pytest

from support.toy import FAILS, REPORT, WORKS
from torchbisect.core.errors import BadInput
from torchbisect.engine import Control, try_on
from torchbisect.report import read_text


@pytest.fixture
def build(world):
    """An environment with an editable install of toylib, as a maintainer has."""

    def make(name, core):
        world.file(f"{name}-source/toylib/__init__.py", core)
        venv.create(world.folder / name, symlinks=True)
        site = next((world.folder / name).glob("lib/*/site-packages")).relative_to(world.folder)
        world.file(f"{site}/toylib.pth", str(world.folder / f"{name}-source"))
        world.file(f"{site}/toylib-1.5.0a0.dist-info/METADATA", "Name: toylib\nVersion: 1.5.0a0\n")
        return f"installed={name}"

    return make


def test_it_runs_with_no_index_and_a_rebuild_is_never_answered_from_the_journal(world, bisect, build):
    on = build("mine", FAILS)
    code, out, _ = bisect("try", "report.md", f"--on={on}", "--json")
    assert (code, json.loads(out)["reproduced"], json.loads(out)["reported"]) == (
        0,
        True,
        {"toylib": "1.5.0a0"},
    )
    world.file("mine-source/toylib/__init__.py", WORKS)
    assert "Passes on toylib 1.5.0a0." in bisect("try", "report.md", f"--on={on}/bin/python")[1]
    assert world.index.requests == []


def test_with_no_python_named_it_is_the_one_on_the_path(world, bisect, build, monkeypatch):
    build("mine", FAILS)
    monkeypatch.setenv("PATH", str(world.folder / "mine/bin"), prepend=":")
    code, out, err = bisect("try", "report.md", "--on=installed", "--json", sandbox="auto")
    assert (code, json.loads(out)["reproduced"], json.loads(out)["sandbox"]) == (0, True, "none")
    assert "runs as a local process" in err


@pytest.mark.parametrize(
    ("ends", "fixes"),
    [
        (["--fix={works}"], True),
        (["--good={fails}"], False),
        (["--bad={fails}", "--good={works}"], True),
        (["--bad={fails}", "--good=1.3.0"], True),
        (["--bad={fails}", "--good=1.2.0"], False),
        (["--bad={fails}", "--fix={fix}", "--repo={repo}"], True),
        (["--fix={hushes}"], None),
    ],
)
def test_it_can_be_either_end_of_verify(world, bisect, build, ends, fixes):
    toy = world.library(broken=range(13, 27))
    hushes = "import warnings\ndef halve(number):\n    warnings.warn('cannot split 7 into equal parts')\n"
    names = {
        name: build(name, core) for name, core in (("works", WORKS), ("fails", FAILS), ("hushes", hushes))
    }
    flags = [each.format(**names, fix=toy.commits[27], repo=toy.repo_flag) for each in ends]
    assert json.loads(bisect("verify", "report.md", *flags, "--runs=2", "--json")[1])["fixes"] is fixes


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["try", "--on=installed=nowhere"], "There is no Python at nowhere"),
        (["try", "--on=installed=/bin/true"], "did not run as Python"),
        (["try", "--on=installed=mine", "--package=absentlib"], "has no absentlib"),
        (["try", "--on=installed=mine", "--on=numpy==2.0"], "runs as it is"),
        (["try", "--on=installed=mine", "--sandbox=docker"], "outside a container"),
        (["run", "--bad=installed=mine"], "use it with try, shell or verify"),
    ],
)
def test_what_cannot_work_gets_one_message(bisect, build, words, said):
    build("mine", FAILS)
    code, _, err = bisect(words[0], "report.md", *words[1:])
    assert code == 2 and said in err


@pytest.mark.parametrize(("fetched", "local"), [(True, True), (False, False)])
def test_a_strangers_code_does_not_reach_it_unasked(world, fetched, local):
    report = read_text(REPORT).but(fetched=fetched)
    with pytest.raises(BadInput, match="An installed environment"):
        try_on(report, world.options(sandbox="auto"), ["installed"], Control(local=local))
