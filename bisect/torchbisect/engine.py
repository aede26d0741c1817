"""One investigation from start to end, for the command line and the bot."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from torchbisect.core.errors import BadInput
from torchbisect.history.changes import pull_request_in
from torchbisect.investigation import pipeline
from torchbisect.options import Options, command_line, parse_options
from torchbisect.profiles import Profiles
from torchbisect.report.model import Report
from torchbisect.session.session import Control, Outcome, Session, Stages

__all__ = ["Control", "Outcome", "investigate", "shell_on", "shrink", "try_on", "verify"]
SHRINK_BUDGET = 600.0


def investigate(report: Report, options: Options, control: Control, source: str = "") -> Outcome:
    if options.good_lock and (options.good or options.bad):
        raise BadInput("Lock files give the versions, so --good and --bad cannot be used with them.")
    return _conduct(
        report, options, control, source, command_line(["run", source], options), pipeline.investigate
    )


def try_on(
    report: Report, options: Options, specs: Sequence[str], control: Control, source: str = ""
) -> Outcome:
    """One probe. The first of `specs` is a version of the package under test, and the rest are held."""
    command = command_line(["try", source, *(f"--on={spec}" for spec in specs)], options)
    return _conduct(report, _on(specs, options), control, source, command, pipeline.try_once)


def shell_on(
    report: Report,
    options: Options,
    specs: Sequence[str],
    control: Control,
    source: str,
    attend: Callable[[Sequence[str], Callable[[], int]], None],
) -> Outcome:
    """The probe of `try_on`. Then `attend` gets the repro's command, and a call that opens a shell where it ran."""
    command = command_line(["shell", source, *(f"--on={spec}" for spec in specs)], options)
    stages = partial(pipeline.open_shell, attend=attend)
    return _conduct(report, _on(specs, options), control, source, command, stages)


def verify(report: Report, options: Options, fix: str | Path, control: Control, source: str = "") -> Outcome:
    """`fix` is a commit, branch or pull request, or as a path, a clone with uncommitted work."""
    command = command_line(["verify", source, f"--fix={fix}"], options)
    if isinstance(fix, str) and pull_request_in(fix):
        report = report.but(fetched=True)  # Its code is a stranger's, like that of an issue.
    return _conduct(report, options, control, source, command, partial(pipeline.verify, fix=fix))


def shrink(report: Report, options: Options, control: Control, source: str = "") -> Outcome:
    """The verdict's `shrunk` is the smallest script that was found within the budget."""
    command = command_line(["shrink", source], options)
    options = options.but(budget=options.budget or SHRINK_BUDGET)
    return _conduct(report, options, control, source, command, pipeline.shrink)


def _on(specs: Sequence[str], options: Options) -> Options:
    profiles = Profiles(options.profile)
    first, *others = sorted(
        specs, key=lambda spec: "==" in spec and not profiles[spec.split("==")[0]].companion
    )
    name = first.rpartition("==")[0]
    if bare := [spec for spec in others if "==" not in spec]:
        raise BadInput(f"Only one version can be tried at a time: write {bare[0]} as NAME==VERSION.")
    held = parse_options({"with_": others}).with_
    return options.but(bad=(first,), good=(), with_=(*options.with_, *held), package=name or options.package)


def _conduct(
    report: Report, options: Options, control: Control, source: str, command: str, stages: Stages
) -> Outcome:
    with ExitStack() as held:
        return Session(options, control, held, fetched=report.fetched).conduct(
            report, stages, source, command
        )
