"""A machine's services, held for one investigation or for many, and every way in which one can end."""

import errno
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchbisect.core.errors import BadInput, Fault, NoRoom, Stopped, Unavailable
from torchbisect.core.masking import hiding, mask, masked
from torchbisect.core.probe import Run
from torchbisect.core.values import Device
from torchbisect.environments.uv import UNDATED
from torchbisect.investigation import events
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
from torchbisect.investigation.experiment import Bundle
from torchbisect.investigation.pipeline import Outside
from torchbisect.investigation.stages.hypotheses import Request
from torchbisect.investigation.tester import Host
from torchbisect.options import Options, command_line, shell_line, with_environment
from torchbisect.projects.bundle import gather
from torchbisect.projects.locks import lock_of
from torchbisect.projects.snapshots import Snapshots
from torchbisect.render.fold import Fold
from torchbisect.render.notes import sentence
from torchbisect.report.model import Report
from torchbisect.session.services import Services
from torchbisect.session.wiring import outside
from torchbisect.spec import Spec, propose
from torchbisect.spec.language_model import language_model
from torchbisect.spec.proposals import secrets_in
from torchbisect.verdict import Download, Verdict

Stages = Callable[[Request, Outside, Emit], None]
_NEWS = (events.Doing, Download, events.Matched, events.Newest, events.Bracketed, events.Found)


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
    local: bool = False
    """The user sits at this machine, so their script and command get the files beside them that they name."""


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    entries: tuple[str, ...]
    """This investigation's journal lines."""
    runs: tuple[Run, ...]
    """One for each of the verdict's probes."""


class Session:
    def __init__(self, options: Options, control: Control, held: ExitStack, *, fetched: bool) -> None:
        self.options, self._control = with_environment(options), control
        deadline = time.monotonic() + options.budget if options.budget else None
        self._notify = control.notify or (lambda _: None)
        self._emit: Emit = lambda _: None
        self._warnings: list[Note] = []
        self.services = Services(
            self.options,
            held,
            fetched=fetched,
            stop=held.enter_context(_stopping(control.stop, deadline)),
            notify=self._notify,
            note=self._warn,
            on_download=lambda download: self._emit(download),
        )
        wired = outside(self.services, control.entries, deadline)

        def open_host(device: Device) -> Host:
            host = wired.open_host(device)
            if device != "cuda" or self.options.has_jobs or self.options.ray:
                return host
            # A GPU takes one probe at a time, so a larger round would only take longer.
            return replace(host, workers=min(host.workers, max(1, len(host.hardware.gpus))))

        self.outside = replace(wired, open_host=open_host)

    def conduct(
        self,
        report: Report | Spec,
        stages: Stages,
        source: str,
        command: str = "",
        *,
        through: Outside | None = None,
    ) -> Outcome:
        """`command` repeats it, and is by default `bisect run`."""
        options, control = self.options, self._control
        own = options.script or (Path(source) if source.lower().endswith(".py") else None)
        own = own if control.local else None
        specs = propose(
            report,
            options,
            self.services.profiles,
            (own.parent if own else Path.cwd()) if control.local else None,
        )
        self.services.held.enter_context(hiding(secrets_in(specs)))
        facts = Verdict(status="inconclusive", command=command or command_line(["run", source], options))
        missing = report.missing if isinstance(report, Report) else ()
        fold = Fold(
            specs[0].leads, self.services.profiles, facts, shell=shell_line(source, options), missing=missing
        )
        self._emit = emit = _folding_into(fold, control)
        try:
            self.services.histories.check_given()
            stages(self._request(specs, own, emit), through or self.outside, emit)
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
        for warning in self._warnings:
            emit(warning)
        entries = dict.fromkeys(tested.entry.line() for tested in fold.probes if tested.entry)
        runs = tuple(tested.run for tested in fold.probes)
        return Outcome(masked(fold.verdict()), tuple(entries), masked(runs))

    def _request(self, specs: Sequence[Spec], own: Path | None, emit: Emit) -> Request:
        """`own` is the user's file that holds the script."""
        options, services, spec = self.options, self.services, specs[0]
        locks = (
            (lock_of(spec.good_lock), lock_of(spec.bad_lock))
            if spec.good_lock and spec.bad_lock
            else spec.leads.locks
        )
        here, snapshots = (
            Path.cwd() if self._control.local else None,
            Snapshots(services.cache, services.held),
        )

        def gathered(spec: Spec) -> tuple[Bundle, list[Note]]:
            return gather(spec, options, own, here, self._control.files, snapshots, services.profiles)

        def of_another_checkout(root: Path) -> Bundle:
            other = gathered(spec.but(project=root))[0]
            return other.but(renamed=other.renamed | bundle.renamed, script_place=bundle.script_place)

        bundle, notes = gathered(spec)
        for each in notes:
            emit(each)
        return Request(
            specs,
            options,
            bundle,
            locks,
            model=language_model(options, services.stop),
            gather=of_another_checkout,
        )

    def _warn(self, text: str) -> None:
        self._warnings.append(
            note("resolution", text=text) if text == UNDATED else note("index-unreachable", text=text)
        )
        self._emit(self._warnings[-1])
        self._notify(text)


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
                control.notify(mask(sentence(event.what)))
            if isinstance(event, _NEWS) and control.on_progress:
                control.on_progress(masked(fold.verdict().but(progress=fold.progress)))

    return emit


def _budget_spent(download: Download | None) -> Note:
    if not download or download.done:
        return note("budget-spent")
    return note(
        "budget-spent-downloading", name=download.name, received=download.received, seconds=download.seconds
    )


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
