"""What is wrong with a profile, by key and line."""

from collections.abc import Sequence

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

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
    advice = _ADVICE.get(error["type"], error["msg"].removeprefix("Value error, "))
    return f"{key}: {advice[0].lower()}{advice[1:]}"
