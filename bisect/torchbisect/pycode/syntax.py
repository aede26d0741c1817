"""Telling Python from what surrounds it. Text is parsed, never run."""

import ast
import re
import warnings

# What `repr` prints for values. Such a line parses as a call, but is output.
PRINTED_CALL = re.compile(
    r"[(\[]*(?:tensor|array|Tensor|nested_tensor|torch\.Size|torch\.return_types\.\w+|Size|device|dtype"
    r"|OrderedDict|np\.(?:float|int|bool)\w*|[A-Z]\w*(?:Error|Exception))\("
)
_STRING_OR_COMMENT = re.compile(r"""\"\"\"|'''|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|#.*""")
_CONTINUES = re.compile(r"(?:else|elif|except|finally)\b")
_PLAUSIBLE = re.compile(r"""(?:import|from|assert|del|raise)\s|[@"']|.*?[=(\[:.@*/+-]|\w+$""")
_TWO_WORDS = re.compile(r"([A-Za-z']+),? ([A-Za-z']+)\b")
_KEYWORDS = frozenset(
    [
        "import",
        "from",
        "def",
        "class",
        "for",
        "with",
        "if",
        "while",
        "assert",
        "del",
        "raise",
        "async",
        "await",
        "not",
        "lambda",
        "global",
        "is",
        "in",
        "and",
        "or",
    ]
)
_LOOKAHEAD = 500


def parse(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def compiles(source: str) -> bool:
    """Some mistakes, such as a misplaced `await`, get past the parser."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(source, "repro", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def dotted(node: ast.AST) -> str:
    """`a.b.c` for that expression, and `.c` for `f().c`."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(names)])


def dedent(lines: list[str]) -> list[str]:
    """Less the first line's indentation, which lines inside brackets and strings need not have."""
    margin = indent_of(lines[0])
    return [line[min(margin, indent_of(line)) :] for line in lines]


def comment_of(line: str) -> str:
    found = (each[0] for each in _STRING_OR_COMMENT.finditer(line) if each[0].startswith("#"))
    return next(found, "").lstrip("# ")


class Statements:
    """Finds the statement that starts at a line, in time that is linear over all the lines."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        # Each false start looks ahead. When that has been wasted too often, only single lines are tried.
        self.patience = 4 * len(lines) + 4 * _LOOKAHEAD

    def at(self, start: int) -> tuple[int, ast.Module] | None:
        """The line after the statement, and its tree."""
        text = self.lines[start].strip()
        words = _TWO_WORDS.match(text)
        if not _PLAUSIBLE.match(text) or (words and not _KEYWORDS & set(words.groups()) and "=" not in text):
            return None
        end = self._end(start) if self.patience > 0 else start + 1
        tree = parse("\n".join(dedent(self.lines[start:end])))
        if tree is None or not tree.body:
            self.patience -= end - start - 1
            return None
        return end, tree

    def _end(self, start: int) -> int:
        lines, margin = self.lines, indent_of(self.lines[start])
        end, last = self._logical_end(start)
        decorator = lines[start].lstrip().startswith("@")
        if not (last.endswith(":") or decorator or lines[start].lstrip().startswith(("if ", "try"))):
            return end
        at = end
        while at < len(lines):
            text = lines[at].strip()
            if not text or text.startswith("#"):
                at += 1
            elif indent_of(lines[at]) > margin or decorator or _CONTINUES.match(text):
                decorator = decorator and text.startswith("@")
                at = end = self._logical_end(at)[0]
            else:
                break
        return end

    def _logical_end(self, start: int) -> tuple[int, str]:
        depth, quote, code = 0, "", ""
        stop = min(len(self.lines), start + _LOOKAHEAD)
        for at in range(start, stop):
            code, quote = _outside_strings(self.lines[at], quote)
            depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
            if depth <= 0 and not quote and not code.endswith("\\"):
                return at + 1, code
        return stop, code


def _outside_strings(line: str, quote: str) -> tuple[str, str]:
    """The line less its strings and comment, and the triple quote that is still open after it."""
    code: list[str] = []
    at = 0
    while True:
        if quote:
            at = line.find(quote, at)
            if at < 0:
                return "".join(code), quote
            at, quote = at + 3, ""
        found = _STRING_OR_COMMENT.search(line, at)
        if not found:
            return ("".join(code) + line[at:]).rstrip(), ""
        code.append(line[at : found.start()] + ("" if found[0].startswith("#") else "''"))
        at, quote = found.end(), found[0] if found[0] in ('"""', "'''") else ""


def is_code(tree: ast.Module, text: str, *, after_code: bool) -> bool:
    """Many lines of prose and output parse. Doubtful ones count only straight after other code."""
    first = tree.body[0]
    if isinstance(first, ast.AnnAssign):
        return first.value is not None and (after_code or isinstance(first.value, ast.Call))
    if isinstance(first, ast.Assign):
        return after_code or not (isinstance(first.value, ast.Name) or PRINTED_CALL.match(_value(text)))
    if not isinstance(first, ast.Expr):
        return not isinstance(first, ast.Pass | ast.Continue | ast.Break)
    value = first.value
    if PRINTED_CALL.match(text) or re.match(r"[\w.-]+ +\(", text.removeprefix("print")):
        return False
    if isinstance(value, ast.Constant):
        return (after_code and value.value is ...) or text.startswith(('"""', "'''"))
    if isinstance(value, ast.Call):
        return True
    if re.match(r"[\w-]+ ?[=<>]= ?\d+\.\d|torch\.\w+$|[-+*] ", text) or isinstance(value, ast.Name):
        return False
    nodes = list(ast.walk(value))
    if any(isinstance(node, ast.Call) and "." in dotted(node.func) for node in nodes):
        return True
    return after_code and any(isinstance(node, ast.Name) and node.id not in ("nan", "inf") for node in nodes)


def _value(assignment: str) -> str:
    return assignment.partition("=")[2].strip()


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def has_handler(text: str) -> bool:
    return bool(re.search(r"^\s*except\b", text, re.M))
