"""One investigation from start to end, for the command line and the bot."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from torchbisect.core.errors import BadInput, BisectError, Fault
from torchbisect.history.changes import pull_request_in
from torchbisect.investigation import pipeline
from torchbisect.options import Options, command_line, is_installed, parse_options
from torchbisect.profiles import Profiles
from torchbisect.report.model import Report
from torchbisect.session.session import Control, Outcome, Session, Stages
from torchbisect.spec import Spec
from torchbisect.verdict import Verdict

__all__ = [
    "BadInput",
    "BisectError",
    "Control",
    "Fault",
    "Options",
    "Outcome",
    "Spec",
    "Verdict",
    "investigate",
    "shell_on",
    "shrink",
    "try_on",
    "verify",
]
SHRINK_BUDGET = 600.0


def investigate(report: Report | Spec, options: Options, control: Control, source: str = "") -> Outcome:
    if options.good_lock and (options.good or options.bad):
        raise BadInput("Lock files give the versions, so --good and --bad cannot be used with them.")
    _refuse_installed(options)
    return _conduct(
        report, options, control, source, command_line(["run", source], options), pipeline.investigate
    )


def try_on(
    report: Report | Spec, options: Options, specs: Sequence[str], control: Control, source: str = ""
) -> Outcome:
    """One probe. The first of `specs` is a version of the package under test, and the rest are held."""
    command = command_line(["try", source, *(f"--on={spec}" for spec in specs)], options)
    return _conduct(report, _on(specs, options), control, source, command, pipeline.try_once)


def shell_on(
    report: Report | Spec,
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


def verify(
    report: Report | Spec, options: Options, fix: str | Path, control: Control, source: str = ""
) -> Outcome:
    """`fix` is a commit, branch or pull request, `installed[=PYTHON]`, or as a path, a clone with uncommitted work.

    It may also be one of `options.good`, which is then compared with an installed environment in `options.bad`.
    """
    command = command_line(["verify", source, f"--fix={fix}"], options)
    if isinstance(fix, str) and is_installed(fix):
        options = options.but(good=(fix,))
    elif not any(map(is_installed, options.bad)):
        options = options.but(good=tuple(each for each in options.good if each != fix))
    # A pull request's code is a stranger's, like that of an issue.
    is_foreign = isinstance(fix, str) and fix not in options.good and bool(pull_request_in(fix))
    return _conduct(
        report, options, control, source, command, partial(pipeline.verify, fix=fix), fetched=is_foreign
    )


def shrink(report: Report | Spec, options: Options, control: Control, source: str = "") -> Outcome:
    """The verdict's `shrunk` is the smallest script that was found within the budget."""
    _refuse_installed(options)
    command = command_line(["shrink", source], options)
    options = options.but(budget=options.budget or SHRINK_BUDGET)
    return _conduct(report, options, control, source, command, pipeline.shrink)


def _on(specs: Sequence[str], options: Options) -> Options:
    profiles = Profiles(options.profile)
    first, *others = sorted(
        specs, key=lambda spec: "==" in spec and not profiles[spec.split("==")[0]].companion
    )
    if others and any(map(is_installed, specs)):
        raise BadInput("An installed environment runs as it is, so no other version can be given with it.")
    name = first.rpartition("==")[0]
    if bare := [spec for spec in others if "==" not in spec]:
        raise BadInput(f"Only one version can be tried at a time: write {bare[0]} as NAME==VERSION.")
    held = parse_options({"with_": others}).with_
    return options.but(bad=(first,), good=(), with_=(*options.with_, *held), package=name or options.package)


def _refuse_installed(options: Options) -> None:
    if options.has_installed_end:
        raise BadInput(
            "An installed environment has no place among the releases: use it with try, shell or verify."
        )


def _for_installed(options: Options, control: Control, *, fetched: bool) -> Options:
    """An installed environment needs this machine's own libraries, so it runs outside any container."""
    if not control.local or options.ray:
        raise BadInput("An installed environment can only be used from the command line of its own machine.")
    if options.sandbox == "docker" or (fetched and options.sandbox != "none"):
        raise BadInput(
            "An installed environment runs outside a container: if you trust the repro, give --sandbox none."
        )
    if options.sandbox == "auto" and control.notify:
        control.notify("The environment is installed on this machine, so the repro runs as a local process.")
    return options.but(sandbox="none")


def _conduct(
    report: Report | Spec,
    options: Options,
    control: Control,
    source: str,
    command: str,
    stages: Stages,
    *,
    fetched: bool = False,
) -> Outcome:
    fetched = fetched or (isinstance(report, Report) and report.fetched)
    if options.has_installed_end:
        options = _for_installed(options, control, fetched=fetched)
    with ExitStack() as held:
        return Session(options, control, held, fetched=fetched).conduct(report, stages, source, command)
