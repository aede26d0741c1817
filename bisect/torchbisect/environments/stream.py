"""A download that is read as a file while it arrives, and is never stored."""

import io
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from torchbisect.core.stopping import POLL_SECONDS

CHUNKS_AHEAD = 32


class Stream(io.RawIOBase):
    """It can seek forwards only. The chunks are fetched on a thread, so that receiving and unpacking overlap.

    `checkpoint` is called while waiting, and raises to give up.
    """

    def __init__(self, chunks: Iterator[bytes], checkpoint: Callable[[], None]) -> None:
        self._checkpoint, self._position, self._chunk = checkpoint, 0, memoryview(b"")
        self._ahead: queue.Queue[bytes | BaseException | None] = queue.Queue(CHUNKS_AHEAD)
        self._has_ended = False
        threading.Thread(target=self._receive, args=(chunks,), daemon=True).start()

    def read(self, size: int = -1, /) -> bytes:
        return b"".join(self._take(size))

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        assert whence == io.SEEK_SET and offset >= self._position
        for _ in self._take(offset - self._position):
            continue
        return self._position

    def tell(self) -> int:
        return self._position

    def _take(self, size: int) -> Iterator[memoryview]:
        while size and self._fill():
            piece = self._chunk[:size] if size > 0 else self._chunk
            self._chunk, size = self._chunk[len(piece) :], size - len(piece)
            self._position += len(piece)
            yield piece

    def _fill(self) -> bool:
        while not self._chunk and not self._has_ended:
            self._checkpoint()
            with suppress(queue.Empty):
                chunk = self._ahead.get(timeout=POLL_SECONDS)
                self._has_ended = not isinstance(chunk, bytes)
                if isinstance(chunk, BaseException):
                    raise chunk
                self._chunk = memoryview(chunk or b"")
        return bool(self._chunk)

    def _receive(self, chunks: Iterator[bytes]) -> None:
        try:
            if all(map(self._put, chunks)):
                self._put(None)
        except BaseException as error:
            self._put(error)

    def _put(self, item: bytes | BaseException | None) -> bool:
        while not self.closed:
            with suppress(queue.Full):
                self._ahead.put(item, timeout=POLL_SECONDS)
                return True
        return False


class Tail(io.BytesIO):
    """The end of a file that begins `skipped` bytes earlier, at the offsets that it has in the whole."""

    def __init__(self, data: bytes, skipped: int) -> None:
        super().__init__(data)
        self._skipped = skipped

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return super().seek(offset - self._skipped * (whence == io.SEEK_SET), whence) + self._skipped

    def tell(self) -> int:
        return super().tell() + self._skipped
