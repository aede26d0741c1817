"""What a commit's message says: its pull request, and which commit it reverts or was picked from."""

import re
from dataclasses import dataclass

from torchbisect.history.repository import Repository

_RESOLVED = re.compile(
    r"(?:Pull Request resolved:|Pull-Request(?:-resolved)?:|Closes) \S+/pull/(\d{1,9})\b", re.I
)
_TRAILING_NUMBERS = re.compile(r"(?:\s*\(#\d{1,9}\))+\s*$")
_MERGE = re.compile(r"Merge pull request #(\d{1,9}) ")
_REVERT = re.compile(
    r'(?:\[[^]]*\] *)*(?:Revert|Back out) (?:"(?P<quoted>.*)"|(?P<revision>D\d+):? *(?P<title>.*))'
)
_LABELS = re.compile(r"^(?:\[[^]]*\]|re-?land:?|re-?apply:?|cherry-?pick:?|\s)+", re.IGNORECASE)


@dataclass(frozen=True)
class CommitMessage:
    hash: str
    author: str
    authored: int
    committed: int
    subject: str
    body: str

    @property
    def pull_request(self) -> int | None:
        """The commit's own. A number inside a revert's quoted subject belongs to what it reverts."""
        if resolved := _RESOLVED.findall(self.body):
            return int(resolved[-1])
        if merged := _MERGE.match(self.subject):
            return int(merged[1])
        revert = _REVERT.match(self.subject)
        return self._numbers[-1] if self._numbers and not (revert and revert["revision"]) else None

    @property
    def pull_requests(self) -> set[int]:
        """A cherry-pick that went through a pull request of its own names two."""
        return {*self._numbers, self.pull_request} if self.pull_request else set()

    @property
    def title(self) -> str:
        """The subject less what changes when a commit lands again or elsewhere."""
        return _title(self.subject)

    @property
    def picked_from(self) -> list[str]:
        return re.findall(r"cherry.picked from commit ([0-9a-f]{7,40})", self.body)

    @property
    def approvers(self) -> tuple[str, ...]:
        """From the line that a merge bot adds. Each is a name, or the address of a profile."""
        lines = re.findall(r"^(?:Approved|Reviewed)[ -]by:(.*)", self.body, re.MULTILINE | re.IGNORECASE)
        names = (
            each.partition("<")[0].strip().rpartition("/")[2] for line in lines for each in line.split(",")
        )
        return tuple(dict.fromkeys(filter(None, names)))

    @property
    def revision(self) -> str | None:
        """The commit's name in Meta's review system, by which reverts made there refer to it."""
        found = re.search(r"^Differential Revision: \[?(D\d+)", self.body, re.MULTILINE)
        return found[1] if found else None

    @property
    def reverted_hashes(self) -> list[str]:
        return re.findall(r"^This reverts commit ([0-9a-f]{7,40})", self.body, re.MULTILINE)

    @property
    def reverted_title(self) -> str | None:
        revert = _REVERT.match(self.subject)
        return _title(revert["quoted"] or revert["title"] or "") if revert else None

    def reverts(self, other: "CommitMessage") -> bool:
        if self.reverted_hashes:
            return other.hash.startswith(tuple(self.reverted_hashes))
        revert = _REVERT.match(self.subject)
        if revert and revert["revision"]:
            return revert["revision"] == other.revision
        return bool(self.reverted_title) and self.reverted_title == other.title

    @property
    def _numbers(self) -> list[int]:
        trailing = _TRAILING_NUMBERS.search(self.subject)
        return [int(number) for number in re.findall(r"\d+", trailing[0])] if trailing else []


def read_messages(
    repository: Repository, *revisions: str, mentioning: tuple[str, ...] = ()
) -> list[CommitMessage]:
    """Newest first. With `mentioning`, only the messages that hold one of those texts."""
    searches = [f"--grep={text[:200]}" for text in mentioning if text]
    if mentioning and not searches:
        return []
    layout = "--format=%H%n%an%n%at%n%ct%n%s%n%b"
    messages = []
    for record in repository.git.stream("log", "-z", layout, "-F", *searches, *revisions, "--", end=b"\0"):
        commit, author, authored, committed, subject, body = record.decode(errors="replace").split("\n", 5)
        messages.append(
            CommitMessage(commit, author, int(authored or 0), int(committed or 0), subject[:1000], body)
        )
    return messages


def _title(subject: str) -> str:
    bare = _LABELS.sub("", _TRAILING_NUMBERS.sub("", subject))
    if bare.startswith('"') and bare.endswith('"'):
        return _title(bare[1:-1])
    return bare
