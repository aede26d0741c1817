"""How much a probe may use, and what is said when it asks for more."""

from torchbisect.cache.cache import gigabytes
from torchbisect.core.values import Value
from torchbisect.options import Options

GIGABYTE = 2**30


class Limits(Value):
    memory: int
    processes: int = 1024
    """Threads count too."""
    output: int = 2 * GIGABYTE

    @property
    def disk(self) -> int:
        """Written files live in memory, so this must be met well before the limit on that."""
        return min(self.memory // 2, 8 * GIGABYTE)

    @property
    def shared_memory(self) -> int:
        return self.memory // 4

    def sentence(self, limit: str, timeout: float) -> str:
        return {
            "timeout": f"It was still running after {timeout:g} s.",
            "memory": f"It ran out of memory, of which it may use {gigabytes(self.memory)}.",
            "processes": f"It tried to run more than {self.processes} processes and threads.",
            "output": f"It printed without end, where {gigabytes(self.output)} is the limit.",
            "disk": "It filled the space that it may write to.",
        }[limit]


def limits_for(options: Options, memory: int, cpus: int) -> Limits:
    """The limits on a machine with this much memory and this many processors."""
    share = max(memory * 3 // 4 // options.jobs, min(memory, 2 * GIGABYTE))
    # Each DataLoader or Inductor worker may start a thread per processor.
    return Limits(memory=options.memory or share, processes=max(1024, 64 * cpus))
