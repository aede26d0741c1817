"""pip's requirements files."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name
from pip_requirements_parser import RequirementsFile

from torchbisect.textfiles import read_text_file


class Parsed(NamedTuple):
    lines: list[str]
    """The requirements without their options, or as written where they are none."""
    included: list[str]
    constraints: list[str]


def requirement_lines(path: Path, text: str | None = None, seen: tuple[Path, ...] = ()) -> list[str]:
    """With those of the files that it includes, and the constraints on them. `text` is its own, if that was read."""
    parsed = parse_requirements(read_text_file(path) if text is None else text)

    def lines_of(name: str) -> list[str]:
        other = (path.parent / name).resolve()
        if "://" in name:
            return [name]
        return [] if other in seen else requirement_lines(other, None, (*seen, other))

    lines = [*parsed.lines, *(line for name in parsed.included for line in lines_of(name))]
    named = set(map(_name, lines))
    for name in parsed.constraints:
        bounds = lines_of(name)
        lines += [each for each in bounds if _name(each) in named]
        # A constraint asks for no package, so those on dependencies of dependencies are only reported.
        lines += [f"the rest of -c {name}"] * any(_name(each) not in named for each in bounds)
    return lines


def parse_requirements(text: str) -> Parsed:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8-sig", suffix=".txt") as file:
        file.write(text)
        file.flush()
        parsed = RequirementsFile.from_file(file.name)
    lines = []
    for each in parsed.requirements:
        if each.name and each.link:
            lines.append(f"{each.name} @ {each.link.url}")
        elif each.req:
            each.req.marker = each.marker
            lines.append(str(each.req))
        elif not each.is_editable or "://" in each.line:
            lines.append(each.line)
    included, constraints = (
        [name for each in parsed.options for name in each.options.get(kind, ())]
        for kind in ("requirements", "constraints")
    )
    return Parsed([*lines, *(each.line for each in parsed.invalid_lines)], included, constraints)


def _name(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line, maxsplit=1)[0])
