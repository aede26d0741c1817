"""From the report as read to a reproduced failure, or to the reason why there is none."""

from collections.abc import Callable, Sequence

from torchbisect.errors import BadInput, Fault, Unavailable
from torchbisect.investigation.differences import differences
from torchbisect.investigation.locate import locate
from torchbisect.investigation.notebook import Notebook, mark, packages_of
from torchbisect.investigation.points import Point
from torchbisect.investigation.provenance import check_provenance
from torchbisect.investigation.releases import line_of, newest_of
from torchbisect.investigation.reproduce import Anchor, Miss, learn_rate, on_a_release, reproduce
from torchbisect.investigation.repros import lead_for_command, lead_for_test
from torchbisect.investigation.setup import Lead, Setup
from torchbisect.investigation.stages import explain
from torchbisect.judge.judgement import BAD, Signature, skip
from torchbisect.judge.measured import Measures
from torchbisect.judge.printed import Prints
from torchbisect.judge.recognise import recognise
from torchbisect.probe import Candidate
from torchbisect.report.model import Report
from torchbisect.values import Device
from torchbisect.workshop import Workshop

MOST_SCRIPTS = 4


def investigate_report(
    report: Report, workshop: Workshop, notebook: Notebook, setup_for: Callable[[], Setup]
) -> None:
    try:
        fitted = check_provenance(report, workshop.catalog, notebook)
    except Fault as fault:
        fitted = {}
        notebook.note(f"The traceback was not matched against releases. {fault}")
    try:
        if not (leads := leads_of(report, workshop, notebook, setup_for)):
            return
        notebook.enter("reproduce")
        found = reproduce(leads, fitted)
    except Unavailable as error:
        notebook.conclude("inconclusive", str(error))
        return
    if not isinstance(found, Anchor):
        _explain_misses(found)
        return
    signature = found.lead.case.lab.signature
    assert signature
    _describe(found.lead, found.candidate)
    # A time, or output that nobody quoted, is no failure until some version is seen to differ.
    unproved = isinstance(signature, Measures) or (isinstance(signature, Prints) and not signature.is_stated)
    notebook.write(reproduced=not unproved, matched=signature.description)
    learn_rate(found)
    explain(on_a_release(found))


def try_version(lead: Lead) -> None:
    """One probe on the version that stands as the subject's bad one."""
    case, notebook = lead.case, lead.case.notebook
    notebook.enter("try")
    if not lead.subject.bad or not lead.subject.bad[0].flagged:
        raise BadInput(f"The repro needs {lead.subject.package} too: give its version as well.")
    point = locate(case, lead.track, lead.subject.bad[0].text)
    for candidate in point.choices:
        case.announce([point])
        trials = case.lab.trials(candidate) or case.lab.run([candidate], here=True)
        found = recognise(lead.claim, trials[0].run, trials[0].seed)
        if isinstance(found, Prints) and not found.is_stated:
            found = skip("the report quotes no output, and one run has nothing to compare with")
            trials[0].judgement = found
            break
        if isinstance(found, Signature):
            case.lab.adopt(found)
            notebook.write(matched=found.description, reproduced=not isinstance(found, Measures))
        else:
            trials[0].judgement = found
        if trials[0].judgement.result != "skip":
            break
    _describe(lead, candidate)
    judgement = trials[0].judgement
    if isinstance(found, Measures) and (amount := found.amount(trials[0].run)) is not None:
        judgement = judgement.but(
            reason=f"{found.description} is {found.show(amount)}, and one run has nothing to compare with"
        )
    notebook.write(newest=(mark(point.package, point.label, judgement.result, judgement.reason),))
    if judgement.result == "bad":
        notebook.write(status="found")
    elif judgement.result == "good":
        notebook.conclude("not-reproduced", "It passed in one run.")


def device_for(report: Report, workshop: Workshop) -> Device:
    return workshop.options.device or ("cuda" if report.device == "cuda" or workshop.options.cuda else "cpu")


def leads_of(
    report: Report, workshop: Workshop, notebook: Notebook, setup_for: Callable[[], Setup]
) -> list[Lead]:
    options = workshop.options
    if not (report.repros or options.cmd or options.test):
        notebook.write(status="no-repro", missing=report.missing)
        notebook.suggest("--script=FILE")
        return []
    if report.repros:
        notebook.write(script=report.repros[0].script, edits=report.repros[0].edits)
    foreign = report.device in ("mps", "other") and not options.device
    machine = workshop.machine if foreign or not options.ray else setup_for().runner.machine
    if foreign or (device_for(report, workshop) == "cuda" and not machine.gpus):
        notebook.write(
            needs_device=report.device if foreign else "cuda", differences=differences(report, machine, None)
        )
        notebook.conclude(
            "inconclusive", "The repro was not run, as a pass without its device would prove nothing."
        )
        return []
    setup = setup_for()
    notebook.write(sandbox=setup.runner.sandbox, machine=setup.runner.machine)
    if options.test:
        return [lead_for_test(setup, options.test)]
    if options.cmd:
        return [lead_for_command(setup, options.cmd)]
    leads = [setup.lead(report.repros[0])]
    for repro in report.repros[1:MOST_SCRIPTS]:
        try:
            leads.append(setup.lead(repro))
        except (BadInput, Unavailable):
            continue  # A less likely script that cannot be set up takes nothing from the first.
    return leads


def _describe(lead: Lead, candidate: Candidate) -> None:
    case, repro = lead.case, lead.case.lab.experiment.repro
    case.notebook.marks = case.marks
    case.notebook.write(
        reported=packages_of(candidate.but(forced=())),
        script=repro.script or None,
        edits=repro.edits,
        differences=differences(case.report, case.lab.runner.machine, candidate),
    )
    try:
        plan = case.workshop.planner.plan(candidate)
    except Unavailable:
        return
    case.notebook.write(environment={"python": candidate.python} | plan.versions)
    for note in plan.notes:
        case.notebook.note(note)


def _explain_misses(misses: Sequence[Miss]) -> None:
    miss = next((each for each in misses if each.passed), misses[0])
    lead, point, notebook = miss.lead, miss.start.point, miss.lead.case.notebook
    _describe(lead, miss.candidate)
    runs = len(miss.trials)
    first_script_passed = any(each.passed and each.lead is misses[0].lead for each in misses)
    if not miss.passed or not first_script_passed:
        skipped = next(trial for each in misses for trial in each.trials if trial.judgement.result == "skip")
        notebook.conclude("inconclusive", f"{point.name} could not be tested: {skipped.judgement.reason}.")
        judge = "--metric=REGEX" if lead.claim.metric else "--match=REGEX"
        notebook.suggest(judge if skipped.run.ending == "exit" else "--bad=VERSION")
    elif lead.subject.is_between_flags:
        raise BadInput(
            f"--bad {point.label} does not fail ({runs} runs passed), so there is nothing to bisect: "
            "are --good and --bad swapped?"
        )
    elif lead.case.report.device != "cpu" and lead.case.lab.experiment.device == "cpu":
        notebook.conclude(
            "inconclusive",
            f"It passes {runs} times on the CPU, which says nothing about the reporter's device.",
        )
    elif not miss.start.as_reported:
        notebook.conclude("inconclusive", f"{miss.start.note} It passes there, {runs} times in {runs}.")
        notebook.suggest("--bad=VERSION")
    else:
        notebook.conclude("not-reproduced", f"It passes {runs} times in {runs} on {point.name}.")
        _try_the_newest(lead, point)


def _try_the_newest(lead: Lead, passed: Point) -> None:
    """The report may name the wrong version. Only a quoted error can be told from a newer build's own."""
    case = lead.case
    if not lead.claim.symptom.raised or lead.claim.is_measured or case.options.only_range:
        return
    point = newest_of(line_of(case, lead.track, [passed]))[-1]
    if point == passed:
        return
    case.notebook.enter("newest")
    case.announce([point])
    (trial,) = case.lab.run(point.choices[:1], here=True)
    found = recognise(lead.claim, trial.run, trial.seed)
    trial.judgement = BAD if isinstance(found, Signature) else found
    case.notebook.write(newest=(case.mark(point),))
    if trial.judgement.result == "bad":
        case.notebook.suggest(f"--bad={point.label}")
