"""What the job's environment says: GitHub's own variables, and the Action's inputs as `BISECT_BOT_*`."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, TypeAdapter, ValidationError

from torchbisect.core.errors import BadInput
from torchbisect.core.values import Value
from torchbisect.options import Duration, parse_options
from torchbisect.spec.language_model import KEY_VARIABLE

# A hosted runner has 14 GB of disk, and the run image and the tool itself need some.
_ENGINE_INPUTS = (
    "sandbox",
    "base_image",
    "cache_dir",
    "cache_size",
    "index_url",
    "release_index_url",
    "nightly_index_url",
    "memory",
    "model",
    "model_url",
)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s@\"']+(?=@)")


class Settings(Value):
    token: str = Field(repr=False)
    api_url: str
    repository: str
    event_name: str
    event_path: Path
    run_id: str
    run_url: str | None
    workspace: Path | None
    """Set only where no earlier job can have left files in it."""
    output_file: Path | None
    summary_file: Path | None
    results_dir: Path
    config: str
    login: str | None
    issue: str
    arguments: str
    test: dict[str, Any]
    """The options that give a project's own test to bisect, in place of an issue."""
    suite: bool = False
    hand_over: bool
    time_limit: float
    engine: dict[str, Any]
    """The options that name paths, addresses or the sandbox, which only the workflow may set."""
    secrets: tuple[str, ...] = Field(repr=False)

    def scrub(self, text: str) -> str:
        """The runner masks secrets in the log, but not in a comment or an artifact."""
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text


def read_settings(environ: Mapping[str, str]) -> Settings:
    def required(name: str) -> str:
        if not environ.get(name):
            raise BadInput(f"{name} is not set: bisect-bot runs in a GitHub Actions job (see docs/bot.md).")
        return environ[name]

    def given(name: str) -> str:
        return environ.get(f"BISECT_BOT_{name.upper()}", "").strip()

    def path(name: str) -> Path | None:
        return Path(environ[name]) if environ.get(name) else None

    event_name, repository = required("GITHUB_EVENT_NAME"), required("GITHUB_REPOSITORY")
    engine: dict[str, Any] = {"sandbox": "docker"}
    hosted = environ.get("RUNNER_ENVIRONMENT") == "github-hosted"
    engine |= {name: given(name) for name in _ENGINE_INPUTS if given(name)}
    for option, name in (("repo", "repos"), ("profile", "profiles")):
        engine[option] = [line.strip() for line in given(name).splitlines() if line.strip()]
    try:
        checked = parse_options(engine)
    except BadInput as problem:
        raise BadInput(f"The input {_CREDENTIALS.sub('***', str(problem)).removeprefix('--')}") from None
    if checked.sandbox == "auto":
        raise BadInput("The input sandbox must be docker or none: the bot never falls back by itself.")
    for name in ("hand_over", "suite"):
        if given(name).lower() not in ("", "true", "false"):
            raise BadInput(f"The input {name.replace('_', '-')} must be true or false.")
    try:
        time_limit = TypeAdapter(Duration).validate_python(given("time_limit") or "5h45m")
    except ValidationError:
        raise BadInput("The input time-limit must be a time such as 50m or 5h45m.") from None

    token, run_id = required("GITHUB_TOKEN"), environ.get("GITHUB_RUN_ID", "")
    server = (environ.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")
    addresses = [value for name, value in environ.items() if re.search("^BISECT_|INDEX", name)]
    credentials = [found for address in addresses for found in _CREDENTIALS.findall(address)]
    scratch = path("RUNNER_TEMP") or Path(tempfile.gettempdir())
    return Settings(
        token=token,
        api_url=(environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/"),
        repository=repository,
        event_name=event_name,
        event_path=Path(required("GITHUB_EVENT_PATH")),
        run_id=run_id,
        run_url=f"{server}/{repository}/actions/runs/{run_id}" if run_id.isdigit() else None,
        workspace=path("GITHUB_WORKSPACE") if hosted else None,
        output_file=path("GITHUB_OUTPUT"),
        summary_file=path("GITHUB_STEP_SUMMARY"),
        results_dir=Path(given("results_dir") or _fresh_folder(scratch)).absolute(),
        config=given("config"),
        login=given("login") or None,
        issue=given("issue"),
        arguments=given("arguments"),
        test={name: given(name) for name in ("cmd", "project", "good_lock", "bad_lock") if given(name)}
        | ({"data": given("data").splitlines()} if given("data") else {}),
        suite=given("suite").lower() == "true",
        hand_over=given("hand_over").lower() == "true",
        time_limit=time_limit,
        engine=engine,
        # Replacing a short word such as the `git` of ssh://git@host would only garble the text.
        secrets=tuple(
            secret
            for secret in (token, environ.get(KEY_VARIABLE, "").strip(), *credentials)
            if len(secret) >= 8
        ),
    )


def _fresh_folder(parent: Path) -> str:
    try:
        return tempfile.mkdtemp(prefix="torchbisect-results-", dir=parent)
    except OSError as problem:
        raise BadInput(f"No folder for the results can be made in {parent}: {problem.strerror}.") from None
