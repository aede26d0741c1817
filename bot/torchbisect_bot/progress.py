"""The comment that shows a run while it lasts, written within GitHub's limits."""

import threading
import time
from contextlib import suppress

from torchbisect_bot.hub import Comment, Gone, Hub
from torchbisect_bot.thread import Voice

# GitHub asks for a second between writes, and allows 80 a minute and 500 an hour, which all jobs share.
LEAST_GAP = 2.0
MOST_EARLY_EDITS = 20
# After a signal the runner allows ten seconds in all.
_CLOSING_SECONDS = 2.0


class ProgressComment:
    def __init__(self, hub: Hub, voice: Voice) -> None:
        self._hub, self._voice = hub, voice
        self.comment: Comment | None = None
        self._title = self._body = ""
        self._written_at = -LEAST_GAP
        self._early_edits = 0
        self._writing = threading.Lock()
        self._is_closed = False

    def take_over(self, comment: Comment) -> None:
        self.comment, self._written_at = comment, time.monotonic()

    def claim_early_edit(self, title: str) -> bool:
        """Whether a new title may be shown now, and need not wait for the next regular edit."""
        if title == self._title or self._early_edits >= MOST_EARLY_EDITS or self._is_too_soon():
            return False
        self._early_edits += 1
        return True

    def show(self, title: str, body: str) -> None:
        with self._writing:
            if self._is_closed or body == self._body or self._is_too_soon():
                return
            try:
                # A rerun finds the comment of the job before it, which then needs the edit too.
                self.comment = self.comment or self._voice.post("progress", body)
                with suppress(Gone):
                    if self._body or self.comment.body != body:
                        self._hub.edit(self.comment.id, body)
            finally:
                self._written_at = time.monotonic()
            self._title, self._body = title, body

    def close(self) -> bool:
        """Write no more. False if a request is still under way, and so may yet overwrite the comment."""
        self._is_closed = True
        if is_idle := self._writing.acquire(timeout=_CLOSING_SECONDS):
            self._writing.release()
        return is_idle

    def _is_too_soon(self) -> bool:
        return time.monotonic() - self._written_at < LEAST_GAP
