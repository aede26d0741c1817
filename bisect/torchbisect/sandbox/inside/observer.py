# mypy: ignore-errors
"""Records what one Python process of a probe does, without changing it.

Each record is appended as it happens, so a crash loses nothing that came before it.
"""

import _signal
import _thread
import atexit
import faulthandler
import importlib._bootstrap
import json
import os
import sys
import time
import warnings

SETTINGS = json.loads(os.environ["TORCHBISECT_OBSERVE"])
SITE = SETTINGS["site_packages"] + "/"
OMITTED = tuple([name + "." for name in SETTINGS["omitted"]])
DEPTH = int(os.environ.get("TORCHBISECT_DEPTH", 0))
PID = os.getpid()
MAIN_THREAD = _thread.get_ident()
MOST_OF_A_KIND = 50
MOST_FRAMES = 60
MESSAGE_CHARACTERS = 8000
MOST_OTHER_TEXTS = 16
# Bound now, because a repro may mock them.
clock, open_file, write, close = time.perf_counter, os.open, os.write, os.close
quoted = json.encoder.encode_basestring_ascii
seen = {}


def dumps(value):
    """Not `json.dumps`: called inside a compiled function, its frames would be compiled by Dynamo."""
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, dict):
        return "{" + ",".join([quoted(key) + ":" + dumps(each) for key, each in value.items()]) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(dumps, value)) + "]"
    return "null" if value is None else repr(value).lower()


def record(kind, value):
    try:
        file = open_file(SETTINGS["records"] + "/" + kind, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            write(file, dumps(value).encode() + b"\n")
        finally:
            close(file)
    except OSError:
        pass


def is_news(kind, key):
    keys = seen.setdefault(kind, set())
    if key in keys or len(keys) >= MOST_OF_A_KIND:
        return False
    keys.add(key)
    return True


def message_of(error):
    try:
        text = str(error)
    except Exception:
        return ""
    half = MESSAGE_CHARACTERS // 2
    return text if len(text) <= MESSAGE_CHARACTERS else text[:half] + "\n[...]\n" + text[-half:]


def frame(file, line, function=""):
    import linecache

    line = line or 0
    return {"file": file, "line": line, "function": function, "source": linecache.getline(file, line).strip()}


def describe(error):
    places = []
    entry = error.__traceback__
    while entry:
        code = entry.tb_frame.f_code
        if not code.co_filename.startswith("<frozen importlib"):
            places.append((code.co_filename, entry.tb_lineno, code.co_name))
        entry = entry.tb_next
    del places[MOST_FRAMES // 3 : -2 * MOST_FRAMES // 3]
    frames = [frame(*place) for place in places]
    return {"type": type(error).__name__, "message": message_of(error), "frames": frames}


def phrases_near(error):
    """In the package's function that raised it and in its caller, with the constants that they name."""
    frames, entry = [], getattr(error, "__traceback__", None)
    while entry:
        frames.append(entry.tb_frame)
        entry = entry.tb_next
    return [
        each
        for near in frames[-2:]
        if near.f_code.co_filename.startswith(SITE)
        for each in near.f_code.co_consts + tuple(map(near.f_globals.get, near.f_code.co_names))
        if type(each) is str and " " in each and len(each) < 200
    ]


def other_texts(error):
    """The phrases that the message lacks, the most like it first. A wrapper may hide the error that it quotes."""
    message, hidden = message_of(error), error.__context__ if error.__suppress_context__ else None
    texts = [each for each in phrases_near(error) + phrases_near(hidden) if each.strip() not in message]
    said = set(message.split())
    return sorted(texts, key=lambda text: -len(said.intersection(text.split())))[:MOST_OTHER_TEXTS]


def chain(error):
    errors = []
    while error is not None and len(errors) < 10 and not any(error is each for each in errors):
        errors.append(error)
        explicit = error.__cause__ is not None or error.__suppress_context__
        error = error.__cause__ if explicit else error.__context__
    return [dict(describe(each), other_texts=other_texts(each)) for each in errors]


def uncaught(error):
    if is_news("uncaught", os.getpid()):
        record("raised", {"chain": chain(error), "outermost": DEPTH == 0 and os.getpid() == PID})


def test_failed(error, test_id):
    """`test_id` is empty when the runner failed to load the tests."""
    if is_news("failed", os.getpid()):
        record("raised", {"chain": chain(error), "test": True, "test_id": test_id})


def caught(error):
    described = describe(error)
    if is_news("caught", dumps(described)):
        record("caught", described)


def warned(message, category, file, line):
    text = message_of(message)
    if is_news("warnings", (text, category, file, line)):
        name = getattr(category, "__name__", "Warning")
        record("warnings", {"type": name, "message": text, "frames": [frame(str(file), line)]})


def import_failed(name, caller):
    """A module that a lean install leaves out was wanted. Only its known users may do without it."""
    machinery = ("importlib", "_frozen_importlib", __name__)
    while caller and str(caller.f_globals.get("__name__")).startswith(machinery):
        caller = caller.f_back
    file = caller.f_code.co_filename if caller else ""
    if not file.startswith(tuple([SITE + module + "/" for module in SETTINGS["optional_in"]])):
        record("missed", name)


def before(owner, name, listener):
    """Have `listener` see each call of `owner.name`. Its own failure must not become the repro's."""
    original = getattr(owner, name)

    def wrapper(*arguments, **keywords):
        try:  # noqa: SIM105 - contextlib's frames are not hidden as ours are
            listener(*arguments, **keywords)
        except Exception:
            pass
        return original(*arguments, **keywords)

    setattr(owner, name, wrapper)


def seed():
    """Workers get seeds of their own: ranks that all drew the same numbers would hide bugs."""
    process = sys.modules.get("multiprocessing.process")
    worker = os.environ.get("RANK") or (process.current_process().name.rpartition("-")[2] if process else "")
    return (SETTINGS["seed"] + (1000003 * int(worker) if worker.isdecimal() else 0)) % 2**32


def watch_unittest(module):
    def failed(result, test, err):
        test_failed(err[1], "" if type(test).__module__ == "unittest.loader" else str(test.id()))

    for name in ("addError", "addFailure"):
        before(module.TestResult, name, failed)
    before(module.TestResult, "addSubTest", lambda result, test, _, err: err and failed(result, test, err))


ON_IMPORT = {
    "random": lambda module: module.seed(seed()),
    "numpy.random": lambda module: module.seed(seed()),
    "torch": lambda module: module.manual_seed(seed()),
    "unittest.result": watch_unittest,
}


def memory(field):
    try:
        file = open_file("/proc/self/status", os.O_RDONLY)
        try:
            return int(os.read(file, 8192).partition(field)[2].split()[0]) * 1024
        finally:
            close(file)
    except (OSError, IndexError):
        return 0


class Imports:
    """Stands in for the function that every import of a new module goes through."""

    def __init__(self, tracer, mirror):
        self.find_and_load = importlib._bootstrap._find_and_load
        self.tracer, self.mirror = tracer, mirror
        self.busy = False
        self.seconds, self.memory, self.files = 0.0, 0, []

    def load(self, name, *arguments, **keywords):
        if name in sys.modules:
            return self.find_and_load(name, *arguments, **keywords)
        if name == "huggingface_hub" and self.mirror:
            self.mirror.serve_hub()
        outermost = not self.busy and _thread.get_ident() == MAIN_THREAD and not self.is_the_repros(name)
        began = self.begin() if outermost else None
        module = None
        try:
            module = self.find_and_load(name, *arguments, **keywords)
            self.loaded(name, module)
            return module
        finally:
            if module is None and (name + ".").startswith(OMITTED):
                import_failed(name, sys._getframe())
            if outermost:
                self.end(began, failed=module is None)

    def is_the_repros(self, name):
        path = SETTINGS["work"] + "/" + name.partition(".")[0]
        return os.access(path + ".py", os.F_OK) or os.access(path + "/", os.F_OK)

    def begin(self):
        self.busy = True
        if self.tracer:
            self.tracer.import_began()
        return clock(), memory(b"VmRSS:")

    def end(self, began, failed):
        self.busy = False
        self.flush()
        self.memory += memory(b"VmRSS:") - began[1]
        self.seconds += clock() - began[0]
        if self.tracer:
            self.tracer.import_ended(failed)

    def loaded(self, name, module):
        try:
            # Not getattr: on a lazy module that would set off more imports.
            file = object.__getattribute__(module, "__dict__").get("__file__") or ""
            if file.startswith(SITE) and file.endswith(".py"):
                self.files.append(file[len(SITE) :])
            ON_IMPORT.pop(name, id)(module)
        except Exception:
            pass

    def flush(self):
        files, self.files = self.files, []
        if files:
            record("imported", files)


def gpu_peak():
    cuda = sys.modules.get("torch.cuda")
    try:
        if cuda._initialized:
            return max(cuda.max_memory_allocated(device) for device in range(cuda.device_count()))
    except Exception:
        pass
    return None


def finish(imports, began, memory_at_start):
    seconds = clock() - began - imports.seconds
    peak = memory(b"VmHWM:") - memory_at_start - imports.memory
    if os.getpid() != PID:
        return
    usage = {"seconds": max(seconds, 0), "memory": max(peak, 0), "gpu_memory": gpu_peak()}
    record("usage", dict(usage, outermost=DEPTH == 0, worker=DEPTH > 0 and "LOCAL_RANK" in os.environ))
    imports.flush()
    # Covers a script that put its own excepthook in the place of ours. pytest sets this for any failure.
    if getattr(sys, "last_value", None) is not None and "_pytest" not in sys.modules:
        uncaught(sys.last_value)


def watch_for_crashes():
    try:
        file = open_file("{}/stack.{}".format(SETTINGS["records"], PID), os.O_WRONLY | os.O_CREAT, 0o600)
    except OSError:
        return
    if not faulthandler.is_enabled():
        faulthandler.enable(file, all_threads=False)
    faulthandler.register(_signal.SIGRTMAX - 1, file, all_threads=False)


def start(load):
    os.environ["TORCHBISECT_DEPTH"] = str(DEPTH + 1)
    watch_for_crashes()
    before(sys, "excepthook", lambda kind, error, traceback: uncaught(error))
    # A warning is formatted only when it is about to be shown, also by logging and by pytest.
    if hasattr(warnings, "_formatwarnmsg_impl"):
        before(warnings, "_formatwarnmsg_impl", lambda w: warned(w.message, w.category, w.filename, w.lineno))
    else:
        before(warnings, "formatwarning", lambda *details: warned(*details[:4]))
    tracer = None
    if SETTINGS["trace"] or SETTINGS["watch_handlers"]:
        tracer = load("tracer").Tracer(SETTINGS, record, caught)
    mirror = None
    if SETTINGS["downloads"]:
        mirror = load("mirror").Mirror(SETTINGS["downloads"], record)
        ON_IMPORT["urllib.request"] = mirror.serve_urllib
    if "warm" in SETTINGS:
        ON_IMPORT.update(load("inductor").hooks(SETTINGS["warm"], SITE))
    imports = Imports(tracer, mirror)
    for name in set(ON_IMPORT) & set(sys.modules):
        imports.loaded(name, sys.modules[name])
    importlib._bootstrap._find_and_load = imports.load
    atexit.register(finish, imports, clock(), memory(b"VmRSS:"))
    if tracer:
        tracer.start()
