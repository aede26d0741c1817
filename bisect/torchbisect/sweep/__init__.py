"""Many reports at once: which still fail on the newest build, and which were fixed."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Literal

from torchbisect.core.errors import BisectError, Fault
from torchbisect.core.masking import mask, masked
from torchbisect.core.probe import Candidate
from torchbisect.core.values import Value
from torchbisect.investigation import pipeline
from torchbisect.investigation.events import Emit, Entered, Event
from torchbisect.investigation.pipeline import Outside
from torchbisect.investigation.stages.hypotheses import Request
from torchbisect.options import Options
from torchbisect.render.text import one_line
from torchbisect.report.model import Report
from torchbisect.session.session import Control, Session
from torchbisect.sweep.turns import Lane, Turns
from torchbisect.verdict import Verdict

__all__ = ["Row", "State", "sweep"]
State = Literal["still-fails", "fixed", "not-reproduced", "no-repro", "inconclusive"]
SECONDS_EACH = 600.0
TRIES = 2


class Row(Value):
    source: str
    state: State
    verdict: Verdict
    title: str = ""


def sweep(
    reports: Mapping[str, Report | BisectError],
    options: Options,
    control: Control,
    on_row: Callable[[Row], None],
    *,
    seconds_each: float = SECONDS_EACH,
    on_batch: Callable[[Candidate, int], None] = lambda *_: None,
) -> list[Row]:
    """A row for each source, which `on_row` gets as it is done. An error stands for a report that could not be read."""
    readable = [each for each in reports.values() if isinstance(each, Report)]
    pythons = Counter(each.python for each in readable if each.python and each.repros)
    shared = next((python for python, _ in pythons.most_common(1)), None)
    rows: dict[str, Row] = {}

    def work(source: str, report: Report | BisectError, lane: Lane, outside: Outside) -> None:
        try:
            if isinstance(report, BisectError):
                raise report
            # Wheels are for one Python, so all reports try the same. The reporter's own comes only if that misses.
            for python in dict.fromkeys([shared, report.python or shared]):
                verdict = session.conduct(
                    report.but(python=python), partial(_stages, lane, seconds_each), source, through=outside
                ).verdict
                if verdict.matched or verdict.stopped or not verdict.probes:
                    break
        except Exception as error:
            why = str(error) if isinstance(error, BisectError) else f"The report could not be run: {error!r}."
            verdict = Verdict(status="inconclusive", reason=why, reason_code="fault")
            if isinstance(error, Fault):
                # The network or the disk failed, so the same command may get further.
                verdict = verdict.but(stopped=why, stopped_code="fault")
        title = one_line(report.title) if isinstance(report, Report) else ""
        rows[source] = Row(source=source, state=_state(verdict), verdict=masked(verdict), title=mask(title))
        on_row(rows[source])

    with ExitStack() as held:
        session = Session(options, control, held, fetched=any(each.fetched for each in readable))
        session.services.histories.check_given()
        if any(each.repros for each in readable):
            session.outside.open_host("cpu")  # Without a sandbox, every report would fail alike.
        turns = Turns(session.outside, on_batch)
        for source, report in reports.items():
            turns.start(partial(work, source, report), seconds_each)
        turns.finish()
    return [rows[source] for source in reports]


def _stages(lane: Lane, seconds: float, request: Request, outside: Outside, emit: Emit) -> None:
    def watching(event: Event) -> None:
        lane.stage = event.stage if isinstance(event, Entered) else lane.stage
        emit(event)

    if not request.options.runs and not request.spec.flaky:
        request = replace(request, options=request.options.but(runs=TRIES))
    specs = [each.but(timeout=seconds) if each.seconds > seconds else each for each in request.specs]
    pipeline.find_fix(replace(request, specs=specs), outside, watching)


def _state(verdict: Verdict) -> State:
    if verdict.status in ("no-repro", "not-reproduced"):
        return "no-repro" if verdict.status == "no-repro" else "not-reproduced"
    judged = [mark.result for mark in verdict.newest if mark.result != "skip"]
    if not verdict.reproduced or verdict.only_a_change or not judged:
        return "inconclusive"
    return "still-fails" if judged[-1] == "bad" else "fixed"
