"""Tests that were cut out of their suite."""

import ast
import re

from torchbisect.pycode.script import Script

# Its assertEqual compares tensors, which unittest's cannot.
TEST_CASE = "from torch.testing._internal.common_utils import TestCase"
_FIXTURES = frozenset(
    {"self", "tmp_path", "tmpdir", "capsys", "capfd", "caplog", "monkeypatch", "recwarn", "request"}
)


def in_a_test_case(code: Script) -> tuple[Script, list[str]]:
    """Test methods that stand at the top level, put back into a class."""
    lines, edits = code.text.split("\n"), []
    methods = [each for each in _tests(code.tree.body) if [arg.arg for arg in each.args.args[:1]] == ["self"]]
    for number, method in reversed(list(enumerate(methods))):
        start = min([method.lineno, *(each.lineno for each in method.decorator_list)]) - 1
        kept = [
            each
            for each in method.decorator_list
            if not re.search("(?i)skip|expectedFail", ast.unparse(each))
        ]
        if kept != method.decorator_list:
            edits.append("removed the marks that skip the test")
        if [arg.arg for arg in method.args.args[1:]] == ["device"] and not method.args.defaults:
            lines[method.lineno - 1] = re.sub(r"\bdevice(?=\))", 'device="cpu"', lines[method.lineno - 1])
            edits.append("ran the test on the CPU")
        body = [*(f"@{ast.unparse(each)}" for each in kept), *lines[method.lineno - 1 : method.end_lineno]]
        heading = f"class Repro{number or ''}(TestCase):"
        lines[start : method.end_lineno] = [heading, *(f"    {line}".rstrip() for line in body)]
    whole = Script.of("\n".join([TEST_CASE, *lines])) if methods else None
    return (whole, ["put the test method into PyTorch's TestCase", *edits]) if whole else (code, [])


def missing_arguments(code: Script) -> list[str]:
    """The parameters that only the test's own suite would fill."""
    called = {name.rpartition(".")[2] for name, _ in code.calls}
    if "instantiate_device_type_tests" in called:
        return []
    # A function that the script hands to another, such as `vmap`, gets its arguments there.
    used = called | {node.id for node in code.nodes if isinstance(node, ast.Name)}
    given = _FIXTURES | code.defined
    return [
        arg.arg
        for test in _tests(code.nodes)
        if test.name not in used
        for arg in test.args.args[: len(test.args.args) - len(test.args.defaults)]
        if arg.arg not in given
        and not any(re.search(rf"\b{arg.arg}\b|patch", ast.unparse(each)) for each in test.decorator_list)
    ]


def _tests(nodes: list[ast.stmt] | list[ast.AST]) -> list[ast.FunctionDef]:
    return [each for each in nodes if isinstance(each, ast.FunctionDef) and each.name.startswith("test")]
