"""One investigation from start to end, for the command line and the bot."""

import errno
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec

from torchbisect.errors import BadInput, Fault, NoRoom, Stopped, Unavailable
from torchbisect.investigation.notebook import Notebook
from torchbisect.investigation.opening import device_for, investigate_report, leads_of, try_version
from torchbisect.investigation.setup import Setup, read_file
from torchbisect.options import Options, command_line, parse_options, with_environment
from torchbisect.probe import Run
from torchbisect.profiles import Profiles
from torchbisect.report import with_script
from torchbisect.report.model import Report
from torchbisect.runners import Runner
from torchbisect.runners.local import LocalRunner
from torchbisect.values import Device
from torchbisect.verdict import Verdict
from torchbisect.workshop import Workshop

Stages = Callable[[Report, Workshop, Notebook, Callable[[], Setup]], None]


@dataclass(frozen=True)
class Control:
    stop: threading.Event = field(default_factory=threading.Event)
    on_progress: Callable[[Verdict], None] | None = None
    notify: Callable[[str], None] | None = None
    entries: Sequence[str] = ()
    """Journal lines from an earlier run, perhaps on another machine."""
    files: dict[str, str] = field(default_factory=dict)
    """More files for the probes' working folder, such as those that `--cmd` names."""
    on_entry: Callable[[str], None] | None = None
    """Given each of `Outcome.entries` as its run ends, so that a caller that dies has lost none."""


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    entries: tuple[str, ...]
    """This investigation's journal lines."""
    runs: tuple[Run, ...]
    """One for each of the verdict's probes."""


def investigate(report: Report, options: Options, control: Control, source: str = "") -> Outcome:
    return _conduct(report, options, control, command_line(["run", source], options), investigate_report)


def try_on(
    report: Report, options: Options, specs: Sequence[str], control: Control, source: str = ""
) -> Outcome:
    """One probe. The first of `specs` is a version of the package under test, and the rest are held."""
    command = command_line(["try", source, *(f"--on={spec}" for spec in specs)], options)
    profiles = Profiles(options.profile)
    first, *others = sorted(
        specs, key=lambda spec: "==" in spec and not profiles[spec.split("==")[0]].companion
    )
    name = first.rpartition("==")[0]
    if bare := [spec for spec in others if "==" not in spec]:
        raise BadInput(f"Only one version can be tried at a time: write {bare[0]} as NAME==VERSION.")
    held = parse_options({"with_": others}).with_
    options = options.but(
        bad=(first,), good=(), with_=(*options.with_, *held), package=name or options.package
    )

    def stages(
        report: Report, workshop: Workshop, notebook: Notebook, setup_for: Callable[[], Setup]
    ) -> None:
        for lead in leads_of(report, workshop, notebook, setup_for)[:1]:
            try_version(lead)

    return _conduct(report, options, control, command, stages)


def _conduct(report: Report, options: Options, control: Control, command: str, stages: Stages) -> Outcome:
    options = with_environment(options)
    deadline = time.monotonic() + options.budget if options.budget else None
    notebook = Notebook(control.on_progress, control.on_entry)
    notebook.write(command=command)

    def notify(text: str) -> None:
        if control.notify:
            control.notify(text)

    def note(text: str) -> None:
        notebook.note(text)
        notify(text)

    with ExitStack() as held:
        stop = held.enter_context(_stopping(control.stop, deadline))
        workshop = Workshop(options, held, fetched=report.fetched, stop=stop, notify=notify, note=note)
        if options.script:
            report = with_script(report, read_file(options.script), workshop.profiles)
        elif options.before:
            report = report.but(repros=(*report.awaiting_files, *report.repros))

        @cache
        def setup() -> Setup:
            device = device_for(report, workshop)
            return Setup(
                report,
                workshop,
                _runner(workshop, device),
                notebook,
                device,
                control.files,
                tuple(control.entries),
                deadline,
            )

        try:
            workshop.histories.check_given()
            stages(report, workshop, notebook, setup)
        except Stopped:
            notebook.write(stopped="It was stopped." if control.stop.is_set() else "The budget was spent.")
        except Unavailable as error:
            notebook.conclude("inconclusive", str(error))
            notebook.note(str(error))
        except (Fault, OSError) as error:
            fault = error if isinstance(error, Fault) else _as_fault(error)
            if not notebook.sheet.reproduced:
                raise fault from None
            notebook.write(stopped=str(fault))
        verdict = notebook.verdict()
    trials = [trial for _, trial in notebook.trials]
    entries = dict.fromkeys(trial.entry.line() for trial in trials if trial.entry)
    return Outcome(verdict, tuple(entries), tuple(trial.run for trial in trials))


def _runner(workshop: Workshop, device: Device) -> Runner:
    if not workshop.options.ray:
        return LocalRunner(workshop)
    if not find_spec("ray"):
        raise BadInput("--ray needs Ray: install torchbisect[ray].")
    from torchbisect.runners.cluster import ClusterRunner

    return ClusterRunner(workshop, device)


@contextmanager
def _stopping(asked: threading.Event, deadline: float | None) -> Iterator[threading.Event]:
    """One event for both ways of being stopped. It is also set at the end, to call off background work."""
    stop = threading.Event()

    def is_due() -> bool:
        return asked.is_set() or (deadline is not None and time.monotonic() >= deadline)

    def watch() -> None:
        while not is_due() and not stop.wait(0.05):
            continue
        stop.set()

    if is_due():
        stop.set()
    threading.Thread(target=watch, name="deadline", daemon=True).start()
    try:
        yield stop
    finally:
        stop.set()


def _as_fault(error: OSError) -> Fault:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return NoRoom("The disk that holds the cache is full: free some space or move it with --cache-dir.")
    return Fault(f"{error.filename or 'A file'} could not be used: {error.strerror or error}.")
