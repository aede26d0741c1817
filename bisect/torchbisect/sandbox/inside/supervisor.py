# mypy: ignore-errors
# ruff: noqa: UP032
"""Runs a probe's steps within their limits and prints what happened as one line of JSON.

It is the container's first process, or the reaper of a local run. Its standard input stays open for as
long as torchbisect wants the answer, so a probe ends with the run that started it, even after `kill -9`.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import resource
import select
import signal
import stat
import time

PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 4, 36
F_SETPIPE_SZ = 1031
PIPE_BYTES = 2**20
KEPT_BYTES = 16 * 1024
RECORD_BYTES = 2**20
POLL_SECONDS = 0.2
# The kernel's counts of refusals, in cgroup v2 and v1.
COUNTERS = (
    ("processes", "pids.events", "max"),
    ("processes", "pids/pids.events", "max"),
    ("memory", "memory.events", "oom_kill"),
    ("memory", "memory/memory.oom_control", "oom_kill"),
)


class Stream:
    """The beginning and the end of one output."""

    def __init__(self):
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.reader, False)
        with contextlib.suppress(OSError):
            fcntl.fcntl(self.reader, F_SETPIPE_SZ, PIPE_BYTES)
        self.head, self.tail, self.size, self.open = b"", b"", 0, True

    def read(self):
        try:
            data = os.read(self.reader, PIPE_BYTES)
        except BlockingIOError:
            return False
        self.open = bool(data)
        self.size += len(data)
        room = KEPT_BYTES - len(self.head)
        self.head += data[:room]
        self.tail = (self.tail + data[max(room, len(data) - KEPT_BYTES) :])[-KEPT_BYTES:]
        return self.open

    def finish(self):
        while self.read():
            pass
        os.close(self.reader)
        missing = self.size - len(self.head) - len(self.tail)
        gap = "\n[... {} bytes left out ...]\n".format(missing) if missing else ""
        return (self.head + gap.encode() + self.tail).decode("utf-8", "replace")


def read(path, folder=None):
    """A plain file's beginning. The repro may have put a link or a pipe in its place."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
            plain = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            return file.read(RECORD_BYTES).decode("utf-8", "replace") if plain else ""
    except OSError:
        return ""


def descendants():
    children = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        fields = read("/proc/{}/stat".format(name)).rpartition(")")[2].split()
        if fields:
            children.setdefault(int(fields[1]), []).append(int(name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, []))
    return found


def private_memory(pid):
    pages = read("/proc/{}/statm".format(pid)).split()
    return (int(pages[1]) - int(pages[2])) * resource.getpagesize() if pages else 0


def is_trapped(pid, thread_name):
    """A stand-in that is called gives its thread this name, and stops the process."""
    try:
        threads = os.listdir("/proc/{}/task".format(pid))
    except OSError:
        return False
    return any(read("/proc/{}/task/{}/comm".format(pid, thread)).strip() == thread_name for thread in threads)


def called_stand_in(job):
    name = job["stand_in_thread"]
    return bool(name) and any(is_trapped(pid, name) for pid in descendants())


def exceeded(job):
    """The limit on processes, memory or disk that has been met, if any."""
    if job["contained"]:
        for limit, path, key in COUNTERS:
            counts = dict(line.split() for line in read("/sys/fs/cgroup/" + path).splitlines())
            if int(counts.get(key, 0)):
                return limit
    for path in job["disks"]:
        room = os.statvfs(path)
        if not room.f_bavail or (room.f_files and not room.f_favail):
            return "disk"
    if not job["enforced"]:
        pids = descendants()
        if len(pids) > job["limits"]["processes"]:
            return "processes"
        if sum(map(private_memory, pids)) > job["limits"]["memory"]:
            return "memory"
    return None


def kill_descendants():
    """Orphans become our children, so once there is no child there is nothing left at all."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for pid in descendants():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            os.waitpid(-1, 0)


def start(command, variables, streams):
    pid = os.fork()
    if pid:
        for stream in streams:
            os.close(stream.writer)
        return pid
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(streams[0].writer, 1)
        os.dup2(streams[1].writer, 2)
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        # Short of memory, the kernel should pick the repro rather than its witness.
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
        os.execvpe(command[0], command, variables)
    except (OSError, ValueError) as error:
        os.write(2, "{}: cannot be run: {}\n".format(command[0], error).encode("utf-8", "replace"))
    finally:
        os._exit(127)


def status_of(pid):
    """`pid`'s wait status once it has ended. Orphans that ended before it are reaped on the way."""
    while True:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended in (0, pid):
            return status if ended else None


def watch(job, pid, streams, wakeup):
    """(wait status, limit met), of which one at least is not None."""
    deadline = time.monotonic() + job["timeout"]
    next_poll = time.monotonic() + POLL_SECONDS
    while True:
        readers = {stream.reader: stream for stream in streams if stream.open}
        pause = max(0, min(next_poll, deadline) - time.monotonic())
        for ready in select.select([0, wakeup, *readers], [], [], pause)[0]:
            if ready == 0:
                raise SystemExit
            if ready != wakeup:
                readers[ready].read()
                continue
            os.read(wakeup, 4096)
            status = status_of(pid)
            if status is not None:
                return status, exceeded(job) if job["contained"] else None
        printed = sum(stream.size for stream in streams)
        if printed > job["limits"]["output"]:
            return None, "output"
        if time.monotonic() >= next_poll:
            limit = "lean" if called_stand_in(job) else exceeded(job)
            if limit:
                return None, limit
            next_poll = time.monotonic() + POLL_SECONDS
        if time.monotonic() >= deadline:
            # Short lines never reach the limit in time, yet a flood of them is no hang.
            return None, "output" if printed > job["limits"]["output"] // 100 else "timeout"


def stack_files(records):
    names = [name for name in os.listdir(records) if name.startswith("stack.") and name[6:].isdecimal()]
    return sorted((int(name[6:]), name) for name in names)


def ask_for_stack(records):
    """Have the oldest Python process write down where it is stuck."""
    alive = set(descendants())
    for pid, _ in stack_files(records):
        if pid in alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGRTMAX - 1)
            time.sleep(0.1)
            return


def run_step(job, step, wakeup):
    os.makedirs(step["records"], exist_ok=True)
    records = os.open(step["records"], os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    streams = Stream(), Stream()
    began = time.monotonic()
    status, limit = watch(job, start(step["command"], step["variables"], streams), streams, wakeup)
    seconds = time.monotonic() - began
    if called_stand_in(job) or read("missed", records):
        limit = "lean"
    if limit == "timeout":
        ask_for_stack(records)
    kill_descendants()
    code = None
    if status is not None:
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    stacks = (read(name, records) for _, name in stack_files(records))
    return {
        "code": code,
        "limit": limit,
        "seconds": seconds,
        "stdout": streams[0].finish(),
        "stderr": streams[1].finish(),
        "records": {kind: read(kind, records) for kind in job["kinds"]},
        "stack": next(filter(None, stacks), ""),
    }


def run_steps(job):
    wakeup, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    for index, step in enumerate(job["steps"]):
        outcome = dict(run_step(job, step, wakeup), index=index)
        if outcome["code"] != 0 or outcome["limit"]:
            break
    return outcome


def make_room(path):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if os.path.islink(path) or os.path.isfile(path):
        os.unlink(path)


def place(source, path, is_linked):
    """A copy joins what a folder holds already, and a link replaces it."""
    import shutil

    make_room(path)
    if is_linked or os.path.islink(source):
        shutil.rmtree(path, ignore_errors=True)
        os.symlink(source if is_linked else os.readlink(source), path)
    elif os.path.isdir(source):
        os.makedirs(path, exist_ok=True)
        for name in os.listdir(source):
            place(os.path.join(source, name), os.path.join(path, name), False)
    else:
        shutil.copy(source, path)


def lay_out(job):
    os.mkdir(job["top"], 0o700)
    for folder in job["folders"]:
        os.mkdir(folder)
    for source, path, is_linked in job["inputs"]:
        place(source.encode("utf-8"), os.path.normpath(path).encode("utf-8", "surrogateescape"), is_linked)
    for path, text in job["files"].items():
        path = path.encode("utf-8")
        make_room(path)
        with open(path, "wb") as file:
            file.write(text.encode("utf-8", "replace"))
        if text.startswith("#!"):
            os.chmod(path, 0o755)
    os.chdir(job["work"])


def open_shell(job):
    """The last step's variables and folder, once the steps before it have run."""
    import shutil
    import subprocess

    lay_out(job)
    for step in job["steps"][:-1]:
        subprocess.call(step["command"], env=step["variables"])
    variables = dict(job["steps"][-1]["variables"], PS1="(bisect) $ ", TERM=os.environ.get("TERM", "dumb"))
    bash = shutil.which("bash", path=variables["PATH"])
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(bash or "/bin/sh", ["bash", "--norc"] if bash else ["sh"], variables)


def main(job):
    libc = ctypes.CDLL(None)
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # The repro runs as the same user. These two keep it from tracing this process, writing to its
    # output or, in a container, signalling it: a first process only gets the signals that it handles.
    libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        lay_out(job)
        print("\n" + json.dumps(run_steps(job)), flush=True)
    finally:
        kill_descendants()
        if not job["contained"]:
            import shutil

            shutil.rmtree(job["top"], ignore_errors=True)
