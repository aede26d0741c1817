import pytest

from torchbisect.history.messages import CommitMessage
from torchbisect.verdict import Commit

RESOLVED = "Pull Request resolved: https://github.com/org/pkg/pull/"


@pytest.mark.parametrize(
    ("subject", "body", "number"),
    [
        ("Fix #3 (#12)", "See #9", 12),
        ("Early bot commit", f"Summary: {RESOLVED}12\nghstack dependencies: #10, #11", 12),
        ("Picked (#12) (#40)", f"{RESOLVED}12", 12),
        ("Merge pull request #12 from fork/branch", "", 12),
        ('Revert "Speed up (#12)"', "Reverted https://github.com/org/pkg/pull/12 on behalf of", None),
        ('Revert "Speed up (#12)" (#13)', "", 13),
        ("Revert D55: Speed up (#12)", "", None),
        ("Mention (#12) in passing", "Fixes #3", None),
    ],
)
def test_a_pull_request_is_the_commits_own(subject, body, number):
    assert CommitMessage("0" * 40, "", 0, 0, subject, body).pull_request == number


def test_a_commit_is_described_with_its_first_final_release(repo, opened):
    repo.tag("v1.8.0", repo.commit({"a": "0"}))
    commit = repo.commit({"a": "1"}, "Héllo %s (#7)\n\nBody", author="Zoë")
    assert opened().describe(commit).first_release is None
    for tag in ("v1.9.0-rc1", "v1.9.0", "v1.10.0", "ciflow/1.0", "plugin-0.1"):
        repo.tag(tag, commit)
    assert opened().describe(commit) == Commit(
        hash=commit,
        subject="Héllo %s (#7)",
        author="Zoë",
        date="2024-01-02",
        pull_request=7,
        first_release="1.9.0",
    )


@pytest.mark.parametrize(
    ("landed", "picked"),
    [
        ("Mend", "Backport\n\n(cherry picked from commit HASH)"),
        (f"Mend (#5)\n\n{RESOLVED}5", f"[release] Other words (#9)\n\n{RESOLVED}5"),
        ("Mend (#5)", "Mend (#5) (#9)"),
        ("Mend (#5)", "[cherry-pick] Mend (#9)"),
    ],
)
def test_a_cherry_pick_and_its_original_know_each_other(repo, opened, landed, picked):
    cut = repo.commit({"a": "broken\n"})
    repo.commit({"b": "unrelated\n"}, "Mend (#55)")
    fix = repo.commit({"a": "mended\n"}, landed)
    repo.tag("v2.0.0", fix)
    pick = repo.commit({"a": "mended\n"}, picked.replace("HASH", fix), branch="release/1.0", start=cut)
    repo.tag("v1.0.1", pick)
    history = opened()
    assert history.describe(pick).picked_from == fix
    assert (history.describe(fix).first_release, history.describe(fix).picked_from) == ("1.0.1", None)


def test_a_shared_title_does_not_make_a_cherry_pick(repo, opened):
    cut = repo.commit({"a": "0\n"})
    on_main = repo.commit({"a": "1\n"}, "Fix typo")
    on_branch = repo.commit({"a": "2\n"}, "Fix typo", branch="release/1.0", start=cut)
    repo.tag("v1.0.1", on_branch)
    history = opened()
    assert (history.describe(on_branch).picked_from, history.describe(on_main).first_release) == (None, None)


@pytest.mark.parametrize(
    ("land", "revert", "reland"),
    [
        ("Fuse (#5)", 'Revert "Fuse (#5)"\n\nThis reverts commit LAND.', "Fuse, safely (#5)"),
        ("Fuse (#5)", "Undo\n\nThis reverts commit LAND.", "Again\n\nThis reverts commit REVERT."),
        ("Fuse (#5)\n\nDifferential Revision: D77", "Revert D77: [pytorch][PR] Fuse", "[Reland] Fuse (#8)"),
        ("Fuse (#5)", 'Back out "Fuse (#5)" (#6)', 'Reland "Fuse (#5)" (#8)'),
    ],
)
def test_land_revert_and_reland(repo, opened, land, revert, reland):
    other = repo.commit({"a": "0"}, "Fuse more (#50)")
    landed = repo.commit({"a": "1"}, land)
    reverted = repo.commit({"a": "0"}, revert.replace("LAND", landed))
    repo.commit({"b": ""}, "Document Fuse")
    relanded = repo.commit({"a": "1"}, reland.replace("REVERT", reverted))
    history = opened()

    def relatives(commit):
        return [(relation, each.hash) for relation, each in history.relatives(commit)]

    assert relatives(landed) == [("reverted by", reverted), ("relanded as", relanded)]
    assert relatives(reverted)[0] == ("reverts", landed)
    assert relatives(other) == []
