"""Repros that come from a flag and not from the report: a command line, or one of the package's tests."""

import shlex
from pathlib import Path

from packaging.utils import canonicalize_name

from torchbisect.errors import BadInput, Unavailable
from torchbisect.investigation.locate import locate
from torchbisect.investigation.setup import Lead, Setup
from torchbisect.report import read_script
from torchbisect.report.model import Repro


def lead_for_command(setup: Setup, line: str) -> Lead:
    """It gets the packages that the line, the files it names and the report's script import."""
    base = setup.report.repros[0] if setup.report.repros else Repro(script="")
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise BadInput(f"--cmd is not a command line: {str(error).lower()}.") from None
    scripts = [text for name, text in setup.files.items() if name.endswith(".py")]
    scripts += [word for word in words if "import " in word]
    packages = [
        *base.packages,
        *_imported(setup, scripts, setup.files),
        *(["pytest"] if "pytest" in words else []),
    ]
    return setup.lead(base.but(command=("sh", "-c", line), packages=tuple(dict.fromkeys(packages))))


def lead_for_test(setup: Setup, test_id: str) -> Lead:
    """The test is taken from the history at the reported version, and stays the same in every probe."""
    workshop, bare = setup.workshop, setup.lead(Repro(script=""))
    package = bare.subject.package
    point = locate(bare.case, bare.track, bare.subject.bad[0].text if bare.subject.bad else "latest")
    try:
        history = workshop.histories.open(package)
        placement = None if point.commit else workshop.store.place(package, point.choices[-1])
    except Unavailable as error:
        raise BadInput(f"--test needs the history of {package}. {error}") from None
    if not (commit := point.commit or (placement and placement.commit)):
        raise BadInput(f"--test needs the commit of {point.name}, and the history does not reach it.")
    files = history.tests(commit, test_id)
    imported = _imported(setup, [files.get(test_id.partition("::")[0], "")], files)
    packages = (package, "pytest", *workshop.profiles[package].test_needs, *imported)
    command = ("python", "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", test_id)
    setup.notebook.note(f"The test is {test_id} as it stood at {commit[:7]}.")
    return setup.lead(Repro(script="", command=command, packages=tuple(dict.fromkeys(packages))), files)


def _imported(setup: Setup, scripts: list[str], beside: dict[str, str]) -> list[str]:
    """The packages that `scripts` need, less the modules that lie `beside` them."""
    local = {canonicalize_name(part) for path in beside for part in Path(path).with_suffix("").parts}
    needed = (name for script in scripts for name in read_script(script, setup.workshop.profiles).packages)
    return [name for name in needed if name not in local]
