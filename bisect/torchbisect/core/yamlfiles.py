"""Reads a YAML file of the user's, and says what is wrong with it by key and line."""

from collections.abc import Sequence
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from torchbisect.core.errors import BadInput

# Pydantic speaks of tuples and classes, which mean nothing to the author of a YAML file.
_ADVICE = {
    "extra_forbidden": "there is no such key",
    "invalid_key": "there is no such key",
    "missing": "this key is required",
    "tuple_type": "give a list",
    "dict_type": "give keys and values",
    "model_type": "give keys and values",
    "string_type": "give text, in quotes if it looks like a number",
}


def load_yaml(
    content: bytes, name: str, loader: type[yaml.SafeLoader] = yaml.SafeLoader
) -> tuple[Any, yaml.Node | None]:
    """The values, and the tree that knows their lines."""
    try:
        return yaml.load(content, loader), yaml.compose(content, loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInput(f"{name} is not YAML at line {line}: {error.problem}.") from None
    except (yaml.YAMLError, ValueError):
        raise BadInput(f"{name} is not YAML.") from None


def mistakes(error: ValidationError, tree: yaml.Node | None) -> str:
    """Each of them, in the order of the file that `tree` was composed from."""
    found = sorted((line_of(tree, each["loc"]), _mistake(each)) for each in error.errors())
    return "; and ".join(f"at line {line}, {what}" for line, what in found)


def line_of(node: yaml.Node | None, path: Sequence[str | int]) -> int:
    """The line of the key or item at `path`, or of the nearest one above it that the file has."""
    line = 0
    for step in path:
        if isinstance(node, yaml.MappingNode):
            # Of two equal keys, the last is the one that was read.
            key, node = next(((k, v) for k, v in reversed(node.value) if k.value == str(step)), (None, None))
            line = key.start_mark.line if key else line
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            item: yaml.Node = node.value[step]
            node, line = item, item.start_mark.line
    return line + 1


def _mistake(error: ErrorDetails) -> str:
    key = ".".join(str(step) for step in error["loc"] if step != "[key]") or "its top level"
    return f"{key}: {advice_for(error)}"


def advice_for(error: ErrorDetails) -> str:
    advice = _ADVICE.get(error["type"], error["msg"].removeprefix("Value error, "))
    return advice[0].lower() + advice[1:]
