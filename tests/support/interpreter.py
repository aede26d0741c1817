"""Runs a generated world's script in this process, on files in memory, and records what the sandbox would."""

import builtins
import functools
import io
import sys
import traceback
import warnings
from contextlib import redirect_stdout
from types import ModuleType, SimpleNamespace

from torchbisect.core.probe import SCRIPT, Run, Trace
from torchbisect.core.values import Frame, Raised

SITE = "site-packages/"
_compile = functools.cache(compile)


@functools.lru_cache(4096)
def interpret(script, files, traced):
    """`files` has a (path, text) for each installed file."""
    site, tracer, stdout, raised = _Site(dict(files)), _Tracer(), io.StringIO(), ()
    texts = {SITE + path: text for path, text in files} | {SCRIPT: script}

    def frame(file, line, function=""):
        return Frame(
            file=file, line=line, function=function, source=texts[file].split("\n")[line - 1].strip()
        )

    with redirect_stdout(stdout), warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        code, outer = _compile(script, SCRIPT, "exec"), sys.gettrace()
        sys.settrace(tracer.on_call if traced else outer)
        try:
            exec(code, {"__name__": "__main__", "__builtins__": site.builtins})
        except Exception as error:
            places = [(each.f_code, line) for each, line in traceback.walk_tb(error.__traceback__)]
            frames = [
                frame(at.co_filename, line, at.co_name) for at, line in places if at.co_filename in texts
            ]
            raised = (Raised(type=type(error).__name__, message=str(error), frames=tuple(frames)),)
        finally:
            sys.settrace(outer)
    warned = tuple(
        Raised(
            type=each.category.__name__,
            message=str(each.message),
            frames=(frame(each.filename, each.lineno),),
        )
        for each in shown
        if each.filename in texts
    )
    return Run(
        exit_code=len(raised),
        raised=raised,
        warnings=warned,
        stdout=stdout.getvalue(),
        stderr="".join((*map(_warning_text, warned), *map(_traceback_text, raised))),
        trace=tracer.trace() if traced else None,
    )


def _warning_text(warning):
    (place,) = warning.frames
    return f"{place.file}:{place.line}: {warning.type}: {warning.message}\n  {place.source}\n"


def _traceback_text(error):
    frames = (
        f'  File "{at.file}", line {at.line}, in {at.function}\n    {at.source}\n' for at in error.frames
    )
    return f"Traceback (most recent call last):\n{''.join(frames)}{error.type}: {error.message}\n"


class _Site:
    """Stands in for site-packages, and for the three functions through which toylib reads its own folder."""

    def __init__(self, files):
        self.files = files
        self.builtins = vars(builtins) | {"__import__": self.load}
        self.modules = {
            "importlib": SimpleNamespace(import_module=self.load),
            "os": SimpleNamespace(listdir=self.listdir),
            "pkgutil": SimpleNamespace(get_data=lambda package, name: files[f"{package}/{name}"].encode()),
        }

    def listdir(self, folder):
        return [path.removeprefix(f"{folder}/") for path in self.files if path.startswith(f"{folder}/")]

    def load(self, name, *arguments):
        if name not in self.modules:
            stem = name.replace(".", "/")
            path = next((each for each in (f"{stem}/__init__.py", f"{stem}.py") if each in self.files), None)
            if not path:
                return __import__(name, *arguments)
            module = self.modules[name] = ModuleType(name)
            vars(module).update(__builtins__=self.builtins, __path__=[stem])
            exec(_compile(self.files[path], SITE + path, "exec"), vars(module))
        return self.modules[name]


class _Tracer:
    def __init__(self):
        self.lines, self.functions, self.starts, self.errors, self.nones = {}, {}, {}, {}, {}

    def on_call(self, frame, event, argument):
        code = frame.f_code
        if code.co_filename == SCRIPT:
            return self.on_line
        if not code.co_filename.startswith(SITE) or code.co_name == "<module>":
            return None
        path = code.co_filename.removeprefix(SITE)
        self.starts[path, code.co_firstlineno] = None
        if not code.co_name.startswith("<"):
            self.functions[path, code.co_name] = None
        return self.on_line

    def on_line(self, frame, event, argument):
        self.lines.setdefault(frame.f_code.co_filename.removeprefix(SITE), set()).add(frame.f_lineno)
        if frame.f_code.co_filename != SCRIPT:
            if event == "exception":
                self.errors[argument[0].__name__, str(argument[1])] = None
            elif event == "return" and argument is None and frame.f_back.f_code.co_filename == SCRIPT:
                self.nones[frame.f_back.f_lineno] = None
        return self.on_line

    def trace(self):
        lines = {path: tuple(sorted(each)) for path, each in self.lines.items()}
        return Trace(
            script_lines=lines.pop(SCRIPT, ()),
            functions=tuple(self.functions),
            starts=tuple(self.starts),
            errors=tuple(self.errors),
            none_lines=tuple(self.nones),
            covered=tuple(lines.items()),
        )
