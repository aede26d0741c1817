import json
from datetime import date

import pytest

from support.grafted import PROFILE, make_calc, source
from support.repos import git
from support.toy import FAILS, REPORT, WORKS, report_of, toy_world
from torchbisect.core.errors import BadInput, Fault
from torchbisect.engine import Control, verify
from torchbisect.profiles import Profiles
from torchbisect.report import read_text

MEND, MISS = {"toylib/core.py": WORKS}, {"toylib/counter.py": "COUNT = -1\n"}


def ask(world, repo, fix, report=REPORT, **more):
    options = world.options(repo=[repo], **more)
    return verify(read_text(report, Profiles(options.profile)), options, fix, Control()).verdict


def test_a_branch_counts_whole_and_a_commit_alone(world, bisect):
    toy = world.library(broken=range(13, 40))
    first, last = toy.repo.commits([(MEND, "Mend"), (MISS, "Tidy")], branch="topic", start=toy.commits[39])
    toy.repo.commit(MISS, branch="miss", start=toy.commits[39])
    toy.repo.commit({"docs/news.md": "Mended\n"}, branch="docs", start=toy.commits[39])

    def answer(fix):
        code, out, _ = bisect("verify", "report.md", f"--fix={fix}", f"--repo={toy.repo_flag}", "--json")
        return code, json.loads(out)["fixes"], json.loads(out)["reason_code"]

    assert answer("topic") == answer(first) == (0, True, "fix-passes")
    assert answer(last) == (1, False, "fix-unneeded")
    assert answer("miss") == (1, False, "fix-fails")
    assert answer("docs") == (1, False, "fix-changes-nothing")


def test_a_landed_fix_is_told_from_its_neighbours_though_no_release_fails(world):
    toy = world.library(broken=range(13, 16))
    report = report_of(versions="")
    assert [ask(world, toy.repo_flag, toy.commits[each], report).fixes for each in (15, 16)] == [False, True]


def test_another_output_is_a_fix_only_if_something_says_that_it_is_right(world):
    gives = "def halve(number):\n    return {}\n".format
    toy = world.library(core=lambda commit: gives(3.25 if commit >= 13 else 3.5))
    for branch, value in (("right", 3.5), ("other", 9.75)):
        toy.repo.commit({"toylib/core.py": gives(value)}, branch=branch, start=toy.commits[39])
    report = report_of(outcome="The result is wrong:\n```\n3.25\n```")
    alone = ask(world, toy.repo_flag, "other", report)
    assert (alone.fixes, alone.reason_code) == (None, "fix-only-changes")
    told = [ask(world, toy.repo_flag, each, report, good=["1.1.0"]).fixes for each in ("right", "other")]
    assert told == [True, False]


def test_a_change_that_only_fails_otherwise_or_leaves_early_is_no_fix(world):
    toy = world.library(broken=range(13, 40))
    for branch, body in (("other", "raise KeyError(number)"), ("exits", "raise SystemExit(0)")):
        toy.repo.commit(
            {"toylib/core.py": f"def halve(number):\n    {body}\n"}, branch=branch, start=toy.commits[39]
        )
    other, exits = (ask(world, toy.repo_flag, branch) for branch in ("other", "exits"))
    assert (other.fixes, other.reason_code) == (False, "fix-fails-otherwise")
    assert (exits.fixes, exits.reason_code) == (None, "fix-avoids-the-failure")


def test_a_change_that_imports_a_file_that_was_never_added_is_no_fix(world):
    toy = world.library(broken=range(13, 40))
    toy.repo.commit({"toylib/core.py": f"import forgotten\n{WORKS}"}, branch="topic", start=toy.commits[39])
    verdict = ask(world, toy.repo_flag, "topic")
    assert (verdict.fixes, "No module named 'forgotten'" in verdict.reason) == (None, True)


def test_where_whole_commits_do_not_run_the_change_alone_is_carried(world):
    def needs_newer_binaries(commit):
        return {
            "toylib/counter.py": f"COUNT = {int(commit >= 33)}\n",
            "toylib/__init__.py": "from toylib.core import *\n"
            + "import toylib.built\n" * (31 < commit < 38),
        }

    toy = world.library(broken=range(13, 34), more=needs_newer_binaries)
    fix, neighbour = (ask(world, toy.repo_flag, toy.commits[each]) for each in (34, 33))
    assert (fix.fixes, neighbour.fixes) == (True, False)
    assert "applied to toylib 1.3.0" in fix.reason


def test_a_landed_change_that_cannot_be_carried_is_ruled_out_by_the_commit_that_does_flip_it(world):
    toy = world.library(
        broken=range(13, 34), more=lambda commit: {"csrc/ops.cpp": f"int ops = {int(commit >= 33)};"}
    )
    verdict = ask(world, toy.repo_flag, toy.commits[33], compile="none")
    assert (verdict.fixes, verdict.reason_code) == (False, "fix-is-elsewhere")
    assert toy.commits[34][:7] in verdict.reason


def test_a_fix_on_an_old_branch_has_that_branchs_dependencies_whatever_its_date(world):
    world.module("helper", "1.0", 0)
    world.module("helper", "2.0", 25, "raise ImportError('too new')\n")
    toy = world.library(
        core=lambda commit: "import helper\n" * (commit < 25) + (FAILS if commit >= 13 else WORKS),
        requires=lambda commit: ["helper"],
    )
    late = {"day": date.today()}
    tip = toy.repo.commit(MISS, branch="release/1.2", start=toy.commits[20], **late)
    toy.repo.commit({"toylib/core.py": f"import helper\n{WORKS}"}, branch="backport", start=tip, **late)
    verdict = ask(world, toy.repo_flag, "backport", report_of(versions="toylib==1.4.0"))
    assert verdict.fixes is True
    assert {probe.wheels["toylib"] for probe in verdict.probes if probe.wheels} == {"1.2.0"}
    assert f"The change is one commit on top of {tip[:7]}." in verdict.notes


def test_uncommitted_work_is_read_and_left_as_it_is(world, bisect):
    clone = world.library(broken=range(13, 40)).repo.clone(world.folder / "clone")
    assert "has no uncommitted work" in bisect("verify", "report.md", "--fix=clone")[2]
    (clone / "toylib/core.py").write_text("from toylib.new import *\n")
    (clone / "toylib/new.py").write_text(WORKS)
    before = {path: path.read_bytes() for path in clone.rglob("*") if path.is_file()}
    code, out, _ = bisect("verify", "report.md", "--fix=clone")
    assert (code, out.splitlines()[0]) == (0, "clone fixes it.")
    assert {path: path.read_bytes() for path in clone.rglob("*") if path.is_file()} == before


def test_a_pull_request_is_fetched_and_needs_a_container_unless_the_user_insists(world, monkeypatch):
    toy = world.library(broken=range(13, 40))
    clone = toy.repo.clone(world.folder / "clone")
    git(
        toy.repo.path,
        "update-ref",
        "refs/pull/7/head",
        toy.repo.commit(MEND, branch="fork", start=toy.commits[39]),
    )
    git(toy.repo.path, "branch", "-D", "fork")
    git(clone, "remote", "set-url", "origin", toy.repo.path)
    assert (
        ask(world, f"toylib={toy.repo.url}", "#7").fixes is ask(world, f"toylib={clone}", "7").fixes is True
    )
    with pytest.raises(BadInput, match="Pull request 8 cannot be had"):
        ask(world, toy.repo_flag, "#8")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{world.folder}/no-engine.sock")
    with pytest.raises(Fault, match="only with --sandbox none"):
        ask(world, toy.repo_flag, "#7", sandbox="auto")


def test_an_unknown_name_is_refused_and_a_repro_that_never_fails_gives_no_answer(world):
    toy = world.library()
    with pytest.raises(BadInput, match="--fix mistyped is no commit or branch"):
        ask(world, toy.repo_flag, "mistyped")
    verdict = ask(world, toy.repo_flag, toy.commits[13], runs=1)
    assert (verdict.fixes, verdict.exit_code) == (None, 1)


def test_a_change_to_one_cpp_file_is_grafted(tmp_path):
    with toy_world(tmp_path) as world:
        calc = make_calc(world)
        mend = source("shift", "number = number + 0;")
        for branch, files in (("mend", mend), ("generated", mend | {"src/operators.yaml": "shift\n"})):
            calc.repo.commit(files, branch=branch, start=git(calc.repo.path, "rev-parse", "main"))

        def answer(name, fix):
            report = report_of(
                f"import calc\n\nassert calc.{name}(5) == 5\n",
                "It fails.",
                "calc==1.0.0" if name == "pad" else "calc==1.1.0",
            )
            options = {"profile": [world.file("calc.yaml", PROFILE)], "compile": "files"}
            verdict = ask(world, f"calc={calc.repo.path}", fix, report, **options)
            return verdict.fixes, verdict.reason_code

        assert answer("shift", "mend") == answer("pad", calc.commits["pad"]) == (True, "fix-passes")
        assert answer("pad", calc.commits["limit"])[0] is not True
        assert answer("pad", calc.commits["shift"]) == (False, "fix-never-runs")
        assert answer("shift", "generated") == (None, "fix-beyond-grafts")


def test_a_change_that_may_need_newer_binaries_gets_no_firm_no(world):
    toy = world.library(broken=range(13, 40), generated=lambda _: {"toylib/native.py": ""})
    operator = toy.repo.commit({"csrc/ops.cpp": "int halve;"}, start=toy.commits[39])
    uses_it = "from toylib import native\ndef halve(number):\n    return native.halve(number)\n"
    toy.repo.commit({"toylib/core.py": uses_it}, branch="topic", start=operator)
    verdict = ask(world, toy.repo_flag, "topic")
    assert (verdict.fixes, verdict.reason_code) == (None, "fix-undecided")
