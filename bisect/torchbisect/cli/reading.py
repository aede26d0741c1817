"""`bisect extract`."""

import json
import shlex
import textwrap
from typing import Any

import click

from torchbisect.cli.flags import given
from torchbisect.core.masking import hiding, masked, secrets_set_by
from torchbisect.options import parse_options, with_environment
from torchbisect.profiles import Profiles
from torchbisect.report import extract_json, read_source


def show_extraction(source: str, values: dict[str, Any], *, as_json: bool) -> int:
    options = with_environment(parse_options(given(values)))
    report = read_source(source, Profiles(options.profile), upstream=not options.no_upstream, network=False)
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


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {text}" for key, each in value.items() if (text := _in_words(each)))
    if isinstance(value, list | tuple):
        return "; ".join(map(_in_words, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)
