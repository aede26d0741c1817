"""The `bisect` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from torchbisect import __version__
from torchbisect.cli.flags import CACHE, MACHINE, PROBING, SEARCH, flags
from torchbisect.errors import BisectError

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
as_markdown = click.option("--markdown", "as_markdown", is_flag=True, help="Print the result as Markdown.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="torchbisect")
def bisect() -> None:
    """From a bug report to the release and commit that caused or fixed it.

    SOURCE is a .py script, a saved report (any other file, or - for standard input), an issue's URL, or
    OWNER/REPO#N.
    """


@bisect.command(short_help="Find where a report's failure began or was fixed.")
@click.argument("source")
@flags(SEARCH, PROBING, MACHINE, CACHE)
@as_json
@as_markdown
def run(source: str, as_json: bool, as_markdown: bool, **values: Any) -> int:
    """Reproduce a report, and find where it broke and where it was fixed.

    Exits 0 on found or not-reproduced, 1 on no-repro or inconclusive, and 2 on bad input.
    """
    from torchbisect.cli.running import run_investigation

    return run_investigation(source, values, as_json=as_json, as_markdown=as_markdown)


@bisect.command("try", short_help="Run the repro once on given versions.")
@click.argument("source")
@click.argument("more", nargs=-1, metavar="[SPEC]...")
@click.option(
    "--on",
    multiple=True,
    required=True,
    metavar="SPEC",
    help="NAME==VERSION, a version, a commit, latest or nightly.",
)
@flags(PROBING, MACHINE, CACHE)
@as_json
@as_markdown
def try_(
    source: str, more: tuple[str, ...], on: tuple[str, ...], as_json: bool, as_markdown: bool, **values: Any
) -> int:
    """Run the repro once on given versions and show its output: the way to check a verdict."""
    from torchbisect.cli.running import run_investigation

    return run_investigation(source, values, as_json=as_json, as_markdown=as_markdown, on=(*on, *more))


@bisect.command()
@click.argument("source")
@click.option("--profile", multiple=True, metavar="FILE", help="A package profile of your own.")
@as_json
def extract(source: str, as_json: bool, **values: Any) -> int:
    """Show what is read from a report. Runs nothing."""
    from torchbisect.cli.reading import show_extraction

    return show_extraction(source, values, as_json=as_json)


@bisect.command(short_help="Check this machine, and run a small probe.")
@flags(MACHINE, CACHE)
def doctor(**values: Any) -> int:
    """Check the engine, GPU, disk, indexes and git, run a small probe, and say how to mend what fails."""
    from torchbisect.cli.upkeep import show_checks

    return show_checks(values)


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
        from torchbisect.render import plain

        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        click.echo(f"bisect: {' '.join(plain(message).split())}", err=True)
        return 2
    except click.Abort:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
