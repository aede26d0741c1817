"""The flags and their help. Their values are checked by `Options`, which the bot shares."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Callback = TypeVar("Callback", bound=Callable[..., Any])
# (flag, its value's name or None for a switch, help). A name that ends in "..." can be repeated.
Flags = tuple[tuple[str, str | None, str], ...]

SEARCH: Flags = (
    (
        "--good",
        "V...",
        "A release, nightly, date or commit that works, or latest. NAME==V picks the package.",
    ),
    ("--bad", "V...", "One that fails, in place of the report's."),
    ("--until", "STAGE", "Stop after releases, nightlies or commits (the default)."),
    ("--only-range", None, "Leave out the newest build, and look only toward --good."),
    ("--runs", "N", "Runs on each side of an answer at least, and tries at reproducing."),
    ("--jobs", "N", "Probes to run at once. Default: what the cores, memory and disk allow."),
    ("--ray", "ADDRESS", "Run probes and builds on this Ray cluster."),
    ("--model", "NAME", "A language model to ask if the report does not reproduce as it was read."),
    (
        "--model-url",
        "URL",
        "Its endpoint, for OpenAI's chat protocol. The key is read from BISECT_MODEL_KEY.",
    ),
)
PROBING: Flags = (
    ("--package", "NAME", "What to bisect. Default: worked out from the repro."),
    ("--with", "REQUIREMENT...", "Hold or add a package, as in numpy==1.26.4."),
    ("--repo", "NAME=WHERE...", "A clone's path or URL, in place of the profile's. It is never modified."),
    (
        "--compile",
        "none|files|all",
        "What may be compiled: files is single C++ files, but no build. Default: all.",
    ),
    ("--no-build", None, "The same as --compile none."),
    ("--fresh", None, "Run every probe anew, and replay nothing from the journal."),
    ("--full-install", None, "Install the NVIDIA libraries and Triton for CPU runs too."),
    ("--python", "X.Y", "The Python to hold. Default: the reporter's."),
    ("--device", "cpu|cuda", "Default: what the repro needs."),
    ("--cuda", "VARIANT", "The CUDA build, such as cu126. Default: the reporter's."),
    ("--env", "NAME=VALUE...", "A variable for the repro. All but plain settings are shown as ***."),
    ("--script", "FILE", "The repro, in place of what was read."),
    ("--cmd", "LINE", "A command line as the repro. Files that it names are copied in."),
    ("--project", "DIR", "A checkout. The repro runs in a copy of it, with its declared dependencies."),
    ("--good-lock", "FILE", "A lock file that works: requirements, uv.lock, pylock.toml or poetry.lock."),
    ("--bad-lock", "FILE", "One that fails. The packages that differ between the two are searched."),
    ("--data", "PATH...", "A file or folder that the repro reads."),
    (
        "--download-host",
        "HOST...",
        "Where weights may come from, or none. Default: PyTorch and Hugging Face.",
    ),
    ("--test", "ID", "A test of the package's own as the repro: path/test_x.py::name."),
    ("--match", "REGEX", "Output that counts as the failure."),
    ("--metric", "REGEX", "A printed number to compare, for a slowdown or memory growth."),
    ("--before", "FILE", "A script to run first in the same folder, on the versions of --before-on."),
    ("--before-on", "REQUIREMENT...", "The fixed versions for --before."),
    ("--timeout", "T", "The limit for one run, such as 90s. Default: 10m, or 1m for a reported hang."),
    ("--budget", "T", "The limit for everything, such as 30m. The same command resumes."),
    ("--memory", "SIZE", "The memory limit for one run, such as 8G."),
    ("--allow-package", "GLOB...", "Let a report bring in only the packages that match."),
    ("--profile", "FILE...", "A package profile of your own."),
)
MACHINE: Flags = (
    ("--index-url", "URL", "The general package index. Default: your pip or uv setting."),
    ("--release-index-url", "URL", "In place of the profile's own index of releases."),
    ("--nightly-index-url", "URL", "In place of the profile's own index of nightlies."),
    ("--no-upstream", None, "Contact no profile's index or repository, and pull no image."),
    ("--sandbox", "auto|docker|none", "Where the repro runs. Default: auto."),
    ("--base-image", "IMAGE", "What the images are built on."),
)
CACHE: Flags = (
    ("--cache-dir", "DIR", "Where wheels, clones, builds and journals are kept."),
    ("--cache-size", "SIZE", "The cache's cap. Default: 80% of the disk's room, at most 40G."),
)


def only(group: Flags, *names: str) -> Flags:
    return tuple(each for each in group if each[0] in names)


def without(group: Flags, *names: str) -> Flags:
    return tuple(each for each in group if each[0] not in names)


def flags(*groups: Flags) -> Callable[[Callback], Callback]:
    def decorate(command: Callback) -> Callback:
        for flag, value, text in reversed([each for group in groups for each in group]):
            field = "with_" if flag == "--with" else flag[2:].replace("-", "_")
            repeats = bool(value and value.endswith("..."))
            help_text = f"{text} Repeatable." if repeats else text
            metavar = value and value.removesuffix("...")
            option = click.option(
                flag, field, is_flag=value is None, multiple=repeats, metavar=metavar, help=help_text
            )
            command = option(command)
        return command

    return decorate


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, (), False)}
