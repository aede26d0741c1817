"""Which later commits change the very lines that a commit changed, whatever their messages say."""

from collections import Counter
from collections.abc import Iterator, Sequence

from torchbisect.history.line import Entry
from torchbisect.history.repository import ABSENT, SUBMODULE, FileChange, Repository

# Lines this short, such as a closing bracket or `else:`, are everywhere.
SHORTEST_LINE = 6


def rewriting(repository: Repository, entry: Entry, later: Sequence[Entry]) -> list[Entry]:
    if not later:
        return []
    ((_, own),) = repository.changes([(entry.hash, entry.parent)])
    edits = {change.path: _edit(repository, change) for change in own}

    def rewrites(change: FileChange) -> bool:
        ours, theirs = edits[change.path], _edit(repository, change)
        return not ours or not theirs or bool(ours[0] & theirs[1] or ours[1] & theirs[0])

    steps = list(repository.changes(((each.hash, each.parent) for each in later), list(edits)))
    repository.prefetch_if_possible(change for _, changes in steps for change in changes)
    found = {
        commit for commit, changes in steps if any(rewrites(each) for each in changes if each.path in edits)
    }
    return [each for each in later if each.hash in found]


def edited_lines(
    repository: Repository, entries: Sequence[Entry], paths: Sequence[str]
) -> Iterator[tuple[str, str, set[bytes]]]:
    """(commit, path, the lines added or removed there, without their indentation)."""
    steps = list(repository.changes(((each.hash, each.parent) for each in entries), paths))
    repository.prefetch_if_possible(change for _, changes in steps for change in changes)
    for commit, changes in steps:
        for change in changes:
            if edit := _edit(repository, change):
                yield commit, change.path, {*edit[0], *edit[1]}


def _edit(repository: Repository, change: FileChange) -> tuple[Counter[bytes], Counter[bytes]] | None:
    """The lines added and those removed. None if that cannot be told, which counts as changing them all."""
    names = {change.old, change.new} - {ABSENT}
    contents = {} if change.mode == SUBMODULE else repository.blobs(names)
    if names - contents.keys():
        return None
    old, new = (
        Counter(
            line
            for line in map(bytes.strip, contents.get(name, b"").splitlines())
            if len(line) >= SHORTEST_LINE
        )
        for name in (change.old, change.new)
    )
    return (new - old, old - new) if old != new else None
