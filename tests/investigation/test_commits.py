from datetime import timedelta

import pytest

from support.toy import FAILS, RELEASES, WORKS, claims, day_of, report_of


def commits_run(verdict):
    return {
        probe.packages["toylib"] for probe in verdict.probes if probe.via == "overlay" and not probe.reverted
    }


def test_the_first_bad_commit_is_proved_against_its_parent(world):
    toy = world.library(broken=range(13, 40))
    (finding,) = world.run(repo=[toy.repo_flag]).findings
    assert (finding.commit, finding.evidence, finding.proved_by) == (toy.commits[13], "parent", "overlay")
    details = finding.commits[finding.commit]
    assert (details.subject, details.pull_request, details.first_release) == (
        "Change 13 (#113)",
        113,
        "1.2.0",
    )
    assert finding.counts[1].label == "its parent"


def test_the_break_and_its_fix_are_both_found(world, all_bytecode):
    toy = world.library(broken=range(13, 27))
    verdict = world.run(repo=[toy.repo_flag])
    assert {each.change: each.commit for each in verdict.findings} == {
        "regression": toy.commits[13],
        "fixed": toy.commits[27],
    }


def test_without_a_history_it_stops_at_the_releases_and_says_how_to_go_on(world):
    world.library(broken=range(13, 40))
    verdict = world.run()
    assert claims(verdict) == {("toylib", "regression", "1.1.0", "1.2.0")}
    assert (verdict.findings[0].commit, verdict.next_flags) == (None, ("--repo=toylib=CLONE",))


def test_an_untestable_parent_gives_a_range_and_no_name(world):
    toy = world.library(
        core=lambda commit: "def (" if commit in (13, 14, 15) else FAILS if commit > 13 else WORKS
    )
    (finding,) = world.run(repo=[toy.repo_flag]).findings
    assert (finding.commit, finding.evidence) == (None, "range")
    assert finding.commit_range == (toy.commits[12], toy.commits[16])
    assert set(finding.suspects) <= set(toy.commits[13:17])


def test_commits_as_the_two_ends(world):
    toy = world.library(broken=range(13, 40))
    verdict = world.run(good=[toy.commits[11][:10]], bad=[toy.commits[18]], repo=[toy.repo_flag])
    assert verdict.findings[0].commit == toy.commits[13]


@pytest.mark.parametrize("tagged", [True, False])
@pytest.mark.parametrize("dates", ["true", "missing", "long after the cut"])
def test_a_bad_commit_comes_after_the_releases_that_lack_it(world, dates, tagged):
    toy = world.library(broken=range(13, 40))
    world.index.dated = dates != "missing"
    for upload in world.index.uploads.values():
        upload.day += timedelta(days=9 * (dates == "long after the cut"))
    for version, commit in RELEASES.items() if tagged else ():
        toy.repo.tag(f"v{version}", toy.commits[commit])
    verdict = world.run(good=["1.1.0"], bad=[toy.commits[16]], repo=[toy.repo_flag])
    assert [(each.change, each.commit) for each in verdict.findings] == [("regression", toy.commits[13])]


def test_two_commits_of_one_day_are_ordered_by_descent(world):
    toy = world.library()
    changes = [({"toylib/core.py": text}, "Change") for text in (WORKS + "\n", FAILS, FAILS + "\n")]
    good, culprit, bad = toy.repo.commits(changes, day=day_of(45))
    verdict = world.run(good=[good], bad=[bad], repo=[toy.repo_flag])
    assert [(each.change, each.commit) for each in verdict.findings] == [("regression", culprit)]


def test_nightlies_narrow_the_range_first(world):
    toy = world.library(broken=range(16, 40), nightlies=[each for each in range(40) if each not in (14, 15)])
    (finding,) = world.run(repo=[toy.repo_flag]).findings
    assert finding.releases == ("1.1.0", "1.2.0")
    assert finding.nightlies == tuple(f"9.0.0.dev{day_of(each):%Y%m%d}" for each in (13, 16))
    assert finding.commit == toy.commits[16]


def test_a_break_that_only_nightlies_have(world):
    toy = world.library(broken=range(45, 50), nightlies=range(36, 50))
    verdict = world.run(report_of(versions=f"toylib==9.0.0.dev{day_of(48):%Y%m%d}"), repo=[toy.repo_flag])
    (finding,) = verdict.findings
    assert (finding.releases, finding.commit) == (None, toy.commits[45])
    assert [(mark.nightly, mark.result) for mark in verdict.newest] == [(False, "good"), (True, "bad")]


# A file that only wheels have stands for their compiled code.
def binaries(commit):
    return {"toylib/native.bin": str(commit)}


def native_change_at(number):
    return lambda commit: {"csrc/kernel.cpp": f"// {commit >= number}\n"}


LOADS_BINARIES = "BUILT_AT = int(open(__file__.rpartition('/')[0] + '/native.bin').read())\n"
ON_BINARIES = (
    LOADS_BINARIES
    + """\
def halve(number):
    if {}:
        raise ValueError(f"cannot split {{number}} into equal parts")
    return number / 2
"""
)


def test_a_native_cause_is_never_pinned_on_a_python_commit(world):
    toy = world.library(
        core=lambda _: ON_BINARIES.format("BUILT_AT >= 15"), more=native_change_at(15), generated=binaries
    )
    (finding,) = world.run(repo=[toy.repo_flag], no_build=True).findings
    assert (finding.commit, finding.suspects) == (None, (toy.commits[15],))


def test_the_commit_at_which_overlays_change_wheel_is_not_blamed(world):
    """Commits up to 14 only run on the older wheel and the rest on the newer, whose binaries have the bug."""

    def core(commit):
        check = f"if (BUILT_AT >= 15) != {commit >= 15}:\n    raise ImportError('no such operator')\n"
        return ON_BINARIES.format("BUILT_AT >= 18") + check

    toy = world.library(core=core, more=native_change_at(18), generated=binaries)
    (finding,) = world.run(repo=[toy.repo_flag], no_build=True).findings
    assert (finding.commit, finding.commit_range) == (None, None)


def test_a_long_gap_that_neither_wheel_runs_is_not_searched_through(world):
    def core(commit):
        runs = f"{commit < 120} if BUILT_AT == 0 else {commit > 160}"
        return ON_BINARIES.format("BUILT_AT >= 140") + f"assert {runs}, 'wrong binaries'\n"

    toy = world.library(
        core=core, more=native_change_at(140), generated=binaries, releases={"1.1.0": 0, "1.2.0": 200}
    )
    verdict = world.run(repo=[toy.repo_flag], no_build=True)
    assert (verdict.findings[0].commit, verdict.findings[0].commit_range) == (None, None)
    assert verdict.findings[0].suspects
    assert len(commits_run(verdict)) <= 16


def test_a_commit_that_only_fails_on_later_binaries_is_a_suspect(world):
    """Commit 13 starts to use an operator, and commit 18 breaks that operator."""
    toy = world.library(
        core=lambda commit: ON_BINARIES.format(f"{commit >= 13} and BUILT_AT >= 18"),
        more=native_change_at(18),
        generated=binaries,
    )
    (finding,) = world.run(repo=[toy.repo_flag], no_build=True).findings
    assert finding.commit is None
    assert {toy.commits[13], toy.commits[18]} <= set(finding.suspects)


def test_lucky_passes_on_the_other_wheel_do_not_overturn_a_flaky_proof(world, tmp_path):
    """Every second run fails, but on the older binaries only from the tenth run on."""
    counting = f"""
def unlucky(commit):
    with open("{tmp_path}/runs-%d-%d" % (commit, BUILT_AT), "a") as runs:
        runs.write(".")
        return runs.tell() % 2 == 0 and (BUILT_AT >= 13 or runs.tell() >= 10)
"""
    toy = world.library(
        core=lambda commit: ON_BINARIES.format(f"{commit >= 13} and unlucky({commit})") + counting,
        more=native_change_at(18),
        generated=binaries,
    )
    verdict = world.run(repo=[toy.repo_flag], no_build=True, good=["1.1.0"], bad=["1.2.0"], only_range=True)
    assert verdict.findings[0].commit == toy.commits[13]


def test_overlays_fall_back_on_the_other_wheel(world):
    def core(commit):
        check = f"if BUILT_AT == 20 and {commit < 18}:\n    raise ImportError('no such operator')\n"
        return ON_BINARIES.format(commit >= 13) + check

    toy = world.library(core=core, generated=binaries)
    verdict = world.run(repo=[toy.repo_flag])
    (finding,) = verdict.findings
    assert finding.commit == toy.commits[13]
    assert toy.commits[13] in {
        each.packages["toylib"]
        for each in verdict.probes
        if each.wheels == {"toylib": "1.1.0"} and not each.functions
    }


def test_where_overlays_cannot_run_a_suspect_is_undone(world):
    def strict(commit):
        guard = f"{LOADS_BINARIES}assert BUILT_AT == {commit}, 'wrong binaries'\n"
        return {"toylib/__init__.py": f"{guard}from toylib.core import *\n"} if commit != 13 else strict(12)

    toy = world.library(
        # The change is in a statement that runs on import, which no function holds.
        core=lambda commit: f"exec({FAILS if commit >= 13 else WORKS!r})\n",
        more=lambda commit: strict(commit) | {"toylib/counter.py": ""},
        generated=binaries,
    )
    (finding,) = world.run(repo=[toy.repo_flag], no_build=True).findings
    assert (finding.commit, finding.evidence) == (toy.commits[13], "revert")


def test_a_parent_that_passes_by_never_reaching_the_code_proves_nothing(world):
    toy = world.library(core=lambda commit: FAILS if commit >= 13 else "")
    script = "import toylib\nif hasattr(toylib, 'halve'):\n    toylib.halve(7)\n"
    verdict = world.run(report_of(script), repo=[toy.repo_flag])
    assert [each.commit for each in verdict.findings] == [None]
    assert (verdict.findings[0].likely, verdict.findings[0].missing_check) == (
        toy.commits[13],
        "did-the-work",
    )


def test_a_cherry_picked_fix_is_traced_to_main(world):
    from support.index import make_wheel

    toy = world.library(broken=range(13, 24))
    message = f"Change 24 (#124)\n\n(cherry picked from commit {toy.commits[24]})"
    picked = toy.repo.commit(
        {"toylib/core.py": WORKS}, message, branch="release/1.2", start=toy.commits[20], day=day_of(25)
    )
    files = {path: text for path, text in toy.repo.files(picked).items() if path.startswith("toylib/")}
    world.index.add(
        make_wheel(
            "toylib", "1.2.1", files | {"toylib/version.py": f"git_version = '{picked}'\n"}, day_of(26)
        )
    )
    fix = next(each for each in world.run(repo=[toy.repo_flag]).findings if each.change == "fixed")
    assert (fix.releases, fix.commit) == (("1.2.0", "1.2.1"), toy.commits[24])


def test_commits_that_cannot_affect_the_package_are_not_probed(world):
    toy = world.library(broken=range(13, 40), more=lambda commit: {"toylib/counter.py": ""})
    verdict = world.run(repo=[toy.repo_flag])
    assert verdict.findings[0].commit == toy.commits[13]
    assert commits_run(verdict) <= {toy.commits[each] for each in (10, 12, 13, 20)}


def test_a_commit_that_the_good_release_has_is_not_found_by_widening(world):
    """Commit 4 starts to use an operator, which works until commit 18. The older wheel runs no other commit."""

    def core(commit):
        check = f"assert BUILT_AT != 10 or {commit == 10}, 'wrong binaries'\n"
        return ON_BINARIES.format(f"{commit >= 4} and BUILT_AT >= 18") + check

    toy = world.library(core=core, more=native_change_at(18), generated=binaries)
    (finding,) = world.run(repo=[toy.repo_flag], no_build=True).findings
    assert (finding.commit, finding.suspects) == (None, (toy.commits[18],))


def test_ends_are_widened_when_a_wheel_is_not_what_its_commit_says(world):
    """1.2.0 is stamped with commit 20, but was given commit 22's bug by hand."""
    toy = world.library(
        broken=range(22, 40), generated=lambda commit: {"toylib/core.py": FAILS} if commit == 20 else {}
    )
    (finding,) = world.run(repo=[toy.repo_flag]).findings
    assert (finding.releases, finding.commit) == (("1.1.0", "1.2.0"), toy.commits[22])
