"""What a job leaves for later steps: outputs, the summary, and files to upload."""

import secrets
from pathlib import Path

from torchbisect.core.probe import Run
from torchbisect.engine import Outcome
from torchbisect.render import headline, markdown, plain
from torchbisect.render.plot import svg
from torchbisect.verdict import Verdict
from torchbisect_bot import log
from torchbisect_bot.drafts import FILE as DRAFT_FILE
from torchbisect_bot.drafts import Draft
from torchbisect_bot.replies import how_to_post
from torchbisect_bot.settings import Settings

DEFAULTS = {
    "status": "ignored",
    "issue": "",
    "headline": "",
    "commit": "",
    "needs-gpu": "false",
    "stopped": "false",
    "comment-url": "",
    "verdict": "",
    "results-dir": "",
}


def needs_gpu(verdict: Verdict) -> bool:
    return verdict.needs_device == "cuda" and not verdict.reproduced


class Outputs:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.values = dict(DEFAULTS)

    def record(self, outcome: Outcome) -> None:
        """Called before anything is posted, so that a verdict survives GitHub's refusing it."""
        verdict, folder = outcome.verdict, self._settings.results_dir
        self.values |= {
            "status": verdict.status,
            "headline": headline(verdict),
            "commit": next((finding.commit for finding in verdict.findings if finding.commit), ""),
            "needs-gpu": str(needs_gpu(verdict)).lower(),
            "stopped": str(bool(verdict.stopped)).lower(),
            "verdict": str(folder / "verdict.json"),
            "results-dir": str(folder),
        }
        text = markdown(verdict, limit=900_000)
        self.write(folder / "verdict.json", verdict.to_json() + "\n")
        self.write(folder / "verdict.md", text)
        self.write(folder / "journal.jsonl", "".join(f"{entry.rstrip()}\n" for entry in outcome.entries))
        self.write(folder / "runs.log", "".join(_logged(*each) for each in enumerate(outcome.runs, 1)))
        if image := svg(verdict):
            self.write(folder / "verdict.svg", image)
        self.summarise(text)

    def record_verdict(self, verdict: Verdict) -> None:
        self.record(Outcome(verdict=verdict, entries=(), runs=()))

    def record_draft(self, draft: Draft) -> None:
        self.write(self._settings.results_dir / DRAFT_FILE, draft.model_dump_json(by_alias=True))
        self.summarise(f"---\n\n**This is a draft.** {how_to_post(self._settings.run_id)}")

    def summarise(self, text: str) -> None:
        if self._settings.summary_file:
            self.write(self._settings.summary_file, text + "\n", "a")

    def publish(self) -> None:
        if self._settings.output_file:
            end = secrets.token_hex(16)
            lines = (f"{name}<<{end}\n{value}\n{end}\n" for name, value in self.values.items())
            self.write(self._settings.output_file, "".join(lines), "a")

    def write(self, path: Path, text: str, mode: str = "w") -> None:
        # A full disk must not cost the comment too.
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open(mode, encoding="utf-8", errors="replace") as file:
                file.write(self._settings.scrub(text))
        except OSError as problem:
            log.warn(f"{path} cannot be written: {problem.strerror}.")


def _logged(number: int, run: Run) -> str:
    how = run.signal or (f"exit {run.exit_code}" if run.ending == "exit" else run.ending)
    streams = (
        f"--- {name}\n{text}\n" for name, text in (("stdout", run.stdout), ("stderr", run.stderr)) if text
    )
    return plain(f"=== run {number}: {how}, {run.seconds:.1f} s. {run.detail}\n{''.join(streams)}")
