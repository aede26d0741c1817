"""The `bisect` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import os
import re
import sys
from collections.abc import Sequence
from typing import Any, TextIO

import click

from torchbisect import __version__
from torchbisect.cli.flags import CACHE, MACHINE, PROBING, SEARCH, flags, given, only, without
from torchbisect.core.errors import BisectError

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
as_markdown = click.option("--markdown", "as_markdown", is_flag=True, help="Print the result as Markdown.")
source_argument = click.argument("source", default="")
more_specs = click.argument("more", nargs=-1, metavar="[VERSION]...")
on_option = click.option(
    "--on",
    multiple=True,
    required=True,
    metavar="VERSION",
    help="NAME==VERSION, a version, a commit, latest, nightly, or installed[=PYTHON] for an environment that exists.",
)
VERSIONS = only(SEARCH, "--good", "--bad", "--runs")
# These belong to one report.
OWN_FLAGS = (
    "--script",
    "--cmd",
    "--test",
    "--match",
    "--metric",
    "--before",
    "--before-on",
    "--good-lock",
    "--bad-lock",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="torchbisect")
def bisect() -> None:
    """From a bug report to the release and commit that caused or fixed it.

    SOURCE is a .py script or spec, a saved report (any other file, or - for standard input), an issue's URL, or
    OWNER/REPO#N. With --project and --cmd it can be left out.
    """


@bisect.command(short_help="Find where a report's failure began or was fixed.")
@source_argument
@flags(SEARCH, PROBING, MACHINE, CACHE)
@click.option(
    "--plot",
    type=click.File("w", encoding="utf-8", lazy=True),
    metavar="FILE.svg",
    help="For a slowdown or a metric, also write a picture of the runs by version.",
)
@as_json
@as_markdown
def run(source: str, plot: TextIO | None, as_json: bool, as_markdown: bool, **values: Any) -> int:
    """Reproduce a report, and find where it broke and where it was fixed.

    Exits 0 on found or not-reproduced, 1 on no-repro or inconclusive, and 2 on bad input.
    """
    from torchbisect.cli.running import run_investigation

    return run_investigation(source, values, as_json=as_json, as_markdown=as_markdown, plot=plot)


@bisect.command("try", short_help="Run the repro once on given versions.")
@source_argument
@more_specs
@on_option
@flags(PROBING, MACHINE, CACHE)
@as_json
@as_markdown
def try_(
    source: str, more: tuple[str, ...], on: tuple[str, ...], as_json: bool, as_markdown: bool, **values: Any
) -> int:
    """Run the repro once on given versions and show its output: the way to check a verdict."""
    from torchbisect.cli.running import run_investigation

    source, specs = _apart(source, on, more)
    return run_investigation(source, values, as_json=as_json, as_markdown=as_markdown, on=specs)


@bisect.command(short_help="Say whether a change fixes the repro.")
@source_argument
@click.option(
    "--fix",
    metavar="REF",
    help="A pull request, branch or commit, a clone's path for its uncommitted work, "
    "the path of --project for a workaround there, or installed[=PYTHON].",
)
@flags(VERSIONS, without(PROBING, "--good-lock", "--bad-lock"), MACHINE, CACHE)
@as_json
@as_markdown
def verify(source: str, fix: str | None, as_json: bool, as_markdown: bool, **values: Any) -> int:
    """Say whether the repro fails without a change and passes with it.

    --bad and --good also take installed[=PYTHON]. With that at either end, --good can stand for --fix.
    Exits 0 if it does, 1 if it does not or that could not be told, and 2 on bad input.
    """
    from torchbisect.cli.running import run_investigation

    if fix is None and any(each.startswith("installed") for each in (*values["good"], *values["bad"])):
        fix = next(iter(values["good"]), None)
    if not fix or not fix.strip():
        raise click.UsageError(
            "--fix needs a pull request, branch, commit or path. In a shell, quote '#123'."
        )
    return run_investigation(source, values, as_json=as_json, as_markdown=as_markdown, fix=fix.strip())


@bisect.command(short_help="Print the smallest script with the same failure.")
@click.argument("source")
@flags(VERSIONS, PROBING, MACHINE, CACHE)
@as_json
def shrink(source: str, as_json: bool, **values: Any) -> int:
    """Print the smallest script that fails in the same way, and still passes on a good version if one is known.

    When the budget is spent, which is 10m unless given, it prints the best so far.
    """
    from torchbisect.cli.running import run_shrink

    return run_shrink(source, values, as_json=as_json)


@bisect.command(short_help="Open a shell where the repro runs.")
@source_argument
@more_specs
@on_option
@flags(PROBING, MACHINE, CACHE)
def shell(source: str, more: tuple[str, ...], on: tuple[str, ...], **values: Any) -> int:
    """Run the repro once on given versions, then open a shell in that environment and container."""
    from torchbisect.cli.running import run_shell

    source, specs = _apart(source, on, more)
    return run_shell(source, values, specs)


@bisect.command(short_help="Find which of many reports still fail.")
@click.argument("place", metavar="FOLDER|OWNER/REPO")
@click.option(
    "--label", "labels", multiple=True, metavar="NAME", help="Only open issues with this label. Repeatable."
)
@click.option("--each", metavar="T", help="The limit for one report's runs together. Default: 10m.")
@click.option(
    "--comment",
    "comments",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Comment on at most N newly fixed issues.",
)
@flags(only(SEARCH, "--until", "--runs", "--jobs", "--ray"), without(PROBING, *OWN_FLAGS), MACHINE, CACHE)
@as_json
@as_markdown
def sweep(
    place: str,
    labels: tuple[str, ...],
    each: str | None,
    comments: int,
    as_json: bool,
    as_markdown: bool,
    **values: Any,
) -> int:
    """Say of each report whether it still fails on the newest build, and if it was fixed, where.

    Exits 0 when all are done, and 1 if some were cut short. The same command resumes.
    """
    from torchbisect.cli.sweeping import run_sweep

    return run_sweep(
        place, values, labels=labels, each=each, comments=comments, as_json=as_json, as_markdown=as_markdown
    )


@bisect.command(short_help="Find the few causes of a test suite's failures.")
@click.option(
    "--reports",
    default="bisect-reports",
    metavar="DIR",
    help="Where each cause's report and spec are written. Default: bisect-reports.",
)
@flags(
    without(SEARCH, "--model", "--model-url"),
    without(PROBING, "--script", "--test", "--match", "--metric", "--before", "--before-on"),
    MACHINE,
    CACHE,
)
@as_json
@as_markdown
def suite(reports: str, as_json: bool, as_markdown: bool, **values: Any) -> int:
    """Run a checkout's pytest suite on both sides of an upgrade, and group what it breaks by cause.

    Give --project and --cmd, with --good and --bad or with two lock files. --timeout is the limit for one test.
    Exits 0 when every broken test has a cause, 1 if some have none, and 2 on bad input. The same command resumes.
    """
    from torchbisect.cli.suite import run_suite

    return run_suite(values, reports=reports, as_json=as_json, as_markdown=as_markdown)


def _apart(source: str, on: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """With a checkout there may be no SOURCE, and then the first argument is one more version."""
    is_spec = "==" in source and not os.path.exists(source)
    return ("", (*on, source, *more)) if is_spec else (source, (*on, *more))


@bisect.command(short_help="Show what is read from a report, or its spec.")
@source_argument
@click.option(
    "--spec",
    "as_spec",
    is_flag=True,
    help="Print the spec that `run` would start from, under the same flags.",
)
@flags(SEARCH, PROBING, MACHINE, CACHE)
@as_json
def extract(source: str, as_spec: bool, as_json: bool, **values: Any) -> int:
    """Show what is read from a report. Runs nothing.

    The flags of `run` count only with --spec, apart from --profile.
    """
    from torchbisect.cli.reading import show_extraction

    return show_extraction(source, values, as_spec=as_spec, as_json=as_json)


@bisect.command(short_help="Write the workflow and configuration for this repository.")
@click.argument("workflow", default="bisect")
@click.option(
    "--action",
    metavar="OWNER/REPO@REF",
    help="Where GitHub gets torchbisect. Default: the repository and commit that it was installed from.",
)
@click.option("--print", "only_print", is_flag=True, help="Print the workflow, and write nothing.")
def init(workflow: str, action: str | None, only_print: bool) -> int:
    """Write a workflow and the bot's configuration into the repository that this is run in.

    WORKFLOW is bisect, which answers issues, or another shipped one, such as bisect-gpu, newest-torch or sweep.
    No file is overwritten: it exits 1 if the workflow exists and differs.
    """
    from torchbisect.cli.init import set_up

    return set_up(workflow, action, only_print=only_print)


@bisect.command(short_help="Check this machine, and run a small probe.")
@click.option(
    "--full",
    is_flag=True,
    help="Also bisect a known regression of torch, try the GPU, and print a table for a bug report.",
)
@click.option(
    "--on",
    metavar="installed[=PYTHON]",
    help="Only the GPU part of --full, in an environment that exists, with no Docker or network.",
)
@flags(only(PROBING, "--repo"), MACHINE, CACHE)
def doctor(full: bool, on: str | None, **values: Any) -> int:
    """Check the engine, GPU, disk, indexes and git, run a small probe, and say how to mend what fails.

    --full downloads releases of torch and clones its history into the cache. It writes nothing to GitHub.
    """
    from torchbisect.cli.doctor import show_checks
    from torchbisect.cli.selfcheck_table import show_self_check
    from torchbisect.options import parse_options, with_environment

    options = with_environment(parse_options(given(values)))
    return show_self_check(options, on) if full or on is not None else show_checks(options)


@bisect.command()
@flags(CACHE)
@click.option("--clear", is_flag=True, help="Remove all that is not in use. Journals stay.")
@as_json
def cache(clear: bool, as_json: bool, **values: Any) -> int:
    """Show what the cache holds, or clear it."""
    from torchbisect.cli.upkeep import show_cache

    return show_cache(values, clear=clear, as_json=as_json)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        code = bisect.main(arguments, prog_name="bisect", standalone_mode=False)
        sys.stdout.flush()
        return int(code or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except (click.ClickException, BisectError) as error:
        from torchbisect.core.masking import Secrets, hiding, mask
        from torchbisect.render import plain

        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        # A variable that lacks its own --env is taken for an argument, and is quoted as one.
        words = (word.removeprefix("--env=") for word in (sys.argv[1:] if arguments is None else arguments))
        with hiding(Secrets(word for word in words if re.match(r"[A-Z_][A-Z\d_]*=", word))):
            click.echo(f"bisect: {' '.join(plain(mask(message)).split())}", err=True)
        return 2
    except click.Abort:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
