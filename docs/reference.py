"""Write docs/reference.md from the code: python docs/reference.py

Commands and flags come from their help, the Action from action.yml, and keys from the docstrings of their fields.
"""

import ast
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, get_args, get_origin

import click
import yaml
from pydantic import BaseModel

from torchbisect import verdict
from torchbisect.cli import bisect
from torchbisect.cli.flags import CACHE, MACHINE, PROBING, SEARCH
from torchbisect.judge.judgement import ReasonCode
from torchbisect.profiles import GpuOnly, Profile
from torchbisect.profiles.build import BuildProfile, Era
from torchbisect.profiles.graft import GraftProfile
from torchbisect.render import notes
from torchbisect.report import read_text
from torchbisect.report.extraction import extract_json
from torchbisect.spec.model import KEYS, Spec
from torchbisect.suite import model as suite
from torchbisect_bot import keys
from torchbisect_bot.config import Config

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/reference.md"
SHARED = {flag: (value, text) for flag, value, text in (*SEARCH, *PROBING, *MACHINE, *CACHE)}


def names(items: Iterable[object]) -> str:
    return ", ".join(f"`{each}`" for each in items)


def paragraph(text: str) -> str:
    return textwrap.fill(text, 125, break_on_hyphens=False, break_long_words=False)


def entries(meanings: Mapping[str, str]) -> str:
    """A line for each name that has an explanation, and one for all the others."""
    lines = [f"- `{name}`: {text}" for name, text in meanings.items() if text]
    plain = [name for name, text in meanings.items() if not text]
    return "\n".join(lines + [f"- {names(plain)}"] * bool(plain))


def docstrings(model: type[BaseModel]) -> dict[str, str]:
    """Python does not keep the string that follows a field, so it is read from the source."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    return {
        field.target.id: " ".join(after.value.value.split())
        for field, after in itertools.pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def choices(annotation: object) -> Iterator[object]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    elif get_origin(annotation) is not dict:
        for each in get_args(annotation):
            yield from choices(each)


def fields(model: type[BaseModel], keys: Mapping[str, str] | None = None) -> str:
    """`keys` gives the field of each key, where only some of the fields are keys."""
    texts, meanings = docstrings(model), {}
    for key, name in (
        keys or {each.alias or name: name for name, each in model.model_fields.items()}
    ).items():
        values = names(choices(model.model_fields[name].annotation))
        meanings[key] = f"{values and values + '.'} {texts.get(name, '')}".strip()
    meanings |= {name: each.description or "" for name, each in model.model_computed_fields.items()}
    return entries(meanings)


def command(name: str, each: click.Command) -> Iterator[str]:
    options = {option.opts[0]: option for option in each.params if isinstance(option, click.Option)}
    formats = [flag for flag in ("--json", "--markdown") if options.pop(flag, None)]
    usage = each.collect_usage_pieces(click.Context(each))[1:]
    usage[1:1] = [f"{flag} {option.metavar}" for flag, option in options.items() if option.required]
    usage += [f"[{flag}]" for flag in formats]
    taken, left = ([flag for flag in SHARED if (flag in options) is wanted] for wanted in (True, False))
    if len(taken) < len(left):
        shared = f"Shared flags: {names(taken)}." if taken else ""
    else:
        shared = f"Shared flags: all but {names(left)}." if left else "Shared flags: all."
    yield f"### bisect {name}"
    yield f"`{' '.join(['bisect', name, *usage])}`"
    yield paragraph(" ".join(f"{each.help} {shared}".split()))
    yield entries(
        {
            f"{flag} {option.metavar or ''}".strip(): option.help or ""
            for flag, option in options.items()
            if flag not in SHARED
        }
    )


def configuration(section: BaseModel, indent: str = "") -> Iterator[str]:
    texts = docstrings(type(section))
    for name, field in type(section).model_fields.items():
        value, comment = getattr(section, name), f" # {texts[name]}" if name in texts else ""
        if isinstance(value, BaseModel):
            yield f"{indent}{field.alias}:{comment}"
            yield from configuration(value, indent + "  ")
        else:
            line = f"{indent}{field.alias}: {as_yaml(value)}".rstrip()
            *first, last = textwrap.wrap(line, 90, subsequent_indent=indent + "  ", break_on_hyphens=False)
            yield from (*first, last + comment)


def as_yaml(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(value)}]"
    if isinstance(value, float):  # Only durations are floats.
        units = (("h", 3600), ("m", 60), ("s", 1))
        return next(f"{value / seconds:g}{unit}" for unit, seconds in units if value % seconds == 0)
    return "" if value is None else str(value).lower()


def action(items: Mapping[str, Mapping[str, str]]) -> str:
    return entries(
        {
            name: each["description"] + (f" Default: `{each['default']}`." if "default" in each else "")
            for name, each in items.items()
        }
    )


def note_codes() -> Iterator[str]:
    """In the groups that the comments in their table mark off."""
    headings = re.findall(r'^    # (.*)\.\n    "([\w-]+)":', inspect.getsource(notes), re.MULTILINE)
    starts, groups, heading = {code: text for text, code in headings}, {}, ""
    for code in notes.TEMPLATES:
        heading = starts.get(code, heading)
        groups.setdefault(heading, []).append(code)
    for heading, codes in groups.items():
        yield paragraph(f"**{heading}:** {names(codes)}.")


def objects(*titled: tuple[str, type[BaseModel]]) -> Sequence[str]:
    return [part for title, model in titled for part in (f"### {title}", fields(model))]


def page() -> str:
    the_action = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
    parts = [
        "# Reference",
        "`python docs/reference.py` writes this page from the code. Every command exits 2 on bad input. Results go to\n"
        "standard output, and progress to standard error.",
        "## Commands",
        paragraph(" ".join((bisect.help or "").partition("\n\n")[2].split())),
        *(part for name, each in bisect.commands.items() for part in command(name, each)),
        "## Shared flags",
        "Those that end in `...` can be repeated.",
        entries({f"{flag} {value or ''}".strip(): text for flag, (value, text) in SHARED.items()}),
        paragraph(f"These are also keys of `/bisect`: {names(keys.KEYS)}."),
        "## Spec keys",
        "All keys of `[tool.bisect]` are optional. One with a flag's name means what the flag does, and gives way to it.",
        fields(Spec, KEYS),
        "## Configuration",
        "Every key of `.github/bisect.yml` is optional. These are the defaults:",
        "\n".join(["```yaml", *configuration(Config()), "```"]),
        "## Action inputs",
        action(the_action["inputs"]),
        "## Action outputs",
        action(the_action["outputs"]),
        "## Profiles",
        "Only `name` is required. In path patterns, `*` crosses folders.",
        fields(Profile),
        *objects(("gpu_only", GpuOnly), ("graft", GraftProfile), ("build", BuildProfile)),
        f"An era has {names(Era.model_fields)}.",
        "## JSON",
        "`run`, `try`, `verify` and `shrink` give a verdict. `sweep` gives a line for each report, with `source`, `title`,\n"
        "`state` and `verdict`.",
        *objects(
            ("A verdict", verdict.Verdict),
            ("A finding", verdict.Finding),
            ("A probe", verdict.ProbeRecord),
            ("A suite", suite.SuiteVerdict),
            ("A cause", suite.Cause),
        ),
        "### Smaller objects",
        entries(
            {
                key: names(model.model_fields)
                for key, model in {
                    "commits": verdict.Commit,
                    "changes": verdict.CodeChange,
                    "counts": verdict.Tally,
                    "tried": verdict.Mark,
                    "measured": verdict.Measured,
                    "versions": verdict.Readings,
                    "progress": verdict.Progress,
                    "download": verdict.Download,
                    "newer": suite.Newer,
                    "unexplained": suite.Unexplained,
                }.items()
            }
        ),
        "### An extraction",
        paragraph(f"`extract --json` gives {names(extract_json(read_text('')))}."),
        "## Codes",
        "Sentences may be reworded in any release, and codes stay.",
        paragraph(
            f"Of a probe or a version: {names(get_args(ReasonCode))}. A probe may also have `undecided` or `only-traced`, "
            "and one of `newest` may have `avoids-the-failure`."
        ),
        "The others are for `reason_code`, `stopped_code` and `note_codes`, and have their sentences in\n"
        "[`render/notes.py`](../bisect/torchbisect/render/notes.py). The bot adds `comments-unread` and `above-limit`.",
        *note_codes(),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
