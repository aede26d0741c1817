"""A spec as a PEP 723 script, which `read_spec` reads back and `uv run` can run."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchbisect.core.masking import mask_variable
from torchbisect.judge.check import Check
from torchbisect.pycode.header import script_header, split_header
from torchbisect.report.model import Repro
from torchbisect.spec.model import KEYS, Spec

WIDEST = 100


def write_spec(spec: Spec) -> str:
    """Values of `env` that may be secrets are masked. The leads are left out: `stated` puts them into keys."""
    script, header = spec.repro.script, spec.header or script_header(spec.repro.script)
    script = own.rest if (own := split_header(script)) else script
    top = {
        "requires-python": header.get("requires-python"),
        "dependencies": _dependencies(spec.repro, header),
    }
    values = {key: value for key, value in _values(spec) if value}
    tables = {key: values.pop(key) for key in ("env", "versions") if len(_toml(values.get(key, ""))) > WIDEST}
    blocks = [
        _lines({key: value for key, value in top.items() if value is not None}),
        f"[tool.bisect]\n{_lines(values)}",
    ]
    blocks += [f"[tool.bisect.{key}]\n{_lines(table)}" for key, table in tables.items()]
    tools = header.get("tool")
    if isinstance(tools, dict) and (
        others := {name: each for name, each in tools.items() if name != "bisect"}
    ):
        blocks.append(tomlkit.dumps({"tool": others}))
    lines = ["/// script", *"\n\n".join(each.strip() for each in blocks).split("\n"), "///"]
    return "".join(f"# {line}\n" if line else "#\n" for line in lines) + (f"\n{script}" if script else "")


def write_check(check: Check) -> str:
    return _lines({"check": check})


def _values(spec: Spec) -> Iterator[tuple[str, Any]]:
    variables = spec.repro.variables | dict(mask_variable(each).split("=", 1) for each in spec.env)
    command = spec.repro.command if spec.repro.command != Repro(script="").command and not spec.test else None
    special = {
        "env": variables,
        "cmd": spec.cmd or command,
        "timeout": spec.timeout and f"{spec.timeout:.10g}s",
    }
    for key, field in KEYS.items():
        yield key, special.get(key, getattr(spec, field))


def _dependencies(repro: Repro, header: Mapping[str, Any]) -> list[str]:
    """One that has an address stays in the list, so that its name is never sought on an index."""
    listed, addresses = header.get("dependencies"), []
    for text in listed if isinstance(listed, list) else ():
        with suppress(InvalidRequirement):
            addresses += [str(text)] * bool(Requirement(str(text)).url)
    named = [(canonicalize_name(Requirement(each).name), each) for each in (*repro.requirements, *addresses)]
    found = [
        each for name in repro.packages for each in [text for key, text in named if key == name] or [name]
    ]
    return list(dict.fromkeys([*found, *(text for _, text in named)]))


def _lines(values: Mapping[str, Any]) -> str:
    return "\n".join(f"{tomlkit.key(key).as_string()} = {_toml(value)}" for key, value in values.items())


def _toml(value: Any) -> str:
    if isinstance(value, Check):
        fields = value.model_dump(exclude_defaults=True)
        value = {
            key: each[0] if isinstance(each, tuple) and len(each) == 1 else each
            for key, each in fields.items()
        }
    if isinstance(value, dict):
        return "{ " + ", ".join(_lines({key: each}) for key, each in value.items()) + " }"
    if isinstance(value, list | tuple):
        items = [_toml(each) for each in value]
        line = f"[{', '.join(items)}]"
        return (
            line
            if len(line) <= WIDEST or "\\n" in line
            else "[\n" + "".join(f"    {each},\n" for each in items) + "]"
        )
    if isinstance(value, Path):
        inside = Path(os.path.abspath(value)).is_relative_to(Path.cwd())
        value = os.path.relpath(value) if inside else str(value)
    # A pattern reads better without doubled backslashes.
    if isinstance(value, str) and re.search(r'[\\"]', value) and value.isprintable() and "'" not in value:
        return tomlkit.string(value, literal=True).as_string()
    return str(tomlkit.item(value).as_string())
