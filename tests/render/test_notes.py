"""A note is worded only when it is shown, so one that is rare could lack its words for long unnoticed."""

import ast
import inspect
from pathlib import Path
from string import Formatter

import pytest

import torchbisect
from torchbisect.render.notes import _FORMS, TEMPLATES

PACKAGE = Path(torchbisect.__file__).parent
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def keys_of(name, function):
    """Of the dictionary that is passed as `**name`, which must be written out in the same function."""
    written = [
        node.value
        for node in ast.walk(function)
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name
    ]
    assert len(written) == 1 and isinstance(written[0], ast.Dict), f"{function.name} hides what {name} holds"
    return {ast.literal_eval(key) for key in written[0].keys}


def calls_in(node, function=None):
    """The line, the code and the names of the facts of every call of `note`."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("note", "events.note"):
        (code,) = node.args
        assert isinstance(code, ast.Constant), f"the code at line {node.lineno} is not written out"
        given = [
            {each.arg} if each.arg else keys_of(ast.unparse(each.value), function) for each in node.keywords
        ]
        yield node.lineno, code.value, set().union(*given)
    for child in ast.iter_child_nodes(node):
        yield from calls_in(child, node if isinstance(node, FUNCTIONS) else function)


@pytest.fixture(scope="module")
def calls():
    sources = {path.relative_to(PACKAGE): path.read_text() for path in PACKAGE.rglob("*.py")}
    return [
        (f"{path}:{line}", code, facts)
        for path, text in sources.items()
        if "investigation.events" in text or "import events" in text
        for line, code, facts in calls_in(ast.parse(text))
    ]


def fields_of(template):
    return [(name, form) for _, name, form, _ in Formatter().parse(template) if name is not None]


def can_be_worded(template, facts):
    if callable(template):
        return facts == inspect.signature(template).parameters.keys()
    return {name for name, _ in fields_of(template)} <= facts


def test_every_note_has_a_sentence_that_uses_only_its_facts(calls):
    assert [
        (where, code, facts)
        for where, code, facts in calls
        if code not in TEMPLATES or not can_be_worded(TEMPLATES[code], facts)
    ] == []


def test_no_sentence_is_unused(calls):
    assert TEMPLATES.keys() - {code for _, code, _ in calls} == set()


def test_every_form_is_known_and_used():
    forms = {form for each in TEMPLATES.values() if not callable(each) for _, form in fields_of(each)}
    # Python's own forms, such as `.7`, begin with no letter.
    assert {form for form in forms if form[:1].isalpha()} == _FORMS.keys()
