"""The fewest of many changes that flip a result, where some changes cannot run without others."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Item = TypeVar("Item")
# Up to this many are tried all at once. A larger group would almost surely hold one that cannot run.
LARGEST_GROUP = 32
FIRST_GROUP = 8


@dataclass(frozen=True)
class Broken(Generic[Item]):
    """The group could not be judged. `blamed` are those that the run points at, if any."""

    blamed: Sequence[Item] = ()


def flipping_groups(
    ranked: Sequence[Item], test: Callable[[Sequence[Item]], bool | Broken[Item]], untested: list[Item]
) -> Iterator[list[Item]]:
    """Minimal groups for which `test` is true. Items that only ever broke a run are added to `untested`."""
    waiting, harmless, set_aside = _chunks(ranked), list[Item](), len(untested)
    while waiting:
        chunk = waiting.pop(0)
        # The harmless ones stay in, as it may take one of them and one of this chunk together.
        result = test([*chunk, *harmless])
        if result is False:
            harmless += chunk
            continue
        if result is True:
            group = chunk if test(chunk) is True else [*chunk, *harmless]
            yield (found := fewest(group, test))
            done = [each for each in found if each in chunk] or chunk
        elif not (done := [each for each in result.blamed if each in chunk][:1]) and len(chunk) > 1:
            # Where a third of the items break a run, halving costs more than trying each alone.
            mostly_break = len(untested) - set_aside >= max(3, len(harmless) / 2)
            halves = [chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :]]
            waiting[:0] = [[each] for each in chunk] if mostly_break else halves
            continue
        else:
            untested += (done := done or chunk)
        waiting[:0] = filter(None, [[each for each in chunk if each not in done]])


def fewest(group: Sequence[Item], test: Callable[[Sequence[Item]], bool | Broken[Item]]) -> list[Item]:
    """A part of `group` that flips and has nothing to spare, in about log n tests for each of its items."""

    def flips(part: Sequence[Item]) -> bool:
        return test(part) is True

    needed, rest = list[Item](), list(group)
    while rest and not (needed and flips(needed)):
        # The last item of the shortest beginning that flips is needed, and those after it are not.
        last = bisect_left(range(len(rest) - 1), True, key=lambda at: flips([*needed, *rest[: at + 1]]))
        needed.append(rest[last])
        rest = rest[:last]
    # One may have been taken only because another, which has since gone, could not run without it.
    for item in needed[:-1]:
        if flips(without := [each for each in needed if each != item]):
            needed = without
    # Some may only be there because they cannot run without each other.
    core = [
        item
        for item in needed
        if len(needed) > 2 and test([each for each in needed if each != item]) is False
    ]
    return core if core and core != needed and flips(core) else needed


def _chunks(ranked: Sequence[Item]) -> list[list[Item]]:
    chunks, start, size = [], 0, FIRST_GROUP if len(ranked) > LARGEST_GROUP else LARGEST_GROUP
    while start < len(ranked):
        chunks.append(list(ranked[start : start + size]))
        start, size = start + size, min(2 * size, LARGEST_GROUP)
    return chunks
