"""`bisect init`: a workflow and the bot's configuration, for the repository that it is run in."""

import re
from pathlib import Path

import click
from packaging.utils import is_normalized_name

from torchbisect.cli.init_source import Action, given_action, installed_action
from torchbisect.core.errors import BadInput, Fault
from torchbisect.profiles import Profiles
from torchbisect.projects.declared import read_declared

TEMPLATES = Path(__file__).parent.parent / "templates"
CONFIGURATION = ".github/bisect.yml"
# These answer the same events, so they share one file's name and a repository cannot get two.
BOTS = ("bisect", "bisect-gpu", "draft")
STAND_IN = "OWNER/torchbisect@main"
# By the project's lock file: how a runner installs it, and how the tests start. The template has the first.
TEST_SETUPS = {
    "uv.lock": ("pipx install uv", "uv run --locked pytest"),
    "poetry.lock": ("pipx install poetry && poetry install", "poetry run pytest"),
    "pdm.lock": ("pipx install pdm && pdm sync", "pdm run pytest"),
    "pylock.toml": (
        "pipx install uv && uv venv && uv pip install -r pylock.toml && uv pip install pytest",
        "uv run --no-project pytest",
    ),
    "requirements.txt": (
        "pipx install uv && uv venv && uv pip install -r requirements.txt pytest",
        "uv run --no-project pytest",
    ),
}


def set_up(name: str, given: str | None, *, only_print: bool) -> int:
    names = sorted(path.stem for path in TEMPLATES.glob("workflows/*.yml"))
    if name not in names:
        raise BadInput(f"There is no workflow {name!r}; there are {', '.join(names)}.")
    root = _root()
    action = installed_action(root) if given is None else given_action(given)
    package = _own_package(root) if name in BOTS else None
    workflow = _workflow(name, action, package)
    if name == "upgrades":
        workflow = _for_its_lock(workflow, root)
    if only_print:
        click.echo(workflow, nl=False)
        return 0
    path = f".github/workflows/{'bisect' if name in BOTS else name}.yml"
    if not _write(root, path, workflow):
        click.echo("Nothing was written. Add --print to see the new workflow, or remove that file to get it.")
        return 1
    if name in BOTS and not _write(root, CONFIGURATION, _configuration(package, draft=name == "draft")):
        if package:
            click.echo(f"For {package} to be searched, `packages` in that file must list it.")
        if name == "draft":
            click.echo("Unless that file has `draft: true`, the bot posts its verdicts by itself.")
    click.echo(f"The workflow runs {action}.")
    if not action.is_fixed:
        click.echo(
            f"Whoever can move {action.ref} decides what gets the job's token: a commit's hash is safer."
        )
    click.echo(
        "Commit this to the default branch, then comment `/bisect help` on any issue."
        if name in BOTS
        else "Check that its commands suit your project, and commit it to the default branch."
    )
    return 0


def _root() -> Path:
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / ".git").exists():
            return folder
    raise BadInput(f"Run this in a checkout of your repository: {Path.cwd()} is not in one.")


def _own_package(root: Path) -> str | None:
    """What the repository publishes, unless a shipped profile covers that already."""
    name = read_declared(root).name
    return name if is_normalized_name(name) and name not in Profiles().known else None


def _workflow(name: str, action: Action, package: str | None) -> str:
    text = (TEMPLATES / f"workflows/{name}.yml").read_text(encoding="utf-8")
    text = re.sub(r"^# .*`bisect init.*\n", "", text, flags=re.MULTILINE)
    if package:
        # With no profile, only this tells the bot where the package's commits are.
        repos = f"repos: {package}=${{{{ github.server_url }}}}/${{{{ github.repository }}}}"
        step = rf"^( +)uses: {STAND_IN}.*\n(?:\1with:\n)?"
        text = re.sub(step, rf"\1uses: {STAND_IN}\n\1with:\n\1  {repos}\n", text, flags=re.MULTILINE)
    return re.sub(rf"{STAND_IN}(?: #.*)?", str(action), text)


def _for_its_lock(workflow: str, root: Path) -> str:
    if not (lock := next((each for each in TEST_SETUPS if (root / each).is_file()), None)):
        return workflow
    for old, new in zip(TEST_SETUPS["uv.lock"], TEST_SETUPS[lock], strict=True):
        workflow = workflow.replace(old, new)
    return workflow


def _configuration(package: str | None, *, draft: bool) -> str:
    text = (TEMPLATES / "bisect.yml").read_text(encoding="utf-8")
    if draft:
        text += "\n# A verdict is posted only when a maintainer comments /bisect post.\ndraft: true\n"
    return text.replace("packages: [", f'packages: ["{package}", ') if package else text


def _write(root: Path, name: str, text: str) -> bool:
    """Whether the file now holds `text`. One that exists is never changed."""
    path = root / name
    try:
        # GitHub runs workflows with either ending.
        for found in (path, path.with_suffix(".yaml")) if name != CONFIGURATION else (path,):
            if found.is_symlink() or found.exists():
                same = found.is_file() and found.read_text("utf-8-sig", "replace") == text
                click.echo(f"Kept {found.relative_to(root)}, which {'is the same' if same else 'differs'}.")
                return same
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Fault(f"{name} cannot be written: {error.strerror}.") from None
    click.echo(f"Wrote {name}.")
    return True
