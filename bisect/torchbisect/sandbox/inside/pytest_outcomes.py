# mypy: ignore-errors
"""A pytest plugin that chooses which tests run, and records how each one ends. PYTEST_DONT_REWRITE

BISECT_TEST names one test, whose result becomes pytest's exit status. BISECT_TESTS names a file that holds a
`Selection` (see `suite/running.py`). A test is recorded as started before it runs, so a crash leaves its name behind.
BISECT_CALLS names the modules into which that one test's calls are recorded.
"""

import faulthandler
import hashlib
import json
import os
import re
import time
from collections import Counter

import pytest
import sitecustomize

observer = sitecustomize.observer
# Taken out of the environment, because a test may start a pytest of its own.
ONE, SELECTION = os.environ.pop("BISECT_TEST", None), os.environ.pop("BISECT_TESTS", None)
MODULES = os.environ.pop("BISECT_CALLS", None)
WORK = observer.SETTINGS["work"] + "/"
TOP = os.path.dirname(observer.SETTINGS["work"]) + "/"
# The supervisor returns a megabyte of each kind of record.
MOST_BYTES = 900_000
LONGEST_ID, LONGEST_MESSAGE = 1000, 600
NO_RESULT = 5
# pytest is about to capture the standard error, and the test may mock the clock.
STDERR, clock = os.dup(2), time.monotonic
sessions = []


def key(name):
    return hashlib.sha256(name.encode("utf-8", "replace")).hexdigest()[:12]


def name_of(node):
    """Its id from the top of the checkout, less the paths and addresses that differ from run to run."""
    root = str(getattr(node.config, "rootpath", None) or node.config.rootdir) + "/"
    name = (root if root.startswith(WORK) else "") + ("" if node.nodeid == "." else node.nodeid)
    name = name.replace(WORK, "").replace(TOP, "/").replace(observer.SITE, "site-packages/").rstrip("/")
    name = re.sub(r"(?<= at )0x[0-9a-f]{6,}", "0x", name).encode("utf-8", "replace").decode()
    return name if len(name) <= LONGEST_ID else name[: LONGEST_ID - 20] + "..." + key(name)


def holds(collector, test):
    return collector in ("", test) or test.startswith((collector + "/", collector + "::"))


def brief(error):
    """An exception with only its last frame in the project, and its innermost."""
    described = observer.describe(error)
    frames = described["frames"]
    own = [each for each in frames[:-1] if each["file"].startswith(WORK)]
    is_own = bool(frames) and frames[-1]["file"].startswith(WORK)
    frames = ([] if is_own else own[-1:]) + frames[-1:]
    return dict(described, message=described["message"][:LONGEST_MESSAGE], frames=frames)


class Log:
    def __init__(self):
        path = observer.SETTINGS["records"] + "/tests"
        self.file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self.size = os.fstat(self.file).st_size
        self.running = None

    def start(self, name, limit):
        self.running = name
        observer.write(self.file, observer.dumps({"id": name, "state": "started"}).encode() + b"\n")
        if limit:
            # It needs no GIL, so it also ends a hang in native code.
            faulthandler.dump_traceback_later(limit, exit=True, file=STDERR)

    def finish(self):
        faulthandler.cancel_dump_traceback_later()
        self.running = None
        os.ftruncate(self.file, self.size)

    def add(self, name, state, **more):
        line = observer.dumps(dict(more, id=name, state=state)).encode() + b"\n"
        self.size += observer.write(self.file, line)


class Recorder:
    def __init__(self):
        selection = {"only": [key(ONE)], "files": [key(ONE.partition("::")[0])]} if ONE else {}
        if not ONE:
            with open(WORK + SELECTION) as file:
                selection = json.load(file)
        self.only, self.files = set(selection.get("only", ())), set(selection.get("files", ()))
        self.done = set(selection.get("done", ()))
        self.shard, self.shards = selection.get("shard", 0), selection.get("shards", 1)
        self.limit, self.seconds = selection.get("limit"), selection.get("seconds")
        self.log, self.began, self.deadline = Log(), clock(), None
        self.places, self.left, self.states = {}, Counter(), set()
        self.state = self.error = self.calls = None
        if ONE:
            self.log.add(ONE, "sought")
        if MODULES:
            self.calls = sitecustomize.load("record_calls").Recorder(
                MODULES.split(","), observer.SITE, WORK, observer.record
            )

    def wants(self, file):
        if self.files and key(file) not in self.files:
            return False
        place = self.places.setdefault(file, len(self.places))
        return place % self.shards == self.shard and key(file) not in self.done

    def failed(self, name, error, seconds=0):
        if type(error).__name__ == "UnexpectedException":  # A doctest's wrapper.
            error = error.exc_info[1]
        self.states.add("failed")
        self.log.add(name, "failed", seconds=seconds, raised=brief(error))
        if ONE:
            observer.test_failed(error, name if name == ONE else "")
        if self.calls:
            self.calls.failed(error)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector):
        name = name_of(collector)
        self.log.start(name, self.limit)
        report = (yield).get_result()
        self.log.finish()
        if not report.failed:
            return
        if not ONE or holds(name, ONE):
            error = report.call.excinfo.value
            is_wrapper = type(error).__name__ in ("CollectError", "ConftestImportFailure")
            self.failed(name, (error.__cause__ or error.__context__ or error) if is_wrapper else error)
        else:
            report.outcome, report.longrepr = "passed", None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        def is_due(item):
            name = name_of(item)
            is_chosen = key(name) not in self.done and (not self.only or key(name) in self.only)
            return is_chosen and self.wants(name.partition("::")[0])

        items[:] = filter(is_due, items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session):
        if ONE and not session.items and not self.states:
            # The command's next pytest may have the test, and this one must not say that none ran.
            os._exit(0)
        self.left = Counter(name_of(item).partition("::")[0] for item in session.items)
        # Starting again must cost little beside the tests themselves.
        self.deadline = self.seconds and clock() + max(self.seconds, 10 * (clock() - self.began))
        self.log.add("", "collected", count=len(session.items))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item):
        name, began = name_of(item), clock()
        self.state = self.error = None
        self.log.start(name, self.limit)
        if (yield).excinfo:
            return
        self.log.finish()
        seconds, file = round(clock() - began, 2), name.partition("::")[0]
        if self.state == "failed":
            self.failed(name, self.error, seconds)
        else:
            self.states.add(self.state)
            self.log.add(name, self.state or "skipped", seconds=seconds)
        self.left[file] -= 1
        if not self.left[file]:
            self.log.add(file, "finished")
        if self.deadline and (clock() > self.deadline or self.log.size > MOST_BYTES):
            item.session.shouldstop = "the rest runs in another process"

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self):
        if self.calls:
            self.calls.start()
        yield
        if self.calls:
            self.calls.stop()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call):
        report = (yield).get_result()
        if report.failed and call.excinfo and self.state != "failed":
            self.error = call.excinfo.value

    def pytest_runtest_logreport(self, report):
        if report.failed:
            # A test that was expected to fail and passed has no exception.
            self.state, self.error = "failed", self.error or pytest.fail.Exception(str(report.longrepr))
        elif self.state != "failed" and (report.skipped or (report.passed and report.when == "call")):
            self.state = report.outcome

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session):
        if self.log.running is not None:
            return
        self.log.add("", "ended", count=sum(self.left.values()))
        # With status 0, a command goes on to its next pytest.
        session.exitstatus = 0
        if ONE:
            session.exitstatus = 1 if "failed" in self.states else 0 if "passed" in self.states else NO_RESULT


class FileFilter:
    """Importing the other files would take most of a short run's time."""

    def __init__(self, recorder):
        self.recorder = recorder

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector):
        from _pytest.reports import CollectReport

        name, is_package = name_of(collector), isinstance(collector, getattr(pytest, "Package", ()))
        # pytest gives up if a test that its command line names is not collected.
        is_named = any("::" in str(each) for each in collector.config.args)
        is_file = isinstance(collector, pytest.File) and not is_package
        is_unwanted = is_file and not is_named and not self.recorder.wants(name)
        if is_unwanted or key(name) in self.recorder.done:
            return CollectReport(collector.nodeid, "passed", None, [])
        return None


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config):
    if sessions or not (ONE or SELECTION):
        yield
        return
    sessions.append((early_config, Recorder()))
    recorder = sessions[0][1]
    # Coverage would take the tracer's place, and a part of the tests cannot reach its threshold.
    early_config.known_args_namespace.cov_source = []
    recorder.log.start("", recorder.limit and 10 * recorder.limit)
    failure = (yield).excinfo
    recorder.log.finish()
    if failure:
        recorder.failed("", failure[1].__cause__ or failure[1].__context__ or failure[1])


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config):
    for recorder in [recorder for own, recorder in sessions if own is config]:
        # One process runs every test to the end. Python's own tracebacks are far quicker to make than pytest's.
        vars(config.option).update(
            maxfail=0,
            continue_on_collection_errors=True,
            stepwise=False,
            tbstyle="native",
            numprocesses=0,
            dist="no",
            tx=[],
        )
        config.pluginmanager.register(recorder)
        config.pluginmanager.register(FileFilter(recorder))
    yield
