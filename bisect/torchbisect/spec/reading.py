"""From a spec's text to a `Spec`, or to one message with the key and the line that are wrong."""

import difflib
import re
import textwrap
import tomllib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from pydantic import ValidationError

from torchbisect.core.errors import BadInput
from torchbisect.core.masking import mask
from torchbisect.core.values import Value
from torchbisect.core.yamlfiles import advice_for
from torchbisect.judge.check import Check
from torchbisect.judge.checks import CHECKS
from torchbisect.options import is_installed
from torchbisect.profiles import Profiles
from torchbisect.pycode import syntax
from torchbisect.pycode.header import line_of_spec_table, split_header, with_plain_newlines
from torchbisect.report import Repro, read_script
from torchbisect.report.text import clean
from torchbisect.spec.model import KEYS, Spec

Model = TypeVar("Model", bound=Value)
_LISTS = ("bad", "good", "with", "data", "before_on")
_PAIRS = (("good_lock", "bad_lock"), ("before", "before_on"))
_RIVALS = (("cmd", "test"), ("bad_lock", "bad"), ("good_lock", "good"))
_OTHER_NAMES = {
    "command": "cmd",
    "environment": "env",
    "pins": "versions",
    "match": "matches",
    "metric": "measures",
}


def read_spec(text: str, profiles: Profiles | None = None) -> Spec:
    text = with_plain_newlines(text)
    if not (header := split_header(text)):
        raise BadInput(
            f"The spec is wrong at line {line_of_spec_table(text) or 1}: [tool.bisect] must stand in a block of "
            "comment lines that begins with `# /// script` and ends with `# ///`."
        )
    reader = _Reader(header.toml.split("\n"), line_of_spec_table(text) or 1)
    try:
        top = tomllib.loads(header.toml)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise reader.not_toml(str(error)) from None
    tools = top.get("tool")
    for key in top.keys() - {"dependencies", "requires-python", "tool"}:
        below = "move it below [tool.bisect]" if key.replace("-", "_") in KEYS else ""
        raise reader.wrong([key], below or _unknown(key, ("dependencies", "requires-python")))
    if not isinstance(tools, dict) or not isinstance(table := tools.pop("bisect", None), dict):
        raise reader.wrong(
            ["tool.bisect"], "the table must have this name, between `# /// script` and `# ///`"
        )
    return reader.spec(
        table,
        reader.repro(
            header.rest, top, profiles or Profiles(), has_command=bool({"cmd", "test"} & table.keys())
        ),
        top,
    )


@dataclass(frozen=True)
class _Reader:
    lines: Sequence[str]
    table_line: int

    def spec(self, table: dict[str, Any], repro: Repro, header: dict[str, Any]) -> Spec:
        values = {key.replace("-", "_"): value for key, value in table.items()}
        for key in (each for each in values if each not in KEYS):
            if key in CHECKS:
                raise self.wrong([key], f"write it inside the check, as in check = {{ {key} = ... }}")
            raise self.wrong(
                [key], "move it above [tool.bisect]" if key == "dependencies" else _unknown(key, KEYS)
            )
        self._check_combinations(values)
        values |= {key: [values[key]] for key in _LISTS if isinstance(values.get(key), str)}
        if isinstance(variables := values.get("env"), dict):
            values["env"] = [f"{name}={self._variable(name, value)}" for name, value in variables.items()]
        if (
            isinstance(words := values.get("cmd"), list)
            and words
            and all(isinstance(each, str) for each in words)
        ):
            repro = repro.but(
                command=tuple(values.pop("cmd")), packages=(*repro.packages, *{"pytest"} & {*words})
            )
        if "check" in values:
            values["check"] = self._check(values["check"])
        spec = self._validated(Spec, {KEYS[key]: value for key, value in values.items()})
        for key in (each for each in ("bad", "good") if any(map(is_installed, getattr(spec, each)))):
            raise self.wrong([key], "an installed environment can only be named on the command line")
        exact = dict(
            each.split("==") for each in repro.requirements if re.fullmatch(r"[\w-]+==[\w.+!]+", each)
        )
        versions = exact | {canonicalize_name(name): version for name, version in spec.versions.items()}
        spec = spec.but(repro=repro, header=header, versions=versions)
        if not spec.is_runnable:
            raise BadInput(
                "The spec has nothing to run: put the script below its header, or give `cmd` or `test`."
            )
        return spec

    def repro(self, script: str, header: dict[str, Any], profiles: Profiles, *, has_command: bool) -> Repro:
        """The script runs as it is written, less what pasting has done to it. Tests that nothing calls are started."""
        tidied = (script, textwrap.dedent(script), textwrap.dedent(clean(script)))
        script = next(filter(syntax.compiles, tidied), script).strip("\n").rstrip()
        script += "\n" * bool(script)
        try:
            SpecifierSet(str(header.get("requires-python", "")))
        except InvalidSpecifier:
            raise self.wrong(["requires-python"], 'give a range such as ">=3.10"') from None
        repro = read_script(script, profiles)
        repro = repro if repro.edits and not has_command else Repro(script=script, packages=repro.packages)
        if "dependencies" not in header:
            return repro
        needs = [each for each in self._requirements(header["dependencies"]) if not each.url]
        names: list[str] = [each.name for each in needs if not each.marker]
        names += [companion for name in names if (companion := profiles[name].companion)]
        requirements = tuple(str(each) for each in needs if str(each) != each.name)
        return repro.but(
            packages=tuple(dict.fromkeys((*names, *{"pytest"} & {*repro.command}))), requirements=requirements
        )

    def wrong(self, path: Sequence[str], advice: str) -> BadInput:
        at = None
        for key in path:
            pattern = re.compile(rf"(?<![\w-]){re.escape(key).replace('_', '[_-]')}[\"']?\s*[=\].]")
            at = next(
                (line for line in range(at or 0, len(self.lines)) if pattern.search(self.lines[line])), at
            )
        line = self.table_line if at is None else at + 1
        return BadInput(mask(f"The spec is wrong at line {line}, {'.'.join(path)}: {advice}."))

    def not_toml(self, error: str) -> BadInput:
        problem, _, place = error.partition(" (at ")
        line = int(found[0]) if (found := re.search(r"\d+", place)) else len(self.lines) - 1
        key = self.lines[line - 1].partition("=")[0].strip()[:40]
        hint = ". Use straight quotation marks" * bool(
            re.search("[\u2018\u2019\u201c\u201d]", self.lines[line - 1])
        )
        return BadInput(
            mask(f"The spec is wrong at line {line}, {key}: it is not TOML ({problem.lower()}){hint}.")
        )

    def _check_combinations(self, values: dict[str, Any]) -> None:
        for one, other in _PAIRS:
            if (one in values) != (other in values):
                raise self.wrong([one if one in values else other], f"`{one}` and `{other}` go together")
        for one, other in _RIVALS:
            if one in values and other in values:
                raise self.wrong([other], f"it cannot be used with `{one}`")

    def _check(self, table: object) -> Check:
        if not isinstance(table, dict):
            raise self.wrong(["check"], 'give one table, such as { raises = "ValueError" }')
        values = {key.replace("-", "_"): value for key, value in table.items()}
        kinds = [key for key in values if key in CHECKS]
        if len(kinds) > 1:
            raise self.wrong(
                ["check", kinds[1]], f"a spec has one check, and this one is already `{kinds[0]}`"
            )
        known = (
            CHECKS[kinds[0]].model_fields
            if kinds
            else {key for kind in CHECKS.values() for key in kind.model_fields}
        )
        for key in (each for each in values if each not in known):
            raise self.wrong(["check", key], _unknown(key, known if kinds else CHECKS))
        if not kinds:
            raise self.wrong(["check"], f"give one of {', '.join(CHECKS)}")
        return self._validated(CHECKS[kinds[0]], values, "check")

    def _variable(self, name: str, value: object) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise self.wrong(["env", name], "give text, in quotes")
        return str(value)

    def _requirements(self, listed: object) -> list[Requirement]:
        if not isinstance(listed, list):
            raise self.wrong(["dependencies"], "give a list")
        found = []
        for text in listed:
            try:
                found.append(need := Requirement(str(text)))
            except (InvalidRequirement, RecursionError):
                raise self.wrong(["dependencies"], f"{text!r} is no requirement such as numpy>=2") from None
            need.name = canonicalize_name(need.name)
        return found

    def _validated(self, model: type[Model], values: dict[str, Any], *above: str) -> Model:
        try:
            return model.model_validate(values)
        except ValidationError as error:
            first = error.errors()[-1 if "lock" in str(error.errors()[0]["loc"][0]) else 0]
            raise self.wrong([*above, str(first["loc"][0]).rstrip("_")], advice_for(first)) from None


def _unknown(key: str, known: Collection[str]) -> str:
    meant = (
        [_OTHER_NAMES[key]]
        if _OTHER_NAMES.get(key) in known
        else difflib.get_close_matches(key, known, 1, 0.7)
    )
    return "there is no such key; " + (f"the nearest is `{meant[0]}`" if meant else f"use {', '.join(known)}")
