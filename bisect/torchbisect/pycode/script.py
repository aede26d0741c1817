"""What a piece of Python defines, lacks and does, from its syntax alone."""

import ast
import re
from functools import cached_property

from pyflakes import checker, messages

from torchbisect.pycode import modules, syntax

_SETTING = re.compile(
    r"^print$|^displayhook$|^torch\.device$|seed|\.set_\w+$|\.use_\w+$|is_available$|\.device_count$"
    r"|\.get_device_\w+$|\.version$"
)
_OUT_OF_PLACE = (
    messages.ReturnOutsideFunction,
    messages.YieldOutsideFunction,
    messages.ContinueOutsideLoop,
    messages.BreakOutsideLoop,
)


class Script:
    def __init__(self, text: str, tree: ast.Module) -> None:
        self.text, self.tree = text, tree

    @classmethod
    def of(cls, text: str) -> "Script | None":
        tree = syntax.parse(text)
        return cls(text, tree) if tree else None

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @cached_property
    def calls(self) -> list[tuple[str, ast.Call]]:
        return [(syntax.dotted(node.func), node) for node in self.nodes if isinstance(node, ast.Call)]

    @cached_property
    def _checked(self) -> checker.Checker | None:
        try:
            return checker.Checker(syntax.parse(self.text), withDoctest=False)
        except Exception:  # Trees too deep for it, and whatever else a stranger's text can bring about.
            return None

    @cached_property
    def undefined(self) -> list[str]:
        found = self._checked.messages if self._checked else []
        names = [each.message_args[0] for each in found if isinstance(each, messages.UndefinedName)]
        # A star import may explain a name that is called, but hardly a variable or a module.
        starred = [each.message_args[0] for each in found if isinstance(each, messages.ImportStarUsage)]
        called = {name for name, _ in self.calls}
        names += [name for name in starred if name not in called and (name.islower() or name == "F")]
        return list(dict.fromkeys(names))

    @cached_property
    def is_excerpt(self) -> bool:
        """Lines from inside a function or loop, or with parts left out."""
        if self._checked is None or any(isinstance(each, _OUT_OF_PLACE) for each in self._checked.messages):
            return True
        values = [node.value for node in self.nodes if isinstance(node, ast.Assign)]
        values += [call.args[-1] for name, call in self.calls if call.args and "__" not in name]
        return any(isinstance(value, ast.Constant) and value.value is ... for value in values)

    @cached_property
    def defined(self) -> set[str]:
        """Names bound at the top level, other than by imports."""
        names, pending = set(), list[ast.AST](self.tree.body)
        while pending:
            node = pending.pop()
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                names.add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                names.add(node.id)
            elif not isinstance(node, ast.comprehension):
                pending += ast.iter_child_nodes(node)
        return names

    @cached_property
    def imports(self) -> dict[str, str]:
        """For each imported name, a statement that imports it."""
        found = {}
        for node in self.nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = (
                    f"from {'.' * node.level}{node.module or ''} " if isinstance(node, ast.ImportFrom) else ""
                )
                for alias in node.names:
                    rename = f" as {alias.asname}" if alias.asname else ""
                    found[alias.asname or alias.name.partition(".")[0]] = (
                        f"{origin}import {alias.name}{rename}"
                    )
        return found

    @cached_property
    def modules(self) -> list[str]:
        """Top-level modules from outside the standard library; "." for a relative import."""
        names = []
        for node in self.nodes:
            if isinstance(node, ast.Import):
                names += [alias.name.partition(".")[0] for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                names.append("." if node.level else (node.module or "").partition(".")[0])
        names += [name for code in self.written.values() for name in code.modules]
        return [name for name in dict.fromkeys(names) if name not in modules.STANDARD | self.written.keys()]

    @cached_property
    def written(self) -> "dict[str, Script]":
        """The modules that it writes with `Path("name.py").write_text("...")`. No index has them."""
        found = {}
        for _, call in self.calls:
            match call:
                case ast.Call(
                    ast.Attribute(ast.Call(_, [ast.Constant(str(file))]), "write_text"),
                    [ast.Constant(str(text)), *_],
                ) if file.endswith(".py") and (code := Script.of(text)):
                    found[file.removesuffix(".py")] = code
        return found

    @cached_property
    def only_imports(self) -> bool:
        return all(isinstance(node, ast.Import | ast.ImportFrom) for node in self.tree.body)

    @cached_property
    def only_sets_up(self) -> bool:
        """It imports, changes settings or looks at the environment, and computes nothing."""
        plain = (ast.Import, ast.ImportFrom, ast.Assign, ast.Expr)
        if not all(isinstance(node, plain) for node in self.tree.body):
            return False
        looked_up = (node.value for node in self.tree.body if isinstance(node, ast.Expr))
        shown = [each for value in looked_up for each in getattr(value, "args", [value])]
        if any(
            not isinstance(each, ast.Constant | ast.Call)
            and not syntax.dotted(each).startswith("torch.")
            and "version" not in syntax.dotted(each)
            for each in shown
        ):
            return False
        return all(_SETTING.search(name) for name, _ in self.calls)

    @cached_property
    def acts(self) -> bool:
        """Running it does more than import, define and name constants."""
        for node in self.tree.body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                if any("script" in syntax.dotted(each) for each in node.decorator_list):
                    return True
            elif any(isinstance(each, ast.Call | ast.Assert | ast.Attribute) for each in ast.walk(node)):
                return True
        return False
