"""A generated world as text: the package's files at a commit, its dependencies, and the report."""

import inspect

from support.toy import report_of
from support.worlds import GENERATOR, HALVE, INIT, NATIVE, SEED, behave, slots_of

ERRORS = {
    "bad": ("RuntimeError", "the operator 'toy::halve' cannot take an odd number"),
    "look-alike": ("RuntimeError", "the operator 'toy::round' cannot take an odd number"),
    "untestable": ("OSError", "the runtime did not start"),
    "old-error": ("NotImplementedError", "this backend is not written yet"),
}
WRONG, OTHER_WRONG = 4, 3
OTHER_MESSAGE = f"got {OTHER_WRONG}"
_HEAD = """import warnings
from importlib import import_module
from os import listdir
from pkgutil import get_data

import helper

ERRORS = {errors}
VALUES = {values}


"""
_HALVE = """

def refuse():
    raise RuntimeError(ERRORS["bad"][1])


def halve(number):
    if number % 2 == 0:
        return number / 2
    lines, modules = {}, []
    for name in sorted(listdir(__path__[0])):
        if name[0] == "i" and name.endswith(".py"):
            modules.append(import_module("toylib." + name[:-3]))
            lines[name] = modules[-1].slot()
        elif name[0] == "i":
            lines[name] = get_data("toylib", name).decode().splitlines()[0]
    result, _ = behave(lines, helper.BROKEN)
    for module in modules:
        module.slot(result, number)
    if result == "good":
        return number / 2
    if result in VALUES:
        return VALUES[result]
    kind, message = ERRORS.get(result, ERRORS["bad"])
    if result == "warns":
        warnings.warn(message)
        return None
    if result == "swallows":
        try:
            raise __builtins__[kind](message)
        except RuntimeError:
            return None
    raise __builtins__[kind](message)
"""
_SEED = "def seed(number):\n    return number\n"
# The line that a `new-line` culprit adds. A hook leads to a line of the script that never ran before.
_NEW_LINES = {"error": "raise {}({!r})".format(*ERRORS["bad"]), "hook": "number.validate()"}
_QUOTED = "```\n{}: {}\n```".format(*ERRORS["bad"])
_HOOK = """class Size(int):
    def validate(self):
        if self % 2:
            toylib.refuse()

print(toylib.halve(Size(7)))"""
_BEHAVE = inspect.getsource(behave)
# The script's last lines, and what the report says of them.
_SYMPTOMS = {
    "error": ("print(toylib.halve(7))", _QUOTED),
    "hook": (_HOOK, _QUOTED),
    "assert": (
        'half = toylib.halve(7)\nassert half == 3.5, f"got {half}"',
        f"```\nAssertionError: got {WRONG}\n```",
    ),
    "value": ("print(toylib.halve(7))", f"Output:\n\n```\n{WRONG}\n```\n\nExpected output:\n\n```\n3.5\n```"),
    "wrong-comment": (f"print(toylib.halve(7))  # {WRONG}", "That value is wrong."),
    "right-comment": (
        "print(toylib.halve(10))  # 5.0\nprint(toylib.halve(7))  # should be 3.5",
        "The last line prints a wrong value.",
    ),
}


def report_text(world):
    lines, said = _SYMPTOMS[world.symptom]
    script = "import toylib\n\n" + "toylib.seed(0)\n" * bool(world.having("new-helper")) + lines + "\n"
    if any(each.style != "fix" for each in world.having("old-error")):
        said += "\n\nI could not check toylib 1.0.0, which stops with an unrelated error: `{}: {}`.".format(
            *ERRORS["old-error"]
        )
    name, version = world.dependency, world.reporters_helper(world.report)
    versions = {
        "": f"toylib=={world.report}",
        "pin": f"{name}=={version}\ntoylib=={world.report}",
        "prose": f"- Toylib version: {world.report}\n- {name.title()} version: {version}",
    }
    return report_of(script, said, versions[world.gives_dependency])


def files_of(tree, symptom):
    """The tracked files. The slot and the noise lie far enough apart for git to merge changes to them."""
    values = {"skews": OTHER_WRONG} | ({} if symptom in _NEW_LINES else {"bad": WRONG})
    files = {
        INIT: _HEAD.format(errors=ERRORS, values=values)
        + _SEED * (tree.get(SEED) == "present")
        + "\n\n"
        + _BEHAVE
        + _HALVE * (tree.get(HALVE) != "absent")
    }
    for path in sorted({path for path, _ in tree} - {INIT}):
        head, noise = (tree.get((path, line), "none") for line in ("slot", "noise"))
        if path.endswith(".py"):
            added = _NEW_LINES.get(symptom) if "itself" in head else None
            raises = f'    if result == "bad":\n        {added}\n' if added else ""
            head = f"def slot(result=None, number=None):\n{raises}    return {head!r}"
        files[path] = head + "\n" * 8 + f"# noise: {noise}\n"
    return files


def built_files(tree, build):
    """What a build adds to its wheel. A binary never comes out the same twice."""
    files = {}
    for path, value in slots_of(tree).items():
        name = path.partition("/")[2].partition(".")[0]
        if path.startswith(NATIVE):
            files[f"toylib/{name}.lib.so"] = f"{value}\nbuilt from {build}\n"
        elif path.startswith(GENERATOR):
            files[f"toylib/{name}.table"] = f"{value}\n"
    return files


def wheel_files(tree, symptom, build):
    files = {path: text for path, text in files_of(tree, symptom).items() if path.startswith("toylib/")}
    return files | built_files(tree, build)


def dependency_files(world, version):
    """What is installed beside toylib, where the dependency that may break has this version."""
    return {
        "helper/__init__.py": "from deep import BROKEN\n",
        f"{world.dependency}/__init__.py": f"BROKEN = {version == '2.0'}\n",
    }
