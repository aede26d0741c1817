"""In draft mode a verdict waits in its job's artifact, the one place that a later job can read it from."""

import io
import zipfile
import zlib

from torchbisect.core.errors import BadInput
from torchbisect.core.values import Value
from torchbisect.verdict import Verdict
from torchbisect_bot.hub import Gone, Hub
from torchbisect_bot.state import State

FILE = "draft.json"
LARGEST = 64 * 2**20


class Draft(Value):
    """It holds data and no Markdown, so that what is posted is escaped by the job that posts it."""

    issue: int
    run_url: str | None
    verdict: Verdict
    state: State


class _Origin(Value):
    id: int
    repository_id: int
    head_repository_id: int


class _Artifact(Value):
    id: int
    expired: bool = False
    size_in_bytes: int = 0
    workflow_run: _Origin | None = None


def find_draft(hub: Hub, issue: int, run: str) -> tuple[str, Draft]:
    """The draft of this run, and the run. With several, nobody may post another than the one that they have read."""
    name, by_run = f"bisect-draft-{issue}", dict[str, _Artifact]()
    for each in sorted(map(_Artifact.model_validate, hub.artifacts(name)), key=lambda each: each.id):
        # A pull request from a fork can upload an artifact of any name.
        if (origin := each.workflow_run) and origin.head_repository_id == origin.repository_id:
            by_run[str(origin.id)] = each
    if not run and len(by_run) > 1:
        commands = " or ".join(f"`/bisect post {each}`" for each in list(by_run)[-5:])
        raise BadInput(
            f"This issue has several drafts: give the run whose summary you have read, {commands}."
        )
    run = run or next(iter(by_run), "")
    if not (artifact := by_run.get(run)):
        raise BadInput(
            f"There is no such draft. Its job must have ended, and have uploaded its results as the artifact {name}."
        )
    expired = BadInput("The draft has expired: make a new one with `/bisect`.")
    if artifact.expired:
        raise expired
    try:
        draft = _unpacked(hub.artifact(artifact.id)) if artifact.size_in_bytes <= LARGEST else None
    except Gone:
        raise expired from None
    if not draft or draft.issue != issue:
        raise BadInput(f"The artifact of run {run} holds no draft for this issue: make one with `/bisect`.")
    return run, draft


def _unpacked(archive: bytes) -> Draft | None:
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as files, files.open(FILE) as file:
            return Draft.model_validate_json(file.read(LARGEST))
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError):
        return None
