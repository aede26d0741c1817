"""A budget may end the search anywhere, so it is spent in the order of what the reader needs."""

from itertools import groupby

RELEASES = {"1.0.0": 0, "1.1.0": 2, "1.2.0": 4, "1.3.0": 6, "1.4.0": 12, "1.5.0": 13}


def steps(verdict, toy):
    """What the runs were for, in their order."""

    def purpose(probe):
        version = probe.packages["toylib"]
        if version in toy.commits:
            return "later commits" if toy.commits.index(version) >= RELEASES["1.3.0"] else "older commits"
        return {"1.2.0": "reported", "1.5.0": "newest"}.get(
            version, "later releases" if version > "1.2.0" else "older releases"
        )

    # A version that has run may run again, to confirm a boundary. What costs is each new one.
    first_runs = {probe.packages["toylib"]: purpose(probe) for probe in verdict.probes}
    return [name for name, _ in groupby(first_runs.values())]


def test_the_fix_is_found_to_its_commit_before_any_older_release_runs(world):
    toy = world.library(broken=range(1, 9), releases=RELEASES)
    verdict = world.run(repo=[toy.repo_flag])
    assert {each.change: each.commit for each in verdict.findings} == {
        "fixed": toy.commits[9],
        "regression": toy.commits[1],
    }
    order = ["reported", "newest", "later releases", "later commits", "older releases", "older commits"]
    assert steps(verdict, toy) == order


def test_while_the_newest_still_fails_the_break_is_found_to_its_commit_first(world):
    toy = world.library(broken=range(3, 14), releases=RELEASES)
    verdict = world.run(repo=[toy.repo_flag])
    assert verdict.findings[0].commit == toy.commits[3]
    assert steps(verdict, toy) == ["reported", "newest", "older releases", "older commits", "later releases"]
