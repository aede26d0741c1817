"""The supervisor's reply made into a `Run`. The repro could have written any of it, so all is checked."""

import functools
import json
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, TypeAdapter

from torchbisect.core.outcomes import Call, TestRecord, exit_code_for
from torchbisect.core.probe import Run, Trace
from torchbisect.core.values import Raised, Value
from torchbisect.sandbox.job import Job
from torchbisect.sandbox.tracebacks import dumped_stack, last_exception, native_warnings

T = TypeVar("T")
Seconds = Annotated[float, Field(ge=0, lt=1e9)]
Bytes = Annotated[int, Field(ge=0, lt=2**60)]
Output = Annotated[str, Field(max_length=40_000)]

MOST_OF_A_KIND = 50
MOST_TRACED = 20_000
MOST_ERRORS = 2000
TEXT_CHARACTERS = 10_000
SHELLS = ("sh", "bash", "dash")
LAUNCHERS = ("torch/distributed/launch.py", "torch/distributed/run.py", "torch/distributed/launcher/api.py")
_NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded|out of shared memory")
_LOAD_ERROR = re.compile(
    r"No module named|No package metadata|cannot open shared object|undefined (symbol|reference)|needed by"
)
_WORKER_SIGNAL = re.compile(
    r"Root Cause.*?exitcode *: -(\d\d?)\b|died with <Signals.\w+: (\d\d?)>", re.DOTALL
)


class StageOutcome(Value):
    index: Annotated[int, Field(ge=0)]
    code: int | None
    """Negative for a signal."""
    limit: Literal["timeout", "memory", "output", "processes", "disk", "lean"] | None
    """`lean` when it called a stand-in, or failed to import a module that was left out."""
    seconds: Seconds
    stdout: Output
    stderr: Output
    records: dict[str, str]
    stack: str


class Failure(Value):
    chain: Annotated[tuple[Raised, ...], Field(min_length=1, max_length=10)]
    outermost: bool = False
    """From a process that no other Python process started."""
    test: bool = False
    test_id: str = ""


class Usage(Value):
    seconds: Seconds
    memory: Bytes
    gpu_memory: Bytes | None
    outermost: bool
    worker: bool


def read_reply(reply: bytes, job: Job) -> Run | None:
    """None unless the supervisor got as far as answering."""
    try:
        outcome = StageOutcome.model_validate_json(reply.rstrip().rpartition(b"\n")[2])
        step, is_check = job.stages[outcome.index]
    except (ValueError, IndexError):
        return None
    portable = _path_rewriter(job, step)
    run = Run(
        step=step,
        exit_code=outcome.code if outcome.code is not None and outcome.code >= 0 else None,
        stdout=portable(outcome.stdout),
        stderr=portable(outcome.stderr),
        seconds=outcome.seconds,
    )
    if is_check:
        said = run.stdout.strip().rpartition("\n")[2][:300].rstrip(".")
        reason = said if outcome.code == 1 and said else "the check of it did not finish"
        return no_device(reason).but(step=step, stderr=run.stderr)
    if outcome.limit == "lean":
        return run if job.lean else None
    records = _Records(outcome.records, portable)
    run = _with_observations(run, records, traced=job.probe.trace)
    if (code := exit_code_for(run.tests, outcome.code)) != outcome.code:
        run = run.but(exit_code=code)
    run = _with_failure(run, code, records.read("raised", Failure), job.probe.steps[step].command)
    limit = outcome.limit or ("disk" if _ran_out_of_space(run) else None)
    if limit:
        run = run.but(ending=limit, detail=job.limits.sentence(limit, job.probe.timeout), signal=None)
    elif run.signal == "SIGKILL":
        # No fault in a program raises it. Outside a container, the kernel does not say that it sent it.
        run = run.but(ending="memory", detail="It was killed, most likely for lack of memory.", signal=None)
    if run.ending in ("signal", "timeout"):
        run = run.but(stack=dumped_stack(portable(outcome.stack)))
    return run.but(lean=job.lean and not _may_have_missed_something(run, job))


def no_device(reason: str) -> Run:
    return Run(ending="device", detail=f"CUDA does not work here: {reason}.", exit_code=None)


def last_words(reply: bytes) -> str:
    """Why a supervisor gave no answer, if it said."""
    line = reply[-2000:].decode(errors="replace").strip().rpartition("\n")[2]
    return "".join(filter(str.isprintable, line))[:300].rstrip(".")


def _may_have_missed_something(run: Run, job: Job) -> bool:
    """Output counts only where it reports a failure to load, as a CPU run may well mention a GPU package."""
    texts = [each.message for each in (*run.raised, *run.caught)]
    texts += [each.raised.message for each in run.tests if each.raised]
    output = "\n".join((run.stdout, run.stderr, *(each.message for each in run.warnings)))
    texts += filter(_LOAD_ERROR.search, output.splitlines())
    omitted = [environment.omitted for environment in job.environments if environment.omitted]
    # The loader does not say which library should have had a symbol, so it may have been a stand-in.
    return any("undefined symbol" in text or each.is_named_in(text) for each in omitted for text in texts)


def _path_rewriter(job: Job, step: int) -> Callable[[str], str]:
    names = {f"{job.work}/": "", job.work: ".", f"{job.top}/home": "~", f"{job.top}/": "/"}
    names |= {str(folder / each.CONTENT): each.place for each, folder in job.supplies.inputs.items()}
    for environment in job.environments[: step + 1]:
        for mount in environment.mounts:
            names[f"{mount}/lib/python"] = "python/lib/python"
        for root in (environment.root, environment.root.resolve()):
            names[f"{root}/"] = ""
        for site in (environment.site_packages, environment.site_packages.resolve()):
            names[str(site)] = "site-packages"
    paths = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
    return lambda text: paths.sub(lambda path: names[path[0]], text)


_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


class _Records:
    """The observer's files: a JSON value a line. A line that is not what it should be is dropped."""

    def __init__(self, files: dict[str, str], portable: Callable[[str], str]) -> None:
        self._files = files
        self._portable = portable

    def read(self, kind: str, shape: type[T], most: int = MOST_OF_A_KIND) -> tuple[T, ...]:
        values: dict[T, None] = {}
        for line in dict.fromkeys(self._files.get(kind, "").split("\n", 10 * MOST_TRACED)):
            with suppress(ValueError, RecursionError):
                values[_adapter(shape).validate_python(self._cleaned(json.loads(line)))] = None
            if len(values) >= most:
                break
        return tuple(values)

    def _cleaned(self, value: object) -> object:
        if isinstance(value, str):
            # A lone surrogate is valid in Python and in JSON, but could not be stored or printed.
            return self._portable(value[:TEXT_CHARACTERS]).encode(errors="replace").decode()
        if isinstance(value, list):
            return [self._cleaned(each) for each in value]
        if isinstance(value, dict):
            return {key: self._cleaned(each) for key, each in value.items()}
        return value


def _with_observations(run: Run, records: _Records, *, traced: bool) -> Run:
    usage = records.read("usage", Usage, most=1000)
    workers = [each.seconds for each in usage if each.worker]
    outermost = [each.seconds for each in usage if each.outermost]
    imported = {file for files in records.read("imported", tuple[str, ...], MOST_TRACED) for file in files}
    trace = Trace(
        script_lines=tuple(sorted(records.read("lines", int, MOST_TRACED))),
        exit_lines=records.read("exits", int, MOST_TRACED),
        functions=records.read("functions", tuple[str, str], MOST_TRACED),
        covered=records.read("covered", tuple[str, tuple[int, ...]], MOST_TRACED),
        starts=records.read("starts", tuple[str, int], MOST_TRACED),
        operators=records.read("operators", str, MOST_TRACED),
        native_modules=records.read("native_modules", str, MOST_TRACED),
        errors=records.read("errors", tuple[str, str], MOST_ERRORS),
        none_lines=records.read("nones", int, MOST_TRACED),
        native=records.read("native", int, MOST_TRACED),
    )
    return run.but(
        caught=records.read("caught", Raised),
        warnings=(records.read("warnings", Raised) + native_warnings(run.stderr))[:MOST_OF_A_KIND],
        # A launcher's own time includes its workers' imports.
        work_seconds=max(workers) if workers else sum(outermost) if outermost else None,
        peak_memory=max((each.memory for each in usage), default=None),
        peak_gpu_memory=max((each.gpu_memory for each in usage if each.gpu_memory is not None), default=None),
        downloads=records.read("downloads", str, most=200),
        tests=records.read("tests", TestRecord, 2 * MOST_TRACED),
        calls=records.read("calls", Call, MOST_ERRORS),
        trace=trace if traced else None,
        imported=tuple(sorted(filter(_is_module_path, imported))),
    )


def _is_module_path(file: str) -> bool:
    return file.endswith(".py") and file.isprintable() and not {"", ".."} & set(file.split("/"))


def _with_failure(run: Run, code: int | None, failures: tuple[Failure, ...], command: tuple[str, ...]) -> Run:
    number = -code if code and code < 0 else 0
    if code and code > 128 and PurePosixPath(command[0]).name in SHELLS:
        number = code - 128
    tests = [each for each in failures if each.test and code != 0]
    outermost = [each.chain for each in failures if each.outermost]
    raised = tests[0].chain if tests else outermost[-1] if outermost else ()
    if raised and _is_launchers(raised[0]):
        # A launcher only says that a worker failed. The first worker to do so holds the cause.
        workers = [each.chain for each in failures if not each.outermost]
        if killed := _WORKER_SIGNAL.search(raised[0].message):
            number, raised = int(killed[1] or killed[2]), ()
        elif workers:
            raised = workers[0]
    elif not raised and code and not number:
        raised = last_exception(run.stderr)
    if tests and raised == tests[0].chain:
        run = run.but(failed_test=tests[0].test_id)
    if 0 < number < signal.SIGRTMIN and number in signal.valid_signals():
        return run.but(ending="signal", signal=signal.Signals(number).name, exit_code=None, raised=raised)
    if code and code < 0:
        return run.but(ending="signal", signal=f"SIG{-code}", raised=raised)
    return run.but(raised=raised)


def _is_launchers(raised: Raised) -> bool:
    return raised.type in ("ChildFailedError", "CalledProcessError") and any(
        frame.file.endswith(LAUNCHERS) for frame in raised.frames
    )


def _ran_out_of_space(run: Run) -> bool:
    """Also when the files were deleted on the way out, before the supervisor could see them."""
    return run.exit_code != 0 and any(_NO_SPACE.search(raised.message) for raised in run.raised)
