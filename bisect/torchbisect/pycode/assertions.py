"""Which of a script's assertions say what the right result is."""

import ast
import re

from torchbisect.pycode.script import Script


def states_a_value(line: str) -> bool:
    """Other assertions check an input or a type, or that a fault is there."""
    return bool(re.match(r"(?:self\.)?assert(?! not\b| isinstance\b).*(?:==|(?i:close|equal))", line))


def checks_what_it_prints(script: str) -> bool:
    """Whether its last `print` is followed only by assertions, and one of them states a printed variable's value."""
    code = Script.of(script)
    prints = [call for name, call in code.calls if name == "print"] if code else []
    if not code or not prints:
        return False
    last = max(prints, key=lambda call: call.lineno)
    for block in (body for node in code.nodes if isinstance(body := getattr(node, "body", None), list)):
        for at, statement in enumerate(block):
            if isinstance(statement, ast.Expr) and statement.value is last:
                return all(isinstance(each, ast.Assert) for each in block[at + 1 :]) and any(
                    states_a_value(ast.unparse(each)) and _variables(each) & _variables(last)
                    for each in block[at + 1 :]
                )
    return False


def _variables(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)} - {"print", "torch"}
