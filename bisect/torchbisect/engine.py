"""One investigation from start to end, for the command line and the bot."""

import errno
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from torchbisect.errors import BadInput, Fault, NoRoom, Stopped, Unavailable
from torchbisect.investigation import events, pipeline
from torchbisect.investigation.events import (
    Concluded,
    Emit,
    Event,
    Inconclusive,
    Interrupted,
    Note,
    Rejected,
    note,
)
from torchbisect.investigation.stages.hypotheses import Request
from torchbisect.options import Options, command_line, parse_options, with_environment
from torchbisect.probe import Run
from torchbisect.profiles import Profiles
from torchbisect.render.fold import Fold
from torchbisect.render.notes import sentence
from torchbisect.report import with_script
from torchbisect.report.model import Report
from torchbisect.report.text import decode
from torchbisect.services import Services
from torchbisect.verdict import Download, Verdict
from torchbisect.wiring import outside

Stages = Callable[[Request, pipeline.Outside, Emit], None]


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
    return _conduct(report, options, control, command_line(["run", source], options), pipeline.investigate)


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
    return _conduct(report, options, control, command, pipeline.try_once)


def _conduct(report: Report, options: Options, control: Control, command: str, stages: Stages) -> Outcome:
    options = with_environment(options)
    deadline = time.monotonic() + options.budget if options.budget else None
    profiles, notify = Profiles(options.profile), control.notify or (lambda _: None)
    if options.script:
        report = with_script(report, _read(options.script), profiles)
    elif options.before:
        report = report.but(repros=(*report.awaiting_files, *report.repros))
    request = Request(report, options, control.files, _read(options.before) if options.before else None)
    fold = Fold(report, profiles, Verdict(status="inconclusive", command=command))
    emit = _folding_into(fold, control)

    def warn(text: str) -> None:
        emit(note("index-unreachable", text=text))
        notify(text)

    with ExitStack() as held:
        stop = held.enter_context(_stopping(control.stop, deadline))
        services = Services(
            options, held, fetched=report.fetched, stop=stop, notify=notify, note=warn, on_download=emit
        )
        try:
            services.histories.check_given()
            stages(request, outside(services, control.entries, deadline), emit)
        except Rejected as rejected:
            raise BadInput(sentence(rejected.why)) from None
        except Inconclusive as ended:
            emit(Concluded("inconclusive", ended.why))
        except Unavailable as error:
            emit(Concluded("inconclusive", why := note("unavailable", why=str(error))))
            if fold.verdict().status == "found":
                emit(why)
        except Stopped:
            emit(
                Interrupted(
                    note("stopped") if control.stop.is_set() else _budget_spent(fold.progress.download)
                )
            )
        except (Fault, OSError) as error:
            fault = error if isinstance(error, Fault) else _as_fault(error)
            if not any(probe.result == "bad" for probe in fold.probes.values()) and not fold.facts.matched:
                raise fault from None
            emit(Interrupted(note("fault", why=str(fault))))
        verdict = fold.verdict()
    entries = dict.fromkeys(tested.entry.line() for tested in fold.probes if tested.entry)
    return Outcome(verdict, tuple(entries), tuple(tested.run for tested in fold.probes))


def _folding_into(fold: Fold, control: Control) -> Emit:
    # Downloads report from threads of their own.
    lock = threading.RLock()

    def emit(event: Event) -> None:
        with lock:
            entry = (
                event.tested.entry
                if isinstance(event, events.Probed) and event.tested not in fold.probes
                else None
            )
            fold.add(event)
            if entry and control.on_entry:
                control.on_entry(entry.line())
            if isinstance(event, events.Building) and control.notify:
                control.notify(sentence(event.what))
            if isinstance(event, events.Doing | Download) and control.on_progress:
                control.on_progress(fold.verdict().but(progress=fold.progress))

    return emit


def _budget_spent(download: Download | None) -> Note:
    if not download or download.done:
        return note("budget-spent")
    return note(
        "budget-spent-downloading", name=download.name, received=download.received, seconds=download.seconds
    )


def _read(path: Path) -> str:
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.") from None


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
