"""The pull request that started the job, and the lock file that it changes."""

import os
from contextlib import ExitStack, suppress
from fnmatch import fnmatch
from pathlib import Path

from pydantic import Field, ValidationError

from torchbisect.core.errors import BadInput
from torchbisect.core.values import Value
from torchbisect.projects.checkout import changed_since, checkout_at, git_of
from torchbisect.projects.locks import read_lock
from torchbisect_bot.events import Ignored
from torchbisect_bot.settings import Settings

# Where a pull request changes several, the first is taken: the later ones are often exported from it.
LOCKS = (
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "pylock*.toml",
    "Pipfile.lock",
    "*requirements*.txt",
    "*constraints*.txt",
)
# These run with the repository's secrets and a token that can write, whoever's code is checked out.
_PRIVILEGED = ("pull_request_target", "workflow_run")


class _Repository(Value):
    full_name: str


class _End(Value):
    sha: str = Field(pattern=r"^[0-9a-f]{40,64}$")
    repo: _Repository | None = None


class PullRequest(Value):
    number: int
    base: _End
    head: _End

    @property
    def is_from_a_fork(self) -> bool:
        return not self.head.repo or self.head.repo != self.base.repo


class _Event(Value):
    pull_request: PullRequest


def read_pull_request(settings: Settings) -> PullRequest | None:
    if settings.event_name in _PRIVILEGED:
        raise BadInput(
            f"A suite does not run on {settings.event_name}, which would trust a fork's files: use pull_request."
        )
    if settings.event_name != "pull_request":
        return None
    try:
        return _Event.model_validate_json(settings.event_path.read_bytes()).pull_request
    except (OSError, ValidationError):
        raise BadInput(f"The file {settings.event_path} does not hold a pull request's event.") from None


def changed_locks(pull: PullRequest, project: Path, named: str | None, held: ExitStack) -> dict[str, Path]:
    """The options for the lock file as the base has it, and as the pull request does."""
    root = Path(os.path.abspath(project))
    base = _base_of(pull, root)
    changed = [each.relative_to(root) for each in changed_since(root, base) if each.is_file()]
    if named:
        found = [each for each in changed if root / each == Path(os.path.abspath(named))]
    else:
        changed.sort(key=lambda each: len(each.parts))
        found = [each for pattern in LOCKS for each in changed if fnmatch(f"/{each}", f"*/{pattern}")]
    earlier = held.enter_context(checkout_at(root, base)) if found else root
    for path in (each for each in found if (earlier / each).is_file()):
        # A requirements file with ranges alone is no lock.
        with suppress(*() if named else (BadInput,)):
            if read_lock(earlier / path).pins != read_lock(root / path).pins:
                return {"good_lock": earlier / path, "bad_lock": project / path}
    raise Ignored("The pull request changes no version in a lock file, so there is no upgrade to explain.")


def _base_of(pull: PullRequest, root: Path) -> str:
    """The event's own base may be older than the one into which GitHub has merged the pull request."""
    if not (found := git_of(root)):
        raise BadInput("The project is not checked out: add actions/checkout, with fetch-depth: 2.")
    git = found[0]
    is_merge = git.maybe("rev-parse", "--verify", "HEAD^2") == pull.head.sha
    if not (
        base := git.text("rev-parse", "HEAD^1")
        if is_merge
        else git.maybe("merge-base", "HEAD", pull.base.sha)
    ):
        raise BadInput("The checkout lacks the pull request's base: give actions/checkout fetch-depth: 2.")
    return base
