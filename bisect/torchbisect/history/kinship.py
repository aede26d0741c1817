"""Commits that are one change: cherry-picks, reverts and relands."""

from typing import Literal

from torchbisect.history.messages import CommitMessage, read_messages
from torchbisect.history.repository import Repository

Relation = Literal["reverts", "reverted by", "relanded as"]
# Finds a reverted commit that is not named by hash without reading all history.
_REVERT_REACH = 10_000


class Kinship:
    def __init__(self, repository: Repository, tip: str) -> None:
        self._repository, self._tip = repository, tip

    def message(self, commit: str) -> CommitMessage:
        return read_messages(self._repository, "-1", "--end-of-options", commit)[0]

    def original(self, pick: CommitMessage) -> str | None:
        """The commit on main of which this one, on another branch, is a cherry-pick."""
        if self._repository.is_ancestor(pick.hash, self._tip):
            return None
        for named in filter(None, map(self._repository.resolve, pick.picked_from)):
            if self._repository.is_ancestor(named, self._tip):
                return named
        alike = self._alike(pick, f"{pick.hash}..{self._tip}")
        # Of a change that landed more than once, the pick was made from the last landing before it.
        earlier = [each for each in alike if each.committed <= pick.committed]
        return earlier[0].hash if earlier else alike[-1].hash if alike else None

    def picks(self, original: CommitMessage) -> list[str]:
        """The cherry-picks of a commit of main that some tag holds."""
        return [each.hash for each in self._alike(original, "--tags", f"^{self._tip}")]

    def relatives(self, commit: CommitMessage) -> list[tuple[Relation, str]]:
        found: list[tuple[Relation, str]] = [("reverts", each) for each in self._reverted_by(commit)]
        marks: tuple[str, ...] = (commit.hash[:7], commit.revision or "", commit.title)
        later = read_messages(self._repository, f"{commit.hash}..{self._tip}", mentioning=marks)
        if revert := next((each for each in reversed(later) if each.reverts(commit)), None):
            found.append(("reverted by", revert.hash))
            marks = (*_marks(commit), revert.hash[:7])
            for each in reversed(
                read_messages(self._repository, f"{revert.hash}..{self._tip}", mentioning=marks)
            ):
                if each.reverts(revert) or each.title == commit.title or self._same_change(commit, each):
                    return [*found, ("relanded as", each.hash)]
        return found

    def _reverted_by(self, revert: CommitMessage) -> list[str]:
        if revert.reverted_hashes:
            return list(filter(None, map(self._repository.resolve, revert.reverted_hashes)))
        if revert.reverted_title is None:
            return []
        marks = (revert.reverted_title, *(word.rstrip(":") for word in revert.subject.split()[1:2]))
        floor = self._repository.resolve(f"{revert.hash}~{_REVERT_REACH}")
        earlier = read_messages(
            self._repository, f"{floor}..{revert.hash}" if floor else revert.hash, mentioning=marks
        )
        return [each.hash for each in earlier if revert.reverts(each)][:1]

    def _alike(self, commit: CommitMessage, *revisions: str) -> list[CommitMessage]:
        mentions = read_messages(self._repository, *revisions, mentioning=_marks(commit))
        return [each for each in mentions if self._same_change(commit, each)]

    def _same_change(self, one: CommitMessage, other: CommitMessage) -> bool:
        if one.hash.startswith(tuple(other.picked_from)) or other.hash.startswith(tuple(one.picked_from)):
            return True
        if (one.reverted_title is None) != (other.reverted_title is None):
            return False
        if one.pull_requests & other.pull_requests:
            return True
        if one.title != other.title:
            return False
        # A title such as "Fix typo" proves nothing alone.
        same_hand = (one.author, one.authored) == (other.author, other.authored)
        return same_hand or self._edits(one.hash) == self._edits(other.hash) != []

    def _edits(self, commit: str) -> list[bytes]:
        """The lines that a commit adds and removes, wherever in their files they are."""
        for _, changes in self._repository.changes([(commit, None)]):
            if self._repository.prefetch_if_possible(changes):
                return []
        patch = self._repository.git.stream("diff-tree", "-p", "-U0", "--no-renames", commit)
        return [line for line in patch if line.startswith((b"+", b"-"))]


def _marks(commit: CommitMessage) -> tuple[str, ...]:
    """Texts of which any other landing of this change holds at least one."""
    numbers = (mark for number in commit.pull_requests for mark in (f"(#{number})", f"/pull/{number}"))
    return (commit.hash[:7], commit.title, *numbers)
