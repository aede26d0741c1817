# mypy: ignore-errors
"""Follows execution, for the exceptions that the script catches and for the trace.

The script is run as it is written. Rewriting its handlers would be faster, but TorchScript and Dynamo
read its source and its bytecode.
"""

import ast
import atexit
import os
import sys

WATCH_FOLDER = "torchbisect-watch/"


def handler_lines(path):
    """The lines inside the file's `except` clauses."""
    try:
        with open(path, "rb") as file:
            tree = ast.parse(file.read())
    except (OSError, SyntaxError, ValueError):
        return set()
    handlers = [node for node in ast.walk(tree) if isinstance(node, ast.ExceptHandler)]
    nodes = [node for handler in handlers for statement in handler.body for node in ast.walk(statement)]
    return {node.lineno for node in nodes if hasattr(node, "lineno")}


def home_of(function):
    """The name of the module that defines a native function or method, where it has one."""
    if function.__module__:
        return function.__module__
    owner = function.__self__
    classes = (owner.__mro__ if issubclass(type(owner), type) else ()) + type(owner).__mro__
    return next((each.__module__ for each in classes if function.__name__ in vars(each)), "")


class NativeWatch:
    """Has a graft's watcher record the C++ functions that are entered, in each library once it is loaded."""

    def __init__(self, site, records):
        import ctypes

        self.site, self.output = site, records + "/native"
        watcher = ctypes.CDLL(site + WATCH_FOLDER + "watch.so")
        self.watch, self.stop = watcher.torchbisect_watch, watcher.torchbisect_stop
        with open(site + WATCH_FOLDER + "libraries") as file:
            self.waiting = dict(enumerate(file.read().splitlines()))

    def begin(self):
        for number, library in list(self.waiting.items()):
            paths = self.site + library, self.site + WATCH_FOLDER + str(number), self.output
            if self.watch(*[path.encode("utf-8", "surrogateescape") for path in paths]):
                del self.waiting[number]


class Tracer:
    MOST_CALLS_FOLLOWED = 1000

    def __init__(self, settings, record, caught):
        self.record, self.caught = record, caught
        self.tracing, self.watching = settings["trace"], settings["watch_handlers"]
        self.site, self.work = settings["site_packages"] + "/", settings["work"] + "/"
        self.script = self.work + settings["script"]
        self.own_files, self.handlers, self.seen = {}, {}, set()
        self.calls, self.covered = {}, {}
        self.during_import = None
        self.paused = False
        # Only its identity: holding the exception would keep the tensors in its frames alive.
        self.in_flight = None
        grafted = self.tracing and os.path.isdir(self.site + WATCH_FOLDER)
        self.native = NativeWatch(self.site, settings["records"]) if grafted else None

    def start(self):
        atexit.register(self.stop)
        sys.settrace(self.on_call)
        if self.tracing:
            sys.setprofile(self.on_native_call)

    def stop(self):
        sys.settrace(None)
        for file, lines in self.covered.items():
            self.record("covered", (file[len(self.site) :], sorted(lines)))
        sys.setprofile(None)
        if self.native:
            self.native.stop()

    def import_began(self):
        self.during_import = set()
        self.paused = not self.tracing and sys.gettrace() == self.on_call
        if self.paused:
            sys.settrace(None)

    def import_ended(self, failed):
        """What an import runs is the same for every script, and tells nothing unless it fails."""
        noted, self.during_import = self.during_import, None
        for key in noted if failed else ():
            self.note(*key)
        if self.paused:
            sys.settrace(self.on_call)
        if self.native:
            self.native.begin()

    def note(self, kind, value):
        if self.during_import is not None:
            self.during_import.add((kind, value))
        elif (kind, value) not in self.seen:
            self.seen.add((kind, value))
            self.record(kind, value)

    def own_path(self, file):
        if file not in self.own_files:
            path = (file if file.startswith("/") else self.work + file).replace("/./", "/")
            self.own_files[file] = path if path.startswith(self.work) and not file.startswith("<") else None
        return self.own_files[file]

    def on_call(self, frame, event, argument):
        code = frame.f_code
        if not code.co_filename.startswith(self.site):
            return self.on_own_line if self.own_path(code.co_filename) else None
        if not self.tracing or code.co_name == "<module>":
            return None
        is_importing = self.during_import is not None
        key = code.co_filename, code.co_firstlineno, code.co_name
        calls = self.calls.get(key, 0)
        if not calls:
            path = code.co_filename[len(self.site) :]
            self.note("starts", (path, code.co_firstlineno))
            if not code.co_name.startswith("<"):
                self.note("functions", (path, code.co_name))
        # Following the lines of a function that runs all the time would be slow, and tell little.
        if is_importing or calls >= self.MOST_CALLS_FOLLOWED:
            return None
        self.calls[key] = calls + 1
        self.covered.setdefault(code.co_filename, set())
        return self.on_package_line

    def on_package_line(self, frame, event, argument):
        self.covered[frame.f_code.co_filename].add(frame.f_lineno or 0)
        if event == "exception":
            self.note_error(*argument[:2])
        elif event == "return" and argument is None and not frame.f_code.co_name.startswith(("__", "<")):
            caller = frame.f_back
            if caller and self.own_path(caller.f_code.co_filename) == self.script:
                self.note("nones", caller.f_lineno)
        return self.on_package_line

    def note_error(self, kind, error):
        # Its text is taken from its arguments, because `str` would run the package's code.
        arguments = error.args if isinstance(error, BaseException) else (error,)
        if arguments and type(arguments[0]) is str:
            self.note("errors", (kind.__name__, arguments[0][:300]))

    def on_own_line(self, frame, event, argument):
        path = self.own_path(frame.f_code.co_filename)
        if event == "exception":
            kind, error, traceback = argument
            if self.watching:
                self.in_flight = id(error)
            if self.tracing and path == self.script and kind is SystemExit and traceback.tb_next:
                self.note("exits", frame.f_lineno)
        elif event == "line":
            if self.tracing and path == self.script:
                self.note("lines", frame.f_lineno)
            if self.in_flight == id(sys.exc_info()[1]):
                self.check_handler(path, frame.f_lineno)
        return self.on_own_line

    def check_handler(self, path, line):
        # Near the recursion limit any call can fail, and that must not surface in the script.
        try:
            if path not in self.handlers:
                self.handlers[path] = handler_lines(path)
            if line in self.handlers[path]:
                self.in_flight = None
                self.caught(sys.exc_info()[1])
        except RecursionError:
            pass

    def on_native_call(self, frame, event, function):
        if event != "c_call" or ("operators", function.__name__) in self.seen:
            return
        try:
            module = home_of(function)
            home = module.partition(".")[0]
            # The functions of old torch releases name no module at all.
            if not home or vars(sys.modules[home])["__file__"].startswith(self.site):
                self.note("operators", function.__name__)
                self.note("native_modules", module)
        except (AttributeError, KeyError, TypeError):
            pass
