"""The public names of a module, and the parameters of each one that can be called."""

import importlib
import inspect

import click
from pydantic import BaseModel


def parameters(function):
    """Each is its name, its kind, and its default or None. A default with no plain value is "optional"."""
    if inspect.isclass(function) and issubclass(function, BaseModel):
        # A model's own signature only shows its fields once the model has been used.
        fields = function.model_fields.items()
        return [[name, "KEYWORD_ONLY", None if field.is_required() else "optional"] for name, field in fields]
    found = []
    for each in inspect.signature(function).parameters.values():
        plain = isinstance(each.default, str | int | float | tuple | None)
        default = None if each.default is each.empty else repr(each.default) if plain else "optional"
        found.append([each.name, each.kind.name, default])
    return found


def describe(module_name):
    module = importlib.import_module(module_name)
    names = getattr(module, "__all__", None) or [
        name
        for name, value in vars(module).items()
        if not name.startswith("_")
        and (isinstance(value, click.Command) or getattr(value, "__module__", None) == module_name)
    ]
    described = {}
    for name in names:
        value = getattr(module, name)
        has_signature = inspect.isfunction(inspect.unwrap(value)) or inspect.isclass(value)
        described[name] = parameters(value) if has_signature else None
        for member, inner in vars(value).items() if inspect.isclass(value) else ():
            if not member.startswith(("_", "model_")) and hasattr(inner, "__get__"):
                described[f"{name}.{member}"] = parameters(inner) if inspect.isfunction(inner) else None
    return described
