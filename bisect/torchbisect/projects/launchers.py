"""`uv run` and `poetry run` in a command. The environment exists already, so they only start what follows them."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from torchbisect.core.probe import PROGRAMS

LAUNCHERS = ("uv", "poetry", "pdm")
# Their options that take a value.
_VALUED = (
    *(
        "--extra",
        "--no-extra",
        "--group",
        "--no-group",
        "--only-group",
        "--package",
        "--project",
        "--directory",
    ),
    *("--with", "-w", "--with-editable", "--with-requirements", "--env-file", "--python", "-p", "-C", "-P"),
    *("--index", "--default-index", "--index-url", "-i", "--extra-index-url", "--find-links", "-f"),
    *(
        "--index-strategy",
        "--resolution",
        "--prerelease",
        "--exclude-newer",
        "--link-mode",
        "--upgrade-package",
    ),
    *(
        "--reinstall-package",
        "--refresh-package",
        "--cache-dir",
        "--config-file",
        "--color",
        "--torch-backend",
    ),
)
_STAND_IN = f"""\
#!/bin/sh
verb=
while [ $# -gt 0 ]; do
    case $1 in
        --directory) cd "$2" || exit; shift ;;
        --directory=*) cd "${{1#*=}}" || exit ;;
        --env-file) set -a; . "$(realpath "$2")"; set +a; shift ;;
        --env-file=*) set -a; . "$(realpath "${{1#*=}}")"; set +a ;;
        -m | --module) shift; exec python -m "$@" ;;
        {" | ".join(_VALUED)}) shift ;;
        -*) ;;
        *) [ -n "$verb" ] && break; verb=$1 ;;
    esac
    shift
done
case $verb in
    run) case $1 in *.py) exec python "$@" ;; *) exec "$@" ;; esac ;;
    sync | install | lock) ;;
    *) echo "${{0##*/}} $verb: command not found, as only run is stood in for" >&2; exit 127 ;;
esac
"""


@dataclass
class Launch:
    """What the launcher would have installed besides the project's usual dependencies."""

    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    """Either list may hold `*`, for all."""
    requirements: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)


def read_launch(line: str) -> Launch:
    launch, words = Launch(), list[str]()
    with suppress(ValueError):
        words = shlex.split(line)
    places = {"--extra": launch.extras, "--group": launch.groups, "--only-group": launch.groups}
    places |= {"--with": launch.requirements, "-w": launch.requirements, "--with-requirements": launch.files}
    for start in (at for at, word in enumerate(words) if word == "uv"):
        rest = iter(words[start + 1 :])
        for word in rest:
            if not word.startswith("-") and word not in ("run", "sync"):
                break
            option, _, value = word.partition("=")
            value = value or (next(rest, "") if option in _VALUED else "")
            if option in ("--all-extras", "--all-groups"):
                places[option.replace("all-", "").removesuffix("s")].append("*")
            elif option in places:
                # A comma also parts the bounds of one requirement, and its extras.
                places[option] += re.split(r",\s*(?=[A-Za-z])(?![^\[]*\])", value)
    return launch


def stand_ins(line: str, root: Path) -> dict[str, str]:
    """For the launchers that the command names, and for the one that a Makefile of this project would call."""
    used = (name for name in LAUNCHERS if re.search(rf"\b{name} ", line) or (root / f"{name}.lock").is_file())
    return {f"{PROGRAMS}/{name}": _STAND_IN for name in used}
