"""The text of the bot's comments."""

from collections.abc import Sequence

from torchbisect.core.errors import BisectError
from torchbisect.core.masking import HIDDEN, mask
from torchbisect.render import markdown
from torchbisect.render.text import code, prose
from torchbisect.render.wording import command_with
from torchbisect.verdict import Verdict
from torchbisect_bot.config import Config
from torchbisect_bot.hidden import concealed
from torchbisect_bot.keys import KEYS, Request, keys_of
from torchbisect_bot.state import COMMENT_LIMIT, Kind, State, marker

_HOW_TO_CORRECT = (
    "To correct what ran or what counted as the failure, edit this block and post it under `/bisect`."
)
_SCRIPT_BLOCK = "\n```python\nSCRIPT\n```"


def note(kind: Kind, key: str, text: str, state: State | None = None) -> str:
    """A comment from Markdown that is already safe."""
    return f"{text}\n\n{marker(kind, key, state or State())}"


def verdict_comment(kind: Kind, key: str, verdict: Verdict, state: State, footer: str) -> str:
    ending = f"\n{footer}\n\n{marker(kind, key, state)}"
    request = state.request or Request()
    text = markdown(
        verdict,
        limit=COMMENT_LIMIT - 500 - len(ending.encode()),
        next_command=lambda flags: next_command(verdict, request, flags),
        how_to_correct=_HOW_TO_CORRECT,
    )
    return text + ending


def footer(request: Request | None, run_url: str | None, *more: str) -> str:
    """How the command was read, and where the log is."""
    parts = list(more)
    if request:
        script = ", with the script given" * bool(request.script)
        variant = f"; {request.variant} counts only if the script needs CUDA" if request.variant else ""
        parts.insert(0, f"Read as {code(concealed(request).line, 2500)}{script}{variant}")
    parts.append(f"[Job log]({run_url})" if run_url else "")
    parts.append("`/bisect help`")
    return f"<sub>{' · '.join(filter(None, parts))}</sub>"


def how_to_post(run: str) -> str:
    return f"To publish it on the issue, read it and comment {code(f'/bisect post {run}'.strip())} there."


def disclosure(login: str) -> str:
    return f"_An automated tool, torchbisect, made this verdict. {code(login)} chose to publish it._"


def invitation(config: Config) -> str:
    """It goes under a verdict that names something as missing."""
    if config.triggers.edited:
        return "Edit the issue to add it, and the bot will try again."
    return "Once the issue has it, `/bisect` tries again."


def mentions(config: Config) -> str:
    return "cc " + " ".join(f"@{name.removeprefix('@')}" for name in config.notify) if config.notify else ""


def next_command(verdict: Verdict, request: Request, flags: Sequence[str]) -> str:
    keys = keys_of(flags)
    block = _SCRIPT_BLOCK * any(flag.startswith("--script") for flag in flags)
    if flags and not keys and not block:
        # Only a workflow or a terminal can give these flags.
        return command_with(verdict, flags)
    has_secret = HIDDEN in request.line
    if (has_secret or (not block and (request.script or not keys))) and request.verb != "try":
        return Request(keys=tuple(keys)).line.replace("/bisect", "/bisect resume", 1) + block
    if request.script and not block:
        block = _SCRIPT_BLOCK
    return request.changed(keys, block or None).line + block


def problem(sentence: str) -> str:
    return prose(mask(sentence), 1500)


def failure(error: Exception) -> str:
    """The words of an unforeseen error could hold anything, so they stay in the log."""
    return problem(str(error) if isinstance(error, BisectError) else "The bot failed; the job log has more.")


def help_text(config: Config) -> str:
    return f"""\
The bot runs this issue's script on releases, nightlies and commits to find where it broke or was fixed.

| Comment | What happens |
| --- | --- |
| `/bisect` | Bisects what the issue says. A code block under the command replaces the script, or the whole spec. |
| `/bisect good=2.8 bad=2.9.1` | Starts from these versions. `bad=NAME==VERSION` also picks the package. |
| `/bisect try nightly` | Runs once: on `nightly`, `latest`, a version, or `NAME==VERSION`. |
| `/bisect verify #123` | Says whether the script fails without that pull request, commit or branch, and passes with it. |
| `/bisect shrink` | Posts the smallest script that fails in the same way. |
| `/bisect resume` | Goes on from the last run here. Further keys change it. |
| `/bisect cancel` | Stops the runs on this issue, which then post what they have. |
| `/bisect post` | In draft mode, publishes the verdict that waits in a job's summary. |

Keys: {", ".join(map(code, KEYS))}. Quote a value that holds spaces.

Commands need the {config.commands.role} role or higher. A run gets {config.command_budget / 60:g} minutes \
unless `budget` asks for more, up to {config.limits.budget / 60:g}."""
