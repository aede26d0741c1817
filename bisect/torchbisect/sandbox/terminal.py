"""The user's terminal, joined to a container's."""

import os
import select
import socket
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager

END_OF_INPUT = b"\x04"


def relay(channel: socket.socket, resize: Callable[[int, int], None]) -> None:
    """Until the container closes its end. `resize` is given the lines and columns whenever they change."""
    size, has_input = os.terminal_size((0, 0)), True
    with _raw(0):
        while True:
            if os.isatty(0) and size != (size := os.get_terminal_size(0)):
                resize(size.lines, size.columns)
            ready = select.select([channel.fileno(), *[0] * has_input], [], [], 0.3)[0]
            if channel.fileno() in ready:
                if not (output := channel.recv(2**16)):
                    return
                os.write(1, output)
            if 0 in ready:
                has_input = bool(typed := os.read(0, 2**12))
                channel.sendall(typed)
            elif not has_input and not ready:
                # Each program that reads in turn has to be told that piped input is at its end.
                channel.sendall(END_OF_INPUT)


@contextmanager
def _raw(file: int) -> Iterator[None]:
    if not os.isatty(file):
        yield
        return
    before = termios.tcgetattr(file)
    tty.setraw(file, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(file, termios.TCSADRAIN, before)
