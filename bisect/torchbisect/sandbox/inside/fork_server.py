# mypy: ignore-errors
"""Forks a supervisor for each socket that arrives on standard input, and ends when that closes.

It never reads a job itself, so nothing of one probe is in the memory of the next.
"""

import contextlib
import json
import os
import runpy
import shutil  # noqa: F401 - loaded once here, as each supervisor needs it to tidy up
import socket
import sys
import traceback


def supervise(main, end):
    try:
        os.setsid()
        for number in (0, 1, 2):
            os.dup2(end, number)
        os.close(end)
        main(json.loads(sys.stdin.buffer.readline()))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def reap():
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def serve(main):
    control = socket.socket(fileno=0)
    while ends := socket.recv_fds(control, 1, 1)[1]:
        if not (pid := os.fork()):
            supervise(main, ends[0])
        os.close(ends[0])
        control.sendall(b"%d" % pid)
        reap()
    reap()


serve(runpy.run_path(sys.argv[1])["main"])
