"""Which of the modules that some code imports are the user's own, and which have to be installed."""

import ast
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from torchbisect.pycode.modules import STANDARD
from torchbisect.pycode.script import Script

MOST_FILES = 2000


def imported_from(
    script: str, files: Sequence[Path], folders: Sequence[Path], own: Collection[str] = ()
) -> tuple[list[str], list[Path]]:
    """The outside modules that `script` and `files` reach, and the files on the way.

    A module is the user's if it lies in one of `folders` or beside its importer. The names in `own` are
    taken to be theirs too, as tests often add to `sys.path`.
    """
    outside: dict[str, None] = {}
    reached = list(files)

    def follow(text: str, beside: Path) -> None:
        nearby = [] if (beside / "__init__.py").exists() else [beside]
        for level, parts, is_optional in imports_in(text):
            homes = (
                [(beside / "_").parents[level - 1]] if 0 < level <= len(beside.parts) else [*folders, *nearby]
            )
            paths = (home.joinpath(*parts[:count]) for home in homes for count in range(1, len(parts) + 1))
            found = [
                each
                for path in paths
                for each in (path / "__init__.py", Path(f"{path}.py"))
                if os.path.isfile(each)
            ]
            reached.extend(
                each for each in found if each not in reached and any(map(each.is_relative_to, folders))
            )
            if not (found or level or is_optional) and parts[0] not in STANDARD and parts[0] not in own:
                outside[parts[0]] = None

    follow(script, folders[-1])
    for count, path in enumerate(reached):
        if count < MOST_FILES:
            follow(path.read_text("utf-8-sig", "replace"), path.parent)
    return list(outside), reached


def imports_in(text: str) -> Iterator[tuple[int, list[str], bool]]:
    """Each one's level and dotted name, and whether it is in a `try`."""
    if not (code := Script.of(text)):
        return
    optional = {each for node in code.nodes if isinstance(node, ast.Try) for each in node.body}
    for node in code.nodes:
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split("."), node in optional) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = node.module.split(".") if node.module else []
            yield from ((node.level, [*origin, alias.name], node in optional) for alias in node.names)
