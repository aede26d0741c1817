"""From code to a `Repro`: imports it lacks, something to start it, and the packages it needs."""

import ast
import re
from collections.abc import Mapping

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchbisect.core.probe import SCRIPT
from torchbisect.profiles import Profiles
from torchbisect.pycode import modules, syntax
from torchbisect.pycode.header import script_header
from torchbisect.pycode.script import Script
from torchbisect.report.model import Repro
from torchbisect.report.structure.shell import Launch

_PYTEST = ("python", "-m", "pytest", "-q", "-s", SCRIPT)
_TWO_RANKS = ("python", "-m", "torch.distributed.run", "--nproc_per_node=2", SCRIPT)
_IMAGE_FUNCTIONS = re.compile(
    r"\bF\.(?:to_tensor|to_pil_image|resize|rotate|\w*crop|[hv]flip|adjust_\w+|affine)\("
)


def usual_import(name: str, code: Script, seen: Mapping[str, str]) -> str | None:
    """The import that `name` stands for: one from elsewhere in the report, or else the customary one."""
    if name in seen:
        return seen[name]
    if name == "F" and _IMAGE_FUNCTIONS.search(code.text):
        return "import torchvision.transforms.functional as F"
    if name == "T" and re.search(r"\bT\.[A-Z]\w+\(", code.text):
        return "import torchvision.transforms as T"
    statement = modules.USUAL_IMPORTS.get(name)
    # `models[0]` and `dist + 1` are variables that the reporter left out, not modules.
    if statement and name.islower() and name in _AMBIGUOUS and not re.search(rf"\b{name}\.\w", code.text):
        return None
    return statement


_AMBIGUOUS = frozenset(
    {"models", "datasets", "transforms", "dist", "time", "optim", "v2", "fx", "th", "mp", "io", "re", "types"}
)


def with_imports(code: Script, seen: Mapping[str, str]) -> tuple[Script, list[str]]:
    added = [found for name in code.undefined if (found := usual_import(name, code, seen))]
    whole = _starting_with(added, code) if added else None
    return (whole, [f"added {statement}" for statement in added]) if whole else (code, [])


def with_files(
    code: Script, files: Mapping[str, Script], seen: Mapping[str, str]
) -> tuple[Script, list[str]]:
    """The script writes its other modules first. They stay modules, which matters to Dynamo and to pickle."""
    added, edits = ["import pathlib"], []
    for name, file in files.items():
        complete, imports = with_imports(file, seen)
        text = complete.text.rstrip("\n") + "\n"
        quoted = repr(text) if "'''" in text else f"r'''{text}'''"
        added.append(f'pathlib.Path("{name}.py").write_text({quoted}, "utf-8")')
        edits += [
            f"wrote {name}.py at the start of the script",
            *(f"{each} to {name}.py" for each in imports),
        ]
    whole = _starting_with(added, code) if files else None
    return (whole, edits) if whole else (code, [])


def _starting_with(statements: list[str], code: Script) -> Script | None:
    futures = [
        each for each in code.tree.body if isinstance(each, ast.ImportFrom) and each.module == "__future__"
    ]
    at = (futures[-1].end_lineno or 0) if futures else 0
    lines = code.text.split("\n")
    return Script.of("\n".join([*lines[:at], *statements, *lines[at:]]))


def entry_call(code: Script) -> tuple[str, str] | None:
    """For tests and functions that nothing calls: lines to add (none when pytest must run it), and the edit."""
    used = {node.id for node in code.nodes if isinstance(node, ast.Name)}
    if any(name.rpartition(".")[2] in ("main", "run_tests") for name, _ in code.calls):
        return None
    classes = [each for each in code.tree.body if isinstance(each, ast.ClassDef) and each.name not in used]
    functions = [
        each for each in code.tree.body if isinstance(each, ast.FunctionDef) and each.name not in used
    ]
    suites = [each for each in classes if any(getattr(m, "name", "").startswith("test") for m in each.body)]
    tests = [each for each in functions if each.name.startswith("test")]
    cases = any("TestCase" in syntax.dotted(base) for each in suites for base in each.bases)
    if cases and not tests and "pytest" not in code.modules:
        return "import unittest\nunittest.main()", "added unittest.main()"
    if any(not each.bases or "TestCase" in syntax.dotted(each.bases[0]) for each in suites) or any(
        each.args.args or each.decorator_list or "pytest" in code.modules for each in tests
    ):
        return "", "ran the tests with pytest"
    idle = [each for each in functions if len(each.args.args) == len(each.args.defaults)]
    named = [each for each in idle if each.name in ("main", "repro", "reproduce", "run")]
    called = tests or named or (idle[-1:] if not code.acts else [])
    calls = [f"{each.name}()" for each in called]
    return ("\n".join(calls), f"added a call of {', '.join(calls)}") if calls else None


def finish(code: Script, edits: list[str], launch: Launch | None, profiles: Profiles) -> Repro:
    text, edits = code.text.rstrip("\n") + "\n", list(edits)
    command = launch.command if launch and launch.command else ("python", SCRIPT)
    if "pytest" not in command and (start := entry_call(code)):
        text += f"\n\n{start[0]}\n" if start[0] else ""
        command = command if start[0] else _PYTEST
        edits.append(start[1])
    if command == ("python", SCRIPT) and _needs_launcher(code):
        command = _TWO_RANKS
        edits.append("started two processes with torchrun, as no command was given")
    requirements = _header_requirements(text)
    names = [modules.distribution(name, profiles) for name in code.modules if name != "."]
    names += [canonicalize_name(each.name) for each in requirements]
    names += ["pytest"] if "pytest" in command else []
    names += ["torch"] if any(word.startswith("torch.") for word in command) else []
    if re.search(r"torch\.testing\._internal|torch\._\w+\.test_case", text):
        names += profiles["torch"].test_needs
    names += [companion for name in names if (companion := profiles[name].companion)]
    return Repro(
        script=text,
        edits=tuple(dict.fromkeys(edits)),
        command=command,
        variables=launch.variables if launch else {},
        packages=tuple(name for name in dict.fromkeys(names) if re.fullmatch(r"[a-z0-9][a-z0-9-]*", name)),
        requirements=tuple(f"{canonicalize_name(each.name)}{each.specifier}" for each in requirements),
    )


def _needs_launcher(code: Script) -> bool:
    groups = [call for name, call in code.calls if name.endswith("init_process_group")]
    given = {keyword.arg for call in groups for keyword in call.keywords}
    return (
        bool(groups)
        and not given & {"rank", "store"}
        and not re.search(r"spawn|Process\(|MASTER_ADDR", code.text)
    )


def _header_requirements(text: str) -> list[Requirement]:
    listed = script_header(text).get("dependencies")
    found = []
    for each in listed if isinstance(listed, list) else []:
        try:
            requirement = Requirement(str(each))
        except (InvalidRequirement, RecursionError):
            continue
        if not requirement.url:
            found.append(requirement)
    return found
