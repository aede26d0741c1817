"""pip's requirements files, and single requirements as people write them."""

import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name
from pip_requirements_parser import RequirementsFile

from torchbisect.core.textfiles import read_text_file

# What pip, uv and a shell print around a list of packages.
_CHATTER = re.compile(
    r"\s*(?:\[notice\]|(?:WARNING|DEPRECATION|Note|warning):|You (?:are using|should consider)|Using Python \d"
    r"|(?:.{0,200}[\s$!%>])?(?:pip3? (?:freeze|list)|conda (?:list|env export))\b)"
)
# pip freeze writes a package that was installed from a folder as a comment and a path.
_EDITABLE = re.compile(r"^# Editable [^(\n]*\(([\w.-]+)==.*\n(?:#.*\n){0,3}-e +(.*)", re.M)


@dataclass
class Requirements:
    lines: list[str] = field(default_factory=list)
    """Without their options, or as written where they are no requirements."""
    index: str = ""
    """What the file puts in place of the default index."""
    other_indexes: list[str] = field(default_factory=list)
    """Those that pip would ask as well as the default one."""
    included: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)


def read_requirements(path: Path, text: str | None = None, seen: tuple[Path, ...] = ()) -> Requirements:
    """With the lines of the files that it includes, and the constraints on them. `text` is its own, if that was read."""
    found = parse_requirements(read_text_file(path) if text is None else text)

    def lines_of(option: str, name: str) -> list[str]:
        if not (other := (path.parent / name).resolve()).is_file():
            found.lines.append(f"{option} {name}")
            return []
        inner = Requirements() if other in seen else read_requirements(other, None, (*seen, other))
        found.index = found.index or inner.index
        found.other_indexes += inner.other_indexes
        return inner.lines

    for name in found.included:
        found.lines.extend(lines_of("-r", name))
    named = set(map(name_in, found.lines))
    for name in found.constraints:
        bounds = lines_of("-c", name)
        found.lines += [each for each in bounds if name_in(each) in named]
        # A constraint asks for no package, so those on dependencies of dependencies are only reported.
        found.lines += [f"the rest of -c {name}"] * any(name_in(each) not in named for each in bounds)
    return found


def parse_requirements(text: str) -> Requirements:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8-sig", suffix=".txt") as file:
        file.write(_EDITABLE.sub(_named_folder, without_chatter(text)))
        file.flush()
        parsed = RequirementsFile.from_file(file.name)
    lines = []
    for each in parsed.requirements:
        if each.name and each.link:
            lines.append(f"{each.name} @ {each.link.url}")
        elif each.req:
            each.req.marker = each.marker
            lines.append(str(each.req))
        elif not (each.link and each.link.url.rstrip("/") == "."):  # That is the project itself.
            lines.append(each.line)
    lines += (re.split(r"\s--hash\b", each.line)[0].strip() for each in parsed.invalid_lines)

    def given(*kinds: str) -> list[str]:
        values = (each.options[kind] for each in parsed.options for kind in kinds if kind in each.options)
        return [str(one) for value in values for one in (value if isinstance(value, list) else [value])]

    index = "--no-index" if given("no_index") else "".join(given("index_url")[-1:])
    others = given("extra_index_urls", "find_links")
    return Requirements(lines, index, others, given("requirements"), given("constraints"))


def without_chatter(text: str) -> str:
    return "\n".join(line for line in text.splitlines() if "#" in line[:1] or not _CHATTER.match(line))


def modernised(text: str) -> str:
    """A requirement or specifier without the forms that older installers took: `>=3.6.*` and `>=2.0+cpu`."""
    return re.sub(r"((?:[<>]=?|~=)\s*\d[\d.]*?)(?:\.\*|\+[\w.]+)", r"\1", text)


def name_in(line: str) -> str:
    """Of a line that may be no valid requirement. An address or path gives the last part of its own name."""
    if found := re.match(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:$|[\[(<>=!~;@])", line):
        return canonicalize_name(found[1])
    last = re.split(r"[@#?\[]", line.rstrip("/").rpartition("/")[2])[0] if "/" in line else ""
    return canonicalize_name(last.removesuffix(".git"))


def _named_folder(editable: re.Match[str]) -> str:
    return f"{editable[1]} @ file:///{re.sub(r'[^A-Za-z0-9]+', '-', editable[2])}"
