"""`bisect extract`."""

import json
import shlex
import sys
import textwrap
from pathlib import Path
from typing import Any

import click

from torchbisect.cli.flags import given
from torchbisect.core.errors import BadInput
from torchbisect.core.masking import hiding, mask, masked, secrets_set_by
from torchbisect.options import Options, parse_options, with_environment
from torchbisect.profiles import Profiles
from torchbisect.report import Report, extract_json, read_source


def show_extraction(source: str, values: dict[str, Any], *, as_spec: bool, as_json: bool) -> int:
    if as_spec and as_json:
        raise BadInput("--spec and --json cannot be used together.")
    report, options = read_source_and_flags(source, values, network=as_spec)
    if as_spec or (report.spec and not as_json):
        return _show_spec(report, options, options.script or Path(source))
    with hiding(secrets_set_by(each.variables for each in report.repros)):
        report = masked(report)
    facts = extract_json(report)
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return 0
    from torchbisect.render import plain

    facts["command"] = shlex.join(report.repros[0].command) if report.repros else None
    facts["actual"] = [each.text for each in report.symptom.actual]
    facts["expected"] = [each.text for each in report.symptom.expected]
    for key, value in facts.items():
        if key not in ("schema", "script", "alternatives") and (text := _in_words(value)):
            click.echo(plain(f"{key.replace('_', ' ') + ':':<12} {' '.join(text.split())}"))
    for number, repro in enumerate(report.repros, 1):
        click.echo(f"\nscript {number} of {len(report.repros)}:" if len(report.repros) > 1 else "\nscript:")
        click.echo(plain(textwrap.indent(repro.script.rstrip(), "    ")))
    return 0


def _show_spec(report: Report, options: Options, file: Path) -> int:
    from torchbisect.render import plain
    from torchbisect.spec import propose, stated, write_spec
    from torchbisect.spec.proposals import secrets_in

    profiles = Profiles(options.profile)
    specs = propose(report, options, profiles, file.parent)
    with hiding(secrets_in(specs)):
        if not specs[0].is_runnable:
            missing = mask(" and ".join(report.missing)) or "a script"
            click.echo(
                plain(f"bisect: There is nothing to run, so there is no spec. Missing: {missing}."), err=True
            )
            return 1
        text = mask(write_spec(stated(specs[0], profiles)))
    click.echo(plain(text) if sys.stdout.isatty() else text, nl=False)
    return 0


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {text}" for key, each in value.items() if (text := _in_words(each)))
    if isinstance(value, list | tuple):
        return "; ".join(map(_in_words, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


def read_source_and_flags(
    source: str, values: dict[str, Any], *, network: bool = True
) -> tuple[Report, Options]:
    options = parse_options(given(values))
    if source:
        upstream = not with_environment(options).no_upstream
        return read_source(source, Profiles(options.profile), upstream=upstream, network=network), options
    if not (options.project and options.cmd):
        raise BadInput("Missing argument 'SOURCE': give a script or a report, or else --project and --cmd.")
    return Report(), options
