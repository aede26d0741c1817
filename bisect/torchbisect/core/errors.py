"""Failures that end in one sentence for the user, never a traceback."""


class BisectError(Exception):
    """The message is a whole sentence that says what is wrong and, where known, how to mend it."""

    exit_code = 2


class BadInput(BisectError):
    """A flag, file, package or version that cannot be used."""


class Fault(BisectError):
    """The network, disk or engine failed. It says nothing about the bug, so it is never journalled."""


class NoRoom(Fault):
    """The cache's cap or the disk cannot hold what is needed, even after eviction."""


class Unavailable(BisectError):
    """A candidate cannot be installed or built. A probe of it is a skip with this reason."""


class Stopped(Exception):
    """No more probes may run: the budget is spent or the user asked to stop."""
