"""A server that takes a request and never answers."""

import socket
import threading
import time
from contextlib import contextmanager


@contextmanager
def stalling(stop):
    """Its address. It sets `stop` when a request comes; the client must hang up and leave within 2 s."""
    seen = {}

    def accept():
        seen["connection"] = server.accept()[0]
        seen["connection"].recv(2**16)
        seen["at"] = time.monotonic()
        stop.set()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        assert time.monotonic() - seen["at"] < 2
        with seen["connection"] as connection:
            connection.settimeout(2)
            assert connection.recv(1) == b""
