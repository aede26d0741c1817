"""Every run, appended as it ends. Format 1: one self-contained JSON object a line.

What a run means is not stored, so a better judge can reread old journals. A line that is cut short or of
an unknown format is passed over, and its probe runs again.

Secrets in a run's output are sealed. Those that the user gave to the repro are put back on reading, so the
run is judged as it first was. A run with any other secret in it is passed over too.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from torchbisect.core.masking import SEAL, sealed, unsealed
from torchbisect.core.probe import Candidate, Run
from torchbisect.core.values import Value

FORMAT = 1


class JournalEntry(Value):
    format: int
    key: str
    """A hash of the files, commands, resolved wheels, sandbox, device, seed and attempt."""
    machine: str
    candidate: Candidate
    timeout: float
    run: Run

    def line(self) -> str:
        stored = self.but(run=sealed(self.run, self.key))
        return stored.model_dump_json(exclude_defaults=True)


class Journal:
    def __init__(self, path: Path, preloaded: Iterable[str] = (), *, fresh: bool = False) -> None:
        """A `fresh` one is written to as usual, but starts out knowing nothing."""
        self.path = path
        self.candidates: set[Candidate] = set()
        self._entries: dict[str, dict[str, JournalEntry]] = {}
        if fresh:
            return
        for line in preloaded:
            self._load(line)
        with suppress(FileNotFoundError), path.open(encoding="utf-8", errors="replace") as lines:
            for line in lines:
                self._load(line)

    def find(self, key: str, machine: str, timeout: float, *, anywhere: bool) -> JournalEntry | None:
        """The run under `key`: this machine's, or with `anywhere` another's."""
        by_machine = self._entries.get(key, {})
        entry = by_machine.get(machine) or (next(iter(by_machine.values()), None) if anywhere else None)
        if entry and entry.run.ending == "timeout" and entry.timeout < timeout:
            return None
        return entry

    def append(self, entry: JournalEntry) -> None:
        self._add(entry)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        handle = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            # One write, so that processes do not interleave. It starts a line, in case the last was cut.
            os.write(handle, b"\n" + entry.line().encode())
        finally:
            os.close(handle)

    def _load(self, line: str) -> None:
        with suppress(ValidationError, KeyError):
            entry = JournalEntry.model_validate_json(line)
            if entry.format == FORMAT:
                self._add(entry.but(run=unsealed(entry.run, entry.key)) if SEAL in line else entry)

    def _add(self, entry: JournalEntry) -> None:
        self._entries.setdefault(entry.key, {})[entry.machine] = entry
        self.candidates.add(entry.candidate)
