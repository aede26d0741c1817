# mypy: ignore-errors
"""Writes a test's calls into one package as source that runs without the project.

It only proposes: a script is shown only after it has been run on both sides of the change.
"""

import ast
import builtins
import enum
import io
import linecache
import os
import sys
import types

MOST_CALLS, MOST_ELEMENTS, LONGEST = 300, 400, 9000
MOST_CHARACTERS = 800_000
STANDARD = os.path.dirname(os.__file__) + "/"


class Unwritable(Exception):
    pass


class Writer:
    """Values as expressions. It gathers the imports that they need."""

    def __init__(self, modules):
        self.modules, self.imports = modules, set()

    def module(self, name):
        top = (name or "").partition(".")[0]
        file = getattr(sys.modules.get(top), "__file__", None) or ""
        is_standard = top in sys.builtin_module_names or (
            file.startswith(STANDARD) and "-packages/" not in file
        )
        if not (is_standard or top in self.modules or top == "numpy") or name not in sys.modules:
            raise Unwritable
        self.imports.add(name)
        return name

    def named(self, value):
        """A function or a class, by the shortest of its package's names for it."""
        name, home = value.__name__, getattr(value, "__module__", None) or ""
        if getattr(builtins, name, None) is value:
            return name
        parts = home.split(".")
        homes = [".".join(parts[: end + 1]) for end in range(len(parts))]
        # torch's native functions name a private module, or none.
        for each in (homes[0], "torch", "torch.nn.functional", *homes[1:]):
            if vars(sys.modules.get(each, sys)).get(name) is value:
                return self.module(each) + "." + name
        for each in ("linalg", "fft", "special"):
            if getattr(sys.modules.get("torch." + each), name.partition("_")[2], None) is value:
                return self.module("torch") + "." + name.replace("_", ".", 1)
        if "<" in value.__qualname__ or "." not in value.__qualname__:
            raise Unwritable
        return self.module(home) + "." + value.__qualname__

    def several(self, values):
        return ", ".join(map(self.write, values))

    def write(self, value):
        kind = type(value)
        if value is None or value is ... or kind in (bool, int, str, bytes, range):
            return repr(value)
        if kind in (float, complex):
            return repr(value) if value - value == 0 else f"{kind.__name__}('{value}')"
        if kind in (list, set, dict) or isinstance(value, tuple):
            return self.container(value)
        if kind is slice:
            return "slice(" + self.several((value.start, value.stop, value.step)) + ")"
        if isinstance(value, types.ModuleType):
            return self.module(value.__name__)
        if isinstance(value, enum.Enum):
            return self.named(kind) + "." + value.name
        if isinstance(value, types.MethodType):
            return self.write(value.__self__) + "." + value.__name__
        if isinstance(value, (type, types.FunctionType, types.BuiltinFunctionType)):
            return self.named(value)
        if kind is io.BytesIO:
            return self.module("io") + ".BytesIO(" + repr(value.getvalue()) + ")"
        return self.array(value) or self.by_repr(value)

    def container(self, value):
        if len(value) > MOST_ELEMENTS:
            raise Unwritable
        if isinstance(value, dict):
            return (
                "{"
                + ", ".join(self.write(key) + ": " + self.write(each) for key, each in value.items())
                + "}"
            )
        if isinstance(value, tuple):
            return "(" + self.several(value) + "," * (len(value) == 1) + ")"
        return ("[{}]" if isinstance(value, list) else "set([{}])").format(self.several(value))

    def array(self, value):
        torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
        if numpy and isinstance(value, (numpy.ndarray, numpy.generic)) and value.size <= MOST_ELEMENTS:
            text = f"{self.module('numpy')}.array({self.write(value.tolist())}, dtype='{value.dtype}')"
            return text + "[()]" * isinstance(value, numpy.generic)
        if torch and isinstance(value, (torch.dtype, torch.layout, torch.memory_format)):
            return self.module("torch") and str(value)
        if torch and isinstance(value, torch.device):
            return f"{self.module('torch')}.device('{value}')"
        if not torch or type(value) not in (torch.Tensor, torch.nn.Parameter):
            return None
        options = f"dtype={self.write(value.dtype)}" + f", device='{value.device}'" * (
            value.device.type != "cpu"
        )
        options += ", requires_grad=True" * value.requires_grad
        if 0 < value.numel() <= MOST_ELEMENTS:
            return f"torch.tensor({self.write(value.tolist())}, {options})"
        return f"torch.{'rand' if value.is_floating_point() else 'zeros'}({tuple(value.shape)}, {options})"

    def by_repr(self, value):
        """Many objects show themselves as the call that makes them, as torch's layers do."""
        kind, text = type(value), repr(value)
        if not text.startswith(kind.__name__ + "(") or "\n" in text:
            raise Unwritable
        text = self.named(kind) + text[len(kind.__name__) :]
        tops = {name.partition(".")[0] for name in self.imports}
        eval(text, {name: sys.modules[name] for name in tops})
        return text

    def call(self, function, arguments, keywords):
        words = [self.write(each) for each in arguments]
        words += [name + "=" + self.write(each) for name, each in keywords.items()]
        return function + "(" + ", ".join(words) + ")"


class Inliner(ast.NodeTransformer):
    """Puts a frame's values in place of its names. What the project itself computes is evaluated first."""

    def __init__(self, writer, frame):
        self.writer, self.names = writer, dict(frame.f_globals, **frame.f_locals)

    def value_of(self, node):
        value = eval(compile(ast.Expression(node), "<recorded>", "eval"), self.names)
        return ast.parse(self.writer.write(value), mode="eval").body

    def visit(self, node):
        if isinstance(node, ast.Name):
            return self.value_of(node)
        if not isinstance(node, (ast.Attribute, ast.Subscript, ast.Call, ast.Lambda, ast.ListComp)):
            return self.generic_visit(node)
        try:
            return self.generic_visit(ast.parse(ast.unparse(node), mode="eval").body)
        except Exception:
            return self.value_of(node)


def statement_at(frame, line):
    """The innermost statement on that line, less what only names its result or opens a block."""
    tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    around = [
        each
        for each in ast.walk(tree)
        if isinstance(each, ast.stmt) and each.lineno <= line <= each.end_lineno
    ]
    node = max(around, key=lambda each: (each.lineno, each.col_offset))
    if isinstance(node, (ast.Assert, ast.Import, ast.ImportFrom)):
        return node
    parts = [getattr(node, name, None) for name in ("value", "test", "iter")]
    parts += [each.context_expr for each in getattr(node, "items", ())]
    return ast.Expr(next(filter(None, parts)))


class Recorder:
    def __init__(self, modules, site, work, record):
        self.modules, self.work, self.record = modules, work, record
        self.inside = tuple(site + name + end for name in modules for end in ("/", ".py"))
        self.count = self.characters = 0
        self.open, self.mode, self.is_busy = None, None, False

    def add(self, name, writer, source, result=None):
        self.characters += len(source) + len(result or "")
        if len(source) < LONGEST and (self.characters < MOST_CHARACTERS or not name):
            result = result if result and len(result) < LONGEST else None
            self.record(
                "calls", {"name": name, "imports": sorted(writer.imports), "source": source, "result": result}
            )

    def attempt(self, work):
        """Writing a value runs the package's code, which is not to be recorded and may fail in any way."""
        self.is_busy = True
        try:
            return work()
        except Exception:
            return None
        finally:
            self.is_busy = False

    def start(self):
        sys.setprofile(self.on_event)
        overrides = sys.modules.get("torch.overrides")
        if "torch" in self.modules and hasattr(overrides, "TorchFunctionMode"):
            self.mode = native_mode(overrides.TorchFunctionMode, self)
            self.mode.__enter__()

    def stop(self):
        sys.setprofile(None)
        if self.mode:
            self.mode.__exit__(None, None, None)

    def wants(self, caller):
        is_free = not self.is_busy and not self.open and self.count < MOST_CALLS
        return is_free and caller and caller.f_code.co_filename.startswith(self.work)

    def on_event(self, frame, event, result):
        if event == "call" and frame.f_code.co_filename.startswith(self.inside) and self.wants(frame.f_back):
            self.count += 1
            writer = Writer(self.modules)
            self.open = frame, writer, self.attempt(lambda: source_of(frame, writer))
        elif event == "return" and self.open and self.open[0] is frame:
            _, writer, source = self.open
            if source:
                self.add(frame.f_code.co_name, writer, source, self.attempt(lambda: writer.write(result)))
            self.open = None

    def failed(self, error):
        """The statement in which the error entered the package, and then the project's last."""
        entries, entry = [], error.__traceback__
        while entry:
            entries.append((entry.tb_frame, entry.tb_lineno))
            entry = entry.tb_next
        outside = [each for each in entries if not each[0].f_code.co_filename.startswith((*self.inside, "<"))]
        own = [each for each in outside if each[0].f_code.co_filename.startswith(self.work)]
        for frame, line in dict.fromkeys(outside[-1:] + own[-1:]):
            self.attempt(lambda: self.add_statement(frame, line))  # noqa: B023 - it is called at once

    def add_statement(self, frame, line):
        writer, node = Writer(self.modules), statement_at(frame, line)
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
            if any(name.partition(".")[0] not in self.modules for name in names):
                raise Unwritable
        self.add("", writer, ast.unparse(Inliner(writer, frame).visit(node)))


def source_of(frame, writer):
    """The call that made a frame, from its arguments as they are on entry."""
    import inspect

    code, found = frame.f_code, inspect.getargvalues(frame)
    positional = [found.locals[name] for name in found.args[: code.co_argcount]]
    positional += found.locals.get(found.varargs, ())
    keywords = {name: found.locals[name] for name in found.args[code.co_argcount :]}
    keywords.update(found.locals.get(found.keywords, {}))
    function = frame.f_globals.get(code.co_name)
    if getattr(function, "__code__", None) is code:
        # A default may be just what changed, so one that the caller left out stays out.
        defaults = list(function.__defaults__ or ())
        while defaults and not found.locals.get(found.varargs) and positional[-1] is defaults.pop():
            positional.pop()
        given = function.__kwdefaults__ or {}
        keywords = {name: each for name, each in keywords.items() if each is not given.get(name, Unwritable)}
        return writer.call(writer.named(function), positional, keywords)
    if code.co_name == "__init__":
        return writer.call(writer.named(type(positional[0])), positional[1:], keywords)
    method = "" if code.co_name in ("_call_impl", "_wrapped_call_impl") else "." + code.co_name
    return writer.call(writer.write(positional[0]) + method, positional[1:], keywords)


def native_mode(base, recorder):
    """Python's profiler is not told the arguments of a native function."""

    class Mode(base):
        def __torch_function__(self, function, _, arguments=(), keywords=None):
            keywords, name = keywords or {}, getattr(function, "__name__", "")
            if not recorder.wants(sys._getframe(1)) or name == "__get__":
                return function(*arguments, **keywords)
            recorder.count += 1
            writer = Writer(recorder.modules)

            def source():
                if isinstance(function, types.BuiltinFunctionType):
                    return writer.call(writer.named(function), arguments, keywords)
                return writer.call(writer.write(arguments[0]) + "." + name, arguments[1:], keywords)

            text, result = recorder.attempt(source), None
            try:
                result = function(*arguments, **keywords)
                return result
            finally:
                if text:
                    recorder.add(name, writer, text, recorder.attempt(lambda: writer.write(result)))

    return Mode()
