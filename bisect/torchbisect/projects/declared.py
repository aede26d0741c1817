"""What a checkout says that it needs, and where from. None of its code is run."""

import configparser
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from torchbisect.core.errors import BadInput
from torchbisect.core.textfiles import read_text_file
from torchbisect.projects.launchers import Launch
from torchbisect.projects.requirements import modernised, name_in, read_requirements
from torchbisect.projects.setup_script import Computed, flattened, setup_arguments
from torchbisect.pycode import syntax

# The source of a package that is on no index.
ELSEWHERE = "a path or an address"
_FOR_TESTS = ("test", "tests", "testing")
_FOR_DEVELOPMENT = ("dev", "develop", "development")
_FILES = ("*requirements*.txt", "requirements/*.txt", "test*/requirements*.txt")
_UNREAD = ("environment.yml", "environment.yaml", "Pipfile")


@dataclass
class Declared:
    name: str = ""
    version: str = "0"
    python: str = ""
    """A specifier."""
    lines: list[str] = field(default_factory=list)
    development: list[str] = field(default_factory=list)
    """What its developers install as well, some of it for the tests."""
    extras: dict[str, list[str]] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    """The index of each package that is given one. A name may be a pattern."""
    first_indexes: list[str] = field(default_factory=list)
    """Those that its installer asks for all other packages before the default one, or in its place."""
    other_indexes: list[str] = field(default_factory=list)
    """Those that it asks as well as the default one."""
    unread: list[str] = field(default_factory=list)
    """Files and parts of files that may hold more, and were not used."""
    files: list[Path] = field(default_factory=list)
    """The requirements files that it names."""
    is_computed: bool = False
    """Only running the project's code would give its dependencies."""
    groups: dict[str, list[str]] = field(default_factory=dict)
    """Every dependency group, for a command that asks for one."""
    entry_points: dict[str, dict[str, str]] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    """Those in which it says that its packages lie."""
    build_system: dict[str, Any] = field(default_factory=dict)
    has_extensions: bool = False

    def needs(self) -> tuple[list[Requirement], list[str]]:
        """Its dependencies and its tests', and the lines among them that name no package on an index."""
        return self._opened(self.lines, _FOR_TESTS)

    def development_needs(self) -> tuple[list[Requirement], list[str]]:
        return self._opened(self.development, _FOR_DEVELOPMENT)

    def source_of(self, name: str) -> str | None:
        return next((source for each, source in self.sources.items() if fnmatch(name, each)), None)

    def _opened(self, given: list[str], extras: Iterable[str]) -> tuple[list[Requirement], list[str]]:
        found, unusable, opened = [], [], set(extras)
        lines = [*given, *(line for name in extras for line in self.extras.get(name, ()))]
        for line in lines:
            try:
                requirement = Requirement(modernised(line))
            except InvalidRequirement:
                unusable.append(line)
                continue
            if canonicalize_name(requirement.name) == self.name:
                asked = sorted(set(map(canonicalize_name, requirement.extras)) - opened)
                lines += [each for name in asked for each in self.extras.get(name, ())]
                opened.update(asked)
            elif requirement.url:
                unusable.append(requirement.name)
            else:
                found.append(requirement)
        return list(dict.fromkeys(found)), list(dict.fromkeys(unusable))

    def ask_for(self, launch: Launch, root: Path) -> None:
        """What a command's `uv run` would install counts among the project's own dependencies."""
        for asked, offered in ((launch.extras, self.extras), (launch.groups, self.groups)):
            for name in offered if "*" in asked else map(canonicalize_name, asked):
                self.lines += offered.get(name, [f"the extra or group {name}"])
        self.lines += launch.requirements
        for name in launch.files:
            self.lines += self.lines_in(root / name)

    def add_entry_points(self, groups: Any) -> None:
        """By group: a table, lines of NAME = TARGET, or a list of those."""
        for group, given in groups.items() if isinstance(groups, dict) else ():
            pairs = (
                given.items()
                if isinstance(given, dict)
                else (each.split("=", 1) for each in _lines(given) if "=" in each)
            )
            if points := {name.strip(): target.strip() for name, target in pairs if isinstance(target, str)}:
                self.entry_points.setdefault(group, {}).update(points)

    def add_extra(self, name: str, lines: Iterable[str]) -> None:
        self.extras.setdefault(canonicalize_name(name), []).extend(lines)

    def add_group(self, name: str, lines: Iterable[str]) -> None:
        (self.extras.setdefault(name, []) if name in _FOR_TESTS else self.development).extend(lines)

    def lines_in(self, path: Path) -> list[str]:
        """Of a requirements file, which then counts as read."""
        self.files.append(path)
        if not path.is_file():
            return [f"-r {path.name}"]
        listed = read_requirements(path)
        self.files += [path.parent / name for name in (*listed.included, *listed.constraints)]
        self.other_indexes += listed.other_indexes
        self.first_indexes += filter(None, [listed.index])
        return listed.lines


def read_declared(root: Path) -> Declared:
    declared = Declared()
    readers = [(folder / "pyproject.toml", _workspace) for folder in _above(root)]
    readers += [
        (root / "setup.py", _setup_py),
        (root / "setup.cfg", _setup_cfg),
        (root / "pyproject.toml", _pyproject),
        (root / "uv.toml", _uv_toml),
    ]
    for path, read in readers:
        if path.is_file():
            try:
                read(read_text_file(path), root, declared)
            except (
                ValueError,
                TypeError,
                AttributeError,
                KeyError,
                RecursionError,
                configparser.Error,
            ) as error:
                raise BadInput(f"{path} cannot be read: {str(error).splitlines()[0].rstrip('.')}.") from None
    _requirements_files(root, declared)
    try:
        declared.python = str(SpecifierSet(modernised(declared.python.strip("\"'"))))
    except InvalidSpecifier:
        declared.unread.append(f"its bound on Python, {declared.python}")
        declared.python = ""
    declared.unread += [name for name in _UNREAD if (root / name).is_file()]
    declared.name = canonicalize_name(declared.name)
    return declared


def declared_in_header(header: Mapping[str, Any]) -> Declared:
    """Of a script, by its PEP 723 table."""
    declared = Declared(lines=_lines(header.get("dependencies")))
    with suppress(TypeError, AttributeError, KeyError, ValueError):  # uv would not run such a script either.
        _uv_sources(header.get("tool", {}).get("uv", {}), declared)
    return declared


def _above(root: Path) -> list[Path]:
    """The folders from the top of its repository down to its parent."""
    top = next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
    return [each for each in reversed(root.parents) if each.is_relative_to(top)]


def _workspace(text: str, root: Path, declared: Declared) -> None:
    """The members of a uv workspace inherit its sources."""
    if "workspace" in (uv := tomllib.loads(text).get("tool", {}).get("uv", {})):
        _uv_sources(uv, declared)


def _uv_toml(text: str, root: Path, declared: Declared) -> None:
    _uv_sources(tomllib.loads(text), declared)


def _requirements_files(root: Path, declared: Declared) -> None:
    """Those that nothing names go by their own names."""
    others, named = [], list(declared.files)
    # Beside declared dependencies, a requirements.txt is mostly one person's whole environment.
    is_main = declared.is_computed or not declared.lines
    for path in sorted({each for pattern in _FILES for each in root.glob(pattern) if each.is_file()}):
        words = set(re.split(r"[-_./]", str(path.relative_to(root).with_suffix("")))) - {"requirements"}
        if words <= {"base", "common"}:
            if path not in named:
                (declared.lines if is_main else declared.development).extend(declared.lines_in(path))
            declared.is_computed = False
        elif words <= {*_FOR_TESTS}:
            declared.add_extra("test", declared.lines_in(path))
        elif words <= {*_FOR_TESTS, *_FOR_DEVELOPMENT, "ci"}:
            declared.development += declared.lines_in(path)
        else:
            others.append(path)
    read = {each.resolve() for each in declared.files}
    declared.unread += [str(path.relative_to(root)) for path in others if path.resolve() not in read]
    declared.unread += ["the dependencies that its build computes"] * declared.is_computed


def _pyproject(text: str, root: Path, declared: Declared) -> None:
    table = tomllib.loads(text)
    project, tool = table.get("project", {}), table.get("tool", {})
    poetry, uv, pdm = (tool.get(name, {}) for name in ("poetry", "uv", "pdm"))
    declared.name = str(project.get("name") or poetry.get("name") or declared.name)
    declared.version = str(project.get("version") or poetry.get("version") or declared.version)
    declared.python = str(project.get("requires-python", declared.python))
    declared.lines += _lines(project.get("dependencies"))
    for name, lines in project.get("optional-dependencies", {}).items():
        declared.add_extra(name, _lines(lines))
    dynamic = tool.get("setuptools", {}).get("dynamic", {})
    for name in _lines(dynamic.get("dependencies", {}).get("file")):
        declared.lines += declared.lines_in(root / name)
    for extra, given in dynamic.get("optional-dependencies", {}).items():
        for name in _lines(given.get("file")) if extra in (*_FOR_TESTS, *_FOR_DEVELOPMENT) else ():
            declared.add_extra(extra, declared.lines_in(root / name))
    declared.is_computed |= "dependencies" in project.get("dynamic", ()) and not (declared.lines or poetry)
    groups, usual = table.get("dependency-groups", {}), (*_FOR_DEVELOPMENT, *_lines(uv.get("default-groups")))
    for name in groups:
        declared.groups[canonicalize_name(name)] = _group(groups, name)
        if name in (*_FOR_TESTS, *usual) or uv.get("default-groups") == "all":
            declared.add_group(name, _group(groups, name))
    declared.development += _lines(uv.get("dev-dependencies"))
    for name, lines in pdm.get("dev-dependencies", {}).items():
        declared.add_group(name, _lines(lines))
    declared.unread += [
        f"tool.uv.{key}" for key in ("constraint-dependencies", "override-dependencies") if uv.get(key)
    ]
    _uv_sources(uv, declared)
    _pdm_sources(pdm, declared)
    _installed_as(table, declared)
    if poetry:
        _poetry(poetry, declared)


def _installed_as(table: dict[str, Any], declared: Declared) -> None:
    """What installing it would add to its Python files."""
    project, tool = table.get("project", {}), table.get("tool", {})
    poetry, setuptools = tool.get("poetry", {}), tool.get("setuptools", {})
    for own, plugins in ((project, "entry-points"), (poetry, "plugins")):
        declared.add_entry_points(own.get(plugins))
        declared.add_entry_points(
            {"console_scripts": own.get("scripts"), "gui_scripts": own.get("gui-scripts")}
        )
    packages = setuptools.get("packages")
    declared.folders += _lines(packages.get("find", {}).get("where")) if isinstance(packages, dict) else []
    declared.folders += _lines(setuptools.get("package-dir", {}).get(""))
    declared.folders += [each["from"] for each in poetry.get("packages", ()) if "from" in each]
    wheel = tool.get("hatch", {}).get("build", {}).get("targets", {}).get("wheel", {})
    declared.folders += [str(Path(each).parent) for each in _lines(wheel.get("packages"))]
    declared.build_system = table.get("build-system", {})
    compiles = str(declared.build_system.get("build-backend")).startswith(("scikit_build_core", "mesonpy"))
    declared.has_extensions |= bool(compiles or setuptools.get("ext-modules") or poetry.get("build"))


def _group(groups: dict[str, Any], name: str) -> list[str]:
    """One line that is not valid would fail the whole group, so such lines are taken out and given as they are."""

    def is_odd(line: object) -> bool:
        with suppress(InvalidRequirement):
            return isinstance(line, str) and not Requirement(line)
        return True

    valid = {each: [line for line in lines if not is_odd(line)] for each, lines in groups.items()}
    try:
        lines = resolve_dependency_groups(valid, name)
    except ExceptionGroup:
        return [f"the dependency group {name}"]
    reached = [name]
    for each in reached:
        included = (line["include-group"] for line in groups.get(each, ()) if isinstance(line, dict))
        reached += [other for other in included if other not in reached]
    return [*lines, *(line for each in reached for line in groups.get(each, ()) if is_odd(line))]


def _uv_sources(uv: dict[str, Any], declared: Declared) -> None:
    indexes = {each.get("name"): each["url"] for each in uv.get("index", ())}
    for name, given in uv.get("sources", {}).items():
        sources = {indexes.get(each.get("index"), ELSEWHERE) for each in _tables(given)}
        declared.sources[canonicalize_name(name)] = ELSEWHERE if ELSEWHERE in sources else max(sources)
    # uv asks the default index only for a name that none of these has.
    declared.first_indexes += [each["url"] for each in uv.get("index", ()) if not each.get("explicit")]
    declared.first_indexes += [*_lines(uv.get("extra-index-url")), *_lines(uv.get("index-url"))]
    declared.other_indexes += _lines(uv.get("find-links"))


def _pdm_sources(pdm: dict[str, Any], declared: Declared) -> None:
    for source in pdm.get("source", ()):
        patterns = _lines(source.get("include_packages"))
        declared.sources |= dict.fromkeys(map(canonicalize_name, patterns), source["url"])
        if source.get("name") == "pypi":
            declared.first_indexes.append(source["url"])
        elif not patterns:
            declared.other_indexes.append(source["url"])


def _poetry(poetry: dict[str, Any], declared: Declared) -> None:
    indexes = {each["name"].lower(): each.get("url", "") for each in poetry.get("source", ())}
    for source in (each for each in poetry.get("source", ()) if "url" in each):
        if source.get("secondary") or source.get("priority") in ("secondary", "supplemental"):
            declared.other_indexes.append(source["url"])
        elif source.get("priority") != "explicit":
            declared.first_indexes.append(source["url"])
    tables = [("main", poetry.get("dependencies", {})), ("dev", poetry.get("dev-dependencies", {}))]
    tables += [
        (name, group.get("dependencies", {}))
        for name, group in poetry.get("group", {}).items()
        if name in _FOR_TESTS or not group.get("optional")
    ]
    extras = {extra: set(map(name_in, names)) for extra, names in poetry.get("extras", {}).items()}
    for group, name, wanted in (
        (group, canonicalize_name(name), wanted)
        for group, table in tables
        for name, given in table.items()
        for wanted in _tables(given)
    ):
        if wanted.keys() & {"path", "git", "url", "file"}:
            declared.sources[name] = ELSEWHERE
        elif (source := wanted.get("source", "pypi").lower()) in indexes or source != "pypi":
            declared.sources[name] = indexes.get(source, ELSEWHERE)
        line = name if declared.sources.get(name) == ELSEWHERE else _from_poetry(name, wanted, declared)
        if name == "python":
            declared.python = declared.python or line.removeprefix(name).strip(" ()")
        elif wanted.get("optional"):
            for extra in (each for each, names in extras.items() if name in names):
                declared.add_extra(extra, [line])
        else:
            (declared.lines if group in ("main", *_FOR_TESTS) else declared.development).append(line)


def _from_poetry(name: str, wanted: dict[str, Any], declared: Declared) -> str:
    from poetry.core.factory import Factory  # It is slow to import, and few projects need it.

    try:
        return str(Requirement(Factory.create_dependency(name, wanted).to_pep_508()))
    except ValueError:
        declared.unread.append(f"the bounds on {name}, {wanted.get('version')}")
        return name


def _setup_cfg(text: str, root: Path, declared: Declared) -> None:
    def lines(value: str) -> list[str]:
        if value.strip().startswith("file:"):
            names = value.strip().removeprefix("file:").replace(",", " ").split()
            return [line for name in names for line in declared.lines_in(root / name)]
        with suppress(InvalidRequirement):
            return [str(Requirement(value.strip()))]
        # On a single line, semicolons part the requirements.
        return _lines(value if "\n" in value else value.split(";"))

    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes="#", strict=False)
    parser.read_string(text)
    metadata, options, extras = (
        {key.replace("-", "_"): value for key, value in parser.items(name)} if name in parser else {}
        for name in ("metadata", "options", "options.extras_require")
    )
    declared.name = metadata.get("name", declared.name)
    if "options.entry_points" in parser:
        declared.add_entry_points(dict(parser.items("options.entry_points")))
    declared.folders += re.findall(r"^\s*=\s*(\S+)", options.get("package_dir", ""), re.M)
    declared.version = version if (version := metadata.get("version", ""))[:1].isdigit() else declared.version
    declared.python = options.get("python_requires", declared.python)
    declared.lines += lines(options.get("install_requires", "")) + lines(options.get("tests_require", ""))
    for name, value in extras.items():
        if name in (*_FOR_TESTS, *_FOR_DEVELOPMENT) or "file:" not in value:
            declared.add_extra(name, lines(value))


def _setup_py(text: str, root: Path, declared: Declared) -> None:
    declared.has_extensions = bool(re.search(r"^[^#\n]*\bext_modules\b(?!\s*=\s*(?:\[\]|None))", text, re.M))
    if not (tree := syntax.parse(text)) or (given := setup_arguments(tree)) is None:
        declared.is_computed = True
        return

    def lines(value: Any, *, is_needed: bool = True) -> Iterator[str]:
        for each in flattened(value):
            if isinstance(each, str):
                yield each
            elif is_needed and len(files := _files_named(each, root)) == 1:
                yield from declared.lines_in(files[0])
            elif is_needed and each is given.get("install_requires"):
                declared.is_computed = True
            else:
                yield f"`{each.source}` in setup.py"

    name, version, python = (given.get(key) for key in ("name", "version", "python_requires"))
    declared.name = name if isinstance(name, str) else ""
    declared.version = version if isinstance(version, str) else "0"
    declared.python = python if isinstance(python, str) else ""
    declared.add_entry_points(given.get("entry_points"))
    if isinstance(folders := given.get("package_dir"), dict):
        declared.folders += _lines(folders.get(""))
    declared.is_computed = "" in given and "install_requires" not in given
    declared.lines += [*lines(given.get("install_requires")), *lines(given.get("tests_require"))]
    extras = given.get("extras_require") or {}
    for key, value in (extras if isinstance(extras, dict) else {"": extras}).items():
        # A key may end in a marker, and a marker alone gives more of the project's own dependencies.
        extra, _, marker = key.partition(":")
        listed = lines(value, is_needed=bool(key) and extra in ("", *_FOR_TESTS, *_FOR_DEVELOPMENT))
        marked = [f"{line}; {marker}" if marker else line for line in listed]
        if extra:
            declared.add_extra(extra, marked)
        else:
            declared.lines += marked


def _files_named(value: Computed, root: Path) -> list[Path]:
    """The requirements files of the checkout among the strings that it is made from."""
    names = sorted(each for each in value.strings if re.fullmatch(r"\w[\w./-]{0,100}\.(?:txt|in)", each))
    paths = (folder / name for name in names for folder in (root, root / "requirements"))
    return [path for path in paths if path.is_file() and "req" in str(path.relative_to(root))]


def _lines(value: Any) -> list[str]:
    """Of a list, or of the string that people write in its place."""
    return [each if isinstance(each, str) else each.source for each in flattened(value)]


def _tables(given: Any) -> list[dict[str, Any]]:
    """Poetry and uv take one table, or several for different markers. Poetry takes a bare range too."""
    listed = given if isinstance(given, list) else [given]
    return [each if isinstance(each, dict) else {"version": each} for each in listed]
