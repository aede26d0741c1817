"""pip's requirements files."""

import tempfile
from pathlib import Path

from pip_requirements_parser import RequirementsFile

from torchbisect.textfiles import read_text_file


def requirement_lines(path: Path, seen: tuple[Path, ...] = ()) -> list[str]:
    """Its requirements, and those of the files that it includes."""
    lines, included = parse_requirements(read_text_file(path))
    for each in ((path.parent / name).resolve() for name in included):
        lines += requirement_lines(each, (*seen, each)) if each not in seen else []
    return lines


def parse_requirements(text: str) -> tuple[list[str], list[str]]:
    """The requirements without their options, or as written where they are none; and the files that are included."""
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
        elif not each.is_editable:
            lines.append(each.line)
    included = [name for each in parsed.options for name in each.options.get("requirements", ())]
    return [*lines, *(each.line for each in parsed.invalid_lines)], included
